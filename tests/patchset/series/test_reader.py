"""Diffs as people save them, both for `import` and for files that sit in patches/."""

import codecs
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_vllm import MODEL, source_files
from vllm_patchset.series.patchfile.apply import apply_patch
from vllm_patchset.series.patchfile.reader import parse_patches
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Commit, File, Tree, write_commits
from workbench import FASTER, FASTER_DIFF, HEADER, diff, git

# Two hunks. The second ends in blank context lines, and holds text that is not ASCII.
EDITED = MODEL.replace(b"import math\n", b"import math\nimport os\n").replace(b"math.pi", "math.π".encode())
CLEAN = (
    diff("vllm/model.py", MODEL, EDITED)
    .replace(b" LIMIT = 1\n", b"")
    .replace(b",7 +", b",6 +")
    .replace(b",7 @@", b",6 @@")
)
MAIL = HEADER.format(subject="Edit").encode() + b"diff --git a/vllm/model.py b/vllm/model.py\n" + CLEAN

SAME = {
    "clean": CLEAN,
    "mail": MAIL + b"-- \n2.39.5\n\n",
    "crlf": MAIL.replace(b"\n", b"\r\n"),
    "bom": codecs.BOM_UTF8 + CLEAN,
    "utf-16": MAIL.decode().replace("\n", "\r\n").encode("utf-16"),
    "no-final-newline": CLEAN[:-1],
    "blank-context-stripped": re.sub(rb"(?m)^ $", b"", CLEAN),
    "trailing-whitespace-trimmed": re.sub(rb"(?m) $", b"", MAIL + b"-- \n2.39.5\n"),
    "prose-and-fences": b"Try this:\n\n```diff\n" + CLEAN + b"```\n\nIt works for me:\n- one\n- two\n",
    "blank-between-hunks": CLEAN.replace(b"\n@@ -19", b"\n\n@@ -19"),
    "no-prefixes": MAIL.replace(b" a/", b" ").replace(b" b/", b" "),
    "other-prefixes": CLEAN.replace(b" a/", b" old/").replace(b" b/", b" new/"),
    "diff-u": CLEAN.replace(b"a/vllm/model.py", b"vllm/model.py.orig\t2025-01-02 03:04:05").replace(b" b/", b" "),
    "other-line-numbers": re.sub(rb"@@ -(\d+),(\d+) \+\d+", rb"@@ -1\1,\2 +1\1", CLEAN),
    "web-page": CLEAN.removesuffix(b" \n") + b"Posted in performance\n",
}

_HUNKS = CLEAN.index(b"@@ -19")
TWINS = diff("vllm/model.py", MODEL, MODEL.replace(b"x + 1", b"x + 2", 1))
TWINS = (
    b"".join(TWINS.splitlines(True)[:2])
    + b"@@ -%d,3 +7,3 @@\n     size = x.tolist()\n-    x = x + 1\n+    x = x + 2\n     log(x)\n"
)
REFUSED = {
    "count-too-low": (CLEAN.replace(b"-1,4 +1,5", b"-1,1 +1,1"), 2, r":\d+: .*(more lines than|changes nothing)"),
    "count-one-short": (CLEAN.replace(b"-1,4 +1,5", b"-1,4 +1,4"), 2, r":8: .*does not fit the counts"),
    "extra-added-line": (CLEAN + b"+EXTRA = 1\n", 2, r":\d+: .*more lines than its header"),
    "count-too-high": (CLEAN.replace(b"-1,4 +1,5", b"-1,4 +1,9"), 2, r":9: .*miscounted"),
    "both-counts-too-high": (CLEAN.replace(b"-1,4 +1,5", b"-1,5 +1,6"), 2, r":3: .*fewer lines than its header"),
    "wrapped-line": (CLEAN.replace(b"+import os", b"+import\nos"), 2, r":\d+: "),
    "cut-in-hunk": (CLEAN[: CLEAN.index(b"+    return")], 2, "cut off"),
    "cut-in-hunk-header": (CLEAN[: _HUNKS + 6], 2, "cut off"),
    "cut-after-names": (CLEAN[: CLEAN.index(b"@@")], 2, "cut off"),
    "cut-in-git-header": (MAIL + b"diff --git a/setup.py b/setup.py\nindex 123..456 100644\n", 2, "cut off"),
    "cut-in-second-name": (CLEAN + b"--- a/setup.py\n", 2, r":\d+: "),
    "empty": (b"", 2, "is empty"),
    "no-diff": (b"Just words.\n", 2, "holds no diff"),
    "binary-without-data": (CLEAN + b"Binary files a/x and b/x differ\n", 2, "--binary"),
    "matches-nowhere": (CLEAN.replace(b" def area", b" def size"), 1, "matches nowhere"),
    "matches-twice": (TWINS % 9, 1, r"fits several places \(lines 6, 14\)"),
    "already-applied": (diff("vllm/model.py", FASTER, MODEL), 1, "already applied"),
    "file-exists": (diff("vllm/model.py", None, b"X = 1\n"), 1, "already exists"),
    "outside": (diff("../outside.py", None, b"X = 1\n"), 2, "outside the tree"),
    "absolute": (b"--- /dev/null\n+++ /tmp/outside.py\n@@ -0,0 +1 @@\n+X = 1\n", 2, "outside the tree"),
    "in-git": (diff("vllm/.GIT/config", None, b"X = 1\n"), 2, r"inside \.git"),
    "through-symlink": (
        b"diff --git a/link b/link\nnew file mode 120000\n--- /dev/null\n+++ b/link\n@@ -0,0 +1 @@\n+..\n"
        b"\\ No newline at end of file\n" + diff("link/outside.py", None, b"X = 1\n"),
        2,
        "symlink",
    ),
}


