"""What a patch says about itself: author, date, reason and trailers."""

import email.errors
import email.header
import email.utils
import re
import textwrap
from dataclasses import dataclass
from email.parser import BytesHeaderParser, HeaderParser

MAIL_START = r"From \S+ +\w{3} \w{3} +\d+ \d\d:\d\d:\d\d .*\d{4}"
TRAILER = re.compile(r"^(Upstream-Status|Proof|Requires|[\w-]+-by):.*", re.MULTILINE)
STATUS = re.compile(
    r"Pending|(Submitted|Backport|Denied) \S*https?://\S+.*|Backport \S+@[0-9a-f]{40}|Inappropriate \S.*"
)
STATUS_FORMS = "Pending, Submitted <url>, Backport <url>, Denied <url> or Inappropriate <reason>"
_DESCRIPTIVE = re.compile(r"(Description|Author|Origin|Forwarded|Bug[\w-]*|CVE|Fixes|Link):")
_DIFF_IN_MESSAGE = re.compile(
    rf"^(diff --git |--- .*\n\+\+\+ |@@ -|{MAIL_START}$).*"
    r"(\n+([-+ \\@]|(diff|index|old|new|deleted|similarity|rename) ).*)*",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Message:
    subject: str = ""
    body: str = ""
    author: str | None = None
    """`Name <address>`."""
    date: str | None = None
    """Seconds since 1970 and the zone, as git stores them."""

    def trailers(self, key: str) -> list[str]:
        return re.findall(rf"^{re.escape(key)}:[ \t]*(.*?)[ \t]*$", self.body, re.MULTILINE)

    @property
    def reason(self) -> str:
        """The body without its trailers."""
        return TRAILER.sub("", self.body).strip()

    @property
    def upstream_status(self) -> str:
        return next(reversed(self.trailers("Upstream-Status")), "")

    @property
    def proofs(self) -> list[str]:
        """The pytest node ids; `Proof: none (why)` names none."""
        return [value for value in self.trailers("Proof") if not re.match(r"none\b(?![/.])|$", value)]


def _decoded(header: str) -> str:
    unfolded = re.sub(r"\n[ \t]+", " ", header).strip()
    try:
        return str(email.header.make_header(email.header.decode_header(unfolded)))
    except (LookupError, ValueError, email.errors.MessageError):
        return unfolded


def read_author(header: str) -> str | None:
    if not (match := re.fullmatch(r"(.*?)\s*<([^<>\s\0]*)>|([^<>\s\0]+@[^<>\s\0]+)", _decoded(header))):
        return None
    address = match[2] or match[3] or ""
    name = re.sub(r"[<>\n\0]", "", email.utils.unquote(match[1] or "")).strip()
    return f"{name or address} <{address}>"


def read_date(header: str) -> str | None:
    try:
        moment = email.utils.parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return None
    if moment.tzinfo is None:
        return read_date(f"{moment:%d %b %Y %H:%M:%S} +0000")
    zone = f"{moment:%z}"
    return f"{moment.timestamp():.0f} {zone}" if moment.timestamp() >= 0 and abs(int(zone)) <= 1400 else None


class Headers:
    """A mail's headers; those of a file that is no mail are empty."""

    def __init__(self, data: bytes) -> None:
        self.charset = BytesHeaderParser().parsebytes(data).get_content_charset() or "UTF-8"
        # Mail programs declare ASCII whatever they send.
        if self.charset == "us-ascii" or not self.can_decode(b"text"):
            self.charset = "UTF-8"
        self._fields = HeaderParser().parsestr(self.decode(data))
        self.subject = _decoded(self._fields.get("Subject", ""))

    def can_decode(self, data: bytes) -> bool:
        try:
            data.decode(self.charset)
        except (LookupError, ValueError):
            return False
        return True

    def decode(self, data: bytes) -> str:
        return data.decode(self.charset, errors="replace").replace("\r\n", "\n").replace("\0", "")

    @property
    def remarks(self) -> str:
        """Trailers and the like, which quilt's users write among the headers."""
        fields = (f"{key}: {value}" for key, value in self._fields.items())
        return "\n".join(field for field in fields if TRAILER.match(field) or _DESCRIPTIVE.match(field))

    def message(self, body: str) -> Message:
        return Message(
            subject=re.sub(r"^\[[^\]]*PATCH[^\]]*\]\s*", "", self.subject),
            body=body,
            author=read_author(self._fields.get("From", "")),
            date=read_date(self._fields.get("Date", "")),
        )


def shielded(body: str) -> str:
    """`body` as a patch file can hold it: a `---` is indented, and a diff is quoted.

    Indenting would not do for a diff, which `patch`, and so quilt, finds all the same.
    """
    quoted = _DIFF_IN_MESSAGE.sub(lambda block: textwrap.indent(block[0], "> ", lambda _: True), body)
    return re.sub(r"(?m)^---[ \t]*$", r" \g<0>", quoted)
