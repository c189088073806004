"""Finding where an outside diff belongs in upstream's tree.

People make diffs inside the installed package, or against a copy of it, so the paths may lack folders or have too
many. A patch is moved as a whole, and only if there is just one place for it.
"""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePosixPath

from vllm_patchset.series.patchfile.apply import apply_patch
from vllm_patchset.series.patchfile.diffs import FileDiff, require_paths
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.system.errors import BadInput, CheckFailed, PatchsetError
from vllm_patchset.system.tree import Tree, is_safe_path, parents

PACKAGE = "vllm/"
_TOP = ""
# Not every name that begins alike: vllm_ascend, say, is another package.
_COPY = re.compile(r"vllm(\..*|[_-](orig|original|old|new|bak|backup|copy|stock|patched|modified|main|v?\d.*))?")
_SDIST = re.compile(r"vllm-\d[\d.]*((rc|post|dev)\d+)?")
_ADVICE = "Name the folder that its paths start from: `--directory vllm`, say, or `--directory .` for the top."
_MOST_SHOWN = 4


def folder_named(text: str) -> str:
    """`--directory` as a prefix for paths."""
    path = str(PurePosixPath(text))
    if path != "." and not is_safe_path(path):
        raise BadInput(f"--directory {text}: name a folder of vLLM's source from its top, such as vllm or vllm/v1.")
    return _TOP if path == "." else f"{path}/"


def _below_copy(name: str) -> str | None:
    """What follows the folder in `name` that is the package, or else a copy of it or of the whole source."""
    *folders, file = name.split("/")
    exact = [number for number, folder in enumerate(folders) if folder == "vllm"]
    found = exact or [number for number, folder in enumerate(folders) if _COPY.fullmatch(folder)]
    if not found or ".." in folders[found[-1] :]:
        return None
    above, rest = folders[found[-1] - 1] if found[-1] else "", "/".join([*folders[found[-1] + 1 :], file])
    return PACKAGE + rest if above in ("site-packages", "dist-packages") or _COPY.fullmatch(above) else rest


def _one_file(names: tuple[str, ...]) -> list[str]:
    """The names without a backup's suffix. Empty if they are those of two different files."""
    files = [name.rpartition("/")[2] for name in names]
    file = min(files, key=len, default="")
    if not file or not all(re.fullmatch(r"([.~_-].*)?", other.removeprefix(file)) for other in files):
        return []
    return [name.removesuffix(own) + file for name, own in zip(names, files, strict=True)]


def _common_end(one: str, other: str) -> str:
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return "/".join(reversed([part for part, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]))


def _shortened(diff: FileDiff, tops: set[str]) -> FileDiff:
    """`diff` without the folders that only its author's machine has."""
    is_in_tree = diff.path.partition("/")[0] in tops and not diff.path.startswith(PACKAGE * 2)
    is_installed = any("-packages/vllm" in name for name in diff.names)
    names = _one_file(diff.names or (diff.path,))
    if (is_in_tree and not is_installed) or not names or all(".." in name.split("/") for name in names):
        return diff
    if diff.old and diff.new and diff.old != diff.new:
        return replace(diff, old=_below_copy(diff.old) or diff.old, new=_below_copy(diff.new) or diff.new)
    if below := set(filter(None, map(_below_copy, names))):
        agree = len({path.removeprefix(PACKAGE) for path in below}) == 1
        path = max(below, key=len) if agree else diff.path
    else:
        path = diff.path or _common_end(names[0], names[-1])
    return replace(diff, old=None if diff.old is None else path, new=None if diff.new is None else path)


def _moved(patch: Patch, folder: str) -> Patch:
    def move(path: str | None) -> str | None:
        is_there = path is None or (path.startswith(PACKAGE) and folder.startswith(PACKAGE))
        return path if is_there else f"{folder}{path}"

    return replace(patch, diffs=tuple(replace(diff, old=move(diff.old), new=move(diff.new)) for diff in patch.diffs))


def _applies(patch: Patch, tree: Tree) -> bool:
    with suppress(PatchsetError):
        apply_patch(patch, tree.copy())
        return True
    return False


