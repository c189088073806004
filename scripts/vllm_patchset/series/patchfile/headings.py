"""Whether a place lies in the function or class that a hunk's header names after its `@@`.

That heading is the last line above the hunk that looks like a definition: to git's Python driver any `def` or `class`,
and otherwise a line that begins with a letter. So it names something around the hunk's first line, or before it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from vllm_patchset.series.patchfile.hunks import Hunk

_PYTHON = re.compile(rb"(?P<indent>[ \t]*)(?:(?P<class>class)|(?:async[ \t]+)?def)[ \t]+(?P<name>\w+)")
_OTHER = re.compile(rb"(?P<indent>)(?P<class>)(?=[A-Za-z_$])[^(=#]*?\b(?P<name>\w+)\(")
_CUT_AT = 40
"""`diff -p` cuts a heading to this length, and git to twice that."""


@dataclass(frozen=True)
class _Definition:
    line: int
    name: bytes
    indent: int
    is_class: bool
    parent: "_Definition | None"

    def outward(self) -> Iterator["_Definition"]:
        each: _Definition | None = self
        while each:
            yield each
            each = each.parent


def _indent_of_change(hunk: Hunk) -> float:
    """A line that closes a bracket may end a signature, so it says nothing."""
    lines = (line for side in hunk.edit for line in side if line.strip() and not line.lstrip().startswith(b")"))
    return next((len(line) - len(line.lstrip()) for line in lines), float("inf"))


class Headings:
    def __init__(self, lines: Sequence[bytes], path: str) -> None:
        self._lines, self._is_python = lines, path.endswith((".py", ".pyi"))
        self._pattern = _PYTHON if self._is_python else _OTHER

    @cached_property
    def _above(self) -> list[_Definition | None]:
        """For each line, the last definition before it."""
        above: list[_Definition | None] = [None]
        for number, line in enumerate(self._lines):
            last = above[-1]
            if match := self._pattern.match(line):
                indent = len(match["indent"])
                parent = next((each for each in last.outward() if each.indent < indent), None) if last else None
                last = _Definition(number, match["name"], indent, bool(match["class"]), parent)
            above.append(last)
        return above

    @cached_property
    def _definitions(self) -> list[_Definition]:
        return [each for number, each in enumerate(self._above) if each and each.line == number - 1]

    def _around(self, line: int) -> list[_Definition]:
        last = self._above[min(line, len(self._lines))]
        return list(last.outward()) if last else []

    def name(self, hunk: Hunk) -> str | None:
        """What the hunk names, if anything."""
        match = self._pattern.match(hunk.heading)
        return match["name"].decode() if match else None

    def _is_named(self, definition: _Definition, hunk: Hunk, name: bytes) -> bool:
        is_cut = len(hunk.heading) >= _CUT_AT and hunk.heading.endswith(name)
        return definition.name.startswith(name) if is_cut else definition.name == name

    def confirm(self, hunk: Hunk, start: int) -> bool:
        """Whether the heading names a definition at `start`. One that was written by hand may name the next."""
        name = (self.name(hunk) or "").encode()
        here = (*self._around(start), *self._around(start + hunk.leading + 1))
        return any(self._is_named(each, hunk, name) for each in here)

    def allow(self, hunk: Hunk, start: int) -> bool:
        """Whether the hunk at `start` would change nothing but what its heading and its own lines say."""
        if not (name := self.name(hunk)) or self.confirm(hunk, start):
            return True
        owners = [each for each in self._around(start + hunk.leading) if each.line < start]
        if not self._is_python:  # Many a C function's first line is not recognised, so only a known one rules out.
            return not (owners and any(self._is_named(each, hunk, name.encode()) for each in self._definitions))
        if not (owners := [each for each in owners if each.indent < _indent_of_change(hunk)]):
            return True
        # The change is to a class itself or to a method that the hunk shows, and the heading named the one before it.
        members = (each for each in self._definitions if each.parent is owners[0])
        return owners[0].is_class and any(self._is_named(each, hunk, name.encode()) for each in members)
