"""Importing what real pull requests hold, as commits and as diffs, and going on after a conflict."""

import gzip
import shutil
from pathlib import Path
from zipfile import ZipFile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_vllm import MODEL, source_files
from histories import commit
from vllm_patchset.importing.rebuilding import rebuilt
from vllm_patchset.series.folder import read_names, read_series
from vllm_patchset.series.patchfile.reader import parse_patches
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import Replay
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Commit, File, Tree, write_commits
from vllm_patchset.wheel.build_inputs import is_inert
from vllm_patchset.wheel.contents import swappable_changes
from workbench import FASTER, FASTER_DIFF, HEADER, diff, git

CLASHING = MODEL.replace(b"radius * radius", b"pow(radius, 2)")
PICTURE = b"\x89PNG\0\1\2"


@pytest.fixture
def upstream(tmp_path):
    """Its test has moved on since the pin."""
    git(tmp_path, "init", "--initial-branch=main", folder := tmp_path / "upstream")
    files = {path: data for path, data in source_files("1.0").items() if path != ".gitattributes"}
    commit(folder, "Start", files | {"tests/test_limit.py": b"def test_later(): assert 2\n", "docs/new.md": b"New\n"})
    git(folder, "tag", "start")
    return folder


def saved(bench, name, data):
    (file := bench.root / name).write_bytes(data if isinstance(data, bytes) else f"{data}\n".encode())
    return file


def model(bench):
    return (bench.run("apply").path / "vllm/model.py").read_bytes()


def paths(bench):
    return [each.path for patch in read_series(bench.folder) for each in patch.diffs]


@pytest.mark.parametrize("form", ["commits", "diff", "mailbox.gz"])
def test_tests_docs_pictures_and_empty_commits_stop_nothing(bench, upstream, form):
    moved_on = {"tests/test_limit.py": b"def test_later(): assert 3\n", "docs/new.md": b"Newer\n"}
    commit(
        upstream, "Fix", moved_on | {"vllm/model.py": FASTER, "docs/a.png": PICTURE, "tests/test_new.py": b"N = 1\n"}
    )
    git(upstream, "commit", "--allow-empty", "--message", "Run CI again")
    commit(upstream, "Only a page that the pin lacks", {"docs/new.md": b"Newest\n"})
    commit(upstream, "Add data", {"vllm/data.json": b"{}\n"})
    mails = git(upstream, "format-patch", "--stdout", "--always", "start").encode()
    source = {
        "commits": f"{upstream}@start..main",
        "diff": saved(bench, "pr.diff", git(upstream, "diff", "start")),
        "mailbox.gz": saved(bench, "pr.mbox.gz", gzip.compress(mails + b"\n")),
    }[form]
    said = bench.run("import", source).err
    assert "tests/test_limit.py is left out: it conflicts" in said
    assert "docs/new.md is left out" in said
    assert ("docs/a.png is left out" in said) == (form == "diff")
    assert ("Run CI again" in said) == (form != "diff")
    assert "--from-source" not in said
    assert set(paths(bench)) - {"docs/a.png"} == {"tests/test_new.py", "vllm/data.json", "vllm/model.py"}
    assert "\n  tests/test_limit.py\n" in read_series(bench.folder)[0].message.body
    assert model(bench) == FASTER


def test_what_may_have_lost_a_change_is_refused(bench):
    picture = b"diff --git a/vllm/a.png b/vllm/a.png\nindex 1234567..89abcde 100644\nBinary files a and b differ\n"
    file = saved(bench, "pr.diff", FASTER_DIFF + picture)
    assert "--exclude" in bench.run("import", file, code=2).err
    start = b"From " + b"1" * 40 + b" Mon Sep 17 00:00:00 2001\n"
    whole = start + HEADER.format(subject="Fix").encode() + FASTER_DIFF
    for cut in (whole + whole[: whole.index(b"Upstream")], whole[: whole.index(b"--- a")] + whole):
        assert "may be cut off" in bench.run("import", saved(bench, "cut.mbox", cut), code=2).err
    assert "damaged" in bench.run("import", saved(bench, "cut.gz", gzip.compress(whole)[:-9]), code=2).err
    bomb = saved(bench, "large.gz", gzip.compress(bytes(50_000_001), 1))
    assert "large.gz has more than the 50 MB" in bench.run("import", bomb, code=2).err
    assert not read_names(bench.folder)
    assert "vllm/a.png is left out: it is excluded" in bench.run("import", "--exclude", "*.png", file).err


