"""Finding which patch broke a test, by testing ever shorter starts of the series."""

import bisect
import functools
from collections.abc import Callable

from vllm_patchset.checks.budgets import races
from vllm_patchset.checks.footprint import footprint
from vllm_patchset.checks.loading import check_loading
from vllm_patchset.checks.proofs import run_model_tests
from vllm_patchset.checks.stages import index_sources
from vllm_patchset.checks.upstream_tests import run_upstream_tests
from vllm_patchset.index.client import Index
from vllm_patchset.runner.install import open_runner
from vllm_patchset.runner.measurements import measure
from vllm_patchset.series.budgets import Function, load_budgets
from vllm_patchset.series.project import Project
from vllm_patchset.series.proofs import locate
from vllm_patchset.series.replay import Replay
from vllm_patchset.system.errors import BadInput, CheckFailed, TestsFailed
from vllm_patchset.wheel.candidate import candidate_wheel


def _failures(project: Project, series: Replay, index: Index) -> set[str]:
    """What goes wrong with this series. A part of it cannot meet the budgets, so only new syncs and races count."""
    found: set[str] = set()
    budgets = load_budgets(series.pin.folder)
    try:
        with candidate_wheel(project, series, index) as wheel, open_runner(project, series, wheel, index) as runner:
            touched, sources = footprint(series), index_sources(runner)
            if problems := check_loading(runner, touched, sources).problems:
                return set(problems)
            for scenario in measure(runner).scenarios if runner.engine.runs else ():
                stock, patched = (
                    {Function.of(site) for site in side.sites} for side in (scenario.stock, scenario.patched)
                )
                new = patched - stock - budgets.limits.get(scenario.name, {}).keys()
                found.update(f"a new sync in {function.name} ({function.file})" for function in new)
                found.update(f"{what} in {site.function} ({site.file})" for what, site in races(scenario))
            stages: tuple[Callable[[], object], ...] = (
                lambda: run_model_tests(runner),
                lambda: run_upstream_tests(runner, touched, sources),
            )
            for stage in stages:
                try:
                    stage()
                except TestsFailed as error:
                    found.update(error.tests)
    except (BadInput, CheckFailed):
        found.add("the wheel does not build, or its checks do not run")
    return found


def blame(project: Project, series: Replay, index: Index) -> dict[str, list[str]]:
    """The failures by the patch with which they begin. Those that stock has too are under ""."""

    @functools.cache
    def failures(length: int) -> set[str]:
        return _failures(project, series.start(length), index)

    patches = [step.patch for step in series.steps]
    owners = {locate(project, patch, proof): patch.name for patch in patches for proof in patch.message.proofs}
    blamed: dict[str, list[str]] = {}
    for failure in sorted(failures(len(patches))):
        if not (name := owners.get(failure.partition("[")[0], owners.get(failure))):
            first = bisect.bisect_left(range(len(patches)), True, key=lambda length: failure in failures(length))
            name = patches[first - 1].name if first else ""
        blamed.setdefault(name, []).append(failure)
    return blamed
