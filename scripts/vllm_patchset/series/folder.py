"""`series`: the names of a pin's patches, in order."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from vllm_patchset.series.patchfile.reader import Patch, read_patches
from vllm_patchset.series.patchfile.size import Size
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import read_text
from vllm_patchset.system.storage import update_folder

PIN_FILES = ("pin.toml", "series", "budgets.toml", "reach.toml", "requirements.txt")
"""What else a pin's folder holds, now or later."""
_NAME = re.compile(r"[^\s/\\\0]+")


def name_in(line: str) -> str:
    """What a line of `series` holds besides its comment."""
    return re.sub(r"(^|\s)#.*", "", line).strip()


def read_names(folder: Path) -> list[str]:
    path = folder / "series"
    # A comment must end at any line ending, a lone CR too, or it would swallow the names after it.
    lines, names = read_text(path).splitlines(), []
    like_comments = [file.name for file in folder.glob("#?*")]
    for number, line in enumerate(lines, 1):
        for hidden in like_comments:
            if re.match(rf"\s*{re.escape(hidden)}(\s|$)", line):
                raise BadInput(
                    f"{path}:{number}: {hidden} is a file here, but reads as a comment. Rename it in both places."
                )
        if name := name_in(line):
            if not _NAME.fullmatch(name):
                raise BadInput(f"{path}:{number}: {name!r} must be one file name, without folder or options.")
            names.append(name)
    return names


def require_listable(folder: Path, names: Iterable[str]) -> None:
    """Refuse a new name that `series` would not give back as it was written."""
    listed = read_names(folder)
    for name in names:
        is_plain = _NAME.fullmatch(name) and name.isprintable() and name not in (".", "..")
        if name not in listed and not (is_plain and name_in(name) == name):
            raise BadInput(
                f"{name!r} cannot name a patch: {folder / 'series'} takes plain file names, and reads one that starts "
                f"with # as a comment. Use another, such as {free_name(name.removesuffix('.patch'), set(listed))}."
            )


def unlisted(folder: Path) -> list[Path]:
    """The patches that lie in the folder and are not in `series`."""
    names = read_names(folder)
    return sorted(path for path in folder.iterdir() if path.suffix in (".patch", ".diff") and path.name not in names)


def read_member(path: Path, earlier: Sequence[Patch] = ()) -> Patch:
    """The one patch that a file in the series holds. It must fit into memory beside the `earlier` ones."""
    if not path.exists():
        raise BadInput(f"{path.parent / 'series'} names {path.name}, which does not exist.")
    patches = read_patches(path)
    if len(patches) > 1:
        raise BadInput(f"{path} is a mailbox of {len(patches)} patches; a file in the series holds one.")
    Size.total(each.size for each in (*earlier, *patches)).require_allowed(
        f"With {path.name}, {path.parent / 'series'}"
    )
    return patches[0]


def read_series(folder: Path) -> list[Patch]:
    names = read_names(folder)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BadInput(f"{folder / 'series'} names {', '.join(repeated)} more than once.")
    patches: list[Patch] = []
    for name in names:
        patches.append(read_member(folder / name, patches))
    return patches


def read_files(folder: Path) -> dict[str, bytes]:
    """The bytes of each patch that is listed and exists, in order."""
    paths = {name: folder / name for name in read_names(folder) if (folder / name).is_file()}
    Size(sum(path.stat().st_size for path in paths.values())).require_allowed(folder / "series")
    return {name: path.read_bytes() for name, path in paths.items()}


def fingerprint(folder: Path) -> str:
    digests = [(name, hashlib.sha256(data).hexdigest()) for name, data in read_files(folder).items()]
    return hashlib.sha256(repr(digests).encode()).hexdigest()


def reordered(text: str, names: list[str]) -> str:
    """`series` with these names. The opening comments stay on top; any other goes with the name below it."""
    lines = text.splitlines()
    top = next((index for index, line in enumerate(lines) if name_in(line)), len(lines))
    blocks: dict[str, list[str]] = {}
    pending: list[str] = []
    for line in lines[top:]:
        if not (name := name_in(line)):
            pending.append(line)
        elif name in names:
            blocks[name], pending = [*pending, line], []
    body = [line for name in names for line in blocks.get(name, [name])]
    return "".join(f"{line}\n" for line in (*lines[:top], *body, *pending))


def write_series(folder: Path, files: Mapping[str, bytes]) -> None:
    """Make `files` the series, all at once, touching only what differs."""
    require_listable(folder, files)
    Size.total(Size(len(data), data.count(b"\n")) for data in files.values()).require_allowed("The new series")
    names, before = read_names(folder), read_files(folder)
    edits: dict[str, bytes | None] = {name: data for name, data in files.items() if before.get(name) != data}
    if names != list(files):
        edits["series"] = reordered(read_text(folder / "series"), list(files)).encode()
    if edits := edits | dict.fromkeys(before.keys() - files.keys()):
        update_folder(folder, edits)


def free_name(wanted: str, taken: set[str]) -> str:
    """A patch's file name, made from a subject or another file's stem."""
    stem = re.sub(r"[^\w.-]+", "-", wanted).strip(".-")[:60].rstrip(".-") or "change"
    names = (f"{stem}{f'-{number}' * (number > 1)}.patch" for number in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)
