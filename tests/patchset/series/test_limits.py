"""With 1 GB of memory, what is within the limits works, and what is beyond them is exit 2."""

import base64
import random
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from vllm_patchset.series.patchfile import size
from vllm_patchset.series.patchfile.reader import parse_patches
from vllm_patchset.system import tree
from vllm_patchset.system.errors import TooLarge
from vllm_patchset.system.files import read_toml
from vllm_patchset.system.python_source import MOST_TOKENS
from workbench import FASTER_DIFF, git


def new_file(path, line, count=1):
    return b"--- /dev/null\n+++ b/%s\n@@ -0,0 +1,%d @@\n" % (path.encode(), count) + b"+%s\n" % line * count


def with_memory(megabytes, bench, *words, code=0):
    command = ["prlimit", f"--as={megabytes * 10**6}", sys.executable, "-m", "vllm_patchset", "-C", bench.root, *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done.stderr


def test_the_largest_series_with_the_largest_module_fits(bench):
    lines = size.MAX_LINES - MOST_TOKENS - 100
    width = (size.MAX_BYTES - 3 * MOST_TOKENS - 1000) // lines - 2
    bench.add("all.patch", new_file("vllm/a.py", b"a", MOST_TOKENS) + new_file("vllm/a.txt", b"a" * width, lines))
    with_memory(1000, bench, "lint")
    assert with_memory(250, bench, "lint", code=3).startswith("error: out of memory")


def test_a_source_that_is_larger_than_the_memory_is_pinned(bench, index, tmp_path):
    with tarfile.open(tmp_path / "sdist", "w:gz", compresslevel=1) as archive, Path("/dev/zero").open("rb") as zeros:
        for number in range(6):
            member = tarfile.TarInfo(f"vllm-2.0/{number}")
            member.size = 45_000_000
            archive.addfile(member, zeros)
    index.add("vllm-2.0.tar.gz", (tmp_path / "sdist").read_bytes())
    with_memory(500, bench, "pin", "2.0")  # Read whole and then joined for git, it would need more than that.


def nested_mail(levels):
    opening = (b"Content-Type: multipart/mixed; boundary=b%d\n\n--b%d\n" % (each, each) for each in range(levels))
    return b"From: a <a@example.invalid>\n" + b"".join(opening) + b"\n" + FASTER_DIFF


BINARY = b"diff --git a/a b/a\nnew file mode 100644\nindex %s..%s\nGIT binary patch\n" % (b"0" * 40, b"1" * 40)
BEYOND = {
    "a long module": (lambda: new_file("vllm/a.py", b"a" + b",a" * (MOST_TOKENS // 2)), "vllm/a.py has more than"),
    "brackets": (lambda: new_file("vllm/a.py", b"(" * 300 + b")" * 300), "vllm/a.py is nested"),
    "signs": (lambda: new_file("vllm/a.py", b"-" * 50_000 + b"1"), "vllm/a.py is nested"),
    "a chain": (lambda: new_file("vllm/a.py", b"a" + b".a" * 100_000), "vllm/a.py is nested"),
    "lines": (lambda: new_file("a", b"", size.MAX_LINES), "1,000,000 lines"),
    "files": (lambda: new_file("a", b"") * (size.MAX_DIFFS + 1), "20,000 files"),
    "encoded lines": (
        lambda: b"From: a\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(b"\n" * (size.MAX_LINES + 1)),
        "1,000,000 lines",
    ),
    "a binary file": (lambda: BINARY + b"literal 900000000\nHcmV?d00001\n\n", "the binary file that ends here"),
    "a mail": (lambda: nested_mail(2000), "nested too deeply"),
}


@pytest.mark.parametrize("name", BEYOND)
def test_a_patch_beyond_the_limits_is_named(bench, name):
    make, message = BEYOND[name]
    bench.add("huge.patch", make(), header="")
    error = bench.run("lint", code=2).err
    assert "huge.patch" in error
    assert message in error


def test_the_limits_hold_for_the_whole_series(patched, monkeypatch, tmp_path):
    lines = sum(path.read_bytes().count(b"\n") for path in patched.folder.glob("*.patch"))
    monkeypatch.setattr(size, "MAX_LINES", lines)
    before = patched.snapshot()
    (tmp_path / "more.diff").write_bytes(new_file("vllm/more.txt", b"a", 20))
    assert "The new series is too large" in patched.run("import", tmp_path / "more.diff", code=2).err
    assert patched.snapshot() == before
    patched.add("more.patch", new_file("vllm/more.txt", b"a", 20))
    for command in ("lint", "build"):
        assert "With more.patch" in patched.run(command, code=2).err


def test_copies_of_a_file_count(bench, monkeypatch):
    monkeypatch.setattr(tree, "CHANGED_BYTES", 1000)
    copy = "diff --git a/vllm/model.py b/{0}\nsimilarity index 100%\ncopy from vllm/model.py\ncopy to {0}\n"
    bench.add("copies.patch", "".join(map(copy.format, "abcde")).encode())
    assert "the changed files pass the limit" in bench.run("lint", code=2).err


def test_a_binary_delta_counts_as_the_file_that_it_makes(tmp_path):
    data = b"\0" + random.Random(0).randbytes(20_000)
    (tmp_path / "a").write_bytes(data)
    git(tmp_path, "init")
    git(tmp_path, "add", "a")
    (tmp_path / "a").write_bytes(data * 30)
    text = git(tmp_path, "diff", "--binary").encode() + b"\n\n"
    assert b"patch\ndelta " in text
    assert parse_patches(text, tmp_path)[0].size.bytes == len(text) + len(data) * 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * 5000 + "]" * 5000, "32 levels"),
        ("a = " + "[" * 40 + "]" * 40, "32 levels"),
        ("a" + " . 'a'" * 100_000 + " = 1", "32 levels"),
        ("#" * 1_000_001, "may have 1 MB"),
        ("a = " + "1" * 5000, "not valid TOML"),
    ],
    ids=["lists", "fewer lists", "a dotted key", "size", "a number"],
)
def test_toml_beyond_the_limits(bench, text, message):
    (bench.folder / "pin.toml").write_text(text)
    assert message in bench.run("list", code=2).err


def test_a_file_without_an_end(bench):
    assert "may have 50 MB" in bench.run("import", "/dev/zero", code=2).err


def test_a_long_dotted_key_never_reaches_the_parser(tmp_path, monkeypatch):
    (file := tmp_path / "long.toml").write_text("a." * 100 + "a = 1\n")
    monkeypatch.delattr("tomllib.loads")
    with pytest.raises(TooLarge, match="levels deep"):
        read_toml(file)
