"""What an overlay carries, and the zip archives in which it keeps files."""

from __future__ import annotations

import base64
import hashlib
import io
import json
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

_MANIFEST, _FILES, _UNIX = "overlay.json", "files/", 3


@dataclass(frozen=True)
class Content:
    data: bytes
    mode: int = 0o644

    @property
    def digest(self) -> str:
        return digest_of([self.data])


def digest_of(chunks: Iterable[bytes]) -> str:
    """As RECORD writes it."""
    hashed = hashlib.sha256()
    for chunk in chunks:
        hashed.update(chunk)
    return "sha256=" + base64.urlsafe_b64encode(hashed.digest()).rstrip(b"=").decode()


def pack(files: Mapping[str, Content]) -> bytes:
    """An undated archive, so that the same files give the same bytes."""
    stream = io.BytesIO()
    with ZipFile(stream, "w") as archive:
        for name, content in sorted(files.items()):
            info = ZipInfo(name)
            info.create_system, info.external_attr = _UNIX, (stat.S_IFREG | content.mode) << 16
            archive.writestr(info, content.data, ZIP_DEFLATED)
    return stream.getvalue()


def unpack(path: Path) -> dict[str, Content]:
    with ZipFile(path) as archive:
        return {
            info.filename: Content(archive.read(info), stat.S_IMODE(info.external_attr >> 16))
            for info in archive.infolist()
        }


@dataclass(frozen=True)
class Build:
    """The files of one wheel."""

    wheel: str
    digests: Mapping[str, str]
    """By path in site-packages. RECORD is left out, as each installer writes its own."""

    @property
    def version(self) -> str:
        return self.wheel.split("-")[1]

    @property
    def dist_info(self) -> str:
        return f"vllm-{self.version}.dist-info"


@dataclass(frozen=True)
class Payload:
    official: Build
    wheel: str
    """The patched wheel's file name."""
    dropped: frozenset[str]
    """The official files that are replaced or removed."""
    added: Mapping[str, Content]
    built: frozenset[str]
    """The official files that are not in vLLM's source: what its build compiles, and what it fetches."""
    earlier: Mapping[str, list[str]]
    """The names of the bundled patches in each version that did not record them."""

    @property
    def patched(self) -> Build:
        kept = {name: digest for name, digest in self.official.digests.items() if name not in self.dropped}
        return Build(self.wheel, kept | {name: content.digest for name, content in self.added.items()})

    def members(self) -> dict[str, Content]:
        manifest = {
            "official": vars(self.official),
            "wheel": self.wheel,
            "dropped": sorted(self.dropped),
            "built": sorted(self.built),
            "earlier": self.earlier,
        }
        files = {_FILES + name: content for name, content in self.added.items()}
        return {_MANIFEST: Content(json.dumps(manifest, indent=0, sort_keys=True).encode()), **files}

    @classmethod
    def read(cls, overlay: Path) -> Payload:
        members = unpack(overlay)
        manifest = json.loads(members[_MANIFEST].data)
        added = {name.removeprefix(_FILES): content for name, content in members.items() if name.startswith(_FILES)}
        dropped, built = frozenset(manifest["dropped"]), frozenset(manifest["built"])
        return cls(Build(**manifest["official"]), manifest["wheel"], dropped, added, built, manifest["earlier"])
