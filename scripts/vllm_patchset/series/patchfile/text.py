"""A file's lines, and the places in them that have a hunk's lines or resemble them."""

from collections import Counter, defaultdict
from functools import cached_property

from vllm_patchset.series.patchfile.headings import Headings
from vllm_patchset.series.patchfile.hunks import Hunk
from vllm_patchset.series.patchfile.lines import split_lines

_MOST_REPEATS = 50
"""A line that a file has more often says nothing about a place."""
_DRIFT = 4
"""How many lines may have been added or removed within a hunk at a place that still resembles it."""


class Text:
    def __init__(self, data: bytes, path: str) -> None:
        self.lines = tuple(split_lines(data))
        self.headings = Headings(self.lines, path)

    @cached_property
    def _positions(self) -> dict[bytes, list[int]]:
        positions = defaultdict(list)
        for index, line in enumerate(self.lines):
            positions[line].append(index)
        return positions

    def has(self, hunk: Hunk, block: tuple[bytes, ...], start: int) -> bool:
        end = start + len(block)
        # Context on one side only means that the hunk touches the file's edge on the other.
        at_start = hunk.trailing and not hunk.leading
        at_end = (hunk.leading and not hunk.trailing) or (hunk.new and not hunk.new[-1].endswith(b"\n"))
        if start < 0 or (at_start and start) or (at_end and end != len(self.lines)):
            return False
        return self.lines[start:end] == block

    def find(self, hunk: Hunk, block: tuple[bytes, ...]) -> list[int]:
        """The stated place if `block` is there, else every place where it is."""
        if not block:
            return [] if self.lines else [0]
        if self.has(hunk, block, hunk.start):
            return [hunk.start]
        return self.everywhere(hunk, block)

    def everywhere(self, hunk: Hunk, block: tuple[bytes, ...]) -> list[int]:
        if not block:
            return []
        rarest = min(range(len(block)), key=lambda index: len(self._positions[block[index]]))
        starts = (position - rarest for position in self._positions[block[rarest]])
        return [start for start in starts if self.has(hunk, block, start)]

    def allowed(self, hunk: Hunk, starts: list[int]) -> list[int]:
        """Those of the places that the hunk's heading does not rule out."""
        return [start for start in starts if self.headings.allow(hunk, start)]

    def resembling(self, hunk: Hunk, place: int, *, closely: bool = False) -> list[int]:
        """The places clear of `place` that have most of the hunk's old lines, or `closely` all but one of them."""
        telling = [
            (offset, self._positions[line])
            for offset, line in enumerate(hunk.old)
            if line.strip(b' \t\r\n()[]{},:;"') and len(self._positions[line]) <= _MOST_REPEATS
        ]
        votes: Counter[int] = Counter()
        starts = set()
        for offset, positions in telling:
            own = {position - offset for position in positions if not place <= position < place + len(hunk.old)}
            votes.update({start + drift for start in own for drift in range(-_DRIFT, _DRIFT + 1)})
            starts |= own
        least = max(len(telling) - 1 if closely else 0, len(telling) // 2 + 1, 2)
        return sorted(max(start, 0) for start in starts if votes[start] >= least)
