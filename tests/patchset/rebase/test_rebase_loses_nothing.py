"""Work that is done before a rebase, beside it or in it reaches the new pin, stops the rebase, or is kept."""

import json
import re
import shlex
import shutil

import pytest

from fake_vllm import MODEL
from vllm_patchset.upstream.pin import load_pin
from workbench import FASTER, FASTER_DIFF, Workbench, diff, git

CLASHING = MODEL.replace(b"radius * radius", b"pow(radius, 2)")
SIZE = b"RANK = 2\n\n\ndef size(x):\n    check(x)\n    return x.tolist()\n"
QUICK_SIZE = SIZE.replace(b"tolist()", b"shape[:RANK]")


@pytest.fixture
def old(bench, index):
    """A series whose second patch of three conflicts with 2.0."""
    bench.add("first.patch", diff("vllm/first.py", None, b"FIRST = 1\n"))
    bench.add("faster.patch", FASTER_DIFF)
    bench.add("last.patch", diff("vllm/last.py", None, b"LAST = 1\n"))
    index.release("2.0", {"vllm/model.py": CLASHING})
    return bench


@pytest.fixture
def new(old):
    assert "faster.patch conflicts. Resolve it in" in old.run("rebase", "--onto=2.0", code=1).err
    return Workbench(old.root, "2.0")


def resolve(bench, model=FASTER):
    (bench.checkout / "vllm/model.py").write_bytes(model)
    bench.git("add", "--all")


def edit(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))


def series(bench):
    return [name.removesuffix(".patch") for name in (bench.folder / "series").read_text().split()]


def test_what_the_old_pin_gains_during_a_conflict_is_carried(old, new):
    old.add("added.patch", diff("vllm/added.py", None, b"ADDED = 1\n"))
    edit(old.folder / "last.patch", b"LAST = 1", b"LAST = 2")
    with (old.folder / "pin.toml").open("a") as settings:
        settings.write('\n[checks]\noptional_names = ["extra"]\n')
    (old.folder / "unlisted.patch").write_bytes(FASTER_DIFF)
    resolve(new)
    assert "unlisted.patch is not in `series`" in old.run("rebase", "--continue").err
    assert series(new) == ["first", "faster", "last", "added"]
    assert b"+LAST = 2" in (new.folder / "last.patch").read_bytes()
    assert load_pin(new.folder).checks.optional_names == ("extra",)


@pytest.mark.parametrize(
    ("file", "before", "after", "named"),
    [
        ("first.patch", b"FIRST = 1", b"FIRST = 2", "first.patch"),
        ("faster.patch", b"It stalls", b"It waits", "faster.patch"),
        ("series", b"faster.patch\nlast.patch", b"last.patch\nfaster.patch", "faster.patch"),
    ],
)
def test_an_edit_to_what_is_carried_already_stops_the_rebase(old, new, file, before, after, named):
    edit(old.folder / file, before, after)
    resolve(new)
    for flag in ("--continue", "--skip"):
        assert f"has changed at {named}" in old.run("rebase", flag, code=2).err
    edit(old.folder / file, after, before)
    old.run("rebase", "--continue")
    assert series(new) == ["first", "faster", "last"]


def test_a_series_that_no_longer_applies_is_mended_before_the_rebase_goes_on(old, new):
    old.add("broken.patch", diff("vllm/last.py", b"LAST = 2\n", b"LAST = 3\n"))
    resolve(new)
    error = old.run("rebase", "--continue", code=1).err
    assert "broken.patch" in error
    assert f"Mend the series in {old.folder}" in error
    edit(old.folder / "broken.patch", b"LAST = 2", b"LAST = 1")
    old.run("rebase", "--continue")
    assert series(new) == ["first", "faster", "last", "broken"]


