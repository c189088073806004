"""Runs that are killed between two steps, or while git is at work. `--every-step` tries all steps, not a sample."""

import itertools
import os
import shlex
import shutil
import signal
import zipfile

import pytest

from dying import run_until, steps_of
from fake_vllm import MODEL
from vllm_patchset.system import storage
from workbench import FASTER, FASTER_DIFF, diff, git

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def series(bench):
    return {name: data for name, data in bench.snapshot().items() if ".partial-" not in name}


def downloading(bench, index, tmp_path):
    shutil.rmtree(tmp_path / "cache")
    return ["build"]


def first_apply(bench, index, tmp_path):
    return ["apply"]


def later_apply(bench, index, tmp_path):
    bench.run("apply")
    (bench.folder / "series").write_text("faster.patch\n")
    return ["apply"]


def exporting(bench, index, tmp_path):
    bench.run("apply")
    bench.git("reset", "--hard", "upstream")
    bench.commit("Change faster.patch", {"vllm/model.py": FASTER + b"MORE = 1\n"})
    bench.commit("Another", {"vllm/new.py": b"NEW = 1\n"})
    return ["export"]


def importing(bench, index, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.diff").write_bytes(diff(f"vllm/{name}.py", None, b"X = 1\n"))
    return ["import", tmp_path / "a.diff", tmp_path / "b.diff"]


def rebasing(bench, index, tmp_path):
    index.release("1.1", {"vllm/model.py": b"import os\n" + MODEL})
    bench.run("rebase", "--onto=1.1", "--dry-run")
    return ["rebase", "--pin=1.0", "--onto=1.1"]


def continuing(bench, index, tmp_path):
    index.release("1.1", {"vllm/model.py": MODEL.replace(b"radius * radius", b"pow(radius, 2)")})
    bench.run("rebase", "--onto=1.1", code=1)
    (bench.root / ".work/1.1/vllm/model.py").write_bytes(FASTER)
    git(bench.root / ".work/1.1", "add", "--all")
    return ["rebase", "--continue"]


def sample(steps):
    """Steps that move something into place, and others here and there."""
    moves = [number for number, step in enumerate(steps) if step in ("os.rename", "ctypes.dlsym")]
    kills = {*moves[:: len(moves) // 3 + 1], *moves[-2:], *(len(steps) * tenths // 10 for tenths in (3, 6, 8, 9))}
    return [(step, signal.SIGKILL) for step in sorted(kills)] + [(len(steps) * 2 // 3, signal.SIGINT)]


@pytest.mark.parametrize("arrange", [downloading, first_apply, later_apply, exporting, importing, rebasing, continuing])
def test_killed_at_any_step(patched, index, tmp_path, arrange, pytestconfig):
    command = arrange(patched, index, tmp_path)
    folders = [folder for folder in (patched.root, tmp_path / "cache") if folder.exists()]
    for folder in folders:
        shutil.copytree(folder, f"{folder}.before", symlinks=True)
    old = series(patched)

    def action():
        return patched.run(*command, code=(0, 130)).code

    steps = steps_of(action)
    assert len(steps) > 10
    new, wheels = series(patched), {path.name: path.read_bytes() for path in patched.root.glob("dist/untested/*")}

    every = itertools.product(range(len(steps)), (signal.SIGKILL, signal.SIGINT))
    for step, how in every if pytestconfig.getoption("--every-step") else sample(steps):
        for folder in (patched.root, tmp_path / "cache"):
            shutil.rmtree(folder, ignore_errors=True)
        for folder in folders:
            shutil.copytree(f"{folder}.before", folder, symlinks=True)
        # Ctrl-C is lost if it comes while a finalizer runs, and the run then ends as usual.
        assert run_until(step, how, action) in ((-how,) if how == signal.SIGKILL else (130, 0)), step
        assert series(patched) in (old, new), step
        for wheel in (*patched.root.rglob("*.whl"), *tmp_path.glob("cache/**/*.whl")):
            assert zipfile.ZipFile(wheel).testzip() is None, step
        # An import or a rebase that had done its work says so, as after a run that was not killed.
        was_done = command[0] in ("import", "rebase") and series(patched) == new
        patched.run(*command, code=(0, 1, 2) if was_done else 0)
        assert series(patched) == new, step
        assert {path.name: path.read_bytes() for path in patched.root.glob("dist/untested/*.whl")} == wheels
        if command[0] != "build":
            patched.run("apply")
            patched.run("export", "--check")


def killed_inside_git(patched, tmp_path, monkeypatch):
    """An `apply` whose `git checkout` dies with its index locked and one file half written."""
    command = later_apply(patched, None, tmp_path)
    patch = patched.folder / "faster.patch"
    patch.write_bytes(patch.read_bytes().replace(b"radius**2", b"radius**3").replace(b"+X = 1", b"+X = 2"))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").write_text(
        '#!/bin/sh\ncase "$*" in *" checkout "*)\n'
        f"  cd {shlex.quote(str(patched.checkout))} || exit 1\n"
        "  touch .git/index.lock; printf 'import ma' >vllm/model.py; rm vllm/a,b.py; kill -s KILL 0;;\n"
        f'esac\nexec {shutil.which("git")} "$@"\n'
    )
    (tmp_path / "bin/git").chmod(0o755)
    with monkeypatch.context() as scope:
        scope.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
        assert patched.spawn(*command).wait() == -signal.SIGKILL
    assert (patched.checkout / "vllm/model.py").read_bytes() == b"import ma"


def test_a_half_updated_checkout_is_mended(patched, tmp_path, monkeypatch):
    killed_inside_git(patched, tmp_path, monkeypatch)
    assert b"radius**3" in (patched.run("apply").path / "vllm/model.py").read_bytes()
    assert patched.git("status", "--porcelain") == ""


def test_an_edit_after_the_kill_is_not_taken_for_damage(patched, tmp_path, monkeypatch):
    killed_inside_git(patched, tmp_path, monkeypatch)
    (patched.checkout / "vllm/model.py").write_bytes(b"MINE = 1\n")
    assert "uncommitted changes (vllm/model.py)" in patched.run("apply", code=2).err


def test_the_next_run_clears_what_a_killed_one_left_but_not_a_live_ones(bench):
    (bench.root / "dist/untested/.partial-dead/in-use").mkdir(parents=True)
    with storage.temporary_folder(bench.root / "elsewhere") as live:
        storage.sweep(bench.root / "elsewhere")
        assert live.exists()
    assert [bench.run("build").path] == list((bench.root / "dist/untested").iterdir())


@pytest.mark.parametrize("can_swap", [True, False])
def test_a_shell_inside_the_series_stays_there(bench, tmp_path, monkeypatch, can_swap):
    if not can_swap:
        monkeypatch.setattr(storage, "_exchange", lambda one, other: False)
    (tmp_path / "faster.diff").write_bytes(FASTER_DIFF)
    monkeypatch.chdir(bench.folder)
    bench.run("import", tmp_path / "faster.diff")
    assert sorted(os.listdir()) == ["faster.patch", "pin.toml", "series"]  # noqa: PTH208
