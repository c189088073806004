"""The last resort: merging edits to neighbouring statements, which git calls a conflict though they do not overlap.

The sides must be formatted so wide that a line is a whole statement.
"""

import difflib
from dataclasses import dataclass

from vllm_patchset.merge.textual import Sides

WIDTH = 320
"""The widest that ruff formats."""


@dataclass(frozen=True, order=True)
class _Edit:
    start: int
    end: int
    lines: tuple[bytes, ...]
    is_patch: bool


def _edits(base: list[bytes], other: bytes, is_patch: bool) -> list[_Edit]:
    lines = other.splitlines(keepends=True)
    opcodes = difflib.SequenceMatcher(None, base, lines).get_opcodes()
    return [_Edit(start, end, tuple(lines[a:b]), is_patch) for tag, start, end, a, b in opcodes if tag != "equal"]


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip(b" "))


def _may_touch(first: _Edit, second: _Edit, base: list[bytes]) -> bool:
    """Whether `second` means the same after `first` as it did after the line that stood before it."""
    if first.start == second.end or (second.is_patch and second.start == second.end):
        return False  # Both insert at one place, or upstream changed the statement that the patch's lines follow.
    replaced = base[first.start : first.end] or base[first.start - 1 : first.start]
    old, new = ([line for line in lines if line.strip()] for lines in (replaced, first.lines))
    if not old:
        return False
    if not new:  # Whole statements were removed, so what follows is nested as it was.
        return _indent(old[0]) == _indent(old[-1]) == min(map(_indent, old))
    return _indent(old[-1]) == _indent(new[-1]) and min(map(_indent, old)) <= min(map(_indent, new))


def merge_statements(sides: Sides) -> bytes | None:
    base = sides.base.splitlines(keepends=True)
    merged: list[bytes] = []
    previous = None
    for edit in sorted(_edits(base, sides.patched, True) + _edits(base, sides.upstream, False)):
        done = previous.end if previous else 0
        if previous and (edit.start < done or (edit.start == done and not _may_touch(previous, edit, base))):
            return None
        merged += (*base[done : edit.start], *edit.lines)
        previous = edit
    return b"".join(merged + base[previous.end if previous else 0 :])
