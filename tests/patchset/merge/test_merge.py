"""One file's merge, and the check of it against the syntax tree."""

import pytest

from vllm_patchset.merge.files import merge_file
from vllm_patchset.merge.textual import Sides
from vllm_patchset.merge.verify import objections

BODY = """\
    pixels = load(item)
    check(pixels)
    sizes = pixels.tolist()
    record(sizes)
    return split(pixels, sizes)
"""
IMAGE, VIDEO = f"def image(item):\n{BODY}", f"def video(item):\n{BODY}"
FIXED = IMAGE.replace("pixels.tolist()", "pixels.shape")
HEAD = "from lib import check, load, record, split, upload\n\n\n"


def sides(base, patched, upstream):
    return Sides(*((HEAD + text).encode() for text in (base, patched, upstream)))


def merge(base, patched, upstream):
    merged = merge_file("model.py", sides(base, patched, upstream), 88)
    return [(each.function, each.why) for each in merged.objections] or merged.data.decode().removeprefix(HEAD)


def test_a_reformatted_upstream_gets_only_the_patchs_change():
    base = "def f(a,\n      b):\n    return upload(a,\n                  b)\n\n\ndef g():\n    return {  'odd':1}\n"
    upstream = "def f(a, b):\n    return upload(a, b)\n\n\ndef g():\n    return {  'odd':1}\n"
    assert merge(base, base.replace("      b)\n", "      b, fast=True)\n"), upstream) == upstream.replace(
        "upload(a, b)", "upload(a, b, fast=True)"
    )


def test_the_right_twin_is_changed():
    assert merge(IMAGE, FIXED, f"{IMAGE}\n\n{VIDEO}") == f"{FIXED}\n\n{VIDEO}"


def test_a_merge_that_lands_in_the_twin_is_caught():
    wrong = f"{HEAD}{VIDEO.replace('pixels.tolist()', 'pixels.shape')}\n\n{IMAGE}".encode()
    (found,) = objections(sides(IMAGE, FIXED, f"{VIDEO}\n\n{IMAGE}"), wrong)
    assert (found.function, found.why) == ("image", "the merge would put its change into video")


def test_code_that_moved_into_a_new_function_is_a_conflict():
    upstream = f"{IMAGE.replace('image', '_helper')}\n\ndef image(item):\n    return _helper(item)\n"
    assert merge(IMAGE, FIXED, upstream)[0][0] == "image"


def test_a_fix_to_the_twin_alone_is_not_upstreamed():
    base, fixed_video = f"{IMAGE}\n\n{VIDEO}", VIDEO.replace("pixels.tolist()", "pixels.shape")
    assert merge(base, f"{FIXED}\n\n{VIDEO}", f"{IMAGE}\n\n{fixed_video}") == f"{FIXED}\n\n{fixed_video}"


def test_a_renamed_function_or_class_is_followed():
    assert merge(IMAGE, FIXED, IMAGE.replace("image", "picture")) == FIXED.replace("image", "picture")
    old, own = ("class Old:\n" + "".join(f"    {line}" for line in text.splitlines(True)) for text in (IMAGE, FIXED))
    assert merge(old, own, old.replace("Old", "New")) == own.replace("Old", "New")


def test_a_removed_function_is_not_taken_for_its_twin():
    assert merge(f"{IMAGE}\n\n{VIDEO}", f"{FIXED}\n\n{VIDEO}", VIDEO) == [("image", "is gone from this file")]


@pytest.mark.parametrize("upstream", [FIXED, FIXED.replace("check(pixels)", "check(pixels, strict=True)")])
def test_a_change_that_is_already_there_changes_nothing(upstream):
    assert merge(IMAGE, FIXED, upstream) == upstream


def test_the_part_that_upstream_lacks_is_carried():
    patched = FIXED.replace("load(item)", "load(item, pinned=True)")
    assert merge(IMAGE, patched, FIXED) == patched


def test_a_merge_that_loses_part_of_the_change_is_caught():
    patched = FIXED.replace("load(item)", "load(item, pinned=True)")
    (found,) = objections(sides(IMAGE, patched, IMAGE + "# New.\n"), f"{HEAD}{FIXED}# New.\n".encode())
    assert found.why == "the merge would lose or alter its change"


def test_a_rewritten_line_is_not_taken_for_a_removed_one():
    patched, upstream = IMAGE.replace("    record(sizes)\n", ""), IMAGE.replace("record(sizes)", "record(sizes, 1)")
    assert merge(IMAGE, patched, upstream) == [("image", "upstream changed the same lines, or the next ones")]


def test_edits_to_neighbouring_statements_merge():
    upstream = IMAGE.replace("record(sizes)", "record(sizes, 1)")
    assert merge(IMAGE, FIXED, upstream) == FIXED.replace("record(sizes)", "record(sizes, 1)")


def test_a_removal_beside_an_edit_merges():
    patched, upstream = IMAGE.replace("    check(pixels)\n", ""), IMAGE.replace("tolist()", "tolist(1)")
    assert merge(IMAGE, patched, upstream) == patched.replace("tolist()", "tolist(1)")


@pytest.mark.parametrize("replacement", ["    check(pixels, 2)\n", "    check(pixels)\n    check(item)\n"])
def test_lines_added_where_upstream_changed_or_added_too_conflict(replacement):
    patched = IMAGE.replace("    check(pixels)\n", "    check(pixels)\n    upload(pixels)\n")
    assert merge(IMAGE, patched, IMAGE.replace("    check(pixels)\n", replacement))[0][0] == "image"


def test_a_name_that_upstream_took_away_is_a_conflict():
    patched = IMAGE.replace("    return", "    upload(item)\n    return")
    assert "uses `item`" in merge(IMAGE, patched, IMAGE.replace("item", "entry"))[0][1]
    without_import = (HEAD.replace(", upload", "") + IMAGE).encode()
    merged = merge_file("m.py", Sides((HEAD + IMAGE).encode(), (HEAD + patched).encode(), without_import), 88)
    assert [(each.function, each.why) for each in merged.objections] == [("image", "`upload` would be undefined")]


def test_python_that_does_not_parse_is_merged_for_a_person_to_check():
    merged = merge_file("a.py", Sides(b"(\n2\n3\n4\n", b"(x\n2\n3\n4\n", b"(\n2\n3\ny\n"), 88)
    assert merged.data == b"(x\n2\n3\ny\n"
    assert "cannot be checked" in merged.objections[0].why


def test_other_files_merge_as_text():
    assert merge_file("a.json", Sides(b"1\n2\n3\n4\n", b"x\n2\n3\n4\n", b"1\n2\n3\ny\n"), 88).data == b"x\n2\n3\ny\n"
    assert merge_file("a.json", Sides(b"1\n", b"2\n", b"3\n"), 88).objections
    assert merge_file("a.bin", Sides(b"\0", b"\0a", b"\0b"), 88).objections
