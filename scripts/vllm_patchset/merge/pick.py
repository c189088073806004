"""Cherry-picking one commit of the old pin onto the new upstream, file by file."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property

from vllm_patchset.checkout.history import changes_of
from vllm_patchset.merge.files import ALL_DROPPED, merge_file
from vllm_patchset.merge.inheritance import Inheritance
from vllm_patchset.merge.modules import broken_imports, file_of, namesake
from vllm_patchset.merge.moves import Move, Moves
from vllm_patchset.merge.scopes import MODULE, changed, scopes_of
from vllm_patchset.merge.textual import Sides, line_length
from vllm_patchset.system.git import Repository
from vllm_patchset.system.python_source import syntax_error
from vllm_patchset.system.tree import File, Tree

_MOST_HINTS = 3


def has_markers(file: File | None) -> bool:
    return bool(file and re.search(rb"^(<{7}|>{7}) ", file.data, re.MULTILINE))


@dataclass(frozen=True)
class Unmerged:
    stages: tuple[File | None, File | None, File | None]
    """As git's index has them: base, upstream, patched."""
    working: File | None

    @property
    def has_markers(self) -> bool:
        return self.working not in self.stages and has_markers(self.working)


@dataclass
class Picked:
    changes: dict[str, File | None] = field(default_factory=dict)
    unmerged: dict[str, Unmerged] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    reformatted: bool = False
    dropped: list[str] = field(default_factory=list)
    """Those of the notes that name a change which upstream already has."""
    paths: dict[str, str] = field(default_factory=dict)
    """Where each of the commit's files is now."""

    def note(self, text: str, *, is_drop: bool = False) -> None:
        self.notes.append(text)
        if is_drop:
            self.dropped.append(text)


def _at(path: str, function: str) -> str:
    return f"{path}, {function}" if function else path


@dataclass(frozen=True)
class Picker:
    repository: Repository
    old_upstream: str
    new_upstream: str

    @cached_property
    def _moves(self) -> Moves:
        return Moves(self.repository, self.old_upstream, self.new_upstream)

    def _grep(self, *options: str) -> list[str]:
        found = self.repository.attempt("grep", "-lzI", *options, self.new_upstream).stdout
        return [os.fsdecode(each).partition(":")[2] for each in found.split(b"\0")[:-1]]

    def _files_with(self, one: str, other: str) -> list[str]:
        return self._grep("--all-match", "-wF", "-e", one, "-e", other)

    def _whereabouts(self, function: str, path: str) -> str:
        name = function.rpartition(".")[2]
        if name.startswith("__"):  # Every class has these; look for the class.
            name = function.split(".")[-2] if "." in function else name
        pattern = rf"^[[:space:]]*(async def|def|class) {re.escape(name)}[(:[]"
        paths = self._grep("-E", pattern)
        paths.sort(key=lambda other: -SequenceMatcher(None, other, path).ratio())
        more = f" or {len(paths) - _MOST_HINTS} more" * (len(paths) > _MOST_HINTS)
        return f"; `{name}` may have moved to {', '.join(paths[:_MOST_HINTS])}{more}" if paths else ""

    def _file_is_gone(self, path: str, base: File, patched: File) -> list[str]:
        is_python = path.endswith(".py") and not (syntax_error(base.data) or syntax_error(patched.data))
        old = scopes_of(base.data) if is_python else {}
        functions = [name for name in changed(old, scopes_of(patched.data)) if name in old] if is_python else []
        gone = [
            f"{path}, {name}: the file is gone{self._whereabouts(name, path)}" for name in functions if name != MODULE
        ]
        return gone or [f"{path}: the file is gone"]

    def _merge(self, picked: Picked, path: str, base: File | None, patched: File, onto: Tree) -> tuple[File, list[str]]:
        """The file to work on, and its conflicts."""
        upstream = onto.get(path) or File(b"")
        merged = merge_file(path, Sides(base.data if base else b"", patched.data, upstream.data), line_length(onto))
        picked.reformatted |= merged.reformatted
        for remark in merged.remarks:
            picked.note(f"{_at(path, remark.function)}: {remark.text}", is_drop=remark.is_drop)
        if base and base.mode != patched.mode == upstream.mode:
            picked.note(f"{path}: dropped its change of mode, which upstream already has", is_drop=True)
        conflicts = [
            f"{_at(path, each.function)}: {each.why}{self._whereabouts(each.function, path) if each.is_gone else ''}"
            for each in merged.objections
        ]
        return File(merged.data, upstream.mode if base and base.mode == patched.mode else patched.mode), conflicts

    def _pick_file(self, picked: Picked, move: Move, base: File | None, patched: File | None, onto: Tree) -> None:
        path, upstream = move.path, onto.get(move.path)
        conflicts, working = [], upstream
        if upstream == patched:
            picked.note(f"{path}: {ALL_DROPPED.text}", is_drop=True)
        elif move.doubt and not base:
            conflicts, working = [f"{path}: {move.doubt}; put this new file where it belongs"], patched
        elif upstream == base and (base or not onto.obstacle(path)):
            working = patched
        elif base and patched and not upstream:
            conflicts = self._file_is_gone(path, base, patched)
        elif not patched:
            conflicts = [f"{path}: upstream changed the file that the patch deletes"]
        elif not upstream:
            conflicts = [f"{path}: upstream's {onto.obstacle(path)} is in the way of this new file"]
        else:
            working, conflicts = self._merge(picked, path, base, patched, onto)
        if conflicts:
            picked.conflicts += conflicts
            picked.unmerged[path] = Unmerged((base, upstream, patched), working)
        elif working != upstream:
            picked.changes[path] = working

    def _among_other_files(self, trees: Inheritance, old_path: str, path: str) -> Iterator[str]:
        """What is wrong with a file that is right in itself."""
        is_new = not trees.upstream.get(path)
        if is_new and (other := namesake(trees.result, path)) and not namesake(trees.patched, old_path):
            yield f"{path}: upstream's {other} has the same name, and one would shadow the other"
        for module in broken_imports(trees.base, trees.patched, old_path, trees.result, path):
            source = file_of(trees.patched, module) or module
            now = self._moves.of(source).path
            fate = f"is now {now}" if now != source else "this import would not find"
            yield f"{path}: it imports {source}, which {fate}"
        for owner, why in trees.clashes(old_path, path):
            yield f"{path}, {owner}: {why}"

    def pick(self, commit: str, head: str) -> Picked:
        """What `commit` comes to on top of `head`. Nothing is written."""
        picked, before, onto = Picked(), Tree(self.repository, f"{commit}^"), Tree(self.repository, head)
        changes, paths = changes_of(self.repository, commit), picked.paths
        for path, patched in changes.items():
            move = Move(path) if onto.get(path) else self._moves.of(path)
            if move.path != path and move.path in (*changes, *paths.values()):  # Two files cannot go to one place.
                move = Move(path, f"it would go to {move.path}, which the patch changes too")
            if move.path != path:
                picked.note(f"{path} is now {move.path}")
            paths[path] = move.path
            self._pick_file(picked, move, before.get(path), patched, onto)
        after, result = before.copy(), onto.copy()
        after.update(changes)
        result.update(picked.changes | {path: each.working for path, each in picked.unmerged.items()})
        trees = Inheritance(before, after, onto, result, self._files_with)
        for old_path, path in paths.items():
            if picked.changes.get(path) and (conflicts := list(self._among_other_files(trees, old_path, path))):
                picked.conflicts += conflicts
                stages = (before.get(old_path), onto.get(path), after.get(old_path))
                picked.unmerged[path] = Unmerged(stages, picked.changes.pop(path))
        return picked
