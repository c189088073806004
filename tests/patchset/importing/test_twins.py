"""A hunk goes to the code that it was made for, and never to that code's twin."""

import pytest

from workbench import Workbench, diff

BODY = (
    b"    check(x)\n    x = load(x)\n    x = cast(x)\n    size = x.tolist()\n    x += 1\n    log(x)\n    return size\n"
)
IMAGE, VIDEO = (b"def process_%s(x):\n%s\n\n" % (kind, BODY) for kind in (b"image", b"video"))
FIXED = IMAGE.replace(b"tolist()", b"shape")
REWRITTEN = IMAGE.replace(BODY, b"    return len(x)\n")
OLDER = b"# Since removed.\n" * 3
PATH = "vllm/twins.py"


@pytest.fixture
def pinned(index, tmp_path):
    """`pinned(source)` is a project on a release that has this file."""

    def start(source):
        index.release("2.0", {PATH: source})
        bench = Workbench(tmp_path / "project", "2.0")
        bench.run("pin", "2.0")
        return bench

    return start


def offer(bench, data, code=0):
    (file := bench.root / "fix.diff").write_bytes(data)
    before, error = bench.snapshot(), bench.run("import", file, code=code).err
    assert (bench.snapshot() == before) == bool(code)
    return error


def result(bench):
    return (bench.run("apply").path / PATH).read_bytes()


def fix(above=b""):
    return diff(PATH, above + IMAGE + VIDEO, above + FIXED + VIDEO)


def test_a_diff_is_not_imported_twice(pinned):
    bench = pinned(IMAGE + VIDEO)
    offer(bench, fix())
    assert "already applied" in offer(bench, fix(), code=1)
    assert "already applied at line 2" in offer(bench, fix(OLDER), code=1)


def test_a_series_does_not_apply_a_patch_twice(pinned):
    bench = pinned(IMAGE + VIDEO)
    bench.add("fix.patch", fix())
    bench.add("again.patch", fix())
    assert "again.patch:12: the patch does not apply: this hunk is already applied" in bench.run("build", code=1).err
    assert "is a duplicate of fix.patch" in bench.run("lint", code=1).out


def test_a_function_that_upstream_has_changed_keeps_its_claim(pinned):
    changed = IMAGE.replace(b"cast(x)", b"cast(x, half)")
    bench = pinned(changed + VIDEO)
    error = offer(bench, fix(OLDER), code=1)
    assert "resembles the code at line 2" in error
    assert "`@@ -12,`" in error
    offer(bench, fix(OLDER).replace(b"@@ -5,", b"@@ -12,"))
    assert result(bench) == changed + VIDEO.replace(b"tolist()", b"shape")


def test_a_close_twin_has_a_claim_from_afar_and_a_loose_one_only_from_nearby(pinned):
    loose = IMAGE.replace(b"cast(x)", b"cast(x, half)").replace(b"x += 1", b"x += 2")
    bench = pinned(loose + VIDEO)
    assert "resembles" in offer(bench, fix(OLDER), code=1)
    offer(bench, fix(OLDER * 3))
    bench.add("close.patch", diff("vllm/close.py", None, IMAGE.replace(b"tolist()", b"item()") + VIDEO))
    assert "resembles" in offer(bench, fix(OLDER * 3).replace(b"twins.py", b"close.py"), code=1)


def test_a_diff_against_stock_conflicts_with_the_patch_that_rewrote_its_function(pinned):
    bench = pinned(IMAGE + VIDEO)
    bench.add("rewrite.patch", diff(PATH, IMAGE + VIDEO, REWRITTEN + VIDEO))
    bench.add("other.patch", diff("vllm/other.py", None, b"X = 1\n"))
    error = offer(bench, fix(), code=1)
    assert "process_image: rewrite.patch changed the same lines" in error


def test_diffs_against_stock_are_merged_one_after_the_other(pinned):
    bench = pinned(IMAGE + VIDEO)

    def ours(source):
        return source.replace(b"    x = load(x)\n", b"    x = load(x, fast=True)\n    keep(x)\n", 1)

    bench.add("ours.patch", diff(PATH, IMAGE + VIDEO, ours(IMAGE + VIDEO)))
    better = FIXED.replace(b"shape", b"shape[0]")
    (bench.root / "1.diff").write_bytes(fix())
    (bench.root / "2.diff").write_bytes(diff(PATH, FIXED + VIDEO, better + VIDEO))
    bench.run("import", bench.root / "1.diff", bench.root / "2.diff")
    assert result(bench) == ours(better + VIDEO)


def test_a_merge_names_the_hunk_that_the_series_has(pinned):
    bench = pinned(IMAGE + VIDEO + b"LIMIT = 1\n")
    bench.add("fix.patch", diff(PATH, IMAGE + VIDEO + b"LIMIT = 1\n", FIXED + VIDEO + b"LIMIT = 1\n"))
    error = offer(bench, diff(PATH, IMAGE + VIDEO + b"LIMIT = 1\n", FIXED + VIDEO + b"LIMIT = 2\n"))
    assert "process_image: dropped" in error
    assert result(bench) == FIXED + VIDEO + b"LIMIT = 2\n"
