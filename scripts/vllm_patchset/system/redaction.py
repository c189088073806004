"""Keeping credentials out of what is shown or stored.

A token may stand before a URL's host, in its path or in its query, and nothing marks one. So the tool shows only the
host of an index. The text of other programs quotes such URLs in their own ways, and is searched for their parts.
"""

import re
from collections import defaultdict
from urllib.parse import quote, unquote

_HIDDEN = "****"
_PARTS = re.compile(r"(?s)([\w+]+://)([^/?#]*)([^?#]*)(.*)")
_HOST = re.compile(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d*)?")
_HARMLESS = re.compile(r"|simple|vllm|vllm-\d[\w.+!%-]*\.(whl|tar\.gz)")

_urls: dict[str, str] = {}
"""How each URL of the settings is shown."""
_segments: defaultdict[str, set[str]] = defaultdict(set)
"""The parts of their paths, by host."""
_secrets: set[str] = set()


def shown_url(url: str) -> str:
    """An index's or a proxy's URL with all that could be a secret left out."""
    if url.startswith("file:"):
        return url
    if not (parts := _PARTS.fullmatch(url)):
        return _HIDDEN
    scheme, authority, path, query = parts.groups()
    _, at, host = authority.rpartition("@")
    # After a / ? or # in a password, what looks like the host is a part of the credentials.
    if not _HOST.fullmatch(host) or ("@" in path + query and (":" in authority or "." not in host)):
        return scheme + _HIDDEN
    path = "/".join(part if _HARMLESS.fullmatch(part) else _HIDDEN for part in path.split("/"))
    return f"{scheme}{_HIDDEN + at if at else ''}{host}{path}{query[0] + _HIDDEN if query else ''}"


def keep_secret(secret: str) -> None:
    """Hide it wherever it turns up. A short or plain word is not sought: the gaps in a sentence would give it away."""
    if len(secret) >= 8 and not (secret.isalpha() and secret.islower()):
        _secrets.update((secret, unquote(secret), quote(unquote(secret), safe="")))


def keep_url_secret(url: str) -> None:
    """From now on, `redact` hides of this URL what `shown_url` does."""
    if url.startswith("file:") or not (parts := _PARTS.fullmatch(url)):
        return
    _, authority, path, query = parts.groups()
    if "@" in url:  # Unless its password is escaped, no pattern finds where that ends.
        _urls[url] = shown_url(url)
    credentials, _, host = authority.rpartition("@")
    user, _, password = credentials.partition(":")
    segments = {unquote(part) for part in path.split("/") if not _HARMLESS.fullmatch(part)}
    _segments[host.partition(":")[0].lower()] |= segments
    for secret in (password or user, *re.findall("=([^&]*)", query), *(part for part in segments if len(part) >= 16)):
        keep_secret(secret)


def _without_segments(url: re.Match[str]) -> str:
    start, host, path = url.groups()
    hidden = _segments.get(host.lower(), ())
    # The last part may have a sentence's punctuation after it.
    parts = ((part, unquote(part), unquote(part.rstrip(").,:;"))) for part in path.split("/"))
    return start + "/".join(_HIDDEN if whole in hidden or bare in hidden else part for part, whole, bare in parts)


def redact(text: str) -> str:
    """`text` without what stands before the host or in the query of any URL, and without the settings' secrets."""
    for url in sorted(_urls, key=len, reverse=True):
        text = text.replace(url, _urls[url])
    # The first form allows for a password with a / in it, which should have been escaped.
    text = re.sub(r"(?<=://)(?:[^/\s:\[]+:(?!\d+/)\S+|[^/\s]+)@", f"{_HIDDEN}@", text)
    text = re.sub(r"(://[^\s?]+\?)[^\s'\"]+", rf"\1{_HIDDEN}", text)
    text = re.sub(r"(://(?:\*+@)?([^/\s:]+)[^/\s]*)(/[^\s'\"`]*)", _without_segments, text)
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, _HIDDEN)
    return text


def without_password(url: str) -> str:
    """A URL that still works for someone who has credentials of their own."""
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)
