"""`bench` and `test --model` on the real vLLM. No time is asserted."""

import contextlib
import tarfile
from pathlib import Path

import pytest
from matplotlib.image import imsave

from vllm_patchset.bench.host import bench_host
from vllm_patchset.bench.load import bench_load
from vllm_patchset.bench.micro import bench_micro
from vllm_patchset.bench.serve import bench_serve
from vllm_patchset.bench.servers import Workload
from vllm_patchset.index.client import Index
from vllm_patchset.runner.core import PATCHED, STOCK
from vllm_patchset.runner.install import runner_for
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.series.project import Project
from vllm_patchset.surveys import parity
from vllm_patchset.upstream.environment import interpreter


@pytest.fixture
def own(series_copy):
    return Project(series_copy)


def processes_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            found += [process] * (process / "cwd").readlink().is_relative_to(folder)
    return found


def check_micro(runner):
    cases = bench_micro(runner, rounds=6, only="bfloat16").cases
    for case in cases:
        assert case.patched.syncs <= case.stock.syncs
        assert case.stock.syncs + case.stock.operations > 0
        assert min(case.stock.seconds, case.patched.seconds) > 0
        assert case.stock.peak_bytes > 0 or "split" in case.function
    return {case.function: case for case in cases}


def check_host(runner):
    (case,) = bench_host(runner, "real-size:qwen3-vl", {}, rounds=6, only="640x480 JPEG").cases
    assert case.pixel_bytes == 640 * 480 * 3
    assert case.pixel_bytes < case.patched.bytes_sent < 1.02 * case.pixel_bytes < case.stock.bytes_sent / 1.9
    assert case.patched.pageable_bytes < 1000
    assert min(*case.stock.stages.values(), *case.patched.stages.values(), case.floor.seconds) > 0
    return case


def test_0_11_0_from_its_unpacked_sdist(own, tmp_path):
    pin = own.pin("0.11.0")
    with tarfile.open(Index().fetch(pin.sdist)) as archive:
        archive.extractall(tmp_path, filter="data")
    run_options = RunOptions(python=interpreter(pin, Index()), tree=tmp_path / "vllm-0.11.0")
    (tmp_path / "pictures").mkdir()
    for number in range(2):
        imsave(tmp_path / f"pictures/{number}.png", [[number, 1, 0] * 20] * 40)
    with runner_for(own, pin, Index("http://127.0.0.1:1/unused"), run_options) as runner:
        assert set(check_micro(runner)["position embeddings"].relative_to) == {"a plain copy", "transformers"}
        assert check_host(runner).rust is None
        result = parity.compare_on(runner, "tiny:qwen3-vl", parity.read_prompts(tmp_path / "pictures"), {}, None)
        assert (result.dtype, len(result.prompts), result.differing) == ("float32", 3, [])
        one, other, _ = result.prompts
        assert parity.distance(one.stock, other.patched) > result.tolerance  # Another picture would be noticed.

        served = bench_serve(runner, Workload(str(runner.scratch / "checkpoint"), "generated", 4, 10), rounds=2)
        assert processes_in(runner.scratch / STOCK) + processes_in(runner.scratch / PATCHED) == []
    assert (served.compared_requests, served.failures, len(served.metrics)) == (4, (), 12)


def test_the_tracking_pins_benchmarks(own):
    with runner_for(own, own.pin("tracking"), Index(), RunOptions()) as runner:
        assert check_micro(runner)
        assert check_host(runner).rust.seconds > 0
        (level,) = bench_load(runner, "tiny:qwen3-vl", {}, clients=[2], seconds=0.1, rounds=6).levels
        assert min(level.stock.per_second, level.patched.per_second, level.patched.peak_bytes) > 0
