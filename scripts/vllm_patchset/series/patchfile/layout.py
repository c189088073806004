"""Telling a mail's message from its diffs. A message may hold rules, and may quote a diff."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from vllm_patchset.series.patchfile.diffs import FileDiff, read_diff
from vllm_patchset.series.patchfile.lines import Lines
from vllm_patchset.series.patchfile.lookalikes import SHIFTED, STRAY, Prose, is_about_bytecode
from vllm_patchset.series.patchfile.message import TRAILER
from vllm_patchset.system.errors import BadInput, TooLarge

_FILES_CHANGED = re.compile(rb" *(\d{1,9}) files? changed(, \d+ \w+\([+-]\))*\s*$")
_DIFFSTAT = re.compile(
    rb" \S.* \| +(\d+ ?[+-]*|Bin\b.*)$| ((create|delete) mode |mode change |(rename|copy|rewrite) .*%\)$)"
)
_DIFF_HEADING = re.compile(rb"diff -|Index: |={10}|index [0-9a-f]+\.\.")
_FENCE = re.compile(rb"```|~~~")
_COMPARISON = re.compile(rb"(Interdiff|Range-diff)( against .*)?:$")
_STRAY_CHANGE = re.compile(rb"@@ |\+|--- \S|-[^-\s]|-\s\s|diff --g")
_UNCLEAR = (
    "cannot tell whether this diff is to be applied, or is only quoted by the mail's message. Start each line of a "
    "quoted diff with `> `; if it is to be applied, delete what stands between it and the rest of the patch."
)


@dataclass(frozen=True, slots=True)
class _Piece:
    """A whole diff, the first line of a damaged one, or any other line."""

    where: str
    text: bytes
    diff: FileDiff | BadInput | None = None

    @property
    def is_rule(self) -> bool:
        return self.text.rstrip() == b"---"


@dataclass
class Layout:
    message: bytes = b""
    remarks: bytes = b""
    """The text below the message: under its `---`, and between and after the diffs."""
    diffs: list[FileDiff] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def _pieces(lines: Lines) -> list[_Piece]:
    pieces = []
    while lines.peek():
        where, start = lines.where, lines.position
        diff: FileDiff | BadInput | None = None
        try:
            diff = read_diff(lines) if lines.at_diff() else None
        except TooLarge:
            raise
        except BadInput as error:  # Harmless if it turns out to be a quotation, which is often shortened.
            diff = BadInput(str(error))  # Without the traceback, which would keep its frames in memory.
        if not isinstance(diff, FileDiff):
            lines.position = start + 1
        pieces.append(_Piece(where, lines.since(start), diff))
    return pieces


def _sections(pieces: Sequence[_Piece]) -> dict[int, list[_Piece]]:
    """For each `---` and each diff, the lines from there to the next of either."""
    sections: dict[int, list[_Piece]] = {}
    current: list[_Piece] = []
    for number, piece in enumerate(pieces):
        if piece.is_rule or piece.diff:
            current = sections[number] = []
        else:
            current.append(piece)
    return sections


def _files_counted(section: Sequence[_Piece]) -> int | None:
    return next((int(match[1]) for piece in section if (match := _FILES_CHANGED.match(piece.text))), None)


def _divider(pieces: Sequence[_Piece], sections: dict[int, list[_Piece]]) -> int | None:
    """The `---` that surely ends a mail's message: a diffstat or the first diff comes right below it."""
    diffs = [number for number in sections if pieces[number].diff]
    rules = [number for number in sections if pieces[number].is_rule]
    first, last = (diffs[0], diffs[-1]) if diffs else (len(pieces), -1)
    counted = [rule for rule in rules if _files_counted(sections[rule]) is not None]
    early = [rule for rule in counted if rule < first] or [
        rule
        for rule in rules
        if diffs and rule + len(sections[rule]) + 1 == first and all(each.text.isspace() for each in sections[rule])
    ]
    # Mails that were joined without their `From ` lines have a `---` each.
    joined = {
        below
        for above, below in pairwise(sections)
        if any(each.text.startswith(b"Subject: ") for each in sections[above])
    }
    late = [rule for rule in counted or rules if rule > first and (counted or rule < last)]
    if early and joined.issuperset(late):
        return early[-1]
    if not late:
        return None
    if early or late != counted or len(late) > 1 or late[0] in joined:
        damaged = (diff for number in diffs if isinstance(diff := pieces[number].diff, BadInput))
        raise next(damaged, BadInput(f"{pieces[first].where}: {_UNCLEAR}"))
    return late[0]


def _without_comparison(pieces: Sequence[_Piece]) -> list[_Piece]:
    """Leave out how the patch differs from its last version, which `git format-patch` can add."""
    kept, is_inside = [], False
    for piece in pieces:
        goes_on = is_inside and re.match(rb"\s|(\d+|-): ", piece.text)
        if not (is_inside := bool(goes_on or _COMPARISON.match(piece.text))):
            kept.append(piece)
    return kept


