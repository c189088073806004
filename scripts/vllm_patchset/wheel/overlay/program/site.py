"""Reading the folder that vLLM is installed in."""

from __future__ import annotations

import csv
import io
import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .payload import Content, digest_of

_LONGEST_LIST = 20


class Refused(Exception):
    """The installed vLLM is not one that this overlay may change."""


def listed(lines: list[str]) -> list[str]:
    """For a message."""
    more = len(lines) - _LONGEST_LIST
    return [*lines[:_LONGEST_LIST], f"and {more} more"] if more > 0 else lines


@dataclass(frozen=True)
class Owner:
    user: int
    group: int

    @classmethod
    def of(cls, path: Path) -> Owner:
        found = path.lstat()
        return cls(found.st_uid, found.st_gid)

    def take(self, file: Path | int) -> None:
        """Some file systems refuse any change of owner, even to the same one."""
        found = os.stat(file)  # noqa: PTH116  (It may be a descriptor.)
        if (found.st_uid, found.st_gid) != (self.user, self.group):
            os.chown(file, self.user, self.group)


def owner_for(site: Path, name: str, old_records: str) -> Owner:
    """Whose the file is, or else its folder. Bytecode belongs to whoever ran first, and goes by its package."""
    path = Path(name.partition("/__pycache__/")[0])
    if path.parts[0].endswith(".dist-info"):
        path = Path(old_records, *path.parts[1:])
    return Owner.of(next(site / each for each in (path, *path.parents) if (site / each).exists()))


def read(path: Path) -> Content | None:
    return Content(path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) if path.is_file() else None


def digest(path: Path) -> str:
    with path.open("rb") as stream:
        return digest_of(iter(lambda: stream.read(1 << 20), b""))


def files_below(site: Path, folder: str) -> list[str]:
    walk = os.walk(site / folder, followlinks=True)
    return sorted(Path(parent, name).relative_to(site).as_posix() for parent, _, names in walk for name in names)


def parse_record(record: bytes) -> dict[str, list[str]]:
    """Each row's hash and size, by its path."""
    rows = csv.reader(io.StringIO(record.decode(errors="surrogateescape"), newline=""))
    return {row[0]: [*row[1:], "", ""][:2] for row in rows if row}


def bytecode(site: Path, name: str) -> list[str]:
    """What any Python has compiled the file `name` to."""
    source = site / name
    cache = source.parent / "__pycache__"
    if source.suffix != ".py" or not cache.is_dir():
        return []
    return sorted(
        path.relative_to(site).as_posix() for path in cache.iterdir() if path.name.startswith(f"{source.stem}.")
    )


def installed_records(site: Path) -> str:
    """The name of vLLM's .dist-info folder."""
    found = sorted(path.name for path in site.glob("vllm-*.dist-info"))
    if not found:
        raise Refused(f"No wheel of vLLM is installed in {site}. Name the folder that holds one with --target.")
    if len(found) > 1:
        raise Refused(f"{site} holds {' and '.join(found)}. Remove them with vllm/, and install vLLM again.")
    return found[0]


def version_of(records: str) -> str:
    return records.removeprefix("vllm-").removesuffix(".dist-info")


@dataclass(frozen=True)
class Files:
    """An installation as it would be after some edits."""

    site: Path
    edits: Mapping[str, Content | None] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        return self.edits[name] is not None if name in self.edits else (self.site / name).is_file()

    def read(self, name: str) -> Content | None:
        return self.edits[name] if name in self.edits else read(self.site / name)

    def digest(self, name: str) -> str | None:
        if content := self.edits.get(name):
            return content.digest
        return digest(self.site / name) if self.has(name) else None

    def below(self, folder: str) -> list[str]:
        names = {*files_below(self.site, folder), *(name for name in self.edits if name.startswith(f"{folder}/"))}
        return sorted(name for name in names if self.edits.get(name, True))

    def recorded(self, records: str) -> dict[str, str]:
        """The hash that the installer has noted for each file, or an empty one."""
        if not (record := self.read(f"{records}/RECORD")):
            raise Refused(f"{self.site / records / 'RECORD'} is missing. Install vLLM again, with pip or uv.")
        return {name: row[0] for name, row in parse_record(record.data).items()}
