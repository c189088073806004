"""Members that a patch adds to a class, and that upstream has meanwhile added to a base class or a subclass."""

import ast
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from vllm_patchset.merge.bindings import defined_names
from vllm_patchset.merge.modules import file_of, imports_of, syntax_of
from vllm_patchset.system.tree import Tree


@dataclass(frozen=True)
class _Class:
    path: str
    name: str


def _classes(tree: Tree, path: str) -> dict[str, ast.ClassDef]:
    return {node.name: node for node in syntax_of(tree, path).body if isinstance(node, ast.ClassDef)}


@functools.lru_cache(maxsize=256)
def _names_in(node: ast.ClassDef) -> set[str]:
    return {name for name, _ in defined_names(node)}


def _members(tree: Tree, owner: _Class) -> set[str]:
    node = _classes(tree, owner.path).get(owner.name)
    return _names_in(node) if node else set()


def _look_up(tree: Tree, path: str, dotted: str, seen: frozenset[str] = frozenset()) -> _Class | None:
    """The class that a file means by a name, through any files that only pass it on."""
    if dotted in _classes(tree, path):
        return _Class(path, dotted)
    qualifier, _, last = dotted.rpartition(".")
    for each in imports_of(tree, path):
        if each.name == (qualifier or last):
            module = f"{each.module}/{each.member}".rstrip("/") if qualifier else each.module
            if (source := file_of(tree, module)) and source not in seen:
                return _look_up(tree, source, last if qualifier else each.member, seen | {source})
    return None


def _ancestors(tree: Tree, heir: _Class) -> list[_Class]:
    found = [heir]
    for each in found:
        node = _classes(tree, each.path).get(each.name)
        for base in node.bases if node else ():
            parent = _look_up(tree, each.path, ast.unparse(base.value if isinstance(base, ast.Subscript) else base))
            if parent and parent not in found:
                found.append(parent)
    return found[1:]


@dataclass(frozen=True)
class Inheritance:
    base: Tree
    patched: Tree
    upstream: Tree
    result: Tree
    files_with: Callable[[str, str], list[str]]
    """Upstream's files that have both words."""

    def _in_subclasses(self, owner: _Class, member: str) -> Iterator[_Class]:
        for path in self.files_with(owner.name, member):
            for heir in (_Class(path, name) for name in _classes(self.upstream, path)):
                is_new = member in _members(self.upstream, heir) and member not in _members(self.base, heir)
                if is_new and owner in _ancestors(self.result, heir):
                    yield heir

    def clashes(self, old_path: str, path: str) -> Iterator[tuple[str, str]]:
        """Each as the patch's class and what is wrong."""
        for name in _classes(self.patched, old_path):
            then, now = _Class(old_path, name), _Class(path, name)
            added = _members(self.patched, then) - _members(self.base, then)
            if not (added := added & _members(self.result, now) - _members(self.upstream, now)):
                continue
            # What the patch's own tree already inherited, the patch overrides on purpose.
            added = added.difference(*(_members(self.patched, each) for each in _ancestors(self.patched, then)))
            inherited = {each: _members(self.upstream, each) for each in _ancestors(self.result, now)}
            for member in sorted(each for each in added if not each.startswith("__")):
                for parent in (each for each, members in inherited.items() if member in members):
                    yield name, f"its `{member}` would shadow the one that {parent.name} now has, in {parent.path}"
                for heir in self._in_subclasses(now, member) if name in _classes(self.upstream, path) else ():
                    yield name, f"its `{member}` would be shadowed by the one that {heir.name} now has, in {heir.path}"
