"""The overlay among full disks, mounts, links and other users' files."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dying import run_until, steps_of
from overlaid import (
    compile_all,
    renames,
    snapshot,
)
from vllm_patchset.wheel.overlay.program.edits import plan_patching
from vllm_patchset.wheel.overlay.program.main import run
from vllm_patchset.wheel.overlay.program.payload import Payload
from vllm_patchset.wheel.overlay.program.swap import swap


def test_a_write_that_fails_changes_nothing(built, site):
    before = snapshot(site)
    command = ["prlimit", "--fsize=500", sys.executable, "-S", built.overlay, "--target", site]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "File too large" in done.stderr) == (3, True), done.stderr
    assert snapshot(site) == before


def test_old_records_that_would_stay_beside_the_new_change_nothing(site, overlay):
    (site / "vllm-1.0.dist-info/empty").mkdir()
    before = snapshot(site)
    assert "vllm-1.0.dist-info" in overlay("--check", code=3)
    assert "vllm-1.0.dist-info" in overlay(code=3)
    assert snapshot(site) == before


def test_a_file_that_joins_the_old_records_after_the_checks_changes_nothing(built, site):
    plan = plan_patching(site, Payload.read(built.overlay), other_binaries=False)
    (site / plan.found / ".nfs0001").touch()
    before = snapshot(site)
    with pytest.raises(OSError, match=r"not empty.*vllm-1\.0\.dist-info"):
        swap(site, plan.edits, plan.found)
    assert snapshot(site) == before


def test_a_package_whose_folder_cannot_be_removed_changes_nothing(site, overlay, monkeypatch):
    remove = Path.rmdir

    def fail_for_one(folder):  # As overlayfs does for a lower layer's, where it may not write extended attributes.
        if folder.name == "old":
            raise OSError(errno.EIO, os.strerror(errno.EIO), str(folder))
        remove(folder)

    monkeypatch.setattr(Path, "rmdir", fail_for_one)
    before = snapshot(site)
    assert "vllm/old" in overlay(code=3)
    assert snapshot(site) == before


@pytest.mark.parametrize("name", ["vllm", "vllm/old", "vllm/__pycache__", "vllm-1.0.dist-info"])
def test_nothing_is_changed_through_a_linked_folder(site, overlay, tmp_path, name):
    compile_all(site)
    (site / name).symlink_to((site / name).rename(tmp_path / "shared"))
    before = snapshot(tmp_path), sorted(tmp_path.rglob("*.pyc"))
    for words in ([], ["--check"]):
        assert f"{name} is a link to {tmp_path}/shared" in overlay(*words, code=1)
    assert (snapshot(tmp_path), sorted(tmp_path.rglob("*.pyc"))) == before


def owners(site):
    return {(path.lstat().st_uid, path.lstat().st_gid) for path in site.rglob("*")}


def give_away(site):
    try:
        for path in site.rglob("*"):
            os.chown(path, 1234, 5678)
    except OSError:
        pytest.skip("Only root can give files to another user.")


def test_files_and_folders_keep_their_owner(site, overlay):
    give_away(site)
    os.chown(site / "vllm/model.py", 1234, 42)
    for words in ([], ["--undo"]):
        overlay(*words)
        assert (site / "vllm/model.py").stat().st_gid == 42
        assert owners(site) == {(1234, 5678), (1234, 42)}


def test_a_change_that_is_taken_back_keeps_the_owner_too(built, site, overlay, tmp_path):
    twin = shutil.copytree(site, tmp_path / "twin")
    final_step = renames(steps_of(lambda: run(built.overlay, ["--target", str(twin)])))[-1]
    give_away(site)
    run_until(final_step, signal.SIGKILL, lambda: run(built.overlay, ["--target", str(site)]))
    assert "is now taken back" in overlay("--undo")
    assert owners(site) == {(1234, 5678)}


CHECK_THEN_APPLY = (
    'cd "$1"; shift; {}; for words in --check ""; do {} "$@" --target . $words 2>&1; echo "exit $?"; done'
)
ORDINARY = "unshare --map-user=1000 --map-group=1000"
FULL_DISK = 'cp -a . ../all; mount -t tmpfs -o size=200k none .; cd "$PWD"; cp -a ../all/. .; cat /dev/zero >ballast'


@pytest.mark.parametrize(
    ("arrange", "user", "message"),
    [
        ("chmod a-w vllm/old", ORDINARY, "Permission denied: '{}/vllm/old'"),
        ('mount --bind -o ro . .; cd "$PWD"', "", "Read-only file system"),
        ("mount --bind vllm/model.py vllm/model.py", "", "a mount of its own"),
        (FULL_DISK, "", "No space left"),
    ],
    ids=["closed folder", "read-only", "mounted file", "full disk"],
)
def test_check_fails_where_applying_would(built, site, arrange, user, message):
    before = snapshot(site)
    script = ["sh", "-c", CHECK_THEN_APPLY.format(arrange, user), "-", site, sys.executable, "-S", built.overlay]
    done = subprocess.run(["unshare", "--map-root-user", "--mount", *script], capture_output=True, text=True)
    assert (done.stdout.count(message.format(site)), done.stdout.count("exit 3")) == (2, 2), done.stdout + done.stderr
    (site / "vllm/old").chmod(0o755)
    assert snapshot(site) == before


def test_a_user_who_may_write_but_cannot_keep_the_owner_is_refused(built, site):
    for folder in filter(Path.is_dir, site.rglob("*")):
        folder.chmod(0o777)
    give_away(site)
    for words in ([], ["--check"]):
        command = [*ORDINARY.split(), sys.executable, "-S", built.overlay, "--target", site, *words]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, "could not stay theirs" in done.stderr) == (3, True), done.stderr
    assert owners(site) == {(1234, 5678)}
