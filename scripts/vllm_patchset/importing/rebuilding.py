"""Rebuilding the file that a diff was made against, when the code around its changes differs from the pin's.

The hunks' old lines take the place of the pin's, and the rest of the file is taken to be the same. Only a merge from
that base, with all its checks, says whether the change fits.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from vllm_patchset.series.patchfile.hunks import Hunk
from vllm_patchset.series.patchfile.locating import from_outside
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.series.patchfile.text import Text
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.tree import File, Tree

_MARGIN = 4
"""How far beyond a hunk's likely place its lines are looked for."""
_NOWHERE = -(10**9)


@dataclass(frozen=True)
class Rebuilt:
    base: File | None
    patched: File | None
    doubt: str = ""
    """Why a person has to confirm the result, if one has to."""


@dataclass(frozen=True)
class _Region:
    start: int
    end: int
    old: tuple[bytes, ...]
    new: tuple[bytes, ...]
    is_sure: bool = True


def _place(hunk: Hunk, text: Text, path: str) -> int | None:
    with suppress(CheckFailed):
        return from_outside(hunk, text, path)
    return None


def has_rival(patch: Patch, tree: Tree) -> bool:
    """Whether a hunk is refused although its lines are there, as for a twin. No other base may settle that."""
    for diff in patch.diffs:
        text = Text(file.data if (file := tree.get(diff.old or "")) else b"", diff.path)
        for hunk in diff.hunks:
            if text.allowed(hunk, text.everywhere(hunk, hunk.old)) and _place(hunk, text, diff.path) is None:
                return True
    return False


def _names_its_function(hunk: Hunk, text: Text, start: int, shared: list[bytes]) -> bool:
    """A class does not tell its twin methods apart."""
    shown = [line for line in hunk.old[: hunk.leading] if line.lstrip().startswith((b"def ", b"async def "))]
    if shown:
        return shown[-1] in shared
    return not hunk.heading.startswith(b"class ") and text.headings.confirm(hunk, start)


def _resembling(hunk: Hunk, text: Text) -> _Region | None:
    """The one place that has most of the hunk's lines, among them some on each side of its changes."""
    starts = text.allowed(hunk, text.resembling(hunk, _NOWHERE))
    if not starts or starts[-1] - starts[0] > _MARGIN:
        return None
    top = max(starts[0] - _MARGIN, 0)
    window = text.lines[top : starts[-1] + len(hunk.old) + _MARGIN]
    blocks = SequenceMatcher(None, hunk.old, window, autojunk=False).get_matching_blocks()[:-1]
    if not blocks:
        return None
    first, last = blocks[0], blocks[-1]
    beyond = len(hunk.old) - last.a - last.size
    if first.a >= hunk.leading or beyond >= hunk.trailing:
        return None
    shared = [line for block in blocks for line in hunk.old[block.a : block.a + block.size]]
    old, new = (side[first.a : len(side) - beyond] for side in (hunk.old, hunk.new))
    is_sure = _names_its_function(hunk, text, top + first.b, shared)
    return _Region(top + first.b, top + last.b + last.size, old, new, is_sure)


def _region(hunk: Hunk, text: Text, path: str) -> _Region | None:
    if (place := _place(hunk, text, path)) is not None:
        return _Region(place, place + len(hunk.old), hunk.old, hunk.new)
    if not (applied := text.allowed(hunk, text.everywhere(hunk, hunk.new))):
        return _resembling(hunk, text)
    # The result may be a twin's, while the code that was meant has changed in another way.
    rivals = text.allowed(hunk, text.resembling(replace(hunk, old=hunk.new), applied[0]))
    if applied[1:] or rivals:
        return None
    return _Region(applied[0], applied[0] + len(hunk.new), hunk.old, hunk.new)


def rebuilt(patch: Patch, tree: Tree) -> Rebuilt | None:
    """For a patch of one text file. None if any of its hunks has no place."""
    diff, *more = patch.diffs
    if more or not diff.hunks or not (file := tree.get(diff.path)):
        return None
    if diff.old is None:
        return Rebuilt(None, File(b"".join(diff.hunks[0].new), diff.mode or file.mode))
    if diff.old != diff.new:
        return None
    text, done, doubt = Text(file.data, diff.path), 0, ""
    base, patched = list[bytes](), list[bytes]()
    for hunk in diff.hunks:
        if not (region := _region(hunk, text, diff.path)) or region.start < done:
            return None
        base += text.lines[done : region.start] + region.old
        patched += text.lines[done : region.start] + region.new
        done = region.end
        if not region.is_sure:
            doubt = doubt or (
                f"the hunk at {hunk.where} names no function, and its context matches nowhere exactly. It is merged "
                f"at line {region.start + 1}, which resembles it: check that this is not a twin of the code it means"
            )
    rest = text.lines[done:]
    return Rebuilt(
        File(b"".join([*base, *rest]), file.mode), File(b"".join([*patched, *rest]), diff.mode or file.mode), doubt
    )
