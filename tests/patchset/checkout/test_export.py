import os
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_vllm import MODEL, source_files
from workbench import FASTER, FASTER_DIFF, diff

NEW_FILE = diff("vllm/new.py", None, b"X = 1\n")


@pytest.fixture
def applied(bench):
    bench.add("new.patch", NEW_FILE, header="")
    bench.add("faster.patch", FASTER_DIFF.replace(b"\n", b"\r\n"))
    (bench.folder / "series").write_text("# Top.\nnew.patch\n# About speed.\nfaster.patch  # Inline.\n")
    bench.run("apply")
    return bench


def changed_by_export(bench):
    before, tree = bench.snapshot(), bench.git("rev-parse", "HEAD^{tree}")
    bench.run("export")
    after = bench.snapshot()
    bench.run("apply")
    assert bench.git("rev-parse", "HEAD^{tree}") == tree
    return {name.removeprefix("1.0/") for name in before | after if before.get(name) != after.get(name)}


def test_apply_then_export_changes_no_byte(applied):
    applied.run("export", "--check")
    assert changed_by_export(applied) == set()


def test_amend(applied):
    (applied.checkout / "vllm/model.py").write_bytes(FASTER.replace(b"**2", b"**2.0"))
    applied.git("commit", "--all", "--amend", "--no-edit")
    before = applied.snapshot()
    assert "faster.patch" in applied.run("export", "--check", code=1).err
    assert applied.snapshot() == before
    assert changed_by_export(applied) == {"faster.patch"}
    assert b"Patch-File" not in (applied.folder / "faster.patch").read_bytes()


def test_a_reworded_patch_keeps_its_file(applied):
    applied.git("commit", "--amend", "--message", "[Core] Other words: é\n\nAnd why.")
    assert changed_by_export(applied) == {"faster.patch"}
    assert applied.git("log", "-1", "--format=%s") == "[Core] Other words: é"


def test_reorder_keeps_the_files_and_the_comments(applied):
    first, second = applied.git("rev-list", "--reverse", "upstream..").split()
    applied.git("reset", "--hard", "upstream")
    applied.git("cherry-pick", second, first)
    assert changed_by_export(applied) == {"series"}
    assert (applied.folder / "series").read_text() == "# Top.\n# About speed.\nfaster.patch  # Inline.\nnew.patch\n"


def test_add_and_drop(applied):
    applied.git("reset", "--hard", "HEAD~")
    applied.git("commit", "--allow-empty", "--message", "Gemma 3: a/b?")
    assert "changes nothing" in applied.run("export", code=2).err
    (applied.checkout / "vllm/more.py").write_text("Y = 1\n")
    applied.git("add", ".")
    applied.git("commit", "--amend", "--no-edit")
    assert changed_by_export(applied) == {"series", "faster.patch", "gemma-3-a-b.patch"}
    assert not (applied.folder / "faster.patch").exists()


BODY = b"    a = 1\n    b = 2\n    c = 3\n    d = 4\n    e = 5\n    f = 6\n    g = 7\n"
TWINS = b"def image():\n" + BODY + b"\n\ndef video():\n" + BODY


@pytest.mark.parametrize(
    ("old", "new", "inserted", "rewritten"),
    [
        (b"def video():\n    a = 1", b"def video():\n    a = 0", 1, False),  # Unique, so it still finds its place.
        (b"d = 4", b"d = 0", 1, True),  # It would fit both twins.
        (b"d = 4", b"d = 0", 10, True),  # Its line number now points at the wrong twin.
    ],
)
def test_a_later_patch_is_rewritten_only_if_it_must_be(bench, old, new, inserted, rewritten):
    bench.run("apply")
    bench.commit("First", {"vllm/twins.py": TWINS})
    bench.commit("Second", {"vllm/twins.py": new.join(TWINS.rsplit(old, 1))})
    bench.run("export")
    second = bench.git("rev-parse", "HEAD")
    bench.git("reset", "--hard", "HEAD~")
    (bench.checkout / "vllm/twins.py").write_bytes(b"# Pad.\n" * inserted + TWINS)
    bench.git("commit", "--all", "--amend", "--no-edit")
    bench.git("cherry-pick", second)
    assert changed_by_export(bench) == {"first.patch", *["second.patch"] * rewritten}


def test_a_dirty_checkout_is_refused(applied):
    (applied.checkout / "vllm/model.py").write_bytes(MODEL)
    assert "uncommitted changes (vllm/model.py)" in applied.run("export", code=2).err


