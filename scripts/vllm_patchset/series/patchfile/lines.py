"""A cursor over the lines of a patch file."""

import io
import re
from dataclasses import dataclass, replace
from pathlib import Path

from vllm_patchset.series.patchfile.size import Size
from vllm_patchset.system.errors import BadInput

_HUNK_HEADER_OR_BINARY = re.compile(rb"^(?:@@ -|diff --git ).*?(\r?)$", re.MULTILINE)


def split_lines(data: bytes) -> list[bytes]:
    """Split after each LF alone, as git does; `bytes.splitlines` also splits at CR."""
    return io.BytesIO(data).readlines()


@dataclass(frozen=True)
class Origin:
    """Where a text begins in its file."""

    path: Path
    line: int = 1
    is_decoded: bool = False
    """Whether it comes out of an encoded mail, whose lines are not the file's."""

    def after(self, lines: int) -> "Origin":
        return self if self.is_decoded else replace(self, line=self.line + lines)

    def at(self, index: int) -> str:
        if self.is_decoded:
            return f"{self.path}:{self.line}" + (f" (line {index + 1} of the decoded mail)" if index else "")
        return f"{self.path}:{self.line + index}"


class Lines:
    def __init__(self, data: bytes, origin: Origin) -> None:
        self.size = Size(len(data), data.count(b"\n"))
        self.size.require_allowed(origin.path)
        # git ends its own lines with LF even in a diff of a CRLF file. A CR there comes from an editor.
        first = _HUNK_HEADER_OR_BINARY.search(data)
        self.converted = bool(first and first[1])
        if self.converted:
            data = data.replace(b"\r\n", b"\n").removesuffix(b"\r")
        self._origin = origin
        self.position = 0
        self._lines = split_lines(data if data.endswith(b"\n") else data + b"\n")

    def peek(self, ahead: int = 0) -> bytes:
        """A line with its LF, or nothing past the end."""
        index = self.position + ahead
        return self._lines[index] if index < len(self._lines) else b""

    def take(self) -> bytes:
        line = self.peek()
        self.position += 1
        return line

    def since(self, start: int) -> bytes:
        return b"".join(self._lines[start : self.position])

    def blanks_ahead(self) -> int:
        count = 0
        while self.peek(count).isspace():
            count += 1
        return count

    @property
    def where(self) -> str:
        return self._origin.at(min(self.position, len(self._lines) - 1))

    def error(self, problem: str) -> BadInput:
        return BadInput(f"{self.where}: {problem}")

    def at_file_names(self) -> bool:
        """Whether a `---` and `+++` pair comes next, rather than a removed and an added line."""
        return self.peek().startswith(b"--- ") and self.peek(1).startswith(b"+++ ")

    def at_diff(self) -> bool:
        return self.peek().startswith(b"diff --git ") or self.at_file_names()

    def has_own_diff(self) -> bool:
        """Whether a diff comes before any `Interdiff`, which only compares two versions of a series."""
        marks = (line for line in self._lines if line.startswith((b"Interdiff", b"diff --git ", b"+++ ")))
        return not next(marks, b"Interdiff").startswith(b"Interdiff")

    def at_signature(self) -> bool:
        """Whether the `-- ` that ends a mail comes next, with its one line of text."""
        following = self.peek(1)
        return (
            self.peek() in (b"-- \n", b"--\n")
            and following[:1].isalnum()
            and not following.startswith(b"diff ")
            and not self.peek(2).startswith((b"+", b"-", b" ", b"@@"))
        )
