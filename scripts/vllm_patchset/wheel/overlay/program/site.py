"""Reading the folder that vLLM is installed in."""

from __future__ import annotations

import csv
import io
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from .payload import Content, digest_of


class Refused(Exception):
    """The installed vLLM is not one that this overlay may change."""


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