def test_a_resolution_that_cannot_be_taken_is_refused_until_it_is_mended(old, new):
    def refusal(flag="--continue"):
        before = new.git("rev-parse", "HEAD"), new.git("write-tree")
        error = old.run("rebase", flag, code=2).err
        assert (new.git("rev-parse", "HEAD"), new.git("write-tree")) == before
        assert not new.folder.exists()
        return error

    carried = new.git("rev-parse", "HEAD")
    resolve(new, FASTER + b"def (\n")
    assert "vllm/model.py does not parse" in refusal()
    resolve(new)
    new.git("cherry-pick", "--continue")
    new.commit("Note", {"vllm/note.py": b"# Why.\n"})
    assert "is the patch that --skip would drop, and there are other commits" in refusal("--skip")
    resolve(new, FASTER + b"MORE = 1\n")
    assert "staged changes on top of your commits" in refusal()
    new.git("branch", "mine")

    new.git("reset", "--hard", carried)
    new.commit("Prepare", {"vllm/note.py": b"# Why.\n"})
    new.git("cherry-pick", "mine~")
    resolve(new, CLASHING)
    assert "undo its last commit" in refusal()
    new.git("reset", "--hard", "upstream")
    assert f"has left the rebased patches. Return to commit {carried[:9]}" in refusal()
    new.git("reset", "--hard", "mine")
    old.run("rebase", "--continue")
    assert series(new) == ["first", "faster", "note", "last"]


def test_a_damaged_record_and_a_lost_checkout_each_name_the_way_out(old, new):
    state = old.root / ".work/rebase.json"
    text = state.read_text()
    state.write_text(text[:-20])
    assert "rebase.json is damaged" in old.run("rebase", "--continue", code=2).err
    state.write_text(text)
    shutil.rmtree(new.checkout)
    assert "is gone. Use `rebase --abort`" in old.run("rebase", "--continue", code=2).err
    old.run("rebase", "--abort")
    assert not state.exists()


def test_unexported_commits_stop_the_start_and_the_end(old):
    new = Workbench(old.root, "2.0")
    old.run("apply")
    old.commit("Early", {"vllm/early.py": b"EARLY = 1\n"})
    assert "not in the series, which the new pin would lack" in old.run("rebase", "--onto=2.0", code=2).err
    assert "not in the series" in old.run("rebase", "--onto=2.0", "--dry-run", "--keep-going", code=1).err
    old.run("rebase", "--onto=2.0", "--force", code=1)
    old.commit("Late", {"vllm/late.py": b"LATE = 1\n"})
    resolve(new)
    assert "export --pin 1.0" in old.run("rebase", "--continue", code=2).err
    old.run("export", "--pin=1.0")
    old.run("rebase", "--continue")
    assert series(new) == ["first", "faster", "last", "early", "late"]


def test_force_leaves_unexported_work_where_it_is(old):
    old.run("apply")
    (old.checkout / "notes.txt").write_text("Mine")
    assert "uncommitted changes (notes.txt)" in old.run("rebase", "--onto=2.0", code=2).err
    old.run("rebase", "--onto=2.0", "--force", code=1)
    assert "warning" in old.run("rebase", "--skip").err
    assert (old.checkout / "notes.txt").read_text() == "Mine"


@pytest.fixture
def three_files(tmp_path, index):
    """Stops at a patch of which model.py has markers, and other.py has merged. size.py is as the test gives it."""

    def stop(upstream):
        index.release("1.5", {"vllm/size.py": SIZE})
        index.release("2.0", {"vllm/model.py": CLASHING} | upstream)
        old, new = Workbench(tmp_path / "project", "1.5"), Workbench(tmp_path / "project", "2.0")
        old.run("pin", "1.5")
        others = diff("vllm/size.py", SIZE, QUICK_SIZE) + diff("vllm/other.py", None, b"OTHER = 1\n")
        old.add("three.patch", FASTER_DIFF + others)
        old.run("rebase", "--onto=2.0", code=1)
        return new

    return stop


MOVED = {"vllm/shapes.py": MODEL * 3 + SIZE}
WITHOUT_RANK = {"vllm/size.py": SIZE.replace(b"RANK", b"DIMENSIONS")}


@pytest.mark.parametrize("upstream", [MOVED, WITHOUT_RANK], ids=["file-gone", "name-gone"])
def test_a_file_without_markers_is_not_settled_by_adding_everything(three_files, upstream):
    new = three_files(upstream)
    resolve(new)
    assert "does not:\n  vllm/size.py\n`git show" in new.run("rebase", "--continue", code=2).err
    assert "vllm/size.py: its change was left out" in new.run("rebase", "--continue", "--force").out


