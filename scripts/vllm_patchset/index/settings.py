"""Where packages come from and how they are reached. Each value knows its setting, so that a message can name it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.redaction import keep_secret, keep_url_secret, shown_url

_LIKE_AN_ADDRESS = re.compile(r"[@?]|^[\w.-]+:|^\w[\w-]*(\.[\w-]+)+/")


@dataclass(frozen=True)
class Setting:
    value: str
    origin: str
    """A variable's name, or a key and its file."""

    def __str__(self) -> str:
        return f"{shown_url(self.value) if '://' in self.value else self.value} ({self.origin})"

    def words(self, separator: str | None = None) -> list["Setting"]:
        return [Setting(word.strip(), self.origin) for word in self.value.split(separator) if word.strip()]


def variable(*names: str) -> Setting | None:
    """The first of these that is set and not empty."""
    return next((Setting(value, name) for name in names if (value := os.environ.get(name, "").strip())), None)


def config_folders() -> tuple[Path, list[Path]]:
    """The user's, and the machine's."""
    own = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(own), [Path(each) for each in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)]


@dataclass(frozen=True)
class Source:
    """An index, or a flat folder or page of files."""

    url: str
    origin: str
    options: Mapping[str, Any] = field(default_factory=dict)
    """The other keys of uv's `[[index]]` table."""
    is_public: bool = False
    """Whether it is known to hold nothing private."""

    @classmethod
    def at(cls, place: Setting, options: Mapping[str, Any] | None = None, base: Path = Path()) -> "Source":
        url = place.value
        if not re.match(r"file:|[\w+]+://", url):
            folder = (base / Path(url).expanduser()).resolve()
            if _LIKE_AN_ADDRESS.search(url) and not folder.exists():  # As a folder, it would be named in full.
                raise BadInput(
                    f"{place.origin} holds something that is neither a folder nor a URL. A URL starts with http:// or "
                    "https://, and has %20 for a space and %2C for a comma."
                )
            url = folder.as_uri()
        source = cls(url, place.origin, options or {})
        keep_url_secret(url)
        for name in source.credential_variables[1:]:
            keep_secret(os.environ.get(name, ""))
        return source

    def __str__(self) -> str:
        return f"{shown_url(self.url)} ({self.origin})"

    @property
    def path(self) -> Path | None:
        """Where it is, if on this machine."""
        return Path(unquote(urlsplit(self.url).path)) if self.url.startswith("file:") else None

    @property
    def is_flat(self) -> bool:
        return self.options.get("format") == "flat"

    @property
    def credential_variables(self) -> tuple[str, ...]:
        """Where uv looks for the user name and the password of an index that has a name."""
        name = re.sub(r"[^A-Z0-9]", "_", self.options.get("name", "").upper())
        return (f"UV_INDEX_{name}_USERNAME", f"UV_INDEX_{name}_PASSWORD") if name else ()

    def url_with_credentials(self) -> str:
        parts = [quote(os.environ.get(name, ""), safe="") for name in self.credential_variables]
        return re.sub(r"^(https?://)([^/]*@)?", rf"\g<1>{':'.join(parts)}@", self.url) if any(parts) else self.url

    def is_at(self, other: "Source") -> bool:
        return self.url.rstrip("/") == other.url.rstrip("/")


FLAT = {"format": "flat"}


@dataclass(frozen=True)
class ToolSettings:
    """What one of pip and uv would do on its own."""

    main: Source | None
    extras: list[Source]
    links: list[Source]
    no_index: str | None
    """The setting that turns the indexes off. `main` and `extras` are then empty."""
    insecure_hosts: list[Setting]
    client_certificate: Setting | None
    proxies: dict[str, Setting]
    """By the scheme of the URLs that each is for."""


@dataclass(frozen=True)
class Network:
    """pip's and uv's settings as one. The tool's own downloads and the uv that it runs both follow this alone."""

    main: Source | None
    before_main: list[Source]
    """uv's extra indexes."""
    beside_main: list[Source]
    """pip's extra indexes, and both tools' `find-links`."""
    missing: list[Source]
    """Those of them that are folders, and are not there."""
    chosen_strategy: str | None
    """One of uv's `unsafe-` strategies, if the user has asked for it."""
    stops_at_first: bool
    """Whether the first index that has a package hides the others."""
    no_index: str | None
    offline: str | None
    authorities: list[Setting]
    client_certificate: Setting | None
    insecure_hosts: list[Setting]
    proxies: dict[str, Setting]
    no_proxy: list[str]
    timeout: Setting | None
    for_uv: dict[str, Any]
    """The rest of uv's configuration."""
    main_is_private: bool = False
    """Whether it has been seen to be no mirror of the public index."""

    @property
    def indexes(self) -> list[Source]:
        """In the order in which they are asked. A main one that may mirror the public one follows the extras."""
        main = [self.main] if self.main else []
        ranked = self.before_main + (main + self.beside_main if self.main_is_private else self.beside_main + main)
        return sorted(ranked, key=lambda source: (source.is_public, source.is_public and source is not self.main))

    def may_pass_over(self, source: Source, *, by_hash: bool) -> bool:
        """Whether a run can do without it. Only a hash keeps a public package from taking a private one's place."""
        return source in (*self.beside_main, *self.missing) and (
            by_hash or source.is_public or bool(self.chosen_strategy)
        )

    def describe(self) -> str:
        """Where packages are looked for, as lines of a message."""
        lines = [f"  {source}" for source in self.indexes]
        if self.no_index:
            lines.append(f"  no {'other ' if lines else ''}index, because of {self.no_index}")
        if self.offline:
            lines.append(f"No server is asked, because {self.offline} is set.")
        if self.stops_at_first and len(self.indexes) > 1:
            lines.append(
                "The first index that has a package hides the others, unless UV_INDEX_STRATEGY says otherwise."
            )
        return "\n".join(["Packages are looked for in:", *lines])
