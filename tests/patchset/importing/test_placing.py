"""Diffs that were made somewhere else than at the top of vLLM's source."""

from pathlib import Path

import pytest

from vllm_patchset.importing.encoding import require_valid_lines
from vllm_patchset.importing.placing import folder_named, place
from vllm_patchset.series.patchfile.apply import apply_patch
from vllm_patchset.series.patchfile.reader import parse_patches
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Commit, File, Tree, write_commits
from workbench import diff

OLD = b"A = 1\n"
FILES = {
    **dict.fromkeys(["setup.py", "tests/test_m.py", "benchmarks/twin.py", "docs/vllm/page.md"], OLD),
    **dict.fromkeys(["vllm/m.py", "vllm/v1/core.py", "vllm/v1/utils.py", "vllm/benchmarks/twin.py"], OLD),
    **dict.fromkeys(["vllm/utils.py", "benchmarks/run.py", "vllm/lora/ops.py", "vllm/v1/ops.py"], b"B = 1\n"),
    "vllm/benchmarks/run.py": OLD,
    "vllm/latin.py": b"# coding: latin-1\n",
    "docs/latin.txt": b"caf\xe9\n",
}
SITE = "/opt/vllm/venv/lib/python3.12/site-packages"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    repository = Repository.create(tmp_path_factory.mktemp("upstream"), bare=True)
    files = {path: File(data) for path, data in FILES.items()}
    return Tree(repository, write_commits(repository, "refs/heads/main", [Commit(b"", files)]))


def edit(old, new=None):
    return f"--- {old}\n+++ {new or old}\n@@ -1 +1 @@\n-A = 1\n+A = 2\n"


def add(new, old="/dev/null"):
    return f"--- {old}\n+++ {new}\n@@ -0,0 +1 @@\n+A = 2\n"


def placed(tree, text, directory=None):
    (patch,) = parse_patches(text.encode(), Path("x.diff"), placed=False)
    patch = place(patch, tree, directory and folder_named(directory))
    changes = apply_patch(patch, tree.copy())
    assert {file.data for file in changes.values()} == {b"A = 2\n"}
    return " ".join(changes), "\n".join(patch.warnings)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (edit("a/m.py", "b/m.py"), "vllm/m.py"),
        (edit("./v1/core.py.orig", "./v1/core.py"), "vllm/v1/core.py"),
        (edit("core.py.bak", "core.py"), "vllm/v1/core.py"),
        (edit("utils.py"), "vllm/v1/utils.py"),
        (edit("benchmarks/run.py"), "vllm/benchmarks/run.py"),
        (edit("vllm.orig/m.py", "vllm/m.py"), "vllm/m.py"),
        (edit("vllm/m.py", "vllm.new/m.py"), "vllm/m.py"),
        (edit("../vllm.orig/m.py", "m.py"), "vllm/m.py"),
        (edit("a/vllm.orig/m.py", "b/vllm/m.py") + add("b/vllm/new.py"), "vllm/m.py vllm/new.py"),
        (edit(f"{SITE}/vllm/m.py.orig", f"{SITE}/vllm/m.py"), "vllm/m.py"),
        (edit("/tmp/twin.py", f"{SITE}/vllm/benchmarks/twin.py"), "vllm/benchmarks/twin.py"),
        (edit("/tmp/old/core.py", "/tmp/new/core.py"), "vllm/v1/core.py"),
        (edit("a/vllm/vllm/m.py", "b/vllm/vllm/m.py"), "vllm/m.py"),
        (edit("m.py") + edit("benchmarks/twin.py"), "vllm/m.py vllm/benchmarks/twin.py"),
        (add("b/benchmarks/new.py") + edit("m.py"), "vllm/benchmarks/new.py vllm/m.py"),
        (add("b/v1/new.py"), "vllm/v1/new.py"),
        (add("b/v1/new.py", "a/v1/new.py"), "vllm/v1/new.py"),
        (add("vllm/new.py", "vllm.orig/new.py\t1970-01-01 00:00:00"), "vllm/new.py"),
        (add("vllm-1.0/vllm/new.py"), "vllm/new.py"),
    ],
)
def test_a_diff_with_one_right_place_goes_there_and_says_so(tree, text, expected):
    paths, warnings = placed(tree, text)
    assert paths == expected
    assert f"is taken to be {expected.split()[0]}." in warnings


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (edit("a/setup.py", "b/setup.py"), "setup.py"),
        (edit("docs/vllm/page.md"), "docs/vllm/page.md"),
        (edit("vllm/m.py") + edit("benchmarks/twin.py"), "vllm/m.py benchmarks/twin.py"),
        (
            edit("vllm.orig/vllm/m.py", "vllm/vllm/m.py") + edit("vllm.orig/setup.py", "vllm/setup.py"),
            "vllm/m.py setup.py",
        ),
        (add("b/vllm/new.py", "a/vllm/new.py"), "vllm/new.py"),
    ],
)
def test_a_diff_from_the_top_stays_as_it_is(tree, text, expected):
    assert placed(tree, text) == (expected, "")


