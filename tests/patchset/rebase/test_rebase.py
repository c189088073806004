import json

import pytest

from fake_vllm import MODEL, source_files
from vllm_patchset.upstream.remote import parse_git_target
from workbench import FASTER, FASTER_DIFF, Workbench, diff, git

NEW_FILE = diff("vllm/new.py", None, b"X = 1\n")
CLASHING = MODEL.replace(b"radius * radius", b"pow(radius, 2)")


@pytest.fixture
def old(bench):
    """A series of two, which must be unchanged when the test ends."""
    bench.add("faster.patch", FASTER_DIFF)
    bench.add("new.patch", NEW_FILE)
    (bench.folder / "series").write_text("# Why.\nfaster.patch\nnew.patch\n")
    (bench.folder / "budgets.toml").write_text("# None.\n")
    before = bench.snapshot()
    yield bench
    assert {name: data for name, data in bench.snapshot().items() if name.startswith("1.0/")} == before


def rebase(bench, *args, code=0):
    result = json.loads(bench.run("rebase", "--pin", "1.0", "--json", *args, code=code).out)
    return result, {patch["name"].removesuffix(".patch"): patch["status"] for patch in result["patches"]}


def model_of_new_pin(bench):
    new = Workbench(bench.root, "2.0")
    new.run("export", "--pin", "2.0", "--check")
    new.run("apply", "--pin", "2.0")
    return (new.checkout / "vllm/model.py").read_bytes()


def test_a_clean_rebase_writes_the_new_pin(old, index):
    index.release("2.0", {"vllm/model.py": b"# New.\n" + MODEL})
    result, statuses = rebase(old, "--onto", "2.0")
    assert (result["from"], result["onto"], result["checkout"]) == ("1.0", "2.0", str(old.root / ".work/2.0"))
    assert statuses == {"faster": "clean", "new": "clean"}
    assert model_of_new_pin(old) == b"# New.\n" + FASTER
    files = old.snapshot()
    assert (files["2.0/series"], files["2.0/budgets.toml"]) == (files["1.0/series"], files["1.0/budgets.toml"])
    assert b"From: A Maintainer" in files["2.0/faster.patch"]
    assert "exists already" in old.run("rebase", "--pin", "1.0", "--onto", "2.0", code=2).err
    for flag in ("--dry-run", "--keep-going"):
        assert rebase(old, "--onto", "2.0", flag)[0]["pin"] is None
    assert old.snapshot() == files


def test_latest_passes_over_what_cannot_be_pinned(old, index):
    index.release("2.0")
    index.release("3.0", attributes='data-yanked="broken"')
    index.release("4.0", with_sdist=False)
    index.release("5.0rc1")
    assert rebase(old, "--onto", "latest")[0]["onto"] == "2.0"


def test_latest_needs_a_release_that_can_be_pinned(old, index):
    index.file("index.html").unlink()
    index.release("2.0", with_sdist=False)
    assert "lists no release of vLLM with an sdist" in old.run("rebase", "--onto", "latest", code=3).err


def test_reformatted(old, index):
    spaced = MODEL.replace(b"radius * radius", b"(radius *\n               radius)")
    index.release("2.0", {"vllm/model.py": spaced})
    assert rebase(old, "--onto", "2.0")[1]["faster"] == "reformatted"
    assert model_of_new_pin(old) == FASTER


def test_upstreamed_is_dropped(old, index):
    index.release("2.0", {"vllm/model.py": FASTER + b"MORE = 1\n"})
    assert rebase(old, "--onto", "2.0")[1] == {"faster": "upstreamed", "new": "clean"}
    assert old.snapshot()["2.0/series"] == b"# Why.\nnew.patch\n"


def test_a_renamed_file_is_followed(old, index):
    index.release("2.0", {"vllm/model.py": None, "vllm/models/shapes.py": MODEL + b"MORE = 1\n"})
    assert "is now vllm/models/shapes.py" in rebase(old, "--onto", "2.0")[0]["patches"][0]["detail"]
    assert (old.root / ".work/2.0/vllm/models/shapes.py").read_bytes() == FASTER + b"MORE = 1\n"


@pytest.mark.parametrize(
    ("model", "gone"), [(None, "the file is gone"), (MODEL[: MODEL.index(b"def area")], "is gone from this file")]
)
def test_a_conflict_says_where_the_function_may_be(old, index, model, gone):
    index.release("2.0", {"vllm/model.py": model, "vllm/geometry.py": b"def area(r):\n    return 3 * r * r\n"})
    detail = rebase(old, "--onto", "2.0", code=1)[0]["patches"][0]["detail"]
    assert detail == f"vllm/model.py, area: {gone}; `area` may have moved to vllm/geometry.py"


