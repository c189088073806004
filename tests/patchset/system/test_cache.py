"""A cache that is shared, damaged, cleaned, or on a full disk."""

import fcntl
import os
import shutil
import subprocess
import sys

import pytest

from vllm_patchset.index.client import Index
from vllm_patchset.upstream import environment
from vllm_patchset.upstream.pin import load_pin
from workbench import FASTER, Workbench, diff


def test_runs_at_once_share_one_download(patched, index, tmp_path):
    shutil.rmtree(tmp_path / "cache")
    index.requests.clear()
    twin = Workbench(shutil.copytree(patched.root, tmp_path / "twin"))
    processes = [bench.spawn(command) for bench in (patched, patched, twin) for command in ("build", "apply")]
    assert [process.wait() for process in processes] == [0] * 6
    assert sum(path.endswith((".whl", ".tar.gz")) for path in index.requests) == 2
    patched.run("verify", *twin.root.glob("dist/untested/*"))
    patched.run("export", "--check")


@pytest.mark.parametrize(
    "pattern",
    ["downloads/*/*.whl", "sources/*/objects/??/*", "sources/*/.seal.json", "stock/*/vllm/model.py"],
)
def test_a_damaged_entry_is_noticed_and_made_again(locked, tmp_path, pattern):
    expected = locked.run("syncs", "--json").out
    for file in (tmp_path / "cache").glob(pattern):  # Of a pin's two sources, a run may need only one.
        file.chmod(0o644)
        file.write_bytes(bytes(file.stat().st_size))
    result = locked.run("syncs", "--json")
    assert (result.out, "is damaged; making it again" in result.err) == (expected, True)


@pytest.mark.own_environment
def test_a_damaged_environment_is_not_mended_from_uvs_copy_of_the_damage(locked):
    python = environment.interpreter(load_pin(locked.folder), Index())
    next(python.parents[1].glob("lib/*/site-packages/iniconfig.pth")).write_text("rot")
    assert "is damaged" in locked.run("test").err


def test_clean_frees_the_cache_and_keeps_what_is_not_its_own(patched, tmp_path):
    patched.run("build")
    patched.run("apply")
    (tmp_path / "cache/mine.txt").write_text("")
    assert "Removed" in patched.run("clean").err
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["mine.txt"]
    patched.run("export", "--check")


@pytest.mark.parametrize("work", ["edit", "commit", "branch", "stash", None])
def test_clean_removes_no_work_without_force(patched, work):
    patched.run("apply")
    if work in ("edit", "stash"):
        (patched.checkout / "vllm/model.py").write_text("MINE = 1\n")
    if work in ("branch", "stash"):
        patched.git(*{"branch": ("branch", "idea"), "stash": ("stash",)}[work])
    if work == "commit":
        patched.commit("Mine", {"vllm/mine.py": b""})
    patched.run("clean", "--checkouts")
    assert patched.checkout.exists() == bool(work)
    patched.run("clean", "--checkouts", "--force")
    assert not patched.checkout.exists()


def test_clean_waits_for_a_run(bench, tmp_path):
    running = os.open(tmp_path / "cache", os.O_RDONLY)
    fcntl.flock(running, fcntl.LOCK_SH)
    cleaner = bench.spawn("clean", stderr=subprocess.PIPE)
    assert b"Waiting for another run" in cleaner.stderr.readline()
    assert (tmp_path / "cache/downloads").exists()
    os.close(running)
    assert (cleaner.wait(), (tmp_path / "cache/downloads").exists()) == (0, False)


# In a mount namespace of its own: copy the project to a small tmpfs, fill that, and run with more and more room.
ON_A_SMALL_DISK = """
import filecmp, pathlib, shutil, subprocess, sys
from workbench import Workbench

project, disk, *command = sys.argv[1:]
subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=True)
bench = Workbench(pathlib.Path(shutil.copytree(project, f"{disk}/project")))
before, ballast = bench.snapshot(), pathlib.Path(disk, "ballast")
ballast.write_bytes(bytes(shutil.disk_usage(disk).free))
while (result := bench.run(*command, code=(0, 3))).code:
    assert "space" in result.err, result
    assert bench.snapshot() == before or command[0] in ("export", "rebase")
    assert not list(bench.root.rglob("*.whl"))
    print("full")
    with ballast.open("r+b") as stream:
        stream.truncate(ballast.stat().st_size - 12288)
ballast.unlink()
bench.run("apply", "--pin=1.0")
bench.run("export", "--check", "--pin=1.0")
print(*sorted(bench.snapshot()))
"""


@pytest.mark.parametrize("command", ["build", "apply", "export", "import", "rebase", "download"])
def test_a_full_disk_is_exit_3_and_loses_nothing(patched, index, tmp_path, command):
    patched.run("apply")
    words, variables = [command], dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path))
    if command == "apply":
        patched.add("more.patch", diff("vllm/model.py", FASTER, FASTER + b"MORE = 1\n" * 3000))
    elif command == "export":
        patched.commit("More", {"vllm/more.py": b"MORE = 1\n" * 3000})
    elif command == "import":
        (tmp_path / "more.diff").write_bytes(diff("vllm/more.py", None, b"MORE = 1\n" * 3000))
        words.append(tmp_path / "more.diff")
    elif command == "rebase":
        index.release("1.1")
        words.append("--onto=1.1")
    elif command == "download":
        words, variables["VLLM_PATCHSET_CACHE"] = ["build"], str(tmp_path / "disk/cache")
    (tmp_path / "disk").mkdir()
    script = [sys.executable, "-c", ON_A_SMALL_DISK, patched.root, tmp_path / "disk", *words]
    done = subprocess.run(
        ["unshare", "--map-root-user", "--mount", *script], env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("full")
    assert {"export": "1.0/more.patch", "import": "1.0/more.patch", "rebase": "1.1/faster.patch"}.get(
        command, ""
    ) in done.stdout
