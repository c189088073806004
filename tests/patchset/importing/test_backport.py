"""`import REPO@COMMIT`, from a clone and from behind a URL that git's own settings lead to that clone."""

import pytest

from fake_vllm import MODEL, source_files
from histories import commit, nightly
from vllm_patchset.importing.commits import Origin
from vllm_patchset.series.folder import read_series
from vllm_patchset.system.errors import BadInput, MachineError
from vllm_patchset.system.git import Repository
from vllm_patchset.upstream.remote import parse_git_target
from workbench import FASTER, diff, git

URL = "https://user:secret@forge.invalid/team/vllm"
# Upstream has moved on since the pin, so a diff of its next commit would not apply.
LATER = MODEL.replace(b"def area(radius):\n", b"# A circle.\ndef area(radius):\n").replace(b"LIMIT = 1", b"LIMIT = 1\n")
FIXED = LATER.replace(b"radius * radius", b"radius**2")
MESSAGE = "[Perf] Use a power (#7)\n\nIt is faster.\n\n---\n\nSigned-off-by: Ann <ann@example.invalid>"


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    folder = tmp_path_factory.mktemp("up@stream")
    git(folder, "init", "--initial-branch=main")
    commit(folder, "Start", {path: data for path, data in source_files("1.0").items() if path != ".gitattributes"})
    commit(folder, "Move on", {"vllm/model.py": LATER})
    git(folder, "switch", "--create", "topic")
    commit(folder, "Add one\n\nFirst.\n\nSigned-off-by: Ann <ann@example.invalid>", {"vllm/new.py": b"X = 1\n"})
    commit(folder, "Make it two", {"vllm/new.py": b"X = 2\n"}, "Bo <bo@example.invalid>")
    git(folder, "update-ref", "refs/pull/1/head", "HEAD")
    git(folder, "switch", "main")
    commit(folder, MESSAGE, {"vllm/model.py": FIXED})
    git(folder, "tag", "--annotate", "--message", "Fix", "fix")
    git(folder, "switch", "--detach", "topic")
    git(folder, "merge", "main")
    git(folder, "update-ref", "refs/pull/2/head", "HEAD")
    git(folder, "switch", "--create", "merged", "main")
    commit(folder, "Side one", {"vllm/side.py": b"S = 1\n"})
    commit(folder, "Side two", {"vllm/side.py": b"S = 2\n"})
    git(folder, "switch", "main")
    git(folder, "merge", "--no-ff", "merged")
    commit(folder, "Last", {"vllm/last.py": b"L = 1\n"})
    return folder


