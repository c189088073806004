"""Updating one pin's series. Each patch is carried from the tree that it was made on to the one now before it."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from vllm_patchset.checkout.export import gives
from vllm_patchset.checkout.history import patch_text
from vllm_patchset.merge.files import merge_file
from vllm_patchset.merge.textual import Sides, line_length, merge_text
from vllm_patchset.series.origin import content
from vllm_patchset.series.patchfile.apply import apply_patch
from vllm_patchset.series.patchfile.message import Message
from vllm_patchset.series.patchfile.reader import Patch, parse_patches
from vllm_patchset.series.replay import Replay
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Changes, Commit, File, Tree, write_commits
from vllm_patchset.update.plan import Plan


class _Overlap(Exception):
    """Two changes to this place do not merge."""


@dataclass(frozen=True)
class _Made:
    """A patch, on the tree that precedes it in its own series."""

    patch: Patch
    data: bytes
    before: Tree
    changes: Changes

    @property
    def after(self) -> Tree:
        (tree := self.before.copy()).update(self.changes)
        return tree


def _made(series: Replay, data: Mapping[str, bytes]) -> dict[str, _Made]:
    tree, found = series.start(0).tree, {}
    for step in series.steps:
        found[step.patch.name] = _Made(step.patch, data[step.patch.name], tree.copy(), step.changes)
        tree.update(step.changes)
    return found


def _carried(before: Tree, changes: Changes, onto: Tree) -> dict[str, File | None]:
    carried: dict[str, File | None] = {}
    for path, file in changes.items():
        base, there = before.get(path), onto.get(path)
        if there in (base, file):
            carried[path] = file
        elif file == base:
            continue
        elif base and file and there:
            if (result := merge_file(path, Sides(base.data, file.data, there.data), line_length(onto))).objections:
                raise _Overlap(path)
            carried[path] = File(result.data, there.mode if file.mode == base.mode else file.mode)
        else:
            raise _Overlap(path)
    return carried


def _text(message: Message, before: Tree, changes: Changes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository.create(Path(folder), bare=True)
        start = {path: file for path in changes if (file := before.get(path))}
        commit = write_commits(repository, "refs/heads/patch", [Commit(b"", start), Commit(b"", changes)])
        return patch_text(repository, commit, replace(message, author=message.author or Commit.author))


def _merged_message(base: Message, theirs: Message, ours: Message) -> Message:
    """Trailers stand line upon line, where a merge of text would take neighbours for rivals."""
    sides = (f"{each.subject}\n{each.body}\n".replace("\n", "\n\n\n").encode() for each in (base, theirs, ours))
    text, is_clean = merge_text(Sides(*sides))
    if not is_clean:
        raise _Overlap("its message")
    subject, _, body = text.decode().replace("\n\n\n", "\n").partition("\n")
    return replace(ours, subject=subject, body=body.strip("\n"))


def taken_patch(plan: Plan, path: str, theirs: Patch) -> Patch | None:
    """The tool's patch that the team's stems from. On a pin that it has rebased to, that is another pin's."""
    paths = [path] if path in plan.base else [each for each in plan.base if Path(each).name == theirs.name]
    known = [parse_patches(content(plan.base, each), Path(each))[0] for each in sorted(paths)]
    return next((each for each in known if each.edits == theirs.edits), known[-1] if known else None)


def _own_edits(taken: Patch, theirs: _Made) -> tuple[Tree, Changes]:
    """What the team has changed in the tool's patch, with the tree that the tool's alone gave."""
    try:
        paths = [*apply_patch(taken, unedited := theirs.before.copy()), *theirs.changes]
    except CheckFailed:
        if taken.edits != theirs.patch.edits:
            raise _Overlap("its lines") from None
        return theirs.after, {}
    after = theirs.after
    return unedited, {path: after.get(path) for path in paths if after.get(path) != unedited.get(path)}


class Carrier:
    def __init__(self, plan: Plan, folder: str, theirs: Replay, ours: Replay) -> None:
        self._plan, self._folder = plan, folder
        self._theirs = _made(theirs, {each.patch.name: each.patch.path.read_bytes() for each in theirs.steps})
        self._ours = _made(ours, {each.patch.name: plan.new[f"{folder}/{each.patch.name}"].data for each in ours.steps})
        self._tree = theirs.start(0).tree

    def is_edited(self, name: str) -> bool:
        theirs = self._theirs[name]
        taken = taken_patch(self._plan, f"{self._folder}/{name}", theirs.patch)
        try:
            return taken is None or bool(_own_edits(taken, theirs)[1])
        except _Overlap:
            return True

    def _revised(self, path: str, ours: _Made, theirs: _Made | None) -> tuple[Message, Changes]:
        changes = _carried(ours.before, ours.changes, self._tree)
        if theirs is None or theirs.data == ours.data or self._plan.is_named(path, self._plan.replacing):
            return ours.patch.message, changes
        if (taken := taken_patch(self._plan, path, theirs.patch)) is None:
            raise _Overlap("all of it")
        (revised := self._tree.copy()).update(changes)
        changes |= _carried(*_own_edits(taken, theirs), revised)
        return _merged_message(taken.message, theirs.patch.message, ours.patch.message), changes

    def _carry(self, name: str, is_revised: bool) -> bytes:
        theirs = self._theirs.get(name)
        if is_revised:
            source = self._ours[name]
            message, changes = self._revised(f"{self._folder}/{name}", source, theirs)
        else:
            source = self._theirs[name]
            message, changes = source.patch.message, _carried(source.before, source.changes, self._tree)
        changes = {path: file for path, file in changes.items() if file != self._tree.get(path)}
        if not changes:
            raise _Overlap("all of it")
        is_intact = message == source.patch.message and gives(source.patch, self._tree, changes)
        data = (
            source.data if is_intact else _text(replace(message, subject=message.subject or name), self._tree, changes)
        )
        self._tree.update(changes)
        return data

    def carry(self, names: Sequence[str], revised: Sequence[str]) -> dict[str, bytes] | None:
        """The new series, in which the `revised` patches are the tool's. None after a conflict."""
        files = {}
        for name in names:
            try:
                files[name] = self._carry(name, name in revised)
            except _Overlap as place:
                path = f"{self._folder}/{name}"
                if (name in revised and name in self._theirs and self.is_edited(name)) or str(place) == "its message":
                    remedy = f"Pass `--replace {name}` to give up your edits, or move them to a patch of your own."
                    self._plan.conflict(path, f"your edits and the tool's revision both change {place}", remedy)
                else:
                    remedy = "Take your patch to that out of `series`, update, and then `import` it again."
                    self._plan.conflict(path, f"it and a patch before it both change {place}", remedy)
                return None
        return files
