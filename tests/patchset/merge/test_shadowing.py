"""A definition that would hide one of upstream's, or be hidden by one, is a conflict."""

import pytest

from vllm_patchset.merge.files import merge_file
from vllm_patchset.merge.textual import Sides

BASE = """\
import os
# top
A = 1
B = {
    # first key
    "a": 1,
    "b": 2,
    # last key
}


class Model:
    # first member
    def run(self, x):
        # first statement
        x = x + 1
        x = x + 2
        # last statement
        return x

    # last member


# bottom
"""


def why(patch, upstream):
    """Each side replaces some of the comments."""
    sides = []
    for edits in ({}, patch, upstream):
        text = BASE
        for place, code in edits.items():
            text = text.replace(f"# {place}", code)
        sides.append(text.encode())
    return "\n".join(each.why for each in merge_file("m.py", Sides(*sides), 88).objections)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"top": "def size(): return 1"}, {"bottom": "def size(): return 2"}),
        ({"top": "from lib import size"}, {"bottom": "class size: pass"}),
        ({"top": "from lib import size"}, {"bottom": "from other import size"}),
        ({"top": "size = 1"}, {"bottom": "size = 2"}),
        ({"first member": "def size(self): return 1"}, {"last member": "size = 2"}),
        ({"first statement": "self.size = 1"}, {"last member": "def size(self): return 2"}),
        ({"first statement": "size = 1"}, {"last statement": "size = 2"}),
        ({"first key": '"size": 1,'}, {"last key": '"size": 2,'}),
        ({"first statement": "size = 1"}, {"top": "size = 2", "last statement": "x += size"}),
    ],
)
def test_one_name_from_both_sides(one, other):
    for patch, upstream in ((one, other), (other, one)):
        assert "size" in why(patch, upstream)
        assert "shadow" in why(patch, upstream)


def test_a_builtin_that_upstream_came_to_use():
    assert "upstream now uses in Model.run" in why({"top": "from lib import max"}, {"last statement": "x = max(x)"})


@pytest.mark.parametrize(
    ("patch", "upstream"),
    [
        ({"top": "import sys"}, {"bottom": "import sys"}),
        ({"top": "import os.path"}, {"bottom": "import os.errno"}),
        ({"top": "size = 1"}, {"last member": "size = 2"}),
        ({"first statement": "x = [i for i in x]"}, {"last statement": "x = {i for i in x}"}),
        ({"top": "def size(): return 1", "first key": '"c": 3,'}, {"top": "def size(): return 1"}),
    ],
)
def test_names_that_do_not_meet(patch, upstream):
    assert why(patch, upstream) == ""