def test_exclude_and_the_warning_of_a_source_build(bench, upstream):
    commit(upstream, "Fix", {"vllm/model.py": FASTER, "csrc/kernel.cu": b"int k;\n", "tools/lint.py": b"L = 1\n"})
    assert "Nothing is left" in bench.run("import", "--exclude", "*", f"{upstream}@HEAD", code=1).err
    said = bench.run("import", "--exclude", "csrc/", "--exclude", "nothing", f"{upstream}@HEAD").err
    assert "csrc/kernel.cu is left out: it is excluded" in said
    assert "--exclude nothing matches none" in said
    assert "--from-source" not in said
    assert ZipFile(bench.run("build").path).read("vllm/model.py") == FASTER
    generated = saved(bench, "generated.diff", diff("vllm/generated.py", b"FROM = 'sdist'\n", b"FROM = 'us'\n"))
    said = bench.run("import", f"{upstream}@HEAD", generated).err
    assert "needs --from-source" in said
    assert "csrc/kernel.cu is compiled code" in said
    assert "vllm/generated.py differs" in said


def tree_with(tmp_path, files):
    repository = Repository.create(tmp_path / "tree", bare=True)
    changes = {path: File(data) for path, data in files.items()}
    return Tree(repository, write_commits(repository, "refs/heads/main", [Commit(b"", changes)]))


def test_only_what_a_build_reads_needs_one(tmp_path):
    settings = b"[project]\nname = 'vllm'\n[tool.ruff]\nline-length = 80\n"
    scripts = {"setup.py": b"load('tools', 'rusty.py')\n", "tools/build_x.py": b"from tools import shared\n"}
    tree = tree_with(tmp_path, scripts | {"cmake/x.cmake": b"${DIR}/tools/gen.sh\n", "pyproject.toml": settings})
    read = ["tools/rusty.py", "tools/shared.py", "tools/gen.sh", "tools/build_x.py", "requirements/common.txt"]
    read += ["requirements/build/cuda.txt", "rust/src/a/lib.rs", "LICENSE", "vllm/tests/x.py", "unknown.cfg"]
    unread = ["tools/pre_commit/mypy.py", "requirements/test/cuda.txt", "requirements/rocm-test.txt", "mkdocs.yaml"]
    unread += [".pre-commit-config.yaml", "recipes/x.yaml", "rust/src/a/tests/x.rs", "csrc/README.md"]
    assert [path for path in read + unread if is_inert(path, tree)] == unread
    for old, new, expected in [(b"80", b"88", True), (b"vllm", b"other", False), (b"[project]", b"[", False)]:
        tree.update({"pyproject.toml": File(settings.replace(old, new))})
        assert is_inert("pyproject.toml", tree) == expected


def test_each_file_of_a_diff_gets_its_own_base(bench):
    """One file has moved down since the pin, and the series has changed a line near the other's change."""
    old = source_files("1.0")["vllm/windows.py"]
    bench.add(
        "ours.patch",
        diff("vllm/model.py", MODEL, ours := MODEL.replace(b"math.pi * squared\n\n", b"math.pi * squared\n#\n")),
    )
    shifted = diff("vllm/model.py", b"#\n" * 5 + MODEL, b"#\n" * 5 + FASTER)
    bench.run("import", saved(bench, "pr.diff", shifted + diff("vllm/windows.py", old, old.replace(b"2", b"4"))))
    assert model(bench) == ours.replace(b"radius * radius", b"radius**2")
    assert paths(bench)[1:] == ["vllm/model.py", "vllm/windows.py"]


def steps(name, *changed):
    lines = [f"    {name}{number} = step({number}, {changed.count(number)})\n" for number in range(12)]
    return f"def {name}():\n{''.join(lines)}\n\n".encode()


@pytest.mark.parametrize("heading", [b" def f():", b""])
def test_a_diff_whose_context_upstream_has_changed(bench, heading):
    bench.add("steps.patch", diff("vllm/steps.py", None, steps("f")))
    data = diff("vllm/steps.py", steps("f", 4), steps("f", 4, 6)).replace(b" @@\n", b" @@%s\n" % heading)
    result = bench.run("import", saved(bench, "pr.diff", data), code=0 if heading else 1)
    if not heading:
        assert "names no function" in result.err
        git(result.path, "add", "--all")
        bench.run("import", "--continue")
    assert (bench.run("apply").path / "vllm/steps.py").read_bytes() == steps("f", 6)


