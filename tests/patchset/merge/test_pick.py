"""A patch among upstream's other files: packages that move, modules that it imports, classes that inherit."""

import pytest

from vllm_patchset.merge.pick import Picker
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Commit, File, write_commits

LICENCE = "# A licence.\n"
FAST = {"vllm/old/fast.py": "FAST = True\n"}


def module(name):
    return f"def load_{name}():\n" + "".join(f"    {name}_{step}()\n" for step in range(5))


def package(folder, names="abc"):
    return {f"{folder}/__init__.py": LICENCE} | {f"{folder}/{name}.py": module(name) for name in names}


@pytest.fixture
def pick(tmp_path):
    repository = Repository.create(tmp_path / "repository", bare=True)

    def commit(name, files, parent=None):
        changes = {path: None if text is None else File(text.encode()) for path, text in files.items()}
        return write_commits(repository, f"refs/heads/{name}", [Commit(b"Change\n", changes)], parent)

    def run(old, patch, new):
        base, head = (commit(name, package("vllm", "") | files) for name, files in (("old", old), ("new", new)))
        return Picker(repository, base, head).pick(commit("patch", patch, base), head)

    return run


@pytest.mark.parametrize("left_behind", [{}, {"vllm/old/__init__.py": "from vllm.new import *\n"}])
def test_an_added_file_follows_its_package(pick, left_behind):
    patch = FAST | {"vllm/old/data/x.json": "{}\n", "vllm/old/a.py": "from .fast import FAST\n" + module("a")}
    picked = pick(package("vllm/old"), patch, package("vllm/new") | left_behind)
    assert sorted(picked.changes) == ["vllm/new/a.py", "vllm/new/data/x.json", "vllm/new/fast.py"]
    assert "vllm/old/fast.py is now vllm/new/fast.py" in picked.notes


def test_an_init_follows_its_own_package_and_not_one_like_it(pick):
    old = package("vllm/p", "abc") | package("vllm/q", "def") | package("vllm/p/empty", "")
    new = package("vllm/z", "abc") | package("vllm/y", "def") | package("vllm/z/empty", "")
    patch = {"vllm/p/__init__.py": LICENCE + "P = 1\n", "vllm/p/empty/x.py": "X = 1\n"}
    assert sorted(pick(old, patch, new).changes) == ["vllm/z/__init__.py", "vllm/z/empty/x.py"]


@pytest.mark.parametrize("new", [package("vllm/old", "ab") | package("vllm/new", "c"), package("vllm/old", "xyz")])
def test_an_added_file_stays_in_a_package_that_stays(pick, new):
    assert list(pick(package("vllm/old"), FAST, new).changes) == list(FAST)


@pytest.mark.parametrize(
    ("new", "why"),
    [
        ({}, "removed the package vllm/old/"),
        (package("vllm/x", "a") | package("vllm/y", "bc"), "moved the files of vllm/old/ to vllm/x/, vllm/y/"),
        (package("vllm/old", "a") | package("vllm/y", "bc"), "moved most files of vllm/old/ to vllm/y/"),
    ],
)
def test_a_package_that_is_gone_or_split_is_a_conflict(pick, new, why):
    picked = pick(package("vllm/old"), FAST, new)
    assert picked.conflicts == [f"vllm/old/fast.py: upstream has {why}; put this new file where it belongs"]
    assert picked.unmerged["vllm/old/fast.py"].working == File(b"FAST = True\n")


@pytest.mark.parametrize(
    "line", ["from vllm.old.fast import FAST", "from vllm.old import fast", "import vllm.old.fast"]
)
def test_an_import_by_the_old_name_is_a_conflict(pick, line):
    picked = pick(package("vllm/old"), FAST | {"vllm/user.py": f"{line}\n"}, package("vllm/new"))
    assert picked.conflicts[0].startswith("vllm/user.py: it imports vllm/old/")
    assert "which is now vllm/new/" in picked.conflicts[0]


def test_a_module_that_is_gone_from_a_package_that_stays_is_a_conflict(pick):
    picked = pick(package("vllm/old"), {"vllm/user.py": "from vllm.old import c\n"}, package("vllm/old", "ab"))
    (conflict,) = picked.conflicts
    assert conflict.startswith("vllm/user.py: it imports vllm/old/c.py")


def test_a_file_that_moved_away_from_what_the_patch_adds_is_a_conflict(pick):
    patch = FAST | {"vllm/old/c.py": "from .fast import FAST\n" + module("c")}
    picked = pick(package("vllm/old"), patch, package("vllm/old", "ab") | package("vllm/new", "c"))
    assert picked.conflicts == ["vllm/new/c.py: it imports vllm/old/fast.py, which this import would not find"]


@pytest.mark.parametrize(("own", "theirs"), [("x.py", "x/__init__.py"), ("x/__init__.py", "x.py")])
def test_a_module_and_a_package_of_one_name(pick, own, theirs):
    assert "would shadow" in pick({}, {f"vllm/{own}": "X = 1\n"}, {f"vllm/{theirs}": "Y = 1\n"}).conflicts[0]


def test_a_member_that_a_base_class_or_a_subclass_came_to_have(pick):
    old = {
        "vllm/base.py": "class Base:\n    a = 1\n",
        "vllm/api.py": "from .base import Base\n",
        "vllm/model.py": "from vllm import api\nclass Model(api.Base):\n    b = 1\n",
        "vllm/heir.py": "from .model import Model\nclass Heir(Model):\n    c = 1\n",
        "vllm/stranger.py": "class Stranger:\n    Model = 1\n",
    }

    def sized(*names):
        return {f"vllm/{name}.py": old[f"vllm/{name}.py"] + "    def size(self): ...\n" for name in names}

    (shadows,) = pick(old, sized("model"), old | sized("base")).conflicts
    assert shadows == "vllm/model.py, Model: its `size` would shadow the one that Base now has, in vllm/base.py"
    assert "shadowed by the one that Heir now has" in pick(old, sized("model"), old | sized("heir")).conflicts[0]
    assert not pick(old, sized("model"), old | sized("stranger")).conflicts
    assert not pick(old | sized("base"), sized("model"), old | sized("base", "heir")).conflicts


def test_a_file_that_upstream_has_as_the_patch_wants_it_is_named(pick):
    old = package("vllm/old")
    picked = pick(old, FAST | {"vllm/old/a.py": None, "vllm/x.py": "X = 1\n"}, package("vllm/old", "bc") | FAST)
    assert list(picked.changes) == ["vllm/x.py"]
    assert [note.partition(": dropped")[0] for note in picked.dropped] == ["vllm/old/a.py", "vllm/old/fast.py"]
