"""The nightly's steps. All of its work is done on a copy of the project."""

import shutil
from collections.abc import Collection
from dataclasses import replace

from packaging.version import Version

from vllm_patchset.checkout.unsaved import require_saved
from vllm_patchset.checks.proofs import NEEDS_ENGINE, outcomes_on_stock
from vllm_patchset.checks.stages import test_series
from vllm_patchset.index.client import Index
from vllm_patchset.nightly.blame import blame
from vllm_patchset.nightly.branch import commit_new_pin, committed_repository
from vllm_patchset.nightly.report import PatchReport, Report, Verdict
from vllm_patchset.rebase import run as rebase
from vllm_patchset.rebase.state import Outcome
from vllm_patchset.rebase.target import successor
from vllm_patchset.runner.core import STOCK
from vllm_patchset.runner.engines import engine_support
from vllm_patchset.runner.family_rows import rows_on
from vllm_patchset.runner.install import open_runner
from vllm_patchset.series.folder import read_series
from vllm_patchset.series.new_pin import latest_release, write_empty_pin
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import replay
from vllm_patchset.surveys.census_record import Record, load_record, news, record_of, write_record
from vllm_patchset.system.errors import BadInput, CheckFailed, MachineError
from vllm_patchset.system.processes import last_error
from vllm_patchset.upstream import environment
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.upstream.remote import GitTarget
from vllm_patchset.upstream.requirements import lock


def _scratch_copy(project: Project) -> Project:
    root = project.work / "nightly/scratch"
    for checkout in Project(root).repositories():  # People look into a red night there.
        require_saved(checkout, way_out="remove that folder")
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(project.patches, root / "patches")
    for path in project.root.iterdir():  # Proofs may lie anywhere in the project.
        if path.name not in ("patches", ".work", ".git"):
            (root / path.name).symlink_to(path)
    return Project(root)


def _rebase(
    scratch: Project, old: Pin, target: Pin | GitTarget, index: Index, without: Collection[str] = ()
) -> list[Outcome]:
    if isinstance(target, Pin):
        shutil.rmtree(target.folder, ignore_errors=True)
    return rebase.start(scratch, old, target, index, keep_going=True, without=without).patches


def _untested(outcomes: list[Outcome]) -> list[PatchReport]:
    return [PatchReport(each.name, "untested", each.status, each.detail) for each in outcomes]


def _why_no_engine(scratch: Project, new: Pin, index: Index) -> str | None:
    """One line, or None if every family's engine answers on the stock release."""
    if not (engine := engine_support(scratch, new)).runs:
        return f"No engine starts: {engine.reason}."
    with open_runner(scratch, replay(new, index), None, index) as runner:
        run = runner.run("Starting the engine on the stock release", "smoke", {STOCK: ["-m", "modelcheck.jobs.smoke"]})[
            STOCK
        ]
    return f"No engine starts: {last_error(run.log)} (the log is {run.log})" if run.exit_code else None


def _without_engine(new: Pin, locked: bytes) -> Pin:
    shutil.rmtree(new.folder)
    write_empty_pin(new := replace(new, checks=replace(new.checks, engine=False)))
    (new.folder / "requirements.txt").write_bytes(locked)
    return new


def _stock_outcomes(scratch: Project, old: Pin, new: Pin, index: Index) -> dict[str, str]:
    """How each patch's proof does on the stock release."""
    with open_runner(scratch, replay(new, index), None, index) as runner:
        return outcomes_on_stock(runner, read_series(old.folder))


def _stock_census(scratch: Project, new: Pin, index: Index) -> Record:
    with open_runner(scratch, replay(new, index), None, index) as runner:
        return record_of(rows_on(runner, [STOCK])[STOCK])


def _verdict(outcome: Outcome, on_stock: str | None) -> PatchReport:
    verdict: Verdict = "still needed"
    detail = outcome.detail
    if on_stock == "passed":
        return PatchReport(outcome.name, "no longer needed", "dropped", "stock passes its proof")
    if outcome.status == "conflict":
        verdict = "conflicts"
    elif outcome.status == "upstreamed":
        verdict = "no longer needed"
        detail += "" if on_stock is None else ", though stock does not pass its proof"
    elif on_stock == NEEDS_ENGINE:
        verdict, detail = "untested", f"its proof needs an engine, so only the other checks ran\n{detail}".strip()
    elif on_stock is None:
        detail = f"it has no proof, so it is kept\n{detail}".strip()
    return PatchReport(outcome.name, verdict, outcome.status, detail)


