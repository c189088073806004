"""What a series touches: the modules and functions from which the checks are chosen."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from vllm_patchset.checks.source_index import is_module
from vllm_patchset.series.replay import Replay
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.python_source import parse, parse_or_empty, span_of
from vllm_patchset.system.tree import File, Tree
from vllm_patchset.wheel.contents import built_changes

Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class ChangedFunction:
    file: str
    name: str
    """With its class, as in `Model.forward`. A function inside another counts as part of that."""
    node: Definition

    @property
    def first_line(self) -> int:
        """As its code object has it."""
        return span_of(self.node).start

    @property
    def key(self) -> str:
        return f"{self.file}::{self.name}"


@dataclass(frozen=True)
class Footprint:
    modules: Mapping[str, bytes | None]
    """The patched source by path; None if it is removed."""
    functions: tuple[ChangedFunction, ...]
    other_files: tuple[str, ...]
    """What reaches the wheel and is not Python. No check can follow what it does."""

    @property
    def spans(self) -> dict[str, list[tuple[int, int]]]:
        """For each module, the first and last lines of its changed functions."""
        return {
            path: [(each.first_line, each.node.end_lineno or 0) for each in self.functions if each.file == path]
            for path in self.modules
        }


def definitions(node: ast.AST, prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """The functions and methods, by their names with their classes."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Definition):
            yield prefix + child.name, child
        elif not isinstance(child, ast.expr):
            yield from definitions(child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix)


def _code(node: Definition) -> list[str]:
    body = node.body[1:] if ast.get_docstring(node) is not None else node.body
    return [type(node).__name__, *map(ast.dump, (node.args, *node.decorator_list, *body))]


def _parsed(file: File | None) -> list[tuple[str, Definition]]:
    return list(definitions(parse_or_empty(file.data))) if file else []


def changed_functions(path: str, before: File | None, after: File | None) -> list[ChangedFunction]:
    old = {(name, *_code(node)) for name, node in _parsed(before)}
    return [ChangedFunction(path, name, node) for name, node in _parsed(after) if (name, *_code(node)) not in old]


def _require_python(path: str, tree: Tree) -> None:
    try:
        if file := tree.get(path):
            parse(file.data)
    except SyntaxError as error:
        raise CheckFailed(f"{path}:{error.lineno}: the patched file does not parse: {error.msg}") from None


def footprint(series: Replay, patch: str | None = None) -> Footprint:
    """That of the whole series, or the part of it that is due to one patch."""
    changes = built_changes(series)
    functions = []
    for path in filter(is_module, changes):
        _require_python(path, series.tree)
        functions += changed_functions(path, series.tree.original(path), changes[path])
    if patch:
        number = [step.patch.name for step in series.steps].index(patch)
        before, own = series.start(number).tree, series.steps[number].changes
        keys = {
            each.key for path in filter(is_module, own) for each in changed_functions(path, before.get(path), own[path])
        }
        functions = [each for each in functions if each.key in keys]
        changes = {path: file for path, file in changes.items() if path in own}
    modules = {path: file.data if file else None for path, file in changes.items() if is_module(path)}
    return Footprint(modules, tuple(functions), tuple(path for path in changes if not is_module(path)))
