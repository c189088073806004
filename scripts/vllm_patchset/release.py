"""From the series to a checked wheel, which stays out of sight until it has passed."""

from collections.abc import Sequence
from pathlib import Path

from vllm_patchset.checkout import make_checkout
from vllm_patchset.checks.engines import require_engine
from vllm_patchset.checks.measurements import Measurements, measure
from vllm_patchset.checks.rig import Rig, lab_for, open_lab
from vllm_patchset.checks.selection import Selection
from vllm_patchset.checks.suite import Report, check_files, run_checks
from vllm_patchset.delivery import Delivery, deliver
from vllm_patchset.index import Index
from vllm_patchset.pin import Artifact, Pin
from vllm_patchset.progress import step
from vllm_patchset.project import Project
from vllm_patchset.replay import replay
from vllm_patchset.storage import require_space
from vllm_patchset.wheel.build import build_wheel
from vllm_patchset.wheel.candidate import candidate_wheel


def count_syncs(project: Project, pin: Pin, index: Index, rig: Rig = Rig(), globs: Sequence[str] = ()) -> Measurements:
    require_engine(project, pin, "Counting syncs")
    with lab_for(project, pin, index, rig) as lab:
        return measure(lab, globs, with_answers=False)


def test_series(
    project: Project, pin: Pin, index: Index, rig: Rig = Rig(), selection: Selection = Selection()
) -> Report:
    check_files(project, pin)
    selection = selection.resolved(project, pin)
    if selection.scenarios:
        require_engine(project, pin, "--scenario")
    with lab_for(project, pin, index, rig) as lab:
        return run_checks(lab, selection)


def release(
    project: Project,
    pin: Pin,
    index: Index,
    out: Path,
    rig: Rig = Rig(),
    *,
    force: bool = False,
    officials: Sequence[Artifact] = (),
) -> tuple[Report, Delivery]:
    """Apply, build and test; the very file that passed is then put in `out`, beside those for other `officials`."""
    series = replay(pin, index)
    check_files(project, pin)
    with step(f"Applying {len(series.steps)} patches to vLLM {pin.version}"):
        make_checkout(project, series, force=force)
    with candidate_wheel(project, series, index, rig.source_build) as wheel:
        foreign = [official for official in officials if official != pin.wheel_for_this_machine()]
        untested = [build_wheel(series, index, wheel.parent, official) for official in foreign]
        require_space(out, sum(each.stat().st_size for each in (wheel, *untested)), "the wheel")
        with open_lab(project, series, wheel, index, rig) as lab:
            report = run_checks(lab)
        return report, deliver(pin, report, wheel, untested, out)
