"""Splitting a mailbox into mails, and undoing what a mail program has done to each."""

import email
import email.message
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from email.parser import BytesHeaderParser
from itertools import islice
from pathlib import Path

from vllm_patchset.series.patchfile.hunks import REMEDY
from vllm_patchset.series.patchfile.lines import Lines, Origin
from vllm_patchset.series.patchfile.message import MAIL_START
from vllm_patchset.series.patchfile.size import Size
from vllm_patchset.system.errors import BadInput, TooLarge

_START = re.compile(rb"^" + MAIL_START.encode() + rb"[ \t\r]*$\n?", re.MULTILINE)
_HEADERS = re.compile(
    rb"(?=(?i:From|To|Cc|Date|Subject|Return-Path|Received|Delivered-To|Message-Id|MIME-Version|"
    rb"(?:X|Content)-[\w-]+): )"
    rb"(?:[\w-]+:.*\n(?:[ \t]+\S.*\n)*)+"
)
_ANY_HEADERS = re.compile(rb"(?:[\w-]+:.*\n(?:[ \t]+\S.*\n)*)*")
_NEVER_A_PATCH = re.compile(r"image/.*|application/(x-)?(pgp|pkcs7)-signature")
_CONTAINER = re.compile(rb"(?im)^content-type:\s*(multipart|message)/")
_MOST_CONTAINERS, _MOST_LEVELS = 20, 3


@dataclass(frozen=True)
class Mail:
    """One mail, or the text of a file that is none."""

    origin: Origin
    headers: bytes
    body: Lines
    is_envelope: bool = False
    """Whether it only carries other mails as attachments."""


def _content(part: email.message.Message, origin: Origin) -> bytes:
    data = part.get_payload(decode=True)
    if part.defects or not isinstance(data, bytes):
        raise BadInput(f"{origin.at(0)}: the encoding of this mail is cut off or damaged. {REMEDY}")
    if b"\0" in data:
        name = part.get_filename() or part.get_content_type()
        raise BadInput(f"{origin.at(0)}: the attachment {name} is not plain text. Save it, and import that file.")
    return data


def _parts(message: email.message.Message, origin: Origin) -> Iterator[tuple[email.message.Message, bytes]]:
    if not message.is_multipart():
        if not _NEVER_A_PATCH.fullmatch(message.get_content_type()):
            yield message, _content(message, origin)
        return
    parts = [part for part in message.get_payload() if isinstance(part, email.message.Message)]
    if message.defects or message.get_content_maintype() == "message":
        problem = "is cut off or damaged" if message.defects else "forwards another"
        raise BadInput(f"{origin.at(0)}: this mail {problem}. Save the patch in it, and import that file.")
    if message.get_content_subtype() == "alternative":  # The same text in several forms, the plainest first.
        parts = parts[:1]
    for part in parts:
        yield from _parts(part, origin)


def _unpacked(data: bytes, headers: bytes, origin: Origin, level: int) -> Iterator[Mail]:
    """The mail with its text decoded and its attachments below it."""
    if level >= _MOST_LEVELS or any(islice(_CONTAINER.finditer(data), _MOST_CONTAINERS, None)):
        raise TooLarge(f"{origin.at(0)}: this mail is nested too deeply. Save the patch in it, and import that file.")
    parts = list(_parts(email.message_from_bytes(data), origin))
    if parts and (charset := parts[0][0].get_content_charset()):
        headers = f"Content-Type: text/plain; charset={charset}\n".encode(errors="replace") + headers
    text, *attached = [content if content.endswith(b"\n") else content + b"\n" for _, content in parts] or [b""]
    origin = replace(origin, is_decoded=True)
    if any(_START.match(content) or _HEADERS.match(content) for content in attached):
        yield Mail(origin, headers, Lines(text, origin), is_envelope=True)
        for content in attached:
            yield from _split(content, origin, level + 1)
        return
    if attached:  # The text is then the message, and takes the line endings of the diff below it.
        text = text.replace(b"\r\n", b"\n")
        text += b"" if re.search(rb"(?m)^---$", text) else b"---\n"
        text = text.replace(b"\n", b"\r\n") if Lines(attached[0], origin).converted else text
    yield Mail(origin, headers, Lines(b"".join([text, *attached]), origin))


def _mails(data: bytes, origin: Origin, level: int) -> Iterator[Mail]:
    start = _START.match(data)
    begin = start.end() if start else len(data) - len(data.lstrip(b"\r\n"))
    found = (_ANY_HEADERS if start else _HEADERS).match(data, begin)
    headers = found[0] if found else b""
    about = BytesHeaderParser().parsebytes(headers)
    encoding = str(about.get("Content-Transfer-Encoding", "")).strip().lower()
    if encoding in ("base64", "quoted-printable") or about.get_content_maintype() == "multipart":
        yield from _unpacked(data[begin:], headers, origin, level)
    else:
        end = begin + len(headers)
        yield Mail(origin, headers, Lines(data[end:], origin.after(data.count(b"\n", 0, end))))


def _split(data: bytes, origin: Origin, level: int) -> Iterator[Mail]:
    Size(len(data), data.count(b"\n")).require_allowed(origin.path)
    starts = sorted({0, *(match.start() for match in _START.finditer(data))})
    for start, end in zip(starts, [*starts[1:], len(data)], strict=True):
        if data[start:end].strip():
            yield from _mails(data[start:end], origin, level)
        origin = origin.after(data.count(b"\n", start, end))


def split_mailbox(data: bytes, path: Path) -> Iterator[Mail]:
    return _split(data, Origin(path), 0)
