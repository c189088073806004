"""A person's work in a checkout outlasts every command that was not forced."""

import shutil

import pytest

from vllm_patchset.checkout.unsaved import mark_disposable, remove_checkout
from vllm_patchset.system.git import Repository
from workbench import Workbench, git

ASIDE = (
    "the branch my/patchset/idea",
    "a stash",
    "the tag good",
    "the worktree beside",
    "the ignored file results.log",
)


def set_work_aside(bench):
    bench.git("branch", "my/patchset/idea")
    bench.git("tag", "good")
    (bench.checkout / "vllm/model.py").write_text("MINE = 1\n")
    bench.git("stash")
    bench.git("worktree", "add", "--detach", bench.root / "beside")
    (bench.checkout / "results.log").write_text("")


def test_what_is_set_aside_outlasts_apply_rebase_and_clean(patched, index):
    index.release("2.0")
    patched.run("rebase", "--onto=2.0")
    new = Workbench(patched.root, "2.0")
    set_work_aside(new)
    new.run("apply", "--pin=2.0", "--force")
    shutil.rmtree(new.folder)
    for error in (new.run("rebase", "--onto=2.0", code=2).err, new.run("clean", "--checkouts").err):
        assert [work for work in ASIDE if work not in error] == []
    assert "MINE = 1" in new.git("stash", "show", "--patch")
    new.run("rebase", "--onto=2.0", "--force")
    assert new.git("stash", "list") == ""


def test_work_after_a_killed_rebase_is_not_taken_for_the_tools(patched):
    patched.run("apply")
    mark_disposable(Repository(patched.checkout))
    patched.git("update-ref", "refs/patchset/saved", "upstream")
    patched.git("tag", "good")
    assert remove_checkout(patched.checkout) == "the tag good"
    patched.commit("Mine", {"vllm/mine.py": b""})
    assert remove_checkout(patched.checkout) == "commits that are not in the series, and the tag good"


def test_clean_takes_bytecode_with_the_checkout_and_leaves_other_repositories(bench):
    bench.run("apply")
    (bench.checkout / ".git/info/exclude").write_text("__pycache__\n")
    (bench.checkout / "vllm/__pycache__").mkdir()
    (bench.checkout / "vllm/__pycache__/model.pyc").write_text("")
    git(bench.root, "init", ".work/my-clone")
    bench.run("clean", "--checkouts")
    assert not bench.checkout.exists()
    bench.run("clean", "--checkouts", "--force")
    assert (bench.root / ".work/my-clone/.git").is_dir()


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        ([("bisect", "start", "main", "upstream")], "a git bisect in progress"),
        ([("switch", "--detach", "HEAD~")], "would leave out drop.patch"),
        ([("tag", "--force", "upstream", "HEAD~")], "has been moved"),
    ],
)
def test_export_refuses_to_drop_patches_by_accident(patched, moves, message):
    patched.run("apply")
    before = patched.snapshot()
    for move in moves:
        patched.git(*move)
    assert message in patched.run("export", "--force", code=2).err
    assert patched.snapshot() == before
    patched.run("apply", "--force")
    patched.run("export", "--check")


def test_a_detached_head_may_add_and_a_branch_may_drop(patched):
    patched.run("apply")
    patched.commit("Third", {"vllm/third.py": b"X = 3\n"})
    patched.git("switch", "--detach", "HEAD~")
    assert "the last commits of `main`" in patched.run("export", code=2).err
    patched.commit("Other", {"vllm/other.py": b"X = 4\n"})
    assert "other.patch" in patched.run("export").err
    patched.git("switch", "-C", "main", "HEAD~")
    assert "other.patch (removed)" in patched.run("export").err


def test_abort_ends_the_rebase_and_keeps_a_branch(patched, index):
    index.release("2.0", {"vllm/model.py": b"REWRITTEN = 1\n"})
    new = Workbench(patched.root, "2.0")
    patched.run("rebase", "--onto=2.0", code=1)
    new.git("branch", "idea")
    assert "it has the branch idea" in patched.run("rebase", "--abort").err
    assert new.git("branch", "--list", "idea")
    patched.run("rebase", "--onto=2.0", "--force", code=1)
    new.git("branch", "idea")
    patched.run("rebase", "--abort", "--force")
    assert not new.checkout.exists()


def test_the_nightly_replaces_its_own_checkout_unless_work_is_in_it(patched):
    target = f"{patched.run('apply').path}@upstream"
    for _ in range(2):
        patched.run("nightly", "--git", target)
    (checkout,) = (patched.root / ".work/nightly/scratch/.work").iterdir()
    git(checkout, "tag", "good")
    assert "the tag good. Save that work, or remove that folder" in patched.run("nightly", "--git", target, code=2).err
    assert git(checkout, "tag", "--list", "good")
