"""What runs out of time is no result, and only what makes no progress is stopped."""

import os
import subprocess
import sys
import time

from modelcheck.wire.stopwatch import Stopwatch
from vllm_patchset.runner import upstream_runs

SLOW_NIGHT = """
import os, time
import vllm.tower

def test_limit():
    if os.path.exists(os.environ["BUSY"]) and "patchset" not in vllm.__version__:
        time.sleep(600)
    assert vllm.tower.LIMIT == 1
"""


def test_a_timeout_on_stock_is_not_kept_and_excuses_nothing(zoo, tmp_path, monkeypatch):
    monkeypatch.setenv("BUSY", str(busy := tmp_path / "busy"))
    monkeypatch.setattr(upstream_runs, "PATIENT_SECONDS", (300, 1))
    project = zoo({"tests/test_tower.py": SLOW_NIGHT, "tests/a/test_heir.py": ""})
    project.edit("math.pi", "math.e")
    busy.touch()
    assert "tests/test_tower.py::test_limit ran out of time on stock" in project.run("test").out
    project.edit("LIMIT = 1", "LIMIT = 2")
    assert "on stock vLLM they pass or run out of time" in project.run("test", code=1).err
    busy.unlink()
    assert "pass on stock vLLM and not patched" in project.run("test", code=1).err


def test_a_modules_own_tests_run_first_whatever_the_bound(zoo):
    test = "import vllm.tower_mm\ndef test_it(): pass\n"
    files = {f"tests/test_user_{number}.py": test for number in range(10)}
    own = {"tests/z/test_tower.py": test, "tests/z/test_tower_mm_video.py": test}
    project = zoo(
        {"vllm/tower_mm.py": "X = 1\n", **files, **own, "tests/z/y/test_tower_mm.py": "def test_it(): pass\n"}
    )
    project.edit("X = 1", "X = 2", path="vllm/tower_mm.py")
    project.checks("upstream_seconds = 0")
    out = project.run("test").out
    assert "3 pass on stock and patched, in 3 files" in out
    assert "left out 10 further files" in out


def test_a_job_that_makes_progress_outlasts_its_limit():
    script = """
import time
from modelcheck.probes.forks import in_forks, note_progress

def work(name):
    for _ in range(12):
        time.sleep(0.25)
        name == "steady" and note_progress()

print(sorted((each.name, each.how) for each in in_forks(work, ["steady", "stuck"], 2, lambda _: 1.5)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "[('steady', ''), ('stuck', 'it was stopped after 1.5 s')]"
    assert "in work" in done.stderr


def test_waiting_for_a_processor_is_not_counted():
    """The watched shell sleeps, and its child shares one processor with three others."""
    starter = ["sh", "-c", '"$@"; :', "sh"]
    spin = [sys.executable, "-c", "import time; end = time.monotonic() + 2\nwhile time.monotonic() < end: pass"]
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    started, processes = time.monotonic(), [subprocess.Popen([*pinned, *each, *spin]) for each in (starter, [], [], [])]
    stopwatch = Stopwatch(processes[0].pid)
    while processes[0].poll() is None:
        seconds = stopwatch.read()
        time.sleep(0.05)
    for process in processes:
        process.wait()
    assert 0 < seconds < (time.monotonic() - started) / 2