@pytest.mark.parametrize(
    ("text", "path"),
    [
        (edit("a/benchmarks/twin.py", "b/benchmarks/twin.py"), "benchmarks/twin.py"),
        (add("b/benchmarks/new.py"), "benchmarks/new.py"),
        (add("b/new.py"), "new.py"),
        (add("b/vllm_ascend/new.py"), "vllm_ascend/new.py"),
        (add("vllm-1.0/NOTES.md"), "NOTES.md"),
    ],
)
def test_with_several_places_the_user_chooses(tree, text, path):
    with pytest.raises(BadInput, match=f"x.diff:1: .*vllm/{path}.*--directory"):
        placed(tree, text)
    assert placed(tree, text, "./vllm/") == (f"vllm/{path}", "")
    assert placed(tree, text, ".")[0] == path


@pytest.mark.parametrize(
    ("text", "directory"),
    [(add("b/tests/new.py"), None), (edit("vllm/m.py") + add("b/v1/new.py"), None), (add("b/new.py"), "vlm")],
)
def test_a_new_file_outside_the_package_is_named(tree, text, directory):
    paths, warnings = placed(tree, text, directory)
    assert f"the new file {paths.split()[-1]} lies outside the package" in warnings


@pytest.mark.parametrize(
    ("text", "directory", "error", "cause"),
    [
        (edit("absent.py"), None, CheckFailed, "does not exist(.|\n)*--directory"),
        (edit("vllm.orig/utils.py", "vllm/utils.py"), None, CheckFailed, "matches nowhere in vllm/utils.py"),
        (edit("ops.py"), None, BadInput, "does not apply to any of vllm/lora/ops.py, vllm/v1/ops.py.*--directory"),
        (edit("vllm/run.py"), None, CheckFailed, "vllm/run.py does not exist"),
        (edit("vllm/m.py", "vllm/other.py"), None, BadInput, "cannot tell which file"),
        (add("b/vllm/m.py", "a/vllm/m.py"), None, CheckFailed, "vllm/m.py"),
        (add("b/../vllm/new.py"), "vllm", BadInput, "outside the tree"),
        (add("b/new.py"), "../vllm", BadInput, "--directory ../vllm"),
    ],
)
def test_a_diff_with_no_place_is_refused(tree, text, directory, error, cause):
    with pytest.raises(error, match=cause):
        placed(tree, text, directory)


@pytest.mark.parametrize(
    ("path", "is_valid"),
    [
        ("vllm/m.py", False),
        ("vllm/new.py", False),
        ("docs/vllm/page.md", False),
        ("vllm/latin.py", True),
        ("docs/latin.txt", True),
    ],
)
def test_added_lines_must_be_in_the_files_own_encoding(tree, path, is_valid):
    old = FILES.get(path)
    (patch,) = parse_patches(diff(path, old, (old or b"") + b"# d\xe9j\xe0\n"), Path("x.diff"))
    changes = apply_patch(patch, tree.copy())
    if is_valid:
        require_valid_lines(patch, tree, changes)
        assert changes[path].data.decode("latin-1").endswith("déjà\n")
    else:
        with pytest.raises(BadInput, match=r"x\.diff:3: .*not valid UTF-8.*d\\xe9j"):
            require_valid_lines(patch, tree, changes)
