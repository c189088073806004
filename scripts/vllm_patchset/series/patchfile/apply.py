"""Applying a patch exactly or not at all."""

from dataclasses import replace

from vllm_patchset.series.patchfile.diffs import FileDiff
from vllm_patchset.series.patchfile.hunks import Hunk
from vllm_patchset.series.patchfile.locating import Locate, conflict, in_series
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.series.patchfile.text import Text
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.tree import REGULAR, File, Tree


def _with_crlf(hunk: Hunk) -> Hunk:
    def convert(block: tuple[bytes, ...]) -> tuple[bytes, ...]:
        return tuple(line if line.endswith(b"\r\n") else line.replace(b"\n", b"\r\n") for line in block)

    return replace(hunk, old=convert(hunk.old), new=convert(hunk.new))


def _new_content(diff: FileDiff, data: bytes, converted: bool, locate: Locate) -> bytes:
    if diff.binary:
        if (result := diff.binary.apply(data)) is None:
            raise conflict(diff.where, f"{diff.path} is not the binary file that it was made from")
        return result
    hunks = diff.hunks
    if converted and 0 < data.count(b"\r\n") == data.count(b"\n"):
        hunks = tuple(map(_with_crlf, hunks))
    text, done = Text(data, diff.path), 0
    output: list[bytes] = []
    for hunk in hunks:
        start = locate(hunk, text, diff.old or diff.path)
        if start < done:
            raise conflict(hunk.where, f"this hunk overlaps or precedes the one before it in {diff.path}")
        output += text.lines[done:start] + hunk.new
        done = start + len(hunk.old)
    return b"".join([*output, *text.lines[done:]])


def _source(diff: FileDiff, file: File | None, tree: Tree) -> File:
    if diff.old is None or (file is None and diff.may_create):
        return File(b"", REGULAR)
    if file is None:
        _require_free_path(diff, diff.old, tree)
        raise conflict(diff.where, f"{diff.old} does not exist")
    return file


def _require_free_path(diff: FileDiff, path: str, tree: Tree) -> None:
    if obstacle := tree.obstacle(path):
        raise BadInput(f"{diff.where}: {path} cannot be a file, since {obstacle} is a file or a symlink.")


def apply_patch(patch: Patch, tree: Tree, locate: Locate = in_series) -> dict[str, File | None]:
    """Apply `patch` to `tree` and return what it changed. After an error, `tree` is not to be used."""
    # As in git, a rename or a copy reads the file as it was before the whole patch.
    before = {diff.old: tree.get(diff.old) for diff in patch.diffs if diff.old}
    changes: dict[str, File | None] = {
        diff.old: None for diff in patch.diffs if diff.old and diff.old != diff.new and not diff.is_copy
    }
    tree.update(changes)
    for diff in patch.diffs:
        in_place = diff.old == diff.new
        source = _source(diff, tree.get(diff.path) if in_place else before.get(diff.old or ""), tree)
        data = _new_content(diff, source.data, patch.converted, locate)
        if diff.new is None:
            if data:
                raise conflict(diff.where, f"{diff.old} has more in it than the patch deletes")
            continue
        if not (in_place and tree.get(diff.new)):
            if tree.get(diff.new):
                raise conflict(diff.where, f"{diff.new} already exists")
            _require_free_path(diff, diff.new, tree)
        changes[diff.new] = File(data, diff.mode or source.mode)
        tree.update({diff.new: changes[diff.new]})
    return changes