def _take_diffs(layout: Layout, pieces: Sequence[_Piece], *, below_message: bool) -> None:
    """Account for every piece: each is a diff, is plainly not one, or is an error."""
    prose = Prose([b"" if piece.diff else piece.text for piece in pieces])
    for number, piece in enumerate(pieces):
        if isinstance(piece.diff, BadInput):
            raise piece.diff
        if piece.diff:
            layout.diffs.append(piece.diff)
        elif layout.diffs and _STRAY_CHANGE.match(piece.text):
            raise BadInput(f"{piece.where}: {STRAY}")
        elif problem := prose.problem(number):
            may_be_quoted = not (below_message or layout.diffs) or piece.text.startswith((b">", b"#"))
            if problem != SHIFTED or not may_be_quoted:
                raise BadInput(f"{piece.where}: {problem}")
            layout.doubts.append(f"{piece.where}: {problem}")
        elif prose.is_bare_edit(number):
            layout.doubts.append(f"{piece.where}: {STRAY}")


def _check_gaps(layout: Layout, pieces: Sequence[_Piece], *, has_divider: bool) -> None:
    """Without a diffstat, only this shows that a diff was quoted: git puts nothing between two files' diffs."""
    diffs = [(number, piece.diff) for number, piece in enumerate(pieces) if isinstance(piece.diff, FileDiff)]
    for (start, diff), (end, _) in pairwise(diffs):
        gap = [piece.text for piece in pieces[start + 1 : end] if not _DIFF_HEADING.match(piece.text)]
        has_words = any(not (line.isspace() or is_about_bytecode(line)) for line in gap)
        if has_words and not has_divider:
            raise BadInput(f"{diff.where}: {_UNCLEAR}")
        if has_words or (b"\n" in gap and not has_divider):
            layout.doubts.append(f"{diff.where}: {_UNCLEAR}")


def _words(pieces: Sequence[_Piece]) -> bytes:
    """What a person wrote, without what the tools put around a diff."""
    noise = (_FILES_CHANGED, _DIFFSTAT, _DIFF_HEADING, _FENCE)
    lines = (b"\n" if piece.diff else piece.text for piece in pieces)
    return b"".join(line for line in lines if not (any(each.match(line) for each in noise) or is_about_bytecode(line)))


def _above_signature(pieces: Sequence[_Piece]) -> Sequence[_Piece]:
    end = max((number for number, piece in enumerate(pieces) if piece.diff), default=0)
    return [*pieces[:end], *takewhile(lambda piece: piece.text.rstrip() != b"--", pieces[end:])]


def _loose_end(pieces: Sequence[_Piece]) -> int:
    """Where a message ends that has no sure divider: at its last `---`, unless trailers follow that."""
    above = list(takewhile(lambda piece: not piece.diff, pieces))
    rule = max((number for number, piece in enumerate(above) if piece.is_rule), default=len(above))
    return len(above) if any(TRAILER.match(piece.text.decode("latin-1")) for piece in above[rule:]) else rule


def read_layout(lines: Lines, *, is_mail: bool, is_talk: bool = False) -> Layout:
    """`is_talk` marks a reply or a cover letter, which holds a patch only below a `---`."""
    layout, pieces = Layout(), _pieces(lines)
    sections = _sections(pieces)
    divider = _divider(pieces, sections) if is_mail else None
    if divider is None:
        _take_diffs(layout, _without_comparison(pieces) if is_mail else pieces, below_message=False)
        end = _loose_end(pieces)
        if is_talk and layout.diffs:
            layout.doubts.append(
                f"{layout.diffs[0].where}: this reply or cover letter may only quote this diff. Delete the mail, or "
                "put a line `---` above the diff to apply it."
            )
    else:
        _take_diffs(layout, _without_comparison(pieces[divider:]), below_message=True)
        end = divider
        prose = Prose([piece.text for piece in pieces[:end]])
        quoted = (piece for number, piece in enumerate(pieces[:end]) if piece.diff or prose.problem(number))
        if piece := next(quoted, None):
            layout.warnings.append(f"{piece.where}: the message quotes a diff. It stays there, and is not applied.")

    counted = None if divider is None else _files_counted(sections[divider])
    if is_mail and counted is None:
        _check_gaps(layout, pieces[end:], has_divider=divider is not None)
    elif counted not in (None, found := len({diff.path or diff.names for diff in layout.diffs})):
        layout.warnings.append(f"{pieces[end].where}: the diffstat counts {counted} files, but {found} have a diff.")

    layout.message = b"".join(piece.text for piece in pieces[:end]) if is_mail else _words(pieces[:end])
    below = pieces[end + 1 :] if end < len(pieces) and pieces[end].is_rule else pieces[end:]
    layout.remarks = _words(_above_signature(_without_comparison(below)))
    return layout