def test_a_rebuilt_base_differs_from_the_pin_only_as_upstream_does(tmp_path):
    tree = tree_with(tmp_path, {"vllm/x.py": steps("g") + steps("f") + steps("h")})

    @settings(max_examples=100)
    @given(st.integers(4, 8), st.sets(st.integers(0, 11), max_size=2), st.integers(0, 9))
    def check(line, later, shift):
        old, new = (b"#\n" * shift + steps("f", *later, *own) for own in ([], [line]))
        (patch,) = parse_patches(diff("vllm/x.py", old, new).replace(b" @@\n", b" @@ def f():\n"), Path("x.diff"))
        found = rebuilt(patch, tree)
        assert found or any(abs(each - line) < 2 for each in later)
        if found:
            seen = [each for each in later if f"f{each} = step({each}, 1)".encode() in found.base.data]
            assert found.base.data == steps("g") + steps("f", *seen) + steps("h")
            assert found.patched.data == steps("g") + steps("f", *seen, line) + steps("h")

    check()


def resolve(checkout, data, path="vllm/model.py"):
    (checkout / path).write_bytes(data)
    git(checkout, "add", "--all")


@pytest.mark.parametrize("form", ["commits", "mailbox"])
def test_continue_needs_no_input_again_and_stops_at_each_conflict(bench, upstream, form):
    ours = CLASHING.replace(b"LIMIT = 1", b"LIMIT = 5")
    bench.add("ours.patch", diff("vllm/model.py", MODEL, ours))
    commit(upstream, "Before", {"vllm/before.py": b"B = 1\n"})
    commit(upstream, "Power\n\nWhy.\n\nRequires: #12", {"vllm/model.py": FASTER, "docs/new.md": b"Newer\n"})
    commit(upstream, "Limit", {"vllm/model.py": FASTER.replace(b"LIMIT = 1", b"LIMIT = 2")})
    commit(upstream, "After", {"vllm/after.py": b"A = 1\n"})
    mailbox = saved(bench, "pr.mbox", git(upstream, "format-patch", "--stdout", "start"))
    before = bench.snapshot()
    result = bench.run("import", mailbox if form == "mailbox" else f"{upstream}@start..main", code=1)
    shutil.rmtree(upstream)
    mailbox.unlink()
    assert "area: ours.patch changed the same lines" in result.err
    checkout = result.path
    assert git(checkout, "status", "--porcelain") == "UU vllm/model.py"
    assert "still in conflict" in bench.run("import", "--continue", code=2).err
    resolve(checkout, FASTER.replace(b"LIMIT = 1", b"LIMIT = 5"))
    assert "with your work" in bench.run("import", saved(bench, "x.diff", FASTER_DIFF), code=2).err
    bench.run("import", "--continue", code=1)
    assert bench.snapshot() == before
    resolve(checkout, final := FASTER.replace(b"LIMIT = 1", b"LIMIT = 7"))
    git(checkout, "cherry-pick", "--continue")
    commit(checkout, "Mine", {"vllm/mine.py": b"M = 1\n"})
    assert "docs/new.md is left out" in bench.run("import", "--continue").err
    series = read_series(bench.folder)[1:]
    assert [patch.subject for patch in series] == ["Before", "Power", "Limit", "Mine", "After"]
    assert {patch.message.author for patch in series} == {"Ann <ann@example.invalid>"}
    assert series[2].message.upstream_status.startswith("Backport" if form == "commits" else "Pending")
    assert model(bench) == final
    assert not checkout.exists()
    assert "No import is waiting" in bench.run("import", "--continue", code=2).err