@pytest.fixture
def behind_urls(upstream, tmp_path, monkeypatch):
    (settings := tmp_path / "gitconfig").write_text(f'[url "file://{upstream}"]\ninsteadOf = {URL}\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))


def origin(text, tmp_path):
    (tmp_path / "objects").mkdir(exist_ok=True)
    return Origin(
        parse_git_target(text, None), tmp_path / f"scratch-{len(list(tmp_path.iterdir()))}", tmp_path / "objects"
    )


def described(found):
    """For each patch to be, its commits' subjects and its files."""
    return [
        (
            found.repository.text("log", "--no-walk=unsorted", "--format=%s", *change.commits).replace("\n", " + "),
            found.repository.text("diff", "--name-only", change.base, change.tip),
        )
        for change in found.changes()
    ]


FIX = [("[Perf] Use a power (#7)", "vllm/model.py")]
APART = [("Add one", "vllm/new.py"), ("Make it two", "vllm/new.py")]
TOGETHER = [("Add one + Make it two", "vllm/new.py")]
NAMED = {
    "fix": FIX,
    "main~2": FIX,
    "topic": APART,
    "main..topic": APART,
    "pull/1/head": TOGETHER,
    "pull/2/head": TOGETHER,
    "main..pull/2/head": TOGETHER,
    "main~1": [("Side one + Side two", "vllm/side.py")],
    "merged": [("Side one", "vllm/side.py"), ("Side two", "vllm/side.py")],
    "main": [("Last", "vllm/last.py")],
}


@pytest.mark.parametrize("ref", NAMED)
@pytest.mark.usefixtures("behind_urls")
def test_a_ref_stands_for_its_own_work_and_no_other(upstream, tmp_path, ref):
    assert described(origin(f"{upstream}@{ref}", tmp_path)) == NAMED[ref]
    assert described(origin(f"{URL}@{ref}", tmp_path)) == NAMED[ref]


@pytest.mark.usefixtures("behind_urls")
def test_the_address_is_one_that_others_can_use(upstream, tmp_path):
    def address(text):
        found = origin(text, tmp_path)
        return found.address(found.changes()[0])

    fix, request = git(upstream, "rev-parse", "fix^{}", "pull/1/head").split()
    assert address(f"{URL}@{fix}") == f"https://forge.invalid/team/vllm@{fix}"
    git(tmp_path, "clone", upstream, clone := tmp_path / "clone")
    git(clone, "fetch", "origin", "pull/1/head:refs/pull/1/head")
    git(clone, "remote", "set-url", "origin", "git@github.com:team/vllm.git")  # Read, and never contacted.
    assert address(f"{clone}@{fix[:8]}") == f"https://github.com/team/vllm/commit/{fix}"
    assert address(f"{clone}@pull/1/head") == f"https://github.com/team/vllm/pull/1 (at {request})"
    commit(clone, "Not pushed", {"vllm/mine.py": b"M = 1\n"})
    assert address(f"{clone}@HEAD") == f"{clone.as_uri()}@{git(clone, 'rev-parse', 'HEAD')}"


@pytest.mark.usefixtures("behind_urls")
def test_what_names_no_change_is_refused_with_the_cause(upstream, tmp_path):
    git(tmp_path, "clone", "--depth=1", f"file://{upstream}", "shallow")
    git(tmp_path, "clone", "--mirror", upstream, "stale")
    git(tmp_path / "stale", "update-ref", "refs/heads/main", "fix~1")
    crossed = git(tmp_path / "stale", "commit-tree", "-p", "fix^{}", "-p", "topic", "-m", "Merge", "topic^{tree}")
    crossed = git(tmp_path / "stale", "commit-tree", "-p", crossed, "-m", "Go on", "main^{tree}")
    for text, cause in {
        f"{upstream}@absent": "has no commit, branch or tag absent",
        f"{upstream}@main..fix": "holds no commit",
        f"{upstream}@main...topic": "not a range",
        f"{upstream}@fix~2": "without a parent",
        f"{upstream}/vllm@main": "not the top of a git repository",
        f"{tmp_path}/shallow@HEAD": "--unshallow",
        f"{tmp_path}/stale@pull/2/head": "up to date",
        f"{tmp_path}/stale@pull/2/head..{crossed}": "merges from several lines of work",
        f"{URL}@main~99": "has no commit main~99",
        f"{URL}@1234567": "all 40 digits",
    }.items():
        with pytest.raises(BadInput, match=cause) as raised:
            origin(text, tmp_path).changes()
        assert "secret" not in str(raised.value)


def test_a_server_that_fails_is_not_taken_for_a_wrong_name(index, tmp_path):
    index.faults["/simple/vllm.git/info/refs?service=git-upload-pack"] = [503]
    with pytest.raises(MachineError, match=r"Cannot fetch .*\n.*503") as raised:
        origin(f"{index.url.replace('//', '//user:secret@')}/vllm.git@main", tmp_path).changes()
    assert "secret" not in str(raised.value)


def test_a_commit_that_writes_into_a_git_folder_is_refused(bench, tmp_path):
    git(tmp_path, "init", folder := tmp_path / "theirs")
    commit(folder, "Start", {"vllm/config": b"[core]\n"})
    tree = git(folder, "rev-parse", "HEAD:vllm")
    for name in (".git", "vllm"):  # `git add` would not take that path.
        tree = Repository(folder).run("mktree", stdin=f"040000 tree {tree}\t{name}\n".encode()).decode().strip()
    tip, before = git(folder, "commit-tree", "-p", "HEAD", "-m", "Configure", tree), bench.snapshot()
    error = bench.run("import", f"{folder}@{tip}", code=2).err
    assert "(Configure): the path 'vllm/.git/config' is outside the tree or inside .git" in error
    assert bench.snapshot() == before


def test_commits_are_merged_onto_the_series_and_keep_their_authors(bench, upstream):
    bench.add("ours.patch", diff("vllm/model.py", MODEL, MODEL.replace(b"x + 1", b"x + 2", 1)))
    bench.run("import", f"{upstream}@fix", f"{upstream}@pull/2/head")
    _, fix, request = read_series(bench.folder)
    assert (fix.name, fix.subject) == ("use-a-power-7.patch", "[Perf] Use a power (#7)")
    assert (fix.message.author, fix.message.date) == ("Ann <ann@example.invalid>", "1735783445 +0100")
    assert fix.message.body == (
        "It is faster.\n\n ---\n\nSigned-off-by: Ann <ann@example.invalid>\n"
        f"Upstream-Status: Backport {upstream.as_uri()}@{git(upstream, 'rev-parse', 'fix^{}')}\n"
        "Proof: none (a backport)"
    )
    assert request.message.body.startswith(
        "First.\n\n* Make it two\n\nSigned-off-by: Ann <ann@example.invalid>\nCo-authored-by: Bo <bo@example.invalid>\n"
    )
    bench.run("apply")
    assert (bench.checkout / "vllm/model.py").read_bytes() == FASTER.replace(b"x + 1", b"x + 2", 1)
    assert (bench.checkout / "vllm/new.py").read_bytes() == b"X = 2\n"
    bench.run("export", "--check")

    assert "already applied" in bench.run("import", f"{upstream}@fix", code=1).err
    assert "(#7)) is left out" in bench.run("import", "--status", "Pending", f"{upstream}@fix~1..merged").err
    last = read_series(bench.folder)[-1]
    assert (last.subject, last.message.upstream_status) == ("Side two", "Pending")
    assert git(upstream, "rev-parse", "merged") in last.message.reason


def test_a_backport_that_cannot_be_made_changes_nothing(bench, upstream, tmp_path):
    bench.add("ours.patch", diff("vllm/model.py", MODEL, MODEL.replace(b"radius * radius", b"pow(radius, 2)")))
    before = bench.snapshot()
    error = bench.run("import", f"{upstream}@topic", f"{upstream}@fix", code=1).err
    assert "vllm/model.py, area: ours.patch changed the same lines" in error
    options = ("--filter=blob:none", "--upload-pack=git -c uploadpack.allowFilter=true upload-pack", "--no-checkout")
    git(tmp_path, "clone", *options, f"file://{upstream}", "partial")
    assert "partial clone" in bench.run("import", f"{tmp_path}/partial@fix", code=2).err
    assert "Name what to take" in bench.run("import", upstream, code=2).err
    assert "names no commit" in bench.run("import", "https://forge.invalid/1.patch", code=2).err
    assert "No such file" in bench.run("import", tmp_path / "absent@2.diff", code=2).err
    assert bench.snapshot() == before


def test_a_repository_made_inside_the_package(bench, tmp_path):
    git(tmp_path, "init", inside := tmp_path / "inside")
    commit(inside, "Start", {"model.py": LATER})
    commit(inside, "Ours", {"model.py": FIXED, "new.py": b"X = 1\n"})
    assert "--directory" in bench.run("import", f"{inside}@HEAD", code=2).err
    commit(inside, "From a code page", {"new.py": b"X = 1\n# caf\xe9\n"})
    assert "not valid UTF-8" in bench.run("import", "--directory", "vllm", f"{inside}@HEAD~2..HEAD", code=2).err
    bench.run("import", "--directory", "vllm", f"{inside}@HEAD~")
    assert [each.path for each in read_series(bench.folder)[0].diffs] == ["vllm/model.py", "vllm/new.py"]


def test_the_nightly_retires_a_backport_once_upstream_has_it(proven, index, upstream):
    proven.run("import", f"{upstream}@fix", f"{upstream}@pull/1/head")
    index.release("2.0", {"vllm/model.py": FIXED})
    report, verdicts = nightly(proven, code=0)
    assert (verdicts["use-a-power-7"], verdicts["add-one"]) == ("no longer needed", "still needed")
    series = git(proven.root, "show", f"{report['branch']}:patches/2.0/series")
    assert series.split() == ["image.patch", "video.patch", "add-one.patch"]


def test_lint_asks_no_proof_of_a_backport_and_warns_of_a_diff_that_is_passed_over(bench, upstream):
    bench.run("import", f"{upstream}@fix")
    assert bench.run("lint").out == ""
    bench.add("ours.patch", diff("vllm/new.py", None, b"X = 1\n") + b"# @@ -1 +1 @@\n")
    assert "ours.patch:14: this looks like a diff" in bench.run("lint").out
