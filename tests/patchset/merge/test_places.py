"""A change keeps its place down to the branch, and is upstream's only at that very place."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from vllm_patchset.merge.files import merge_file
from vllm_patchset.merge.textual import Sides

BODY = ["x = prepare(x)", "x = split(x)", "sizes = x.tolist()", "x = run(x, sizes)", "log(x)"]
FIXED = [line.replace("x.tolist()", "host_sizes(x)") for line in BODY]
PADDED = [line.replace("split(x)", "split(x, pad=True)") for line in BODY]
LONGER = [*BODY[:3], "x = x.contiguous()", *BODY[3:]]
SDPA, FLASH = 'if kind == "sdpa":', 'if kind == "flash":'
PRELUDE = "from lib import *\n\n\ndef attend(kind, x):\n"


def function(*blocks):
    """Each block is a header and its lines."""
    lines = [line for header, body in blocks for line in (header, *(f"    {each}" for each in body))]
    return PRELUDE + "".join(f"    {line}\n" for line in [*lines, "return x"])


def merge(base, patched, upstream, path="model.py"):
    return merge_file(path, Sides(base.encode(), patched.encode(), upstream.encode()), 88)


def carried(*sides, path="model.py"):
    merged = merge(*sides, path)
    assert not merged.objections
    return merged.data.decode()


def why(*sides, path="model.py"):
    return "\n".join(each.why for each in merge(*sides, path).objections)


@pytest.mark.parametrize(
    ("own", "other"), [(SDPA, FLASH), ("for x in images:", "for x in videos:"), ("with cpu():", "with gpu():")]
)
def test_a_change_does_not_go_to_a_copy_of_its_block(own, other):
    sides = function((own, BODY)), function((own, FIXED)), function((other, BODY), (own, PADDED))
    own, other = (header.replace('"', "'") for header in (own, other))
    assert (
        why(*sides)
        == f"the merge would put `sizes = host_sizes(x)` under `{other}`, but the patch has it under `{own}`"
    )
    assert merge(*sides).data.decode() == sides[2]


def test_a_copy_that_nothing_tells_from_the_block_is_a_conflict():
    lock = "with lock:"
    for upstream in (
        function((lock, BODY), (lock, PADDED)),
        function((lock, BODY), (lock, BODY)),
        function((lock, BODY * 2)),
    ):
        assert "in doubt" in why(function((lock, BODY)), function((lock, FIXED)), upstream)


def test_a_patch_that_renames_a_function_can_be_upstreams():
    base = function((SDPA, BODY))
    patched = base.replace("attend", "attention")
    assert carried(base, patched, f"{patched}MORE = 1\n") == f"{patched}MORE = 1\n"


def test_an_else_is_known_by_its_if():
    base, patched = (function((SDPA, ["a()"]), ("else:", body)) for body in (BODY, FIXED))
    upstream = function((FLASH, ["a()"]), ("else:", BODY), (SDPA, ["a()"]), ("else:", PADDED))
    assert why(base, patched, upstream)


def test_a_branch_stays_the_same_as_an_elif():
    def upstream(body):
        return function((FLASH, ["flash()"]), (f"el{SDPA}", body))

    assert carried(function((SDPA, BODY)), function((SDPA, FIXED)), upstream(BODY)) == upstream(FIXED)


@pytest.mark.parametrize("header", ["if kind == Kind.SDPA:", 'if kind == "sdpa" and not x:'])
def test_a_reworded_condition_is_followed_and_named(header):
    merged = merge(function((SDPA, BODY)), function((SDPA, FIXED)), function((header, BODY)))
    assert merged.data.decode() == function((header, FIXED))
    assert merged.remarks[0].text.startswith("`if kind == 'sdpa':` is now `if kind == ")


@pytest.mark.parametrize(
    "header", [FLASH, 'if kind != "sdpa":', 'if kind not in ["sdpa", "x"]:', 'while kind == "sdpa":']
)
def test_another_condition_is_another_place(header):
    assert why(function((SDPA, BODY)), function((SDPA, FIXED)), function((header, BODY)))


def test_the_same_line_in_another_branch_is_not_the_patch():
    base = function((SDPA, BODY), (FLASH, BODY))
    patched, upstream = function((SDPA, LONGER), (FLASH, BODY)), function((SDPA, BODY), (FLASH, LONGER))
    assert carried(base, patched, upstream) == function((SDPA, LONGER), (FLASH, LONGER))


@pytest.mark.parametrize("changed", [LONGER, FIXED, BODY[:2] + BODY[3:]])
def test_a_change_that_only_a_copy_has_is_not_upstreams(changed):
    base, patched = function((SDPA, BODY)), function((SDPA, changed))
    for upstream in (function((FLASH, changed), (SDPA, BODY)), function((SDPA, changed + BODY))):
        merged = merge(base, patched, upstream)
        assert merged.objections or merged.data.decode() != upstream


def test_the_same_change_under_another_condition_is_not_dropped_as_upstreams():
    assert why(function((SDPA, BODY)), function((SDPA, FIXED)), function((FLASH, FIXED))) == (
        "the merge would lose `sizes = host_sizes(x)` under `if kind == 'sdpa':`: "
        "it is not sure that upstream has it at that very place"
    )


def test_a_dropped_hunk_is_named():
    base, patched = function((SDPA, BODY), (FLASH, BODY)), function((SDPA, FIXED), (FLASH, LONGER))
    merged = merge(base, patched, function((SDPA, FIXED), (FLASH, BODY)))
    assert merged.data.decode() == patched
    assert [(each.function, each.text) for each in merged.remarks] == [
        ("attend", "dropped `sizes = host_sizes(x)` under `if kind == 'sdpa':`, which upstream already has")
    ]


def test_a_dropped_part_of_a_statement_or_a_comment_is_named():
    base = "# Sizes.\n\nX = dict(\n    a=1,\n    b=1,\n    c=1,\n    d=1,\n)\n"
    upstream = base.replace("a=1", "a=2").replace("Sizes", "Widths")
    part, comment = merge(base, upstream.replace("d=1", "d=2"), upstream).remarks
    assert part.text.startswith("dropped a part of `X = dict(a=2")
    assert "comment" in comment.text


def test_what_merges_beside_conflict_markers_is_checked_too():
    def file(limit, *blocks):
        return f"LIMIT = {limit}\n{function(*blocks)}"

    upstream = file(3, (FLASH, BODY), (SDPA, PADDED))
    merged = merge(file(1, (SDPA, BODY)), file(2, (SDPA, FIXED)), upstream)
    assert merged.data.decode() == upstream
    assert "under `if kind == 'flash':`" in merged.objections[-1].why
    synced = [*BODY, "sync()"]
    upstream = file(3, (SDPA, [*BODY[:-1], "log(x, 1)"]), (FLASH, synced))
    assert "the merge loses `sync()`" in why(file(1, (SDPA, BODY)), file(2, (SDPA, synced)), upstream)


def test_in_other_languages_indentation_tells_the_place():
    def kernel(*blocks):
        branches = (
            f"  if ({name}) {{\n#pragma unroll\n" + "".join(f"    {each};\n" for each in body) for name, body in blocks
        )
        return "void attend() {\n" + "  }\n".join(branches) + "  }\n}\n"

    base, patched = kernel(("sdpa", BODY)), kernel(("sdpa", FIXED))
    assert "under `void attend() {` > `if (flash) {`" in why(
        base, patched, kernel(("flash", BODY), ("sdpa", PADDED)), path="a.cu"
    )
    merged = merge(base, f"// Ours.\n{patched}", f"{patched}// Theirs.\n", "a.cu")
    assert merged.data.decode() == f"// Ours.\n{patched}// Theirs.\n"
    assert merged.remarks[0].text.startswith("dropped `sizes = host_sizes(x);`")


@dataclass
class Block:
    """Its identity, which no text shows, is what tells a right merge from a wrong one."""

    header: str
    lines: list
    """Statements and blocks."""
    edit: list | None = None
    """Its lines with the patch's hunk, if it has one."""
    is_adopted: bool = False

    def text(self, with_patch, depth=1):
        lines = self.edit if self.edit and (with_patch or self.is_adopted) else self.lines
        pad = "    " * depth
        inner = (
            each.text(with_patch, depth + 1) if isinstance(each, Block) else f"{pad}    {each}\n" for each in lines
        )
        return f"{pad}{self.header}\n{''.join(inner)}"


