"""From the series to a checked wheel, which stays out of sight until it has passed."""

from collections.abc import Sequence
from pathlib import Path

from vllm_patchset.checkout.make import make_checkout
from vllm_patchset.checks.stages import Report, check_files, run_checks
from vllm_patchset.index.client import Artifact, Index
from vllm_patchset.release.delivery import Delivery, deliver
from vllm_patchset.runner.install import open_runner
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.series.faults import require_no_fault
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import replay
from vllm_patchset.system.progress import step
from vllm_patchset.system.storage import require_space
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.wheel.build import build_wheel
from vllm_patchset.wheel.candidate import candidate_wheel
from vllm_patchset.wheel.overlay.build import build_overlay


def release(
    project: Project,
    pin: Pin,
    index: Index,
    out: Path,
    run_options: RunOptions = RunOptions(),
    *,
    force: bool = False,
    officials: Sequence[Artifact] = (),
) -> tuple[Report, Delivery]:
    """Apply, build and test; the very file that passed is then put in `out`, beside those for other `officials`."""
    require_no_fault(pin)
    series = replay(pin, index)
    check_files(project, pin)
    if not pin.left_out:  # The checkout stands for the whole series: an export from a part would drop the rest.
        with step(f"Applying {len(series.steps)} patches to vLLM {pin.version}"):
            make_checkout(project, series, force=force)
    with candidate_wheel(project, series, index, run_options.source_build) as wheel:
        foreign = [official for official in officials if official != pin.wheel_for_this_machine()]
        untested = [build_wheel(series, index, wheel.parent, official) for official in foreign]
        # A build from source has binaries of its own, which no overlay carries.
        overlay = None if run_options.source_build else build_overlay(series, index, wheel.parent)
        require_space(out, sum(each.stat().st_size for each in (wheel, overlay, *untested) if each), "the wheel")
        with open_runner(project, series, wheel, index, run_options) as runner:
            report = run_checks(runner)
        return report, deliver(pin, report, wheel, overlay, untested, out)
