"""What an archive or a fetched tree may hold: nothing that reaches outside its folder, and nothing huge."""

import io
import os
import shutil
import stat
import tarfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from gzip import BadGzipFile
from pathlib import Path
from typing import IO, BinaryIO
from zipfile import ZipFile

from vllm_patchset.system.errors import BadInput, TooLarge
from vllm_patchset.system.tree import EXECUTABLE, REGULAR, SYMLINK, Piece, is_safe_path, parents

SOURCE_BYTES, WHEEL_BYTES, MOST_FILES = 1_000_000_000, 10_000_000_000, 200_000
SOURCE_FILE_BYTES = 100_000_000
_LONGEST_HEADER, _LONGEST_LINK = 1_000_000, 4096
_MOST_HOPS = 40  # Linux's own limit on links in one path.


def require_within_limits(archive: str, files: int, size: int, limit: int = SOURCE_BYTES) -> None:
    if size > limit or files > MOST_FILES:
        raise TooLarge(f"{archive} unpacks past the limit of {limit / 1e9:g} GB and {MOST_FILES:,} files.")


def require_small_file(archive: str, path: str, size: int) -> None:
    """A file of the source is held in memory while it is patched."""
    if size > SOURCE_FILE_BYTES:
        raise TooLarge(f"{archive} has a file past the limit of {SOURCE_FILE_BYTES / 1e6:g} MB: {path}")


def _escapes(link: str, targets: Mapping[str, str]) -> bool:
    """Follow a link as the kernel would, through other links too."""
    reached: list[str] = []
    ahead, hops = link.split("/"), 0
    while ahead:
        part = ahead.pop(0)
        if part == "..":
            if not reached:
                return True
            reached.pop()
        elif (target := targets.get("/".join([*reached, part]))) is not None:
            if target.startswith("/") or (hops := hops + 1) > _MOST_HOPS:
                return True
            ahead[:0] = target.split("/")
        elif part not in ("", "."):
            reached.append(part)
    return reached[:1] == [".git"]


def require_contained(archive: str, paths: Collection[str], links: Mapping[str, str]) -> None:
    """`links` has the target of each of the `paths` that is a symlink."""
    for path in paths:
        if not is_safe_path(path) or any(folder in links for folder in parents(path)):
            raise BadInput(f"{archive} has a path outside its folder or through a link: {path}")
        if path in links and _escapes(path, links):
            raise BadInput(f"{archive} has a link to outside its folder: {path} -> {links[path]}")


class _Member(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> object:
        """tarfile's hook for subclasses. It reads a long name or an extended header whole, whatever its size."""
        if self.type in b"LKxgX" and self.size > _LONGEST_HEADER:
            raise tarfile.TarError(f"one of its headers has {self.size:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def _members(path: Path) -> Iterator[tuple[str, tarfile.TarInfo, IO[bytes] | None]]:
    """Each one's name below the top folder, and its content. The limits are checked before that is read."""
    size = 0
    with tarfile.open(path, tarinfo=_Member) as archive:
        for count, member in enumerate(archive, 1):
            full_name = member.name.removeprefix("./")
            name = full_name.partition("/")[2]
            require_within_limits(path.name, count, size := size + member.size)
            require_small_file(path.name, name, member.size)
            if member.isdir() and full_name == ".":
                continue
            if not (is_safe_path(full_name) and (name or member.isdir())):
                raise BadInput(f"{path.name} has a path outside its folder: {member.name}")
            if member.issym():
                yield name, member, io.BytesIO(os.fsencode(member.linkname))
            else:
                yield name, member, None if member.islnk() else archive.extractfile(member)


def _spooled(path: Path, spool: BinaryIO) -> dict[str, Piece]:
    files: dict[str, Piece] = {}
    for name, member, stream in _members(path):
        if member.islnk():
            original = member.linkname.removeprefix("./")
            if not is_safe_path(original) or not (file := files.get(original.partition("/")[2])):
                raise BadInput(f"{path.name} has a link to outside its folder: {name} -> {member.linkname}")
            files[name] = file
        elif stream:
            start, mode = spool.tell(), SYMLINK if member.issym() else EXECUTABLE if member.mode & 0o100 else REGULAR
            shutil.copyfileobj(stream, spool)
            files[name] = Piece(spool, start, spool.tell() - start, mode)
    return files


def read_sdist(path: Path, spool: BinaryIO) -> dict[str, Piece]:
    """The archive's files below its top folder. Their bytes go to `spool`, since a gigabyte may not fit into memory."""
    try:
        files = _spooled(path, spool)
    except (tarfile.TarError, EOFError, BadGzipFile, zlib.error, RecursionError) as error:
        raise BadInput(f"{path.name} is not a readable tar archive: {error}") from None
    require_within_limits(path.name, len(files), sum(file.size for file in files.values()))
    links = {name: os.fsdecode(b"".join(file.chunks())) for name, file in files.items() if file.mode == SYMLINK}
    require_contained(path.name, files, links)
    return files


def require_sound_wheel(name: str, wheel: ZipFile) -> int:
    """Returns the size that it unpacks to."""
    members = wheel.infolist()
    require_within_limits(name, len(members), size := sum(member.file_size for member in members), WHEEL_BYTES)
    links = [member for member in members if stat.S_ISLNK(member.external_attr >> 16)]
    if long := next((link for link in links if link.file_size > _LONGEST_LINK), None):
        raise TooLarge(f"{name} has a link that is longer than any path: {long.filename}")
    paths = [member.filename.removesuffix("/") for member in members]
    require_contained(name, paths, {link.filename: os.fsdecode(wheel.read(link)) for link in links})
    return size