def test_keep_going_leaves_the_patch_out_and_writes_no_pin(old, index):
    index.release("2.0", {"vllm/model.py": CLASHING})
    for _ in range(2):
        assert rebase(old, "--onto", "2.0", "--keep-going", code=1)[1] == {"faster": "conflict", "new": "clean"}
    assert not (old.root / "patches/2.0").exists()
    assert git(old.root / ".work/2.0", "diff", "--name-only", "upstream") == "vllm/new.py"


@pytest.fixture
def stopped(old, index):
    index.release("2.0", {"vllm/model.py": CLASHING})
    result = old.run("rebase", "--onto", "2.0", code=1)
    assert "faster.patch  conflict  vllm/model.py, area: " in result.out
    return Workbench(old.root, "2.0")


@pytest.mark.parametrize("commit_first", [False, True])
def test_continue(old, stopped, commit_first):
    assert stopped.git("status", "--porcelain") == "UU vllm/model.py"
    assert "A rebase is in progress" in old.run("rebase", "--onto", "2.0", "--force", code=2).err
    assert "still in conflict" in old.run("rebase", "--continue", code=2).err
    stopped.git("add", ".")
    assert "conflict markers" in old.run("rebase", "--continue", code=2).err
    (stopped.checkout / "vllm/model.py").write_bytes(FASTER)
    assert "not staged" in old.run("rebase", "--continue", code=2).err
    stopped.git("add", ".")
    if commit_first:
        stopped.git("cherry-pick", "--continue")
    assert rebase(old, "--continue")[1] == {"faster": "clean", "new": "clean"}
    assert model_of_new_pin(old) == FASTER
    assert b"It stalls" in old.snapshot()["2.0/faster.patch"]


def test_commits_made_during_a_conflict_keep_their_messages(old, stopped):
    stopped.commit("Square in place\n\nUpstream now calls pow.", {"vllm/model.py": FASTER})
    stopped.commit("Add a note\n\nIt explains the change.", {"vllm/note.py": b"# Why.\n"})
    stopped.git("commit", "--allow-empty", "--message", "Nothing")
    assert "(Nothing) changes nothing" in old.run("rebase", "--continue", code=2).err
    stopped.git("checkout", "--detach", "HEAD~")
    assert "commits that HEAD lacks" in old.run("rebase", "--continue", code=2).err
    stopped.git("switch", "-C", "main")
    assert "`Add a note` is a patch of its own" in rebase(old, "--continue")[0]["patches"][0]["detail"]
    files = old.snapshot()
    assert files["2.0/series"] == b"# Why.\nfaster.patch\nadd-a-note.patch\nnew.patch\n"
    assert b"[PATCH] Add a note\n\nIt explains the change.\n---" in files["2.0/add-a-note.patch"]
    assert b"[PATCH] Square in place\n\nUpstream now calls pow.\n" in files["2.0/faster.patch"]
    assert b"It stalls, and this is safe.\n\nUpstream-Status: Pending\nProof: none" in files["2.0/faster.patch"]


def test_an_edited_message_is_taken_as_it_is(old, stopped):
    stopped.commit("Square\n\nA new reason.\n\nPatch-File: faster.patch", {"vllm/model.py": b"# Soon.\n"})
    (stopped.checkout / "vllm/model.py").write_bytes(FASTER)
    stopped.git("add", ".")
    rebase(old, "--continue")
    assert b"[PATCH] Square\n\nA new reason.\n---" in old.snapshot()["2.0/faster.patch"]
    assert (stopped.checkout / "vllm/model.py").read_bytes() == FASTER


def test_skip_keeps_other_commits_and_so_does_a_second_try(old, index):
    index.release("2.0", {"vllm/model.py": CLASHING})
    checkout = old.root / rebase(old, "--onto", "2.0", "--dry-run", code=1)[0]["checkout"]
    git(checkout, "reset", "--hard")
    git(checkout, "rm", "vllm/windows.py")
    git(checkout, "commit", "--message", "Drop Windows")
    rebase(old, "--skip")
    assert git(checkout, "log", "--format=%s", "upstream..") == "Change new.patch\nDrop Windows"
    assert "commits that are not in the series" in old.run("rebase", "--onto", "2.0", "--dry-run", code=2).err


def test_a_dropped_hunk_is_named_also_after_a_conflict(bench, index):
    bench.add("both.patch", FASTER_DIFF + NEW_FILE)
    index.release("2.0", {"vllm/model.py": CLASHING, "vllm/new.py": b"X = 1\n"})
    assert "vllm/new.py: dropped" in rebase(bench, "--onto", "2.0", code=1)[0]["patches"][0]["detail"]
    Workbench(bench.root, "2.0").commit("Resolve", {"vllm/model.py": FASTER})
    assert "vllm/new.py: dropped" in rebase(bench, "--continue")[0]["patches"][0]["detail"]


