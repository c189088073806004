"""Where the checks run: another device, another interpreter, a plain tree, and under a time limit."""

import json
import shutil
import sys

import pytest

from fake_vllm import MODEL, source_files
from workbench import diff, is_running, wait_until


@pytest.fixture
def tree(tmp_path):
    for path, data in source_files("1.0").items():
        (tmp_path / "tree" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / path).write_bytes(data)
    return tmp_path / "tree"


def test_a_plain_tree_and_an_interpreter_need_no_index(proven, tree, index, tmp_path):
    shutil.rmtree(tmp_path / "cache")
    index.requests.clear()
    options = ("--source", tree, "--python", sys.executable)
    out = proven.run("test", *options).out
    assert "2 fail on stock and pass patched" in out
    assert "1 pass on stock and patched" in out
    shutil.rmtree(tree / "tests")
    assert "upstream tests  not run" in proven.run("test", *options).out
    assert (index.requests, (tree / "vllm/model.py").read_bytes()) == ([], MODEL)


@pytest.mark.parametrize(
    ("path", "data", "code", "message"),
    [
        ("vllm/__init__.py", None, 2, "holds no vllm/__init__.py"),
        ("vllm/_version.py", source_files("1.1")["vllm/_version.py"], 2, "holds vLLM 1.1"),
        ("vllm/model.py", b"OTHER = 1\n", 1, "really stock vLLM 1.0"),
    ],
)
def test_another_tree_is_refused(proven, tree, path, data, code, message):
    (tree / path).write_bytes(data) if data else (tree / path).unlink()
    assert message in proven.run("syncs", "--source", tree, "--python", sys.executable, code=code).err


def test_cuda_without_a_gpu_is_exit_3(locked):
    assert "--device cuda needs a GPU" in locked.run("syncs", "--device", "cuda", code=3).err


def test_with_a_gpu_the_scenarios_run_on_it(proven, tree, tmp_path):
    """The interpreter only claims to have one, so this shows that the choice arrives, and nothing about CUDA."""
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\ncase $* in *torch.cuda*) echo \'["9", true]\';; *) exec {sys.executable} "$@";; esac\n'
    )
    python.chmod(0o755)
    options = ("--source", tree, "--python", python)
    assert json.loads(proven.run("syncs", "--json", *options).out)["device"] == "simulated"
    assert json.loads(proven.run("syncs", "--json", "--device=cuda", *options).out)["device"] == "cuda"
    assert "are from the GPU" in proven.run("test", "--device=cuda", *options).out


def test_another_torch_changes_no_budget_and_no_proof(proven, tree):
    proven.add("area.patch", diff("vllm/model.py", MODEL, MODEL.replace(b"math.pi", b"3.1416")), proof="test_area")
    (proven.folder / "budgets.toml").write_text(
        'scenarios=[]\n[[site]]\nfile="f"\nfunction="g"\nreason="r"\nmax={only=1}\n'
    )
    options = ("test", "--source", tree, "--python", sys.executable)
    assert "no longer syncs" in proven.run(*options, code=1).err
    (proven.folder / "requirements.txt").write_text("torch==2.8.0\n")
    out = proven.run(*options).out
    assert "area.patch: stock passes its proof with this torch" in out
    assert "changes no budget and no proof" in out


def test_an_engine_that_hangs_is_stopped_and_reported(locked, tmp_path):
    pid = tmp_path / "pid"
    hang = "import subprocess\nengine = subprocess.Popen(['sleep', '600'])\n"
    hang += f"open({str(pid)!r}, 'w').write(str(engine.pid))\n"
    locked.add("hang.patch", diff("vllm/model.py", MODEL, MODEL + hang.encode() + b"engine.wait()\n"))
    error = locked.run("release", "--time-limit=5", code=1).err
    assert "patched was stopped after 5 s" in error
    assert 'vllm/model.py", line 29' in error
    assert not (locked.root / "dist").exists()
    wait_until(lambda: not is_running(pid.read_text()))


def test_calibrate_hands_the_counters_exit_code_on(locked, capfd):
    locked.run("calibrate", code=3)
    assert "environments/1.0-" in capfd.readouterr().err


def test_a_conftest_above_the_project_is_not_loaded(proven, tree):
    (proven.root.parent / "conftest.py").write_text("raise RuntimeError('It belongs to another project.')\n")
    out = proven.run("test", "--source", tree, "--python", sys.executable).out
    assert "2 fail on stock and pass patched" in out
    assert "1 pass on stock and patched" in out