def _test(scratch: Project, report: Report, index: Index, *, is_whole: bool) -> None:
    """Build and test the rebased series, and put each failure down to a patch."""
    pin = scratch.pin(report.onto)
    if is_whole:
        try:
            test_series(scratch, pin, index)
        except (BadInput, CheckFailed) as error:
            report.problems.append(str(error))
        else:
            report.status = report.status if report.problems else "green"
            return
    blamed = blame(scratch, replay(pin, index), index)
    report.problems += [f"This fails without any patch too: {failure}" for failure in blamed.get("", ())]
    for patch in report.patches:
        if patch.name in blamed:
            patch.verdict, patch.detail = "broke a test", "\n".join(blamed[patch.name])


def _locked_environment(new: Pin, index: Index) -> bytes:
    locked = lock(new, index).read_bytes()
    environment.interpreter(new, index)
    return locked


def nightly(project: Project, index: Index, version: str | None = None) -> Report:
    """Try to move the tracking pin to `version`, by default the newest release."""
    project.require_writable()
    source, latest = project.roles()["tracking"], version or latest_release(index)
    if Version(latest) <= Version(source):
        return Report(source, latest, "up-to-date")
    repository = committed_repository(project)
    if latest in project.versions():
        raise BadInput(f"{project.patches / latest} exists already. Make it `tracking` in pins.toml, or remove it.")
    scratch = _scratch_copy(project)
    old = scratch.pin(source)
    old_census = load_record(old.folder) if engine_support(scratch, old).runs else None
    new = successor(scratch, old, latest, index)
    write_empty_pin(new)
    try:
        locked = _locked_environment(new, index)
    except MachineError as error:
        return Report(source, latest, "environment-failed", _untested(_rebase(scratch, old, new, index)), [str(error)])
    index.fetch(new.wheel_for_this_machine())  # A wrong hash must not pass for a broken adapter.
    report = Report(source, latest, "red")
    has_engine = engine_support(scratch, old).runs or engine_support(scratch, new).runs
    if has_engine and (why := _why_no_engine(scratch, new, index)):
        report.status, report.problems = "adapter-failed", [why]
        new, old_census = _without_engine(new, locked), None
    on_stock, census = dict[str, str](), None
    try:
        on_stock = _stock_outcomes(scratch, old, new, index)
        census = None if old_census is None else _stock_census(scratch, new, index)
    except CheckFailed as error:
        report.problems.append(str(error))

    unneeded = [name for name, outcome in on_stock.items() if outcome == "passed"]
    outcomes = _rebase(scratch, old, new, index, unneeded)
    report.patches = [_verdict(each, on_stock.get(each.name)) for each in outcomes]
    if conflicts := [each.name for each in outcomes if each.status == "conflict"]:
        _rebase(scratch, old, new, index, unneeded + conflicts)  # The others can still be tested.
    (new.folder / "requirements.txt").write_bytes(locked)
    if old_census is not None and census is not None:
        report.new_syncs = list(news(old_census, census))
        write_record(new.folder, census)
    _test(scratch, report, index, is_whole=not conflicts)
    if report.status == "green":
        report.branch = commit_new_pin(project, repository, new.folder, report)
    return report


def early_warning(project: Project, target: GitTarget, index: Index) -> Report:
    """Only rebase the tracking pin onto a git ref."""
    scratch = _scratch_copy(project)
    old = scratch.pin("tracking")
    patches = _untested(_rebase(scratch, old, target, index))
    verdicts: dict[str, Verdict] = {"conflict": "conflicts", "upstreamed": "no longer needed"}
    for patch in patches:
        patch.verdict = verdicts.get(patch.rebase, "untested")
    is_red = any(patch.verdict == "conflicts" for patch in patches)
    return Report(old.version, str(target), "red" if is_red else "green", patches, rebase_only=True)