@pytest.fixture(params=["import", "in-series"])
def offer(request, bench, tmp_path):
    """Hands the bytes to the tool one way or the other, and returns the result."""

    def run(data, code=0):
        if request.param == "in-series":
            bench.add("theirs.patch", data, header="")
            return bench.run("apply", code=code)
        (tmp_path / "theirs.diff").write_bytes(data)
        before, result = bench.snapshot(), bench.run("import", tmp_path / "theirs.diff", code=code)
        if code:
            assert bench.snapshot() == before
            return result
        return bench.run("apply")

    return run


@pytest.mark.parametrize("data", SAME.values(), ids=SAME)
def test_same_as_the_clean_file(bench, offer, data):
    offer(data)
    assert (bench.checkout / "vllm/model.py").read_bytes() == EDITED
    assert bench.git("diff", "--name-only", "upstream") == "vllm/model.py"


@pytest.mark.parametrize(("data", "code", "cause"), REFUSED.values(), ids=REFUSED)
def test_refused_with_the_cause(bench, offer, data, code, cause):
    error = offer(data, code).err
    assert re.search(cause, error)
    assert "theirs." in error
    assert not bench.checkout.exists()


NAMES = b"--- a/x.py\n+++ b/x.py\n"
EDIT = b"@@ -1 +1 @@\n-A = 1\n+A = 2\n"
UNREADABLE = {
    "only-context": (NAMES + b"@@ -1 +1 @@\n A = 1\n", "the hunk at x.diff:3 changes nothing"),
    "context-beyond-the-count": (NAMES + EDIT + b" B = 1\n-C = 1\n", "has more lines than its header counts"),
    "line-after-the-last": (
        NAMES + b"@@ -0,0 +1,2 @@\n+A = 1\n\\ No newline at end of file\n+B = 1\n",
        "a line follows `. No newline at end of file`",
    ),
    "no-file-on-either-side": (b"--- /dev/null\n+++ /dev/null\n" + EDIT, "cannot tell which file"),
    "submodule": (b"diff --git a/x b/x\nnew file mode 160000\n" + diff("x", None, b"Subproject\n"), "mode 160000"),
    "binary-with-short-ids": (
        b"diff --git a/x b/x\nindex 1234567..89abcde 100644\nGIT binary patch\nliteral 1\nIc${Ml0001B0RR91\n\n",
        "needs its full `index` line",
    ),
}


