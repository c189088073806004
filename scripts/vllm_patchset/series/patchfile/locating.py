"""Choosing a hunk's place in a file.

There is no fuzz and no "nearest match": vLLM is full of twin functions, and `git apply` silently patches the wrong one.
Even the only place that has a hunk's lines can be wrong, if its own function has changed and the twin has not.
"""

from collections.abc import Callable

from vllm_patchset.series.patchfile.hunks import REMEDY, Hunk
from vllm_patchset.series.patchfile.text import Text
from vllm_patchset.system.errors import BadInput, CheckFailed

Locate = Callable[[Hunk, Text, str], int]
"""Gives the index of a hunk's first line in the file at a path, or raises."""
_REACH = 2
"""Code that loosely resembles a hunk has a claim to it if it is less than this many times as far from its line."""


def conflict(where: str, problem: str) -> CheckFailed:
    return CheckFailed(f"{where}: the patch does not apply: {problem}.")


def _only(places: list[int], hunk: Hunk, text: Text, path: str) -> int:
    if len(places) == 1:
        return places[0]
    if places:
        lines = ", ".join(str(place + 1) for place in places[:5])
        raise conflict(
            hunk.where,
            f"this hunk is not at line {hunk.start + 1} of {path}, and fits several places (lines {lines})",
        )
    if hunk.new and text.find(hunk, hunk.new):
        raise conflict(hunk.where, f"this hunk is already applied in {path}")
    if hunk.lost_blanks:
        raise BadInput(f"{hunk.where}: this hunk is cut off: it has fewer lines than its header counts. {REMEDY}")
    if not hunk.old:
        raise conflict(hunk.where, f"this hunk has no context to find its place in {path} by")
    raise conflict(hunk.where, f"this hunk's context matches nowhere in {path} (expected at line {hunk.start + 1})")


def _applied_elsewhere(hunk: Hunk, text: Text, place: int) -> list[int]:
    starts = text.everywhere(hunk, hunk.new)
    return [start for start in starts if start + len(hunk.new) <= place or start >= place + len(hunk.old)]


def _in_doubt(hunk: Hunk, path: str, place: int, finding: str) -> CheckFailed:
    return conflict(
        hunk.where,
        f"{finding} of {path}. Its old lines are at line {place + 1}, but that may be a twin of the code that it was "
        f"made for. If you mean that place, begin the hunk's header with `@@ -{place + 1},`",
    )


def _in_another_function(hunk: Hunk, text: Text, path: str, place: int) -> CheckFailed:
    name = text.headings.name(hunk)
    if any(text.headings.confirm(hunk, start) for start in text.everywhere(hunk, hunk.new)):
        return conflict(hunk.where, f"this hunk is already applied in `{name}` of {path}")
    return conflict(
        hunk.where,
        f"this hunk names `{name}`, and its lines are outside that, at line {place + 1} of {path}. If you mean that "
        f"place, begin the hunk's header with `@@ -{place + 1},` and delete what follows its second `@@`",
    )


def as_stated(hunk: Hunk, text: Text, path: str) -> int:
    """Only where the header says. That tells the file which a diff was made against."""
    if text.find(hunk, hunk.old) != [hunk.start] or not text.headings.allow(hunk, hunk.start):
        raise conflict(hunk.where, f"this hunk is not at line {hunk.start + 1} of {path}")
    return hunk.start


def in_series(hunk: Hunk, text: Text, path: str) -> int:
    """Where the header says, or else at the one other place that has its lines. Earlier patches shift later ones.

    They also rename and split functions, so a heading counts only while its function still resembles the hunk.
    """
    place = _only(text.find(hunk, hunk.old), hunk, text, path)
    if not text.headings.allow(hunk, place):
        claims = (*_applied_elsewhere(hunk, text, place), *text.resembling(hunk, place))
        if any(text.headings.confirm(hunk, start) for start in claims):
            raise _in_another_function(hunk, text, path, place)
    if place != hunk.start and hunk.start in _applied_elsewhere(hunk, text, place):
        raise _in_doubt(hunk, path, place, f"this hunk is already applied at line {hunk.start + 1}")
    return place


def from_outside(hunk: Hunk, text: Text, path: str) -> int:
    """For a diff that was made against an unknown version: in the function that it names, and with no rival there."""
    found = text.find(hunk, hunk.old)
    places = text.allowed(hunk, found) or text.allowed(hunk, text.everywhere(hunk, hunk.old))
    if found and not places:
        raise _in_another_function(hunk, text, path, found[0])
    place = _only(places, hunk, text, path)
    if place == hunk.start or not hunk.old:
        return place
    if applied := text.allowed(hunk, _applied_elsewhere(hunk, text, place)):
        raise _in_doubt(hunk, path, place, f"this hunk is already applied at line {applied[0] + 1}")
    reach = _REACH * abs(place - hunk.start)
    near = [start for start in text.resembling(hunk, place) if abs(start - hunk.start) < reach]
    if rivals := text.allowed(hunk, [*near, *text.resembling(hunk, place, closely=True)]):
        raise _in_doubt(hunk, path, place, f"this hunk resembles the code at line {rivals[0] + 1}")
    return place
