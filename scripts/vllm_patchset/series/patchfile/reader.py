"""Reading a whole patch file or mailbox."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from vllm_patchset.series.patchfile.diffs import FileDiff, require_data, require_paths
from vllm_patchset.series.patchfile.hunks import REMEDY
from vllm_patchset.series.patchfile.layout import read_layout
from vllm_patchset.series.patchfile.mail import Mail, split_mailbox
from vllm_patchset.series.patchfile.message import Headers, Message, shielded
from vllm_patchset.series.patchfile.size import MAX_BYTES, Size
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import read_utf8

STANDARD_INPUT = Path("<stdin>")
_COVER_LETTER = re.compile(r"\[[^\]]*(PATCH|RFC)[^\]]*\b0+/\d+\]")


@dataclass(frozen=True)
class Patch:
    path: Path
    message: Message
    diffs: tuple[FileDiff, ...]
    converted: bool = False
    """Whether an editor turned its line endings into CRLF, which hides those of the files it changes."""
    remarks: str = ""
    """What was written outside the message: in the headers, under `---`, or after a diff."""
    doubts: tuple[str, ...] = ()
    """What may have been meant otherwise than it is read. `import` refuses these, and `lint` warns of them."""
    warnings: tuple[str, ...] = ()
    size: Size = field(default=Size(), compare=False)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def subject(self) -> str:
        return self.message.subject or self.path.stem

    @property
    def paths(self) -> set[str]:
        return {path for diff in self.diffs for path in diff.paths}

    @property
    def edits(self) -> list[object]:
        """What it does, without its message, its context and its line numbers."""
        return [(diff.old, diff.new, diff.mode, diff.binary, [hunk.edit for hunk in diff.hunks]) for diff in self.diffs]


def _read_one(mail: Mail, headers: Headers) -> Patch:
    is_talk = bool(_COVER_LETTER.search(headers.subject)) or headers.subject.lower().startswith("re:")
    layout = read_layout(mail.body, is_mail=bool(mail.headers), is_talk=is_talk)
    body, remarks = (headers.decode(text).strip("\n") for text in (layout.message, layout.remarks))
    if not all(map(headers.can_decode, (mail.headers, layout.message, layout.remarks))):
        layout.doubts.append(f"{mail.origin.at(0)}: the message is not valid {headers.charset}. Save it as UTF-8.")
    return Patch(
        mail.origin.path,
        headers.message(shielded(body if mail.headers else body.strip())),
        tuple(layout.diffs),
        mail.body.converted,
        remarks="\n\n".join(filter(None, (remarks, headers.remarks))),
        doubts=tuple(layout.doubts),
        warnings=tuple(layout.warnings),
        size=Size.total(
            [mail.body.size, *(Size(diff.binary.size if diff.binary else 0, diffs=1) for diff in layout.diffs)]
        ),
    )


def _require_no_change(mail: Mail, headers: Headers, patch: Patch, *, is_leading: bool) -> None:
    """A mail without a diff is passed over only if it cannot be a patch that was cut off or mangled."""
    if patch.doubts:
        raise BadInput(patch.doubts[0])
    is_introduction = mail.is_envelope or (is_leading and "PATCH" not in headers.subject)
    if patch.warnings or not is_introduction:
        raise BadInput(
            f"{mail.origin.at(0)}: this mail holds no diff, and may be cut off. {REMEDY} "
            "If it is an empty commit, delete it."
        )


def _is_empty_commit(mail: Mail, headers: Headers, patch: Patch, *, is_last: bool) -> bool:
    """git puts no `---` below such a commit's message. A signature or a next mail shows that none was cut off."""
    text = mail.body.since(0) + b"".join(iter(mail.body.take, b""))
    is_whole = not is_last or re.search(rb"\n-- ?\r?\n\d+\.\d.*\s*$", text)
    is_commit = re.match(r"\[[^\]]*PATCH", headers.subject) and not mail.is_envelope
    return bool(is_whole and is_commit and not (patch.doubts or patch.warnings or re.search(rb"(?m)^---", text)))


def parse_patches(data: bytes, path: Path, *, placed: bool = True) -> list[Patch]:
    """The patches in `data`: one, or several if it is a mailbox. Never an empty list.

    Unless they are `placed` already, their paths are unchecked, and they must go through `placing` before any use.
    Such a patch may also be an empty commit, with no diffs.
    """
    if not data.strip():
        raise BadInput(f"{path} is empty.")
    if b"\r" in data.strip() and b"\n" not in data.strip():
        raise BadInput(f"{path} ends its lines with CR alone. Save it with LF or CRLF.")
    patches: list[Patch] = []
    skipped, size = [], Size()
    following = next(mails := split_mailbox(data, path), None)
    while mail := following:
        following = next(mails, None)
        headers = Headers(mail.headers)
        if _COVER_LETTER.search(headers.subject) and not mail.body.has_own_diff():
            skipped.append(f"{mail.origin.at(0)}: the cover letter is left out.")
        elif not (patch := _read_one(mail, headers)).diffs and (
            placed or not _is_empty_commit(mail, headers, patch, is_last=not following)
        ):
            _require_no_change(mail, headers, patch, is_leading=not patches)
            skipped.append(f"{mail.origin.at(0)}: this text belongs to no patch, and is left out.")
        elif mail.is_envelope:
            raise BadInput(f"{patch.diffs[0].where}: this mail has a diff and attached patches. Save each on its own.")
        else:
            patches.append(patch)
            (size := Size.total([size, patch.size])).require_allowed(path)
    if not patches:
        raise BadInput(f"{path} holds no diff, or is cut off before its first hunk. {REMEDY}")
    for diff in (diff for patch in patches for diff in patch.diffs if placed):
        require_paths(diff)
        require_data(diff)
    return [replace(patches[0], warnings=(*skipped, *patches[0].warnings)), *patches[1:]]


def read_patches(path: Path) -> list[Patch]:
    return parse_patches(read_utf8(path, MAX_BYTES), path)
