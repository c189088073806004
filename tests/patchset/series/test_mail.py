"""Mails and mailboxes: every diff is applied or refused, and a quoted one is never applied."""

import base64
import quopri
import re
from email.message import EmailMessage
from pathlib import Path

import pytest

from vllm_patchset.importing.completing import completed, with_true_author
from vllm_patchset.importing.diffs import patches_in
from vllm_patchset.series.patchfile.reader import parse_patches
from vllm_patchset.system.errors import BadInput
from workbench import diff

START = b"From 1111111111111111111111111111111111111111 Mon Sep 17 00:00:00 2001\n"
STAT = b"---\n vllm/real.py | 2 +-\n 1 file changed, 1 insertion(+), 1 deletion(-)\n\n"
SIGNATURE = b"-- \n2.39.5\n\n"


def git_diff(name, new=b"A = 2\n"):
    return f"diff --git a/vllm/{name}.py b/vllm/{name}.py\n".encode() + diff(f"vllm/{name}.py", b"A = 1\n", new)


REAL, OTHER = git_diff("real", "A = 'é' * 2 \n".encode()), git_diff("other")


def mail(message=b"Why.\n", below=STAT + REAL + SIGNATURE, subject=b"[PATCH] Fix", headers=b""):
    return START + b"From: Ann <ann@example.invalid>\nSubject: " + subject + b"\n" + headers + b"\n" + message + below


def shifted(text, margin):
    return re.sub(rb"(?m)^(?=.)", margin, text)


def read(data):
    """What `import` would take, with its refusals."""
    return patches_in(data, Path("in.mbox"))


def paths(data):
    return [each.path for patch in read(data) for each in patch.diffs]


def final_message(data):
    (patch,) = read(data)
    return completed(with_true_author(patch.message), remarks=patch.remarks, reason="None.", status=None, proof="none")


UNREAD = {
    "indented": shifted(OTHER, b"  "),
    "no-break-spaces": shifted(OTHER, "\xa0".encode()),
    "quoted": shifted(OTHER, b"> "),
    "coloured": shifted(OTHER, b"\x1b[1m"),
    "commented": shifted(OTHER, b"# "),
    "context": b"*** a/vllm/x.py\n--- b/vllm/x.py\n***************\n*** 1 ****\n! A = 1\n--- 1 ----\n! A = 2\n",
    "normal": b"1c1\n< A = 1\n---\n> A = 2\n",
    "ed": b"1c\nA = 2\n.\n",
    "combined": b"diff --cc vllm/x.py\nindex 1,2..3\n@@@ -1,1 -1,1 +1,1 @@@\n",
    "envelope": b"*** Begin Patch\n*** Update File: vllm/x.py\n*** End Patch\n",
    "hunk-without-numbers": b"@@\n A = 1\n+B = 2\n",
    "no-headers": b"-A = 1\n+A = 2\n",
    "only-in": b"Only in vllm/v1: backend.py\n",
    "only-in-a-folder": b"Only in vllm: plugins\n",
    "brief": b"Files old/vllm/x.py and new/vllm/x.py differ\n",
    "binary": b"Binary files a/x.so and b/x.so differ\n",
    "mode": b"old mode 100644\nnew mode 100755\n",
}
PLACES = {
    "before-a-diff": lambda text: text + b"\n" + REAL,
    "after-a-diff": lambda text: REAL + b"\nAnd:\n" + text,
    "before-the-mails": lambda text: text + mail(),
    "first-mail": lambda text: mail(below=b"---\n" + text) + mail(),
    "first-mail-without-a-tag": lambda text: mail(subject=b"Fix", below=text) + mail(),
    "last-mail": lambda text: mail() + mail(below=b"---\n" + text),
    "under-the-diffstat": lambda text: mail(below=STAT + text + b"\n" + REAL),
    "under-the-signature": lambda text: mail() + text,
    "mail-without-a-rule": lambda text: mail(below=text + b"\n" + REAL),
}


@pytest.mark.parametrize("text", UNREAD.values(), ids=UNREAD)
def test_no_change_is_skipped_whatever_its_format_or_place(text):
    for place in PLACES.values():
        with pytest.raises(BadInput, match=r"^in\.mbox:\d+: "):
            read(place(text))


QUOTATIONS = UNREAD | {
    "whole": OTHER,
    "plain": OTHER.partition(b"\n")[2],
    "shortened": OTHER.replace(b"-1 +1", b"-1,9 +1,9") + b"...\n",
    "fenced": b"```diff\n" + OTHER + b"```\n",
}


