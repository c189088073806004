"""What would stop a change, found before it starts. `--check` and a real run ask the same questions."""

from __future__ import annotations

import errno
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from .payload import Content
from .site import Owner, Refused, owner_for

_MOUNTS = Path("/proc/self/mountinfo")


def _folders(names: Iterable[str]) -> list[Path]:
    """Those on the way to these files, from the top down."""
    return sorted({folder for name in names for folder in Path(name).parents})


def require_no_links(site: Path, folders: Iterable[Path]) -> None:
    """A linked file is replaced, and its target stays. Through a linked folder, the target itself would change."""
    for folder in (site / each for each in folders):
        if folder.is_symlink():
            raise Refused(
                f"{folder} is a link to {folder.resolve()}, which other environments may share. Put a copy in the "
                "link's place, or name the folder in which that vLLM is installed with --target."
            )


def _error(code: int, path: Path) -> OSError:
    return OSError(code, os.strerror(code), str(path))


def _require_no_mounts(site: Path, names: Iterable[Path]) -> None:
    """Nothing can be renamed onto a mounted file, or into a mounted folder."""
    rows = _MOUNTS.read_bytes().splitlines() if _MOUNTS.exists() else []
    points = {re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), row.split(b" ")[4]) for row in rows}
    for path in (site / name for name in names):
        if path != site and os.fsencode(path) in points:
            raise OSError(errno.EBUSY, "This is a mount of its own, which the overlay cannot change", str(path))


def _require_rights(site: Path, folders: Iterable[Path], owners: Collection[Owner]) -> None:
    """Tried on files without a name, since the modes do not tell of access lists, capabilities or NFS."""
    for folder in filter(Path.is_dir, (site / each for each in folders)):
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise _error(error.errno or errno.EACCES, folder) from None
    for owner in owners:
        with tempfile.TemporaryFile(dir=site) as probe:
            try:
                owner.take(probe.fileno())
            except OSError:
                problem = f"The files belong to user {owner.user} and group {owner.group}, and could not stay theirs"
                raise PermissionError(errno.EPERM, problem, str(site)) from None


def _require_space(site: Path, edits: Mapping[str, Content | None]) -> None:
    """The new files and a copy of the old ones are written first."""
    disk = os.statvfs(site)
    sizes = [(site / name).stat().st_size for name in edits if (site / name).is_file()]
    sizes += [len(content.data) for content in edits.values() if content]
    blocks = sum(size // disk.f_frsize + 1 for size in sizes) + 8  # With the journal, the guard and their folder.
    if disk.f_blocks and blocks > (disk.f_bavail if os.geteuid() else disk.f_bfree):
        raise _error(errno.ENOSPC, site)


def require_possible(site: Path, edits: Mapping[str, Content | None], old_records: str) -> None:
    """Raise what `swap` would run into, and change nothing."""
    names = [*edits, "vllm/__init__.py"]
    folders = _folders(names)
    require_no_links(site, folders)
    for path in (site / old_records).rglob("*"):
        if path.is_dir() and path.relative_to(site) not in folders:  # No file's removal would take it along.
            raise _error(errno.ENOTEMPTY, site / old_records)
    _require_no_mounts(site, [*folders, *map(Path, names)])
    written = {Path(), *(Path(name).parent for name in names)}
    written |= {folder.parent for folder in folders if not (site / folder).is_dir()}
    _require_rights(site, sorted(written), {owner_for(site, name, old_records) for name in names})
    _require_space(site, edits)
