"""The steps that need a built wheel. It stays out of sight until it has passed."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vllm_patchset import cache
from vllm_patchset.checkout import make_checkout
from vllm_patchset.checks.lab import open_lab
from vllm_patchset.checks.measurements import Measurements, measure
from vllm_patchset.checks.suite import Report, check_wheel
from vllm_patchset.files import require_space, staged
from vllm_patchset.index import Index
from vllm_patchset.pin import Pin
from vllm_patchset.progress import step
from vllm_patchset.project import Project
from vllm_patchset.replay import Replay, replay
from vllm_patchset.wheel.build import build_wheel


@contextmanager
def candidate_wheel(series: Replay, index: Index) -> Iterator[Path]:
    with cache.scratch() as folder:
        index.fetch(series.pin.wheel_for_this_machine())  # Its progress comes before the build's.
        with step(f"Building the wheel of vLLM {series.pin.version}"):
            wheel = build_wheel(series, index, folder)
        yield wheel


def count_syncs(project: Project, pin: Pin, index: Index) -> Measurements:
    series = replay(pin, index)
    with candidate_wheel(series, index) as wheel, open_lab(project, series, wheel, index) as lab:
        return measure(lab)


def test_series(project: Project, pin: Pin, index: Index) -> Report:
    series = replay(pin, index)
    with candidate_wheel(series, index) as wheel:
        return check_wheel(project, series, wheel, index)


def release(project: Project, pin: Pin, index: Index, out: Path, *, force: bool = False) -> tuple[Report, Path]:
    """Apply, build and test; the very file that passed is then put in `out`."""
    series = replay(pin, index)
    with step(f"Applying {len(series.steps)} patches to vLLM {pin.version}"):
        make_checkout(project, series, force=force)
    with candidate_wheel(series, index) as wheel:
        require_space(out, wheel.stat().st_size, "the wheel")
        report = check_wheel(project, series, wheel, index)
        with staged(out / wheel.name) as partial:
            shutil.move(wheel, partial)
    return report, out / wheel.name
