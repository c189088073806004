"""Reading one file's diff: its names, modes and content."""

import os
import re
from dataclasses import dataclass

from vllm_patchset.series.patchfile.binary import Binary, read_binary
from vllm_patchset.series.patchfile.hunks import REMEDY, Hunk, read_hunks
from vllm_patchset.series.patchfile.lines import Lines
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.tree import EXECUTABLE, REGULAR, SYMLINK, is_safe_path

_EXTENDED_HEADER = re.compile(
    rb"(old mode|new mode|new file mode|deleted file mode|(?:rename|copy) (?:from|to)"
    rb"|(?:dis)?similarity index|index) (.*)\n"
)
_ESCAPES = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))
_EMPTY_BLOB = "e69de29"


@dataclass(frozen=True)
class FileDiff:
    where: str
    old: str | None
    """None for a new file."""
    new: str | None
    """None for a deleted file."""
    hunks: tuple[Hunk, ...] = ()
    binary: Binary | None = None
    mode: int | None = None
    is_copy: bool = False
    names: tuple[str, ...] = ()
    """The file's names as written, prefixes and all. If they stand for no one path, `old` and `new` are empty."""
    lacks_data: bool = False
    """Whether it only says that a binary file differs, as GitHub's diffs do. It cannot be applied."""

    @property
    def path(self) -> str:
        return self.new or self.old or ""

    @property
    def paths(self) -> list[str]:
        """The old one first. They differ if the file is renamed or copied."""
        return [path for path in (self.old, self.new) if path]

    @property
    def may_create(self) -> bool:
        """Not every tool marks a new file with /dev/null: a hunk that starts from nothing says the same."""
        from_nothing = [(hunk.start, hunk.old) for hunk in self.hunks] == [(0, ())]
        return self.old is None or (self.old == self.new and from_nothing)


def _unquote(name: bytes) -> str:
    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 8) if len(code) == 3 else _ESCAPES.get(code[0], code[0])])

    if name.startswith(b'"') and name.endswith(b'"'):
        name = re.sub(rb"\\([0-3][0-7]{2}|.)", unescape, name[1:-1])
    return os.fsdecode(name)


def _without_prefixes(old: str, new: str) -> str | None:
    """The one path that both names stand for, whether they carry `a/` and `b/`, other prefixes or none."""
    old, new = old.removeprefix("./"), new.removeprefix("./")
    if old == new:
        return old
    old_rest, new_rest = old.partition("/")[2], new.partition("/")[2]
    return old_rest if old_rest and old_rest == new_rest else None


def _git_path(names: bytes) -> str | None:
    """The path in `diff --git OLD NEW`. It may hold spaces, so try each as the divider."""
    dividers = (space.start() for space in re.finditer(b" ", names[:10_000]))
    paths = (_without_prefixes(_unquote(names[:at]), _unquote(names[at + 1 :])) for at in dividers)
    return next(filter(None, paths), None)


def _side(line: bytes) -> tuple[str, bool]:
    """The name on a `---` or `+++` line, and whether the file exists on that side."""
    name, _, stamp = line[4:].rstrip(b"\r\n").partition(b"\t")
    # `diff -N` dates a missing file at the epoch, in local time.
    missing = name == b"/dev/null" or re.match(rb"(1970-01-01|1969-12-31) \d\d:\d\d:00", stamp)
    return _unquote(name), not missing


def _plain_path(old: str, new: str) -> str | None:
    if old == "/dev/null":
        return new.removeprefix("b/")
    if new == "/dev/null":
        return old.removeprefix("a/")
    shorter, longer = sorted((old.removeprefix("./"), new.removeprefix("./")), key=len)
    return _without_prefixes(old, new) or (shorter if longer.startswith(shorter) else None)  # x.orig and x


def read_diff(lines: Lines) -> FileDiff:
    """Read from a `diff --git` or `---` line to the end of that file's diff."""
    where = lines.where
    path = None
    headers: dict[str, str] = {}
    if lines.peek().startswith(b"diff --git "):
        path = _git_path(lines.take().removeprefix(b"diff --git ").rstrip(b"\n"))
        while header := _EXTENDED_HEADER.fullmatch(lines.peek()):
            headers[header[1].decode().replace("copy ", "rename ")] = _unquote(header[2])
            if header[1].startswith(b"copy"):
                headers["copy"] = ""
            lines.take()
    was_there, stays = "new file mode" not in headers, "deleted file mode" not in headers
    hunks: tuple[Hunk, ...] = ()
    binary, lacks_data = None, False
    names: tuple[str, ...] = ()
    if lines.at_file_names():
        (old_name, was_there), (new_name, stays) = _side(lines.take()), _side(lines.take())
        path = path or _plain_path(old_name, new_name)
        names = tuple(name for name in (old_name, new_name) if name != "/dev/null")
        hunks = read_hunks(lines)
    elif lines.peek() == b"GIT binary patch\n":
        binary = read_binary(lines, headers.get("index", ""))
    elif lines.peek().startswith(b"Binary files "):
        lacks_data = bool(lines.take())
    elif not _needs_no_content(headers) or lines.peek().startswith(b"--- "):
        raise lines.error(f"the diff at {where} is cut off in its header. {REMEDY}")

    old, new = headers.get("rename from", path or ""), headers.get("rename to", path or "")
    if not (was_there or stays):
        raise BadInput(f"{where}: cannot tell which file this diff changes. {REMEDY}")
    mode = headers.get("new mode", headers.get("new file mode"))
    if mode not in (None, *(f"{known:o}" for known in (REGULAR, EXECUTABLE, SYMLINK))):
        raise BadInput(f"{where}: mode {mode} is not that of a file or a link.")
    return FileDiff(
        where,
        old if was_there else None,
        new if stays else None,
        hunks,
        binary,
        mode=int(mode, 8) if mode else None,
        is_copy="copy" in headers,
        names=names if old == new else (),
        lacks_data=lacks_data,
    )


def require_data(diff: FileDiff, advice: str = "") -> None:
    if diff.lacks_data:
        remedy = f"Make it again with `git diff --binary`{advice}."
        raise BadInput(f"{diff.where}: the diff of the binary file {diff.path} has no data. {remedy}")


def require_paths(diff: FileDiff) -> None:
    """Refuse a diff that names no file, or one outside the tree."""
    for path in (diff.old, diff.new):
        if path == "":
            raise BadInput(f"{diff.where}: cannot tell which file this diff changes. {REMEDY}")
        if path and not is_safe_path(path):
            raise BadInput(f"{diff.where}: the path {path!r} is outside the tree or inside .git.")


def _needs_no_content(headers: dict[str, str]) -> bool:
    """Whether the headers are a whole change: an empty file comes or goes, a mode changes, a file moves."""
    if "index" in headers:
        old, _, new = headers["index"].partition("..")
        created, deleted = "new file mode" in headers, "deleted file mode" in headers
        return (created and new.startswith(_EMPTY_BLOB)) or (deleted and old.startswith(_EMPTY_BLOB))
    if "similarity index" in headers:
        return headers["similarity index"] == "100%" and "rename to" in headers
    return "new mode" in headers
