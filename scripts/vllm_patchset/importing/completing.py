"""Giving an outside patch the message that a series asks for, without losing any of its own."""

import re
import textwrap
from dataclasses import replace

from vllm_patchset.series.patchfile.message import Message, read_author, read_date, shielded

_IN_BODY_AUTHOR = re.compile(r"From: (.*)\n(?:Date: (.*)\n)?(?:\n|$)")
_LOG_ENTRY = re.compile(r"commit [0-9a-f]{7,}.*\nAuthor: +(.*)\nDate: +(.*)\n\n((?: {4}.*\n|\n)+)")
_TRAILER_BLOCK = re.compile(r"(?:[\w-]+: .*\n?(?:[ \t]+\S.*\n?)*)+")
_ENDS_MESSAGE_FOR_GIT = re.compile(r"^(?=diff -|Index: |--- \S)", re.MULTILINE)


def from_commit(text: str, author: str | None, date: str | None) -> Message:
    subject, _, body = text.replace("\r\n", "\n").strip("\n").partition("\n\n")
    return Message(" ".join(subject.split("\n")).strip(), body.strip("\n"), author, date)


def is_log(text: str) -> bool:
    """Whether `git log` has printed a commit in `text`."""
    return bool(_LOG_ENTRY.search(text + "\n"))


def with_true_author(message: Message) -> Message:
    """`git send-email` names the author in the body if another sends the mail, and `git show` always does."""
    text = message.body + "\n"
    if message.author and (match := _IN_BODY_AUTHOR.match(text)) and (author := read_author(match[1])):
        date = read_date(match[2] or "") or message.date
        return replace(message, body=text[match.end() :].strip("\n"), author=author, date=date)
    if not message.subject and (match := _LOG_ENTRY.match(text)):
        return from_commit(textwrap.dedent(match[3]) + text[match.end() :], read_author(match[1]), read_date(match[2]))
    return message


def completed(message: Message, *, remarks: str, reason: str, status: str | None, proof: str) -> Message:
    """`message` with its `remarks`, with `reason` and `proof` unless it has its own, and with `status` if given."""
    text, _, trailers = message.body.rpartition("\n\n")
    if not _TRAILER_BLOCK.fullmatch(trailers):
        text, trailers = message.body, ""
    if _TRAILER_BLOCK.fullmatch(remarks):
        remarks, trailers = "", f"{trailers}\n{remarks}".strip("\n")
    whole = Message(body="\n".join((text, remarks, trailers)))
    if status:
        text, remarks, trailers = (
            re.sub(r"(?m)^Upstream-Status:.*\n?", "", part).strip("\n") for part in (text, remarks, trailers)
        )
    added = [trailers]
    if status or not whole.trailers("Upstream-Status"):
        added.append(f"Upstream-Status: {status or 'Pending'}")
    if not whole.trailers("Proof"):
        added.append(f"Proof: {proof}")
    paragraphs = ("" if whole.reason else reason, text, remarks, "\n".join(filter(None, added)))
    body = shielded("\n\n".join(filter(None, paragraphs)))
    return replace(message, body=_ENDS_MESSAGE_FOR_GIT.sub(" ", body))