def test_a_later_patch_follows_the_file_that_an_earlier_one_adds(bench, index):
    index.release("2.0", {"vllm/old/__init__.py": b"", "vllm/old/shapes.py": MODEL + b"A = 1\n"})
    index.release("3.0", {"vllm/new/__init__.py": b"", "vllm/new/shapes.py": MODEL + b"A = 1\n"})
    bench.run("pin", "2.0")
    source = Workbench(bench.root, "2.0")
    source.add("add.patch", diff("vllm/old/fast.py", None, b"X = 1\n"))
    source.add("edit.patch", diff("vllm/old/fast.py", b"X = 1\n", b"X = 2\n"))
    bench.run("rebase", "--pin", "2.0", "--onto", "3.0")
    assert (bench.root / ".work/3.0/vllm/new/fast.py").read_bytes() == b"X = 2\n"


def test_dropping_a_patch_takes_skip(old, stopped):
    stopped.git("checkout", "HEAD", "vllm/model.py")
    assert "--skip" in old.run("rebase", "--continue", code=2).err
    assert rebase(old, "--skip")[0]["patches"][0]["settled"] == "skipped"
    assert model_of_new_pin(old) == CLASHING


def test_abort(old, stopped):
    old.run("rebase", "--abort")
    assert list((old.root / ".work").iterdir()) == []
    assert "No rebase is in progress" in old.run("rebase", "--continue", code=2).err


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "upstream repo"
    for path, data in source_files("1.0").items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    git(folder, "init", "--initial-branch=main")
    for text in (b"# One.\n", b"# Two.\n"):
        (folder / "vllm/model.py").write_bytes(text + MODEL)
        git(folder, "add", ".")
        git(folder, "commit", "--message", "Change")
    git(folder, "tag", "--annotate", "--message", "Tag", "release/first", "HEAD~")
    return folder


def test_a_git_ref_is_tried_and_gives_no_pin(old, repository):
    commit = git(repository, "rev-parse", "HEAD~")
    for target, first_line in [
        ([repository], b"# Two.\n"),
        ([f"{repository.as_uri()}@release/first"], b"# One.\n"),
        ([repository, "--ref", commit], b"# One.\n"),
    ]:
        result, statuses = rebase(old, "--onto", *target)
        assert set(statuses.values()) == {"clean"}
        assert (old.root / result["checkout"] / "vllm/model.py").read_bytes() == first_line + FASTER
    assert [path.name for path in (old.root / "patches").iterdir()] == ["1.0"]


def test_a_shallow_repository(old, repository, tmp_path):
    git(tmp_path, "clone", "--depth=1", repository.as_uri(), "shallow")
    assert set(rebase(old, "--onto", f"{tmp_path / 'shallow'}#main")[1].values()) == {"clean"}


def test_a_partial_clone(old, repository, tmp_path):
    git(repository, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--filter=blob:none", repository.as_uri(), "partial")
    target = f"{tmp_path / 'partial'}@release/first"
    result = old.run("rebase", "--onto", target, code=(0, 2))  # Before 2.39.4, git downloads what is missing.
    if result.code:
        assert "it is a partial clone" in result.err
        assert "`git archive release/first >/dev/null`" in result.err
        git(tmp_path / "partial", "archive", "release/first")
    assert set(rebase(old, "--onto", target)[1].values()) == {"clean"}


def test_a_fetch_keeps_the_users_url_settings(old, repository, tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text(f'[url "{repository.as_uri()}"]\ninsteadOf = file:///mirror-of-vllm\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    rebase(old, "--onto", "file:///mirror-of-vllm@main")


def test_a_bad_target_leaves_nothing(old, repository):
    for target, message in [
        (f"{repository}@absent", "Cannot fetch"),
        (f"{repository}@--all", "not a branch"),
        ("x", "not a version"),
    ]:
        assert message in old.run("rebase", "--onto", target, code=2).err
    assert list(old.root.glob(".work/*")) == []


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("git@example.invalid:a/b.git", "git@example.invalid:a/b.git@HEAD"),
        ("git+ssh://git@example.invalid/b.git@fix/x", "ssh://****@example.invalid/b.git@fix/x"),
        ("https://user:secret@example.invalid/b.git#v1", "https://****@example.invalid/b.git@v1"),
    ],
)
def test_a_git_target_is_shown_without_credentials(text, shown):
    assert str(parse_git_target(text, None)) == shown
