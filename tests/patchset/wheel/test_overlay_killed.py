"""Runs of the overlay that are killed, or that meet."""

import itertools
import shutil
import signal
import subprocess
import sys

import pytest

from dying import run_until, steps_of
from overlaid import compile_all, contents, python_in, renames, snapshot, unpacked
from vllm_patchset.wheel.overlay.program.main import run


def test_runs_at_the_same_time_take_turns(built, site, tmp_path):
    command = [sys.executable, "-S", built.overlay, "--target", site]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert sorted(each.communicate()[0].split()[-4] for each in runs) == ["already", "already", "now"]
    assert contents(site) == contents(unpacked(built.wheel, tmp_path / "wheel"))


@pytest.fixture
def sample(request):
    """Some steps, and always those at which the guard comes and goes. All of them with --every-step."""

    def choose(steps):
        first, *_, last = renames(steps)
        stride = 1 if request.config.getoption("--every-step") else 7
        return sorted({*range(0, len(steps), stride), first, first + 1, last, last + 1})

    return choose


@pytest.mark.parametrize(
    ("words", "how"),
    [([], signal.SIGKILL), (["--undo"], signal.SIGKILL), ([], signal.SIGINT)],
    ids=["killed", "undo killed", "interrupted"],
)
def test_a_signal_at_any_step_leaves_no_mixture_that_imports(built, site, overlay, tmp_path, sample, words, how):
    if words:
        overlay()
    compile_all(site)
    start = shutil.copytree(site, tmp_path / "start")

    def action():
        return run(built.overlay, ["--target", str(site), *words])

    old, steps, new = snapshot(site), steps_of(action), snapshot(site)
    outcomes = []
    for step in sample(steps):
        shutil.rmtree(site)
        shutil.copytree(start, site)
        assert run_until(step, how, action) == (130 if how == signal.SIGINT else -how)
        found = {name: value for name, value in snapshot(site).items() if not name.startswith(".vllm-overlay")}
        if b"raise ImportError" in found["vllm/__init__.py"][0]:
            is_hidden = any(site.glob("vllm/__pycache__/__init__.*"))
            assert not is_hidden or found | {"vllm/__init__.py": old["vllm/__init__.py"]} == old
            for option in ("--check", "--list", f"--into={tmp_path}/copy"):
                assert f"An overlay was killed in {site}" in overlay(option, code=1)
            outcomes.append("guarded")
        else:
            assert found in (old, new)
            outcomes.append("old" if found == old else "new")
        overlay(*words)
        assert snapshot(site) == new
    phases = [outcome for outcome, _ in itertools.groupby(outcomes)]
    assert phases == (["old", "new"] if how == signal.SIGINT else ["old", "guarded", "new"])


def test_the_run_that_takes_a_killed_one_back_may_be_killed_too(built, site, overlay, tmp_path, sample):
    def action(*words):
        return lambda: run(built.overlay, ["--target", str(site), *words])

    old = snapshot(site)
    final_step = renames(steps_of(action()))[-1]
    overlay("--undo")
    run_until(final_step, signal.SIGKILL, action())
    assert "Run the overlay again" in python_in(site, "import vllm.model").stderr
    start = shutil.copytree(site, tmp_path / "start")
    steps = steps_of(action("--undo"))
    for step in sample(steps):
        shutil.rmtree(site)
        shutil.copytree(start, site)
        assert run_until(step, signal.SIGKILL, action("--undo")) == -signal.SIGKILL
        assert ("is now taken back" in overlay("--undo")) == (step <= renames(steps)[-1])
        assert snapshot(site) == old


def test_a_killed_run_whose_old_files_are_gone_stays_unimportable(built, site, overlay, tmp_path):
    twin = shutil.copytree(site, tmp_path / "twin")
    final_step = renames(steps_of(lambda: run(built.overlay, ["--target", str(twin)])))[-1]
    run_until(final_step, signal.SIGKILL, lambda: run(built.overlay, ["--target", str(site)]))
    shutil.rmtree(site / ".vllm-overlay")
    before = snapshot(site)
    for words in ([], ["--undo"]):
        assert "its .vllm-overlay/ is gone. Install vLLM again" in overlay(*words, code=1)
    assert snapshot(site) == before
