"""Every check on one build, cheapest to explain first. The first that fails ends the run."""

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from vllm_patchset.checks.added_lines import Line, unrun_lines
from vllm_patchset.checks.budgets import check_budgets
from vllm_patchset.checks.families import check_as_in_the_census, reached_by
from vllm_patchset.checks.footprint import Footprint, footprint
from vllm_patchset.checks.loading import Loading, check_loading
from vllm_patchset.checks.proofs import ModelTests, run_model_tests
from vllm_patchset.checks.reach import Reach, reach, require_current_reasons
from vllm_patchset.checks.selection import Selection
from vllm_patchset.checks.source_index import SourceIndex, read_sources
from vllm_patchset.checks.upstream_tests import UpstreamTests, run_upstream_tests
from vllm_patchset.index.client import Index
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.runner.engines import EngineSupport, require_engine
from vllm_patchset.runner.install import runner_for
from vllm_patchset.runner.measurements import FamiliesFailed, Measurements, measure
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.runner.trace import FileTrace, read_trace, traced
from vllm_patchset.runner.upstream_runs import tests_root
from vllm_patchset.series.budgets import BUDGETS, load_budgets
from vllm_patchset.series.choice import chosen_patches
from vllm_patchset.series.definitions import require_known_families, require_no_copy
from vllm_patchset.series.folder import unlisted
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.series.project import Project
from vllm_patchset.series.proofs import locate
from vllm_patchset.series.reasons import load_reasons
from vllm_patchset.system.errors import BadInput, CheckFailed, MachineError
from vllm_patchset.system.progress import step
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.upstream.requirements import locked_torch


@dataclass
class Report:
    """A stage that did not run is None."""

    version: str
    patches: Sequence[Patch]
    engine: EngineSupport
    selection: Selection
    loading: Loading | None = None
    measurements: Measurements | None = None
    budgeted: int = 0
    """How many of the scenarios the budgets hold. The others were held to stock's counts."""
    lacking: Sequence[str] = ()
    """The patches that the budgets count on, and that this build is without."""
    examined: Sequence[str] = ()
    """The families that one patch reaches, and that have no scenario."""
    models: ModelTests | None = None
    upstream: UpstreamTests | None = None
    reach: Reach | None = None
    unrun: list[Line] = field(default_factory=list)
    is_pins_torch: bool = True
    """Another torch may block in fewer places, which is no reason to change a budget or drop a patch."""


def check_files(project: Project, pin: Pin) -> None:
    """Report mistakes in the budgets, the reasons, and the names of families and proofs before minutes of work."""
    require_no_copy(project)
    load_budgets(pin.folder)
    load_reasons(pin.folder)
    require_known_families(project, pin)
    for patch in chosen_patches(pin):
        for proof in patch.message.proofs:
            locate(project, patch, proof)


def index_sources(runner: Runner) -> SourceIndex:
    with step("Finding the modules and tests that the series reaches"):
        stock = read_sources(runner.folders[STOCK], "vllm") | read_sources(tests_root(runner, STOCK), "tests")
        changes = runner.series.tree.changes().items()
        python = {path: file for path, file in changes if path.startswith(("vllm/", "tests/")) and path.endswith(".py")}
        return SourceIndex(stock, {path: file.data if file else None for path, file in python.items()})


def _check_syncs(runner: Runner, report: Report, globs: Sequence[str]) -> None:
    pin = runner.series.pin
    try:
        measured, failures, lost = measure(runner, globs), [], list[str]()
    except FamiliesFailed as error:  # The other families are still judged, so that one run shows all that is wrong.
        measured, failures, lost = error.others, [str(error)], list(error.lost)
    # A patch that still lies in the folder may have dropped out of `series` by mistake, and excuses nothing.
    present = [*(patch.name for patch in report.patches), *(path.name for path in unlisted(pin.folder))]
    budgets = load_budgets(pin.folder).for_series(present, pin.left_out)
    excused, report.lacking = [*measured.left_out, *lost], budgets.lacking
    report.is_pins_torch = not (locked := locked_torch(pin)) or measured.torch.partition("+")[0] in locked
    if problems := check_budgets(measured.scenarios, budgets, globs, exact=report.is_pins_torch, excused=excused):
        failures.append(
            f"The sync-count assertion failed ({measured.device}, torch {measured.torch}):\n"
            + "".join(f"  {problem}\n" for problem in problems)
            + f"Remove the sync, or budget it with its reason in {pin.folder / BUDGETS}. "
            "`vllm-patchset syncs --write-budgets` writes that file from the counts."
        )
    if failures:
        raise CheckFailed("\n".join(failures))
    report.measurements, report.budgeted = measured, sum(budgets.hold(each.name) for each in measured.scenarios)


