"""The one module that runs git, and the binary patches that it decodes."""

import gc
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from vllm_patchset.series.patchfile.reader import parse_patches
from vllm_patchset.system.errors import BadInput, MachineError
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Commit, File, Tree, write_commits
from workbench import is_running

NOISE = random.Random(0).randbytes(100_000)


def with_versions(folder, *versions):
    """A repository with a commit for each content of the file `x`."""
    repository = Repository.create(folder, bare=True)
    commits = [Commit(b"x", {"x": None if data is None else File(data)}) for data in versions]
    write_commits(repository, "refs/heads/main", commits)
    return repository


def test_blobs_come_from_one_process_that_ends_with_its_repository(tmp_path):
    def children():
        return set(Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())

    repository = with_versions(tmp_path, b"", NOISE)
    before = children()
    assert [Tree(repository, name).get("x").data for name in ("HEAD^", "HEAD")] == [b"", NOISE]
    write_commits(repository, "refs/heads/main", [Commit(b"x", {"x": File(b"later\n")})])
    assert Tree(repository, "HEAD").get("x").data == b"later\n"
    (reader,) = children() - before
    del repository
    gc.collect()
    assert not is_running(reader)


def test_a_blob_that_is_missing_or_cut_short_is_an_error(tmp_path):
    repository = Repository.create(tmp_path, bare=True)
    with pytest.raises(MachineError, match="cannot read"):
        repository.blob("1" * 40)
    blob = repository.run("hash-object", "-w", "--stdin", stdin=NOISE).decode().strip()
    (stored := tmp_path / "objects" / blob[:2] / blob[2:]).chmod(0o644)
    stored.write_bytes(stored.read_bytes()[:50_000])
    with pytest.raises(MachineError, match="cannot read"):
        repository.blob(blob)


def test_a_folder_that_is_gone_does_not_become_the_current_one(tmp_path, monkeypatch):
    monkeypatch.chdir(with_versions(tmp_path / "other", b"x").path)
    assert Repository(tmp_path / "gone", bare=True).resolve("HEAD") is None


def test_no_git_variable_reaches_git_or_gitpython(patched, tmp_path):
    expected = patched.run("build").path.read_bytes()
    variables = {
        "GIT_OBJECT_DIRECTORY": str(tmp_path),
        "GIT_CONFIG_COUNT": "many",
        "GIT_TRACE": str(tmp_path / "trace"),
        "GIT_PYTHON_GIT_EXECUTABLE": "false",
    }
    command = [sys.executable, "-m", "vllm_patchset", "-C", patched.root, "build"]
    wheel = subprocess.check_output(command, env=os.environ | variables, text=True).strip()
    assert (Path(wheel).read_bytes(), (tmp_path / "trace").exists()) == (expected, False)


def test_without_git_only_the_commands_that_need_it_fail(patched):
    def run(name):
        command = [sys.executable, "-m", "vllm_patchset", "-C", patched.root, name]
        return subprocess.run(command, env=os.environ | {"PATH": "/nowhere"}, capture_output=True, text=True)

    assert run("list").returncode == 0
    assert (run("apply").returncode, "git is not installed" in run("apply").stderr) == (3, True)


def binary_diff(folder, old, new):
    return with_versions(folder, old, new).run("diff-tree", "--binary", "--full-index", "HEAD^", "HEAD")


@pytest.mark.parametrize(
    ("old", "new"),
    [(None, NOISE), (NOISE, None), (b"", NOISE), (NOISE, b""), (NOISE, NOISE[:500] + b"more" + NOISE[500:])],
    ids=["added", "removed", "filled", "emptied", "delta"],
)
def test_a_binary_patch_applies_to_its_own_file_alone(tmp_path, old, new):
    text = binary_diff(tmp_path, old, new)
    for saved in (text, text.rstrip(), text.replace(b"\n", b"\r\n")):
        ((diff,),) = (patch.diffs for patch in parse_patches(saved, Path("x.patch")))
        assert diff.binary.apply(old or b"") == (new or b"")
    assert diff.binary.apply(b"\0other") is None


def test_a_damaged_binary_patch_is_bad_input(tmp_path):
    lines = binary_diff(tmp_path, b"\0old", NOISE[:2000]).splitlines(keepends=True)
    following = [b"--- /dev/null\n", b"+++ b/y\n", b"@@ -0,0 +1 @@\n", b"+y\n"]
    for damaged in (lines[:3], lines[:4], lines[:9], lines[:6] + lines[7:], lines[:-1] + following):
        with pytest.raises(BadInput, match=r"x\.patch:\d: this binary patch is cut off or damaged"):
            parse_patches(b"".join(damaged), Path("x.patch"))
