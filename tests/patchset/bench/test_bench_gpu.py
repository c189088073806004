"""`bench gpu` runs the tool's own commands, here on the fake engine and servers."""

import json
import re
import signal
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import faked_tool
from vllm_patchset.bench import gpu
from vllm_patchset.runner.options import RunOptions
from workbench import is_running, wait_until


@pytest.fixture
def report(locked, tmp_path, monkeypatch):
    monkeypatch.setenv("PIDS", str(tmp_path / "pids"))
    monkeypatch.setattr(gpu, "_TOOL", (faked_tool.__file__, locked.harness))
    yield locked.root / ".work/gpu/report.md"
    wait_until(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))


def results(report):
    return dict(re.findall(r"(?m)^\| (\S+) \| (.*) \| \d* \|$", report.read_text()))


def test_a_failing_step_loses_no_other_result(locked, report, monkeypatch):
    monkeypatch.setenv("CARD", "NVIDIA H100")
    monkeypatch.setenv("FAULT", "drifts")
    result = locked.run("bench", "gpu", "--device=cpu", "--step=serve", "--step=syncs", "--step=calibrate", code=1)
    assert result.path == report
    assert results(report) == {
        "serve-tiny": "FAILED with exit code 1",
        "syncs": "passed",
        "calibrate": "not run: it needs a GPU",
    }
    text = report.read_text()
    wanted = (
        "- card: NVIDIA H100",
        "- driver: 580.65",
        "- torch: 2.14.0",
        "- patched vLLM: 1.0+patchset",
        "gave different",
    )
    assert [each for each in wanted if each not in text] == []
    serving, syncs = map(json.loads, re.findall(r"(?ms)^\{$.*?^\}$", text))
    assert (len(serving["workloads"]), serving["answers"]["verdict"], syncs["pin"]) == (5, "different", "1.0")


def test_an_interrupted_run_leaves_its_report_and_no_server(locked, report, tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT", "hangs")
    monkeypatch.setenv("REACHED", str(tmp_path / "reached"))

    def interrupt(thread):
        wait_until((tmp_path / "reached").exists)
        signal.pthread_kill(thread, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs ignore it.
    threading.Thread(target=interrupt, args=[threading.get_ident()], daemon=True).start()
    try:
        locked.run("bench", "gpu", "--device=cpu", "--step=serve", code=130)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert results(report) == {"serve-tiny": "not finished"}


def test_it_needs_a_gpu_and_a_known_family(locked):
    assert "needs a GPU" in locked.run("bench", "gpu", code=3).err
    assert "Those that have: tiny" in locked.run("bench", "gpu", "--device=cpu", "--family=other", code=2).err


def test_a_machine_without_a_network_gives_each_step_its_interpreter_and_tree():
    options = RunOptions("cuda", Path("/venv/python"), Path("/site"))
    steps = gpu.plan(["serve", "test", "syncs", "calibrate"], ["a", "b"], "cuda", options, Path("/out"))
    assert [each.name for each in steps if not each.obstacle] == ["serve-a", "serve-b", "test", "syncs", "calibrate"]
    assert all({"--device=cuda", "--source=/site", "--python=/venv/python"} < set(each.arguments) for each in steps[:4])
    assert steps[4].arguments == ("calibrate", "--python=/venv/python")


@given(st.text(st.sampled_from("`a\n")))
def test_no_output_ends_its_block(text):
    fence, *inside, last = gpu.fenced(text).split("\n")
    assert (last, "\n".join(inside), fence in text) == (fence, text.rstrip(), False)