def _note_scenarios(runner: Runner, touched: Footprint, traces: Mapping[str, FileTrace]) -> None:
    """After a run of every scenario, keep which of them run each function."""
    if runner.engine.runs:
        found = {each.key: sorted(traces[each.file].scenarios[each.first_line]) for each in touched.functions}
        runner.stock_results.put(found, "scenarios by function")


def _scenarios_reaching(runner: Runner, touched: Footprint) -> tuple[str, ...] | None:
    """Those that ran these functions in the last whole run, if that has seen each of them."""
    known = runner.stock_results.get("scenarios by function") or {}
    if not touched.functions or any(each.key not in known for each in touched.functions):
        return None
    return tuple(sorted({name for each in touched.functions for name in known[each.key]}))


def _run_chosen_tests(runner: Runner, report: Report) -> None:
    selection = report.selection
    if selection.scenarios:
        _check_syncs(runner, report, selection.scenarios)
    runner = replace(runner, device="simulated")
    if selection.tests or not selection.upstream_tests:
        report.models = run_model_tests(runner, selection, is_recorded=bool(selection.scenarios))
    if selection.upstream_tests:
        report.upstream = run_upstream_tests(
            runner, footprint(runner.series), index_sources(runner), selection.upstream_tests
        )
    if not (selection.scenarios or any(stage and stage.passed for stage in (report.models, report.upstream))):
        why = "" if runner.engine.runs else f" Those that need an engine cannot, since {runner.engine.reason}."
        raise BadInput(f"No test matches and can run here, so nothing was checked.{why} The logs are in {runner.logs}.")


def _follow_the_patches(runner: Runner, report: Report) -> None:
    selection = report.selection
    touched, index = footprint(runner.series, selection.patch), index_sources(runner)
    require_current_reasons(runner.series, touched, index, reasons := load_reasons(runner.series.pin.folder))
    runner = traced(runner, touched.spans)
    # The model tests compare the answers that the scenarios gave on the runner's device. Proofs look at single
    # operations, which only the simulation shows.
    simulated = replace(runner, device="simulated")
    report.loading = check_loading(simulated, touched, index)
    report.loading.require_sound(runner)
    if runner.engine.runs and selection.patch and not selection.scenarios:
        reached, ran = reached_by(runner, touched, index), _scenarios_reaching(runner, touched)
        selection = replace(selection, scenarios=reached.scenarios if ran is None else ran)
        report.examined = check_as_in_the_census(runner, reached.others) if reached.others else ()
    if runner.engine.runs and (selection.is_whole or selection.scenarios):
        _check_syncs(runner, report, selection.scenarios)
    report.models = run_model_tests(simulated, selection, is_pins_torch=report.is_pins_torch)
    report.upstream = run_upstream_tests(simulated, touched, index, with_named=selection.is_whole)
    traces = read_trace(runner)
    report.reach = reach(runner.series, touched, traces, report.loading, index, reasons)
    if selection.is_whole:
        report.unrun = unrun_lines(runner.series, touched, traces)
        _note_scenarios(runner, touched, traces)


def run_checks(runner: Runner, selection: Selection = Selection()) -> Report:
    find = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('pytest'))"
    if subprocess.run([runner.python, "-c", find], cwd="/", capture_output=True).returncode:
        raise MachineError(f"The tests need pytest in {runner.python}. `syncs` does without it.")
    report = Report(runner.versions[PATCHED], [each.patch for each in runner.series.steps], runner.engine, selection)
    if selection.is_whole or selection.patch:
        _follow_the_patches(runner, report)
    else:
        _run_chosen_tests(runner, report)
    return report


def test_series(
    project: Project, pin: Pin, index: Index, run_options: RunOptions = RunOptions(), selection: Selection = Selection()
) -> Report:
    check_files(project, pin)
    selection = selection.resolved(project, pin)
    if selection.scenarios:
        require_engine(project, pin, "--scenario")
    with runner_for(project, pin, index, run_options) as runner:
        return run_checks(runner, selection)


def count_syncs(
    project: Project, pin: Pin, index: Index, run_options: RunOptions = RunOptions(), globs: Sequence[str] = ()
) -> Measurements:
    require_engine(project, pin, "Counting syncs")
    require_known_families(project, pin)
    with runner_for(project, pin, index, run_options) as runner:
        return measure(runner, globs, with_answers=False)