def test_a_checkout_in_mid_rebase_is_refused(applied):
    applied.git("-c", "sequence.editor=sed -i 1s/pick/edit/", "rebase", "--interactive", "upstream")
    assert "rebase in progress" in applied.run("export", code=2).err


def test_without_a_checkout_the_series_is_not_emptied(patched):
    before = patched.snapshot()
    assert "no checkout at" in patched.run("export", code=2).err
    assert patched.snapshot() == before


def test_a_history_that_no_series_can_hold_is_refused(applied):
    before = applied.snapshot()
    applied.git("branch", "start")
    applied.git("switch", "--create", "side", "upstream")
    applied.commit("Aside", {"vllm/side.py": b"S = 1\n"})
    applied.git("switch", "main")
    applied.git("merge", "--message", "Join", "side")
    assert "(Join) is a merge" in applied.run("export", code=2).err

    applied.git("reset", "--hard", "start")
    applied.git("clone", ".", "vllm/kernels")
    applied.commit("Add kernels", {})
    assert "vllm/kernels is a submodule" in applied.run("export", code=2).err

    shutil.rmtree(applied.checkout / "vllm/kernels")
    applied.git("reset", "--hard", "upstream")
    applied.git("commit", "--amend", "--message", "Another upstream")
    assert "does not stand on the `upstream` tag" in applied.run("export", code=2).err
    assert applied.snapshot() == before


def test_a_series_that_moved_on_is_not_overwritten(applied):
    applied.add("colleague.patch", diff("vllm/theirs.py", None, b"Z = 1\n"))
    assert "has changed since" in applied.run("export", code=2).err
    applied.run("export", "--force")
    assert not (applied.folder / "colleague.patch").exists()


def test_a_message_that_a_patch_cannot_hold_is_refused(applied):
    applied.git("commit", "--amend", "--message", "Subject\n\nAbove\n---\nBelow")
    assert "would not read back" in applied.run("export", code=2).err


_PATHS = st.sampled_from([*source_files("1.0"), "vllm/a b.py", 'vllm/"é"\t.txt', "new/deep/x.bin", "x.log", "-- x"])
_TEXT = st.lists(
    st.sampled_from([b"a\n", b"b\r\n", b"\n", b"\r", b"-- \n", b"-- x\n", b"++ y\n", b"@@ z\n", b"\xff", b"From x"])
)
_CONTENT = _TEXT.map(b"".join) | st.binary(max_size=40).map(lambda data: b"\0" + bytes(range(256)) * 3 + data)
_STEP = st.tuples(st.sampled_from(["write", "append", "delete", "rename", "chmod", "link"]), _PATHS, _PATHS, _CONTENT)


def _take(checkout, action, name, other, content):
    path, target = checkout / name, checkout / other
    for each in (path, target):
        each.parent.mkdir(parents=True, exist_ok=True)
    if action in ("delete", "link") or path.is_symlink():
        path.unlink(missing_ok=True)
    if action in ("write", "append"):
        path.write_bytes((path.read_bytes() if action == "append" and path.exists() else b"") + content)
    elif action == "link":
        path.symlink_to("elsewhere")
    elif action == "rename" and path.exists():
        path.replace(target)
    elif action == "chmod" and path.exists():
        path.chmod(path.stat().st_mode ^ 0o111)


@settings(max_examples=40)
@given(st.lists(st.lists(_STEP, min_size=1, max_size=5), min_size=1, max_size=3))
def test_any_history_survives(bench, history):
    (bench.folder / "series").write_text("")
    for patch in bench.folder.glob("*.patch"):
        patch.unlink()
    shutil.rmtree(bench.checkout, ignore_errors=True)
    bench.run("apply")
    for number, steps in enumerate(history):
        for step in steps:
            _take(bench.checkout, *step)
        bench.git("add", "--all", "--force")
        if bench.git("status", "--porcelain"):
            bench.git("commit", "--message", f"Step {number}")
    trees = bench.git("log", "--format=%T")
    bench.run("export")
    bench.run("apply")
    assert bench.git("log", "--format=%T") == trees

    bench.git("reset", "--hard", "upstream")
    for name in (bench.folder / "series").read_text().split():
        bench.git("am", "--keep-cr", os.fspath(bench.folder / name))
    assert bench.git("log", "--format=%T") == trees
