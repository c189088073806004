"""The facts of a trace. Each new one is appended to the job's file at once, so that forks and crashes lose none."""

import inspect
import json
import opcode
import os
import re
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

_EXPRESSIONS = ("<lambda>", "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>")
_HIDDEN_RAISE = re.compile(r"(\x{COPY:02x}\x{POP_EXCEPT:02x})?\x{RERAISE:02x}".format_map(opcode.opmap).encode())
"""Python gives these instructions the position of whatever stands before them, which may not have run."""


def _owner(frame: FrameType) -> str | None:
    """The class on which a method runs. Before Python 3.13, asking keeps its arguments alive until it returns."""
    if not frame.f_code.co_argcount or (name := frame.f_code.co_varnames[0]) not in ("self", "cls"):
        return None
    value = frame.f_locals.get(name)
    kind: Any = value if issubclass(type(value), type) else type(value)
    return f"{kind.__module__}.{kind.__qualname__}"


class Watched:
    """A code object to follow. Its places in the source are numbered, and 0 stands for none."""

    def __init__(self, code: CodeType, record: Callable[..., None]) -> None:
        self._code, self._record = code, record
        # Steps out of an `if`'s condition show that it was false. Those of a frame inside that condition do not.
        self._keeps_place = code.co_name not in _EXPRESSIONS
        hidden = {at for found in _HIDDEN_RAISE.finditer(code.co_code[::2]) for at in range(*found.span())}
        positions = [None if None in each or at in hidden else each for at, each in enumerate(code.co_positions())]
        self._places = list(dict.fromkeys([None, *positions]))
        numbers = {place: number for number, place in enumerate(self._places)}
        self._number_by_instruction = [numbers[each] for each in positions]
        self._seen_after = [set[int]() for _ in self._places]

    def enter(self, frame: FrameType) -> None:
        if owner := _owner(frame):
            self._record("class", self._code.co_filename, self._code.co_firstlineno, owner)
        if scenario := os.environ.get("MODELCHECK_SCENARIO"):
            self._record("scenario", self._code.co_filename, self._code.co_firstlineno, scenario)

    def step(self, previous: int, offset: int) -> int:
        """From a place to the instruction at `offset`. Returns the place where the frame then is."""
        if not (number := self._number_by_instruction[offset // 2]):
            return previous
        if number not in self._seen_after[previous]:
            self._record("step", self._code.co_filename, self._places[previous], self._places[number])
            self._seen_after[previous].add(number)
        return number if self._keeps_place else 0

    def leave(self, previous: int) -> None:
        self._record("step", self._code.co_filename, self._places[previous], None)


class Recorder:
    def __init__(self, spans: dict[str, list[list[int]]], out: str) -> None:
        """`spans` has, by file, the first and last lines of the functions to watch."""
        self.spans = spans
        self._out = os.open(out, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        self._write = os.write  # A test may replace it.
        self._seen: set[tuple[object, ...]] = set()
        # By id: hashing is slow, and the code of two files can compare equal. A kept object keeps its id its own.
        self._codes: dict[int, tuple[CodeType, Watched | None]] = {}

    def _record(self, *fact: object) -> None:
        if fact not in self._seen:
            self._seen.add(fact)
            self._write(self._out, json.dumps(fact).encode() + b"\n")

    def watched(self, code: CodeType) -> Watched | None:
        """In the changed files, all but the functions that are unchanged."""
        if (spans := self.spans.get(code.co_filename)) is None:
            return None
        if known := self._codes.get(id(code)):
            return known[1]
        is_function = code.co_flags & inspect.CO_OPTIMIZED
        is_watched = not is_function or any(first <= code.co_firstlineno <= last for first, last in spans)
        self._codes[id(code)] = code, (watched := Watched(code, self._record) if is_watched else None)
        return watched