def _several(patch: Patch, path: str, folders: list[str], verb: str) -> BadInput:
    places = ", ".join(folder + path for folder in folders[:_MOST_SHOWN]) + (", ..." if folders[_MOST_SHOWN:] else "")
    return BadInput(f"{patch.diffs[0].where}: {path} {verb} {places}. {_ADVICE}")


def _by_changed_files(patch: Patch, changed: list[str], tree: Tree) -> str:
    """The folder below which the patch finds its files, and applies to them."""
    paths = set(tree.paths())
    if any(path.startswith(PACKAGE) and path in paths for path in changed):
        return _TOP
    inside = (path for path in paths if path.startswith(PACKAGE) and path.endswith(f"/{changed[0]}"))
    folders = sorted(path.removesuffix(changed[0]) for path in {*inside, *paths & {changed[0]}})
    if any(_below_copy(name) for diff in patch.diffs for name in diff.names):  # It was not made further down.
        folders = [folder for folder in folders if folder in (_TOP, PACKAGE)]
    fitting = [folder for folder in folders if _applies(_moved(patch, folder), tree)]
    if len(fitting) > 1:
        raise _several(patch, changed[0], fitting, "fits as each of")
    # If it applies nowhere, applying it in the likeliest place says why.
    if likely := fitting or [folder for folder in folders if folder in (_TOP, PACKAGE) or len(folders) == 1]:
        return likely[0]
    if folders:
        raise _several(patch, changed[0], folders, "does not apply to any of")
    try:
        apply_patch(patch, tree.copy())
    except CheckFailed as error:
        if not any(diff.path.startswith(PACKAGE) for diff in patch.diffs):
            raise CheckFailed(f"{error}\nNor is it anywhere in {PACKAGE}. {_ADVICE}") from None
    return _TOP


def _by_new_files(patch: Patch, tree: Tree) -> str:
    """With nothing but new files, their folders are all there is to go by."""
    paths = [diff.path for diff in patch.diffs]
    if any(path.startswith(PACKAGE) for path in paths):
        return _TOP
    known = {folder for path in tree.paths() for folder in parents(path)}
    starts = {path.partition("/")[0] for path in paths if "/" in path}
    counts = {folder: sum(folder + start in known for start in starts) for folder in (_TOP, PACKAGE)}
    if counts[_TOP] != counts[PACKAGE]:
        return max(counts, key=counts.__getitem__)
    folders = {folder for diff in patch.diffs for name in diff.names for folder in name.split("/")[:-1]}
    if not counts[_TOP] and any(map(_COPY.fullmatch, folders)) and not any(map(_SDIST.fullmatch, folders)):
        return PACKAGE
    with suppress(CheckFailed):  # A path that can be no file anywhere is the greater fault.
        apply_patch(patch, tree.copy())
    raise _several(patch, paths[0], [_TOP, PACKAGE], "is new, and could be meant as either of")


def place(patch: Patch, tree: Tree, folder: str | None = None) -> Patch:
    """`patch` with its paths as `tree` has them: below `folder`, or else in the one place where they fit."""
    tops = {path.partition("/")[0] for path in tree.paths()}
    short = replace(patch, diffs=tuple(_shortened(diff, tops) for diff in patch.diffs))
    for diff in short.diffs:
        require_paths(diff)
    is_asked = folder is not None
    if folder is None:
        made = {diff.new for diff in short.diffs if diff.may_create}
        changed = [diff.old for diff in short.diffs if diff.old and diff.old not in made]
        folder = _by_changed_files(short, changed, tree) if changed else _by_new_files(short, tree)
    placed, warnings = _moved(short, folder), list(patch.warnings)
    for written, diff in zip(patch.diffs, placed.diffs, strict=True):
        if diff.new and not diff.new.startswith(PACKAGE) and not tree.get(diff.new):
            warnings.append(f"{diff.where}: the new file {diff.new} lies outside the package, {PACKAGE}.")
        elif written.path != diff.path and not is_asked:
            warnings.append(f"{diff.where}: {written.path or written.names[-1]} is taken to be {diff.path}.")
    return replace(placed, warnings=tuple(warnings))
