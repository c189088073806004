"""A source tree as a value: a git commit with changes laid over it in memory."""

import copy
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO

from vllm_patchset.system.errors import TooLarge
from vllm_patchset.system.git import IDENTITY, Repository

REGULAR, EXECUTABLE, SYMLINK = 0o100644, 0o100755, 0o120000
CHANGED_BYTES = 200_000_000
_CHUNK = 1 << 20


@dataclass(frozen=True)
class File:
    data: bytes
    mode: int = REGULAR


Changes = Mapping[str, File | None]
"""New contents by path; None deletes."""


def is_safe_path(path: str) -> bool:
    """Whether `path` stays inside a tree and out of its `.git`."""
    parts = path.split("/")
    return len(path) < 4096 and "\0" not in path and not any(part.lower() in ("", ".", "..", ".git") for part in parts)


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


class Tree:
    def __init__(self, repository: Repository, commit: str) -> None:
        self._repository = repository
        self._blobs: dict[str, tuple[int, str]] = {}
        self._originals: dict[str, File] = {}
        self._changes: dict[str, File | None] = {}
        self._written = 0
        """The bytes of all versions of the changed files. Callers keep each patch's."""
        for row in repository.run("ls-tree", "-rz", commit).split(b"\0")[:-1]:
            about, path = row.split(b"\t", 1)
            mode, kind, blob = about.decode().split()
            if kind == "blob":
                self._blobs[os.fsdecode(path)] = int(mode, 8), blob
        self._folders = {folder for path in self._blobs for folder in parents(path)}
        """Every path that is or was a folder."""

    def original(self, path: str) -> File | None:
        """The file as the commit has it."""
        if path in self._blobs and path not in self._originals:
            mode, blob = self._blobs[path]
            self._originals[path] = File(self._repository.blob(blob), mode)
        return self._originals.get(path)

    def get(self, path: str) -> File | None:
        return self._changes[path] if path in self._changes else self.original(path)

    def paths(self) -> list[str]:
        return [path for path, there in (self._blobs | self._changes).items() if there]

    def update(self, changes: Changes) -> None:
        for path, file in changes.items():
            self._written += len(file.data) if file else 0
            if self._written > CHANGED_BYTES:
                raise TooLarge(
                    f"At {path}, the changed files pass the limit of {CHANGED_BYTES / 1e6:.0f} MB. Each counts once "
                    "for every patch that changes it."
                )
        self._changes.update(changes)
        self._folders.update(folder for path in changes for folder in parents(path))

    def changes(self) -> dict[str, File | None]:
        """What differs from the commit, sorted by path."""
        return {path: file for path, file in sorted(self._changes.items()) if file != self.original(path)}

    def copy(self) -> "Tree":
        twin = copy.copy(self)
        twin._changes = dict(self._changes)
        return twin

    def obstacle(self, path: str) -> str | None:
        """The file or link that stands where `path` needs a folder, or a file inside the folder `path`."""
        inside = [other for other in self.paths() if other.startswith(path + "/")] if path in self._folders else []
        return next(filter(self.get, (*parents(path), *inside)), None)


@dataclass(frozen=True)
class Commit:
    message: bytes
    changes: "Mapping[str, File | Piece | None]"
    author: str = IDENTITY
    date: str = "946684800 +0000"
    """Seconds since 1970 and the zone, as git stores them."""


@dataclass(frozen=True)
class Piece:
    """A file that lies in a larger one, at `start`."""

    holder: BinaryIO
    start: int
    size: int
    mode: int = REGULAR

    def chunks(self) -> Iterator[bytes]:
        self.holder.seek(self.start)
        for done in range(0, self.size, _CHUNK):
            yield self.holder.read(min(_CHUNK, self.size - done))


def _entries(files: Mapping[str, File | Piece | None]) -> Iterator[bytes]:
    # Deletions go first, so that a file can take the place of a folder.
    for path, file in sorted(files.items(), key=lambda change: change[1] is not None):
        quoted = re.sub(rb'["\\\n]', lambda match: b"\\%03o" % match[0][0], os.fsencode(path))
        if file is None:
            yield b'D "%s"\n' % quoted
            continue
        size, chunks = (len(file.data), [file.data]) if isinstance(file, File) else (file.size, file.chunks())
        yield b'M %o inline "%s"\ndata %d\n' % (file.mode, quoted, size)
        yield from chunks
        yield b"\n"


def _stream(ref: str, commits: Iterable[Commit], parent: str | None) -> Iterator[bytes]:
    yield f"reset {ref}\n".encode() + (f"from {parent}\n".encode() if parent else b"")
    for commit in commits:
        header = f"commit {ref}\nauthor {commit.author} {commit.date}\ncommitter {IDENTITY} {commit.date}\n"
        yield os.fsencode(header) + b"data %d\n%s\n" % (len(commit.message), commit.message)
        yield from _entries(commit.changes)
    yield b"done\n"


def write_commits(repository: Repository, ref: str, commits: Iterable[Commit], parent: str | None = None) -> str:
    """Point `ref` at `commits`, stacked on `parent`. The same input always gives the same id.

    fast-import takes the bytes as they are, where `git add` would obey upstream's .gitignore.
    """
    options = "--quiet", "--force", "--done", "--big-file-threshold=16m"  # Larger files are not held in git's memory.
    repository.run("fast-import", *options, stdin=_stream(ref, commits, parent))
    return repository.text("rev-parse", ref)


def commit_tree(repository: Repository, tree: str, message: str, parent: str | None = None) -> str:
    """A commit of a tree that git has already. No ref points at it yet."""
    person, above = f"{IDENTITY} {Commit.date}", f"parent {parent}\n" if parent else ""
    text = f"tree {tree}\n{above}author {person}\ncommitter {person}\n\n{message}"
    return repository.run("hash-object", "-w", "-t", "commit", "--stdin", stdin=text.encode()).decode().strip()