@pytest.mark.parametrize(("data", "cause"), UNREADABLE.values(), ids=UNREADABLE)
def test_a_diff_that_contradicts_itself_or_is_not_of_a_file_is_refused(data, cause):
    with pytest.raises(BadInput, match=rf"^x\.diff:\d+: .*{cause}"):
        parse_patches(data, Path("x.diff"))


def test_a_diff_that_was_made_from_other_content_does_not_apply(tmp_path):
    repository = Repository.create(tmp_path / "upstream", bare=True)
    files = {"x.py": File(b"A = 1\nB = 1\n"), "x.bin": File(b"\0ours")}
    tree = Tree(repository, write_commits(repository, "refs/heads/main", [Commit(b"", files)]))
    git(tmp_path, "init")
    (tmp_path / "x.bin").write_bytes(b"\0theirs")
    git(tmp_path, "add", "x.bin")
    (tmp_path / "x.bin").write_bytes(b"\0new")
    for data, cause in {
        git(tmp_path, "diff", "--binary").encode() + b"\n\n": "x.bin is not the binary file that it was made from",
        NAMES + b"@@ -2 +2 @@\n-B = 1\n+B = 2\n" + EDIT: "overlaps or precedes the one before it",
        NAMES + b"@@ -9,0 +10 @@\n+C = 1\n": "has no context to find its place in x.py by",
        diff("x.py", b"A = 1\n", None): "x.py has more in it than the patch deletes",
    }.items():
        (patch,) = parse_patches(data, Path("x.diff"))
        with pytest.raises(CheckFailed, match=cause):
            apply_patch(patch, tree.copy())


@pytest.mark.parametrize("line", [6, 14])
def test_the_stated_line_chooses_between_twins(bench, offer, line):
    offer(TWINS % line)
    assert (bench.checkout / "vllm/model.py").read_bytes().splitlines()[line] == b"    x = x + 2"


@pytest.mark.parametrize(
    "save",
    [lambda data: data, lambda data: data.replace(b"\n", b"\r\n"), lambda data: re.sub(b"\r?\n", b"\r\n", data)],
    ids=["as-is", "every-lf-converted", "bare-lf-converted"],
)
def test_a_crlf_file_keeps_its_line_endings(bench, offer, save):
    old = source_files("1.0")["vllm/windows.py"]
    offer(save(diff("vllm/windows.py", old, old.replace(b"2", b"5"))))
    assert (bench.checkout / "vllm/windows.py").read_bytes() == old.replace(b"2", b"5")


def test_an_append_is_not_applied_twice(offer):
    append = diff("vllm/model.py", MODEL, MODEL + b"MORE = 2\n")
    assert "already applied" in offer(append * 2, code=1).err


def test_a_patch_over_50_mb_is_refused_unread(bench, tmp_path):
    with (tmp_path / "huge.patch").open("wb") as stream:
        stream.truncate(51_000_000)
    assert "may have 50 MB" in bench.run("import", tmp_path / "huge.patch", code=2).err


_LINES = (
    MAIL + FASTER_DIFF + REFUSED["through-symlink"][0] + b"GIT binary patch\nliteral 1\nIc${Ml0001B0RR91\n"
).splitlines(True)
_DAMAGE = st.lists(
    st.tuples(st.integers(0, len(_LINES)), st.integers(0, 2), st.sampled_from(_LINES) | st.binary(max_size=12)),
    max_size=4,
)


@settings(max_examples=1500)
@given(_DAMAGE, st.integers(1, len(_LINES)))
def test_damage_gives_an_error_or_loses_no_line(damage, length):
    lines = _LINES[:length]
    for position, removed, added in damage:
        lines[position : position + removed] = [added]
    data = b"".join(lines)
    try:
        patches = parse_patches(data, Path("fuzzed.patch"))
    except BadInput as error:
        assert str(error).startswith("fuzzed.patch")  # noqa: PT017
        return
    kept = [
        line.rstrip(b"\r\n") for patch in patches for each in patch.diffs for hunk in each.hunks for line in hunk.new
    ]
    added = re.findall(rb"(?m)^\+(?!\+\+ )(.*?)\r*$", data[max(data.find(b"\n@@ -"), 0) :]) if b"\n@@ -" in data else []
    assert all(kept.count(line) >= added.count(line) for line in added)