def test_a_change_may_move_and_markers_may_be_settled_for_upstream(three_files):
    new = three_files(MOVED)
    new.git("checkout", "HEAD", "vllm/model.py")
    edit(new.checkout / "vllm/shapes.py", SIZE, QUICK_SIZE)
    new.git("rm", "--force", "vllm/other.py")
    new.git("add", "--all")
    assert "does not:\n  vllm/other.py\n`git show" in new.run("rebase", "--continue", code=2).err
    new.git("checkout", "CHERRY_PICK_HEAD", "vllm/other.py")
    report = new.run("rebase", "--continue").out
    assert "vllm/size.py: its change is now in vllm/shapes.py" in report
    assert "vllm/model.py: its change was left out" in report


def test_skip_puts_edits_on_a_branch(old, new):
    (new.checkout / "notes.txt").write_text("Mine")
    branch = re.search(r"before-skip-\w+", old.run("rebase", "--skip").out)[0]
    assert new.git("show", f"{branch}:notes.txt") == "Mine"
    assert series(new) == ["first", "last"]


def test_skip_makes_no_branch_of_untouched_files(old, new):
    old.run("rebase", "--skip")
    assert new.git("branch") == "* main"


def test_work_counts_while_the_pin_waits_to_be_written(old, new):
    resolve(new)
    new.folder.mkdir()
    assert "has appeared" in old.run("rebase", "--continue", code=2).err
    new.folder.rmdir()
    (new.checkout / "vllm/more.py").write_text("MORE = 1\n")
    assert "uncommitted changes (vllm/more.py)" in old.run("rebase", "--continue", code=2).err
    new.commit("More", {})
    old.run("rebase", "--continue")
    assert series(new) == ["first", "faster", "last", "more"]


def test_after_abort_the_commits_can_be_had_as_the_message_says(old, new):
    new.commit("Resolve", {"vllm/model.py": FASTER})
    commit = new.git("rev-parse", "HEAD")
    fetch = re.search(r"`git (fetch [^`]*)`", old.run("rebase", "--abort").err)[1]
    old.run("clean", "--checkouts")
    old.run("rebase", "--onto=2.0", code=1)
    new.git("reset", "--hard")
    new.git(*shlex.split(fetch))
    new.git("cherry-pick", commit)
    old.run("rebase", "--continue")
    assert (new.checkout / "vllm/model.py").read_bytes() == FASTER


def test_abort_keeps_edits_undone_commits_and_earlier_resolutions(old, new, index):
    resolve(new)
    old.run("rebase", "--abort")
    assert (old.root / ".work/aborted-2.0-1/vllm/model.py").read_bytes() == FASTER

    old.run("rebase", "--onto=2.0", code=1)
    new.commit("Undone", {"vllm/model.py": FASTER})
    new.git("reset", "--hard", "HEAD~")
    old.run("rebase", "--abort")
    assert "Undone" in git(old.root / ".work/aborted-2.0-2", "reflog")

    index.release("3.0", {"vllm/model.py": CLASHING, "vllm/last.py": b"LAST = 3\n"})
    old.run("rebase", "--onto=3.0", code=1)
    resolve(Workbench(old.root, "3.0"))
    old.run("rebase", "--continue", code=1)
    old.run("rebase", "--abort")
    assert git(old.root / ".work/aborted-3.0-1", "show", "HEAD:vllm/model.py") == FASTER.decode().strip()


def test_a_rebase_that_an_earlier_release_began_goes_on(old, new):
    path = old.root / ".work/rebase.json"
    state = json.loads(path.read_text())
    keys = "format source onto checkout head new_pin keep_going without patches stopped dropped has_own_work written"
    path.write_text(json.dumps({key: state[key] for key in keys.split()}))
    old.add("added.patch", diff("vllm/added.py", None, b"ADDED = 1\n"))
    resolve(new)
    old.run("rebase", "--continue")
    assert series(new) == ["first", "faster", "last", "added"]