def story(chance):
    """A function of like blocks, a patch to some of them, and what upstream does meanwhile."""
    shapes = ["if kind == '{}':", "for x in {}_items:", "with {}_stream():"]
    headers = (chance.choice(shapes).format(name) for name in chance.sample(["a", "b", "c", "d", "e", "f", "g"], 7))
    blocks = [Block(next(headers), list(BODY)) for _ in range(chance.randint(1, 3))]
    edited = chance.sample(blocks, min(len(blocks), chance.randint(1, 2)))
    for block in edited:
        block.edit = list(chance.choice([FIXED, LONGER, BODY[:2] + BODY[3:], [*BODY, "sync()"], ["wait()", *BODY]]))
    outer = chance.choice([None, "if x is not None:"])

    def source(with_patch):
        top = [Block(outer, blocks)] if outer else blocks
        return PRELUDE + "".join(block.text(with_patch) for block in top) + "    return x\n"

    base, patched = source(False), source(True)
    for _ in range(chance.randint(1, 3)):
        block, own = chance.choice(blocks), chance.choice(edited)
        match chance.choice(["copy", "copy with the fix", "reorder", "adopt", "edit"]):
            case "copy":
                blocks.insert(chance.randint(0, len(blocks)), Block(next(headers), list(block.lines)))
            case "copy with the fix":
                blocks.insert(chance.randint(0, len(blocks)), Block(next(headers), list(own.edit)))
            case "reorder":
                chance.shuffle(blocks)
            case "adopt":
                own.is_adopted = True
            case "edit":
                old = chance.choice([BODY[0], BODY[1], BODY[4]])
                for lines in filter(None, (block.lines, block.edit)):
                    lines[:] = [line.replace("(x)", "(x, new=True)") if line == old else line for line in lines]
    return (base, patched, source(False)), source(True), [block for block in edited if block.is_adopted]


def test_upstream_copies_reorders_and_half_adopts_blocks():
    outcomes = Counter()
    for seed in range(150):
        sides, right, adopted = story(random.Random(seed))
        merged = merge(*sides)
        drops = [each.text for each in merged.remarks if each.is_drop]
        if merged.objections:
            outcomes["conflict"] += 1
            continue
        assert merged.data.decode() == right, seed
        if right == sides[2]:
            outcomes["upstreamed"] += 1
            assert drops, seed
        else:
            outcomes["half" if adopted else "carried"] += 1
            assert len(drops) == len(adopted), seed
            assert all(any(block.header in drop for drop in drops) for block in adopted), seed
    assert min(outcomes[each] for each in ("conflict", "upstreamed", "half", "carried")) >= 10, outcomes
    assert outcomes["conflict"] < 50, outcomes
