"""Reading hunks. Every line is accounted for: a count that disagrees is an error."""

import re
from dataclasses import dataclass

from vllm_patchset.series.patchfile.lines import Lines

_HEADER = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_MOST_LOST_BLANKS = 3
_LONGEST_HEADING = 200
REMEDY = "Save the whole patch again, or make it with `git diff`."


@dataclass(frozen=True)
class Hunk:
    where: str
    start: int
    """The index, from 0, that the header gives for the first of `old`."""
    old: tuple[bytes, ...]
    new: tuple[bytes, ...]
    leading: int
    """Lines of context before the first change."""
    trailing: int
    lost_blanks: int = 0
    """How many of the trailing lines were missing and are taken to be blank; the file must bear that out."""
    heading: bytes = b""
    """What follows the header's `@@`: usually the first line of the function or class that the hunk starts in."""

    @property
    def edit(self) -> tuple[tuple[bytes, ...], ...]:
        """The old and the new lines, without the context around them."""
        return tuple(side[self.leading : len(side) - self.trailing] for side in (self.old, self.new))


def _read_body(lines: Lines, old_count: int, new_count: int) -> tuple[list[bytes], list[bytes], bytes]:
    """The old lines, the new lines and each line's marker, up to the counts or the first foreign line."""
    old: list[bytes] = []
    new: list[bytes] = []
    markers = bytearray()
    while len(old) < old_count or len(new) < new_count:
        line = lines.peek()
        marker, text = (b" ", line) if line in (b"\n", b"\r\n") else (line[:1], line[1:])
        last_removal = (old_count - len(old), new_count - len(new)) == (1, 0)
        if marker not in (b" ", b"-", b"+") or (lines.at_signature() and not last_removal):
            break
        if lines.at_file_names() and lines.peek(2).startswith(b"@@ ") and old_count - len(old) > 1:
            break
        sides = [side for side, other in ((old, b"+"), (new, b"-")) if marker != other]
        if lines.peek(1).startswith(b"\\ "):
            text = text.removesuffix(b"\n")
        for side in sides:
            if side and not side[-1].endswith(b"\n"):
                raise lines.error(f"a line follows `\\ No newline at end of file`. {REMEDY}")
            side.append(text)
        if len(old) > old_count or len(new) > new_count:
            raise lines.error(f"this line does not fit the counts in its hunk's header. {REMEDY}")
        markers += marker
        lines.position += 1 if text.endswith(b"\n") else 2
    return old, new, bytes(markers)


def _read_hunk(lines: Lines) -> Hunk:
    where, header = lines.where, _HEADER.match(lines.peek())
    if not header:
        raise lines.error(f"this hunk header is cut off or damaged. {REMEDY}")
    start, old_count, new_count = (int(number or 1) for number in header.groups())
    heading = lines.take()[header.end() :].strip()[:_LONGEST_HEADING]
    old, new, markers = _read_body(lines, old_count, new_count)
    lost = old_count - len(old)
    if lost != new_count - len(new) or lost > _MOST_LOST_BLANKS or (lost and not markers.strip()):
        raise lines.error(
            f"the hunk at {where} is cut off or miscounted: its header counts {old_count} old and "
            f"{new_count} new lines, and it has {len(old)} and {len(new)}. {REMEDY}"
        )
    if not markers.strip():
        raise lines.error(f"the hunk at {where} changes nothing. {REMEDY}")
    blanks = [b"\r\n" if old and old[-1].endswith(b"\r\n") else b"\n"] * lost
    return Hunk(
        where,
        start=max(start - 1, 0) if old_count else start,
        old=(*old, *blanks),
        new=(*new, *blanks),
        leading=len(markers) - len(markers.lstrip()),
        trailing=len(markers) - len(markers.rstrip()) + lost,
        lost_blanks=lost,
        heading=heading,
    )


def read_hunks(lines: Lines) -> tuple[Hunk, ...]:
    """One file's hunks; `lines` stands at the first header."""
    hunks = [_read_hunk(lines)]
    while True:
        end = lines.position
        lines.position += lines.blanks_ahead()
        if not lines.peek().startswith(b"@"):
            break
        hunks.append(_read_hunk(lines))
    if lines.peek().startswith((b" ", b"+", b"-")) and not (lines.at_diff() or lines.at_signature()):
        raise lines.error(f"the hunk at {hunks[-1].where} has more lines than its header counts. {REMEDY}")
    lines.position = end
    return tuple(hunks)
