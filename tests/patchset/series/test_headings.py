"""A hunk stays in the function that its header names."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vllm_patchset.series.patchfile.locating import from_outside, in_series
from vllm_patchset.series.patchfile.reader import parse_patches
from vllm_patchset.series.patchfile.text import Text
from vllm_patchset.system.errors import CheckFailed
from workbench import diff, git

BODY = "a = 1\nb = 2\nc = 3\nsize = x.tolist()\nd = 4\ne = 5\nf = 6\n"
FIXED = BODY.replace("tolist()", "shape")
OTHER = "return 0\n"


def method(name, body=BODY):
    return f"    def {name}(self):\n" + re.sub(r"(?m)^(?=.)", " " * 8, body) + "\n"


def kernel(name, body=BODY):
    return f"__global__ void {name}(float* x) {{\n" + re.sub(r"(?m)^(?=.)", "  ", body) + "}\n\n"


def hunk_of(old, new, heading):
    data = diff("vllm/x.py", old.encode(), new.encode()).replace(b" @@\n", f" @@ {heading}\n".encode())
    return parse_patches(data, Path("x.diff"))[0].diffs[0].hunks[0]


def line_of(locate, hunk, source, path="vllm/x.py"):
    return locate(hunk, Text(source.encode(), path), path)


@pytest.mark.parametrize(
    ("path", "attributes", "define"),
    [
        ("x.py", "*.py diff=python", lambda name, body: f"class {name.title()}:\n" + method(name, body)),
        ("x.py", "", lambda name, body: f"class {name}:\n" + method("forward", body)),
        ("x.cu", "", kernel),
    ],
    ids=["python-driver", "plain-git", "cuda"],
)
def test_gits_headings_tell_twins_apart(tmp_path, path, attributes, define):
    git(tmp_path, "init")
    (tmp_path / ".gitattributes").write_text(attributes)
    (tmp_path / path).write_text(define("image", BODY) + define("video", BODY))
    git(tmp_path, "add", ".")
    (tmp_path / path).write_text(define("image", FIXED) + define("video", BODY))
    (hunk,) = parse_patches(git(tmp_path, "diff").encode() + b"\n", Path("x.diff"))[0].diffs[0].hunks

    twin = define("video", BODY)  # It has moved to the very line that the hunk states.
    assert line_of(from_outside, hunk, twin + define("image", BODY), path) == hunk.start + twin.count("\n")
    with pytest.raises(CheckFailed, match="names `image`, and its lines are outside that"):
        line_of(from_outside, hunk, twin + define("image", OTHER), path)
    for locate in (from_outside, in_series):
        with pytest.raises(CheckFailed, match="already applied in `image`"):
            line_of(locate, hunk, twin + define("image", FIXED), path)


def test_import_refuses_a_function_that_is_gone_and_a_stored_series_still_applies(bench):
    data = b"--- a/vllm/model.py\n+++ b/vllm/model.py\n@@ -21,3 +21,3 @@ def volume(radius):\n"
    data += b"     squared = radius * radius\n-    return math.pi * squared\n+    return squared\n \n"
    (bench.root / "fix.diff").write_bytes(data)
    assert "names `volume`" in bench.run("import", bench.root / "fix.diff", code=1).err
    bench.add("fix.patch", data)
    assert b"    return squared\n" in (bench.run("apply").path / "vllm/model.py").read_bytes()


def test_a_method_that_the_hunk_shows_may_have_a_new_neighbour_in_its_class():
    def source(first, body=BODY):
        return "class A:\n" + first + method("forward", "check()\n" + body)

    old = source(method("load", OTHER))
    hunk = hunk_of(old, old.replace("check()", "test()"), "def load(self):")
    assert line_of(from_outside, hunk, source(method("load", "pass\n") + method("added", OTHER))) == hunk.start + 3
    with pytest.raises(CheckFailed, match="names `load`"):
        line_of(from_outside, hunk, "class B:\n" + method("load") + source(method("added", OTHER)))


def test_a_heading_may_be_cut_off_or_name_the_hunks_own_function():
    name = "process_the_images_of_one_request_in_a_batch"
    old = "class A:\n" + method("before", OTHER) + method(name)
    assert line_of(from_outside, hunk_of(old, old.replace("tolist", "item"), f"def {name}"[:40]), "\n" + old) == 6
    assert line_of(from_outside, hunk_of(old, old.replace("a = 1", "a = 0"), f"def {name}(self):"), "\n" + old) == 3


_BODIES = st.sampled_from([BODY, FIXED, OTHER, BODY.replace("c = 3", "c = 0"), "g = 7\n" + BODY])


@settings(max_examples=300)
@given(st.permutations(["image", "video", "audio", "text"]), st.lists(_BODIES, min_size=1, max_size=4))
def test_a_hunk_lands_in_its_function_exactly_when_that_has_its_lines(names, bodies):
    old = "class A:\n" + method("image")
    hunk = hunk_of(old, old.replace("tolist()", "shape"), "def image(self):")
    methods = dict(zip(names, bodies, strict=False))
    source = "class A:\n" + "".join(method(*each) for each in methods.items())
    if BODY in methods.get("image", ""):
        above = "".join(source.splitlines(keepends=True)[: line_of(from_outside, hunk, source)])
        assert re.findall(r"def (\w+)", above)[-1] == "image"
    else:
        with pytest.raises(CheckFailed):
            line_of(from_outside, hunk, source)