@pytest.mark.parametrize("text", QUOTATIONS.values(), ids=QUOTATIONS)
@pytest.mark.parametrize("after", [b"", b"\nThen send two requests.\n"])
def test_a_quoted_diff_stays_in_the_message_and_is_never_applied(text, after):
    data = mail(b"Try:\n\n" + text + after)
    assert paths(data) == ["vllm/real.py"]
    body = final_message(data).body
    assert [line for line in (text + after).decode().splitlines() if line not in body] == []
    assert not re.search(r"(?m)^(diff -|---$|--- \S)", body)  # Where `git am` would end the message.
    with pytest.raises(BadInput):  # Without a diffstat, nothing tells a quotation from the patch.
        read(mail(b"Try:\n\n" + text + after, b"\n" + REAL))


@pytest.mark.parametrize(
    "data",
    [
        mail(b"It undoes this:\n\n" + mail(below=STAT + OTHER + SIGNATURE)),
        mail(b"It undoes this:\n\n" + STAT + OTHER + b"\n"),
        mail(b"Try:\n\n" + OTHER, STAT),
        mail(b"Try:\n\n" + OTHER + b"\nSee?\n", b"---\n" + REAL),
        mail(b"Try:\n---\n" + OTHER + b"\nSee?\n", b"\n" + REAL),
        mail(below=STAT) + mail(),
        mail(b"It undoes:\n\n" + OTHER, SIGNATURE, b"[PATCH 0/1] About") + mail(),
        mail() + mail(b"Why not:\n\n" + OTHER, SIGNATURE, b"Re: [PATCH] Fix"),
    ],
    ids=[
        "quoted-mail",
        "quoted-diffstat",
        "cut-after-diffstat",
        "no-diffstat",
        "rule-above",
        "first-cut",
        "cover",
        "reply",
    ],
)
def test_an_unclear_mail_is_refused(data):
    with pytest.raises(BadInput, match=r"^in\.mbox:\d+: "):
        read(data)


def test_a_file_in_the_series_keeps_a_quotation_that_import_would_ask_about():
    (patch,) = parse_patches(b"Not this:\n\n" + UNREAD["indented"] + b"\n" + REAL, Path("old.patch"))
    assert ([each.path for each in patch.diffs], bool(patch.doubts)) == (["vllm/real.py"], True)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (REAL + UNREAD["only-in"], "this change has no data in the diff"),
        (mail(b"Try:\n\n" + OTHER + b"\nSee?\n", b"\n" + REAL), "is only quoted by the mail's message"),
    ],
    ids=["a-file-without-data", "words-between-diffs"],
)
def test_a_file_in_the_series_is_refused_too_if_a_change_would_be_lost_or_gained(data, cause):
    with pytest.raises(BadInput, match=cause):
        parse_patches(data, Path("old.patch"))


def test_what_only_compares_versions_is_passed_over():
    cover = mail(b"Interdiff against v1:\n" + OTHER, SIGNATURE, b"[PATCH v2 0/1] About")
    inside = mail(below=b"---\nInterdiff against v1:\n" + UNREAD["indented"] + b"\n" + STAT[4:] + REAL)
    assert paths(cover + inside + cover + mail()) == ["vllm/real.py"] * 2
    assert paths(mail(subject=b"[PATCH 0/1] Counted from nought")) == ["vllm/real.py"]


def test_mails_joined_without_their_first_lines_lose_nothing():
    data = (mail() + mail(b"Second.\n", STAT + OTHER)).replace(START, b"")
    assert paths(data) == ["vllm/real.py", "vllm/other.py"]
    assert "Second." in final_message(data).body


def test_a_diffstat_that_counts_more_files_gives_a_warning():
    (patch,) = read(mail(below=STAT.replace(b"1 file", b"2 files") + REAL))
    assert patch.warnings == ("in.mbox:6: the diffstat counts 2 files, but 1 have a diff.",)


TRAILERS = b"Upstream-Status: Denied https://example.invalid/1\nSigned-off-by: Ann <ann@example.invalid>\n"


@pytest.mark.parametrize(
    "data",
    [
        mail(b"First.\n\n---\n\nSecond.\n\n" + TRAILERS),
        mail(b"First.\n\n---\n\nSecond.\n\n" + TRAILERS, b"\n" + REAL),
        mail(b"First.\n\n" + TRAILERS, b"---\nSecond.\n\n" + STAT[4:] + REAL + SIGNATURE),
        mail(b"First.\n\nSecond.\n", headers=TRAILERS),
        b"First.\n\n---\n\nSecond.\n\n" + TRAILERS + REAL,
        b"First.\n\n" + TRAILERS + b"```diff\n" + REAL + b"```\nSecond.\n",
    ],
    ids=["rule", "rule-and-no-diffstat", "notes", "among-the-headers", "no-mail", "after-the-diff"],
)
def test_a_message_keeps_its_text_and_trailers(data):
    body = final_message(data).body
    assert re.fullmatch(r"First\.\s+(---\s+)?Second\.\n\n" + re.escape(TRAILERS.decode()) + "Proof: none", body)