def test_abort_keeps_work_and_a_lost_file_is_noticed(bench):
    bench.add("ours.patch", diff("vllm/model.py", MODEL, CLASHING))
    lost = diff("vllm/windows.py", b"X = 1\nY = 2\n", b"X = 1\nY = 3\n")
    file = saved(bench, "pr.diff", FASTER_DIFF + lost)
    checkout = bench.run("import", file, code=1).path
    bench.run("import", "--abort")
    assert not checkout.exists()

    for _ in range(2):  # The second takes the place of the first.
        bench.run("import", file, code=1)
    resolve(checkout, FASTER)
    assert "import --continue --force" in bench.run("import", "--continue", code=2).err
    series = (bench.folder / "series").read_text()
    bench.add("late.patch", diff("vllm/late.py", None, b"L = 1\n"))
    assert "has changed since" in bench.run("import", "--continue", "--force", code=2).err
    (bench.folder / "series").write_text(series)
    shutil.copytree(checkout, copy := checkout.with_name("copy"))
    assert "are kept" in bench.run("import", "--abort").err
    assert (checkout.with_name("aborted-import-1") / "vllm/model.py").read_bytes() == FASTER
    copy.rename(checkout)
    assert "vllm/windows.py: its change was left out" in bench.run("import", "--continue", "--force").err
    assert model(bench) == FASTER


def test_a_waiting_import_that_cannot_be_read_keeps_its_work_until_forced(bench):
    bench.add("ours.patch", diff("vllm/model.py", MODEL, CLASHING))
    checkout = bench.run("import", saved(bench, "pr.diff", FASTER_DIFF), code=1).path
    resolve(checkout, FASTER)
    state, before = checkout / ".git/patchset-import.json", bench.snapshot()
    text = state.read_text()
    for unreadable, cause in {
        text.replace('"format": 1', '"format": 2'): "written by a newer vllm-patchset",
        text[:-20]: "then run `vllm-patchset import --abort --force`",
    }.items():
        state.write_text(unreadable)
        for flag in ("--continue", "--abort"):
            assert cause in bench.run("import", flag, code=2).err
    assert ((checkout / "vllm/model.py").read_bytes(), bench.snapshot()) == (FASTER, before)
    bench.run("import", "--abort", "--force")
    assert not checkout.exists()


def tuned(limit, source=FASTER):
    return diff("vllm/model.py", MODEL, source.replace(b"LIMIT = 1", b"LIMIT = %d" % limit))


@pytest.mark.parametrize(
    "revision", [tuned(3), tuned(1), diff("vllm/x.py", None, b"X = 1\n")], ids=["other", "less", "apart"]
)
def test_another_revision_is_called_one(bench, revision):
    bench.add("tune.patch", tuned(2))
    before = bench.snapshot()
    file = saved(bench, "tune-v2.patch", HEADER.format(subject="Change tune.patch").encode() + revision)
    assert "another revision of tune.patch" in bench.run("import", file, code=1).err
    assert bench.snapshot() == before


def test_the_same_revision_is_not_and_a_bundled_one_names_update(bench):
    name = read_names(Project.bundled().pin().folder)[0]
    bench.add(name, tuned(2))
    said = bench.run("import", saved(bench, name, tuned(2)), code=1).err
    assert "already applied" in said
    assert "`vllm-patchset update`" in bench.run("import", saved(bench, name, tuned(3)), code=1).err


def test_a_patch_is_not_imported_without_its_prerequisite(bench):
    header = HEADER.replace("Proof:", "Requires: base\nProof:").format(subject="Fix").encode()
    file = saved(bench, "fix.patch", header + FASTER_DIFF)
    assert "requires base.patch" in bench.run("import", file, code=2).err
    bench.run("import", saved(bench, "base.diff", diff("vllm/base.py", None, b"B = 1\n")), file)
    assert read_series(bench.folder)[1].message.trailers("Requires") == ["base"]


def test_a_note_that_the_official_wheel_lacks_stays_out_of_ours(tmp_path):
    tree = tree_with(tmp_path, {"vllm/README.md": b"Old\n", "vllm/x.py": b"X = 1\n"})
    tree.update({"vllm/README.md": File(b"New\n"), "vllm/x.py": File(b"X = 2\n")})
    series = Replay(None, None, (), tree)
    assert list(swappable_changes(series, tree.original)) == ["vllm/README.md", "vllm/x.py"]
    assert list(swappable_changes(series, {"vllm/x.py": tree.original("vllm/x.py")}.get)) == ["vllm/x.py"]
    with pytest.raises(BadInput, match=r"x\.py is not in the official wheel"):
        swappable_changes(series, {}.get)