def test_the_author_is_the_one_that_the_text_names():
    sent = mail(b"From: Bo <bo@example.invalid>\n\nWhy.\n")
    shown = b"commit 1234567 (HEAD)\nAuthor: Bo <bo@example.invalid>\nDate:   Thu Jan 2 03:04:05 2025 +0100\n\n"
    shown += b"    Fix\n    \n    Why.\n\n" + REAL
    for message in map(final_message, (sent, shown)):
        assert (message.author, message.subject, message.reason) == ("Bo <bo@example.invalid>", "Fix", "Why.")
    assert final_message(shown).date == "1735783445 +0100"
    with pytest.raises(BadInput, match="several commits"):
        read(shown + b"\n" + shown)


@pytest.mark.parametrize(
    "line",
    [
        b"Only in eager mode: the copy stalls.",
        b"Only in eager mode: stalls",
        b"Only in vllm: the copy stalls",
        b"Only in vllm/v1: __pycache__",
        b"Binary files vllm.orig/__pycache__/m.cpython-312.pyc and vllm/__pycache__/m.cpython-312.pyc differ",
    ],
)
def test_prose_and_bytecode_are_no_changes(line):
    for data in (line + b"\n" + REAL, REAL + line + b"\n", mail(line + b"\n"), mail(line + b"\n", b"\n" + REAL)):
        assert paths(data) == ["vllm/real.py"]


def encoded(name, encode, text=b"Caf\xc3\xa9.\n" + STAT + REAL + SIGNATURE):
    return mail(encode(text), b"", headers=b"Content-Transfer-Encoding: " + name + b"\n")


def with_attachment(text, data, html=False):
    message = EmailMessage()
    message["From"], message["Subject"] = "Ann <ann@example.invalid>", "[PATCH] Fix"
    message.set_content(text, charset="iso-8859-1", cte="quoted-printable")
    if html:
        message.add_alternative(f"<pre>{OTHER.decode()}</pre>", subtype="html")
    message.add_attachment(data, "application", "octet-stream", filename="fix.patch")
    return message.as_bytes()


ENCODED = {
    "quoted-printable": encoded(b"Quoted-Printable", quopri.encodestring),
    "quoted-printable-crlf": encoded(b"quoted-printable", quopri.encodestring).replace(b"\n", b"\r\n"),
    "base64": encoded(b"base64", base64.encodebytes) + b"\n",
    "base64-of-crlf": encoded(b"base64", lambda text: base64.encodebytes(text.replace(b"\n", b"\r\n"))),
    "latin-1": mail(b"Caf\xe9.\n", headers=b"Content-Type: text/plain; charset=ISO-8859-1\n"),
    "attached-diff": with_attachment("Café.", REAL, html=True),
    "attached-mail": with_attachment("Here it is.", mail("Café.\n".encode())),
}


@pytest.mark.parametrize("data", ENCODED.values(), ids=ENCODED)
def test_an_encoded_mail_reads_as_the_plain_one(data):
    patch, plain = read(data + mail("Café.\n".encode()))
    assert patch.message == plain.message
    assert [hunk.new for each in patch.diffs for hunk in each.hunks] == [plain.diffs[0].hunks[0].new]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (ENCODED["base64"][:-5], "the encoding of this mail is cut off"),
        (encoded(b"base64", base64.encodebytes, STAT + REAL + b"+B = 1\n"), r"line \d+ of the decoded mail"),
        (ENCODED["attached-diff"].rpartition(b"\n--")[0], "cut off"),
        (with_attachment("Here.", b"\x1f\x8b\x08\0"), "fix.patch is not plain text"),
        (with_attachment(OTHER.decode(), REAL), "only quoted|more lines"),
        (with_attachment(OTHER.decode(), mail()), "a diff and attached patches"),
        (mail(b"Caf\xe9.\n"), "not valid UTF-8"),
        (mail().replace(b"\n", b"\r"), "CR alone"),
    ],
)
def test_a_damaged_mail_is_refused_with_the_cause(data, cause):
    with pytest.raises(BadInput, match=cause):
        read(data)
