"""What a module offers to others, read from its source: its names, and the signatures of its functions."""

import ast
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from vllm_patchset.checks.footprint import Definition, Footprint, definitions
from vllm_patchset.checks.source_index import SourceIndex, module_of, source_of_import
from vllm_patchset.system.python_source import parse_or_empty


@functools.lru_cache(maxsize=256)
def tree_of(source: bytes) -> ast.Module:
    """Empty for a file that does not parse. Importing it shows that."""
    return parse_or_empty(source)


def text_of(node: ast.AST | None) -> str:
    """The value of a string literal, and empty for anything else."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _in_scope(block: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The statements that run in one scope."""
    for node in block:
        yield node
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            yield from _in_scope(node.orelse)
        elif not isinstance(node, Definition | ast.ClassDef):
            for name in ("body", "orelse", "finalbody", "handlers", "cases"):
                yield from _in_scope(getattr(node, name, ()))


def _defined(block: Iterable[ast.AST]) -> Iterator[str]:
    for node in _in_scope(block):
        if isinstance(node, Definition | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
            yield from (each.id for each in names if isinstance(each.ctx, ast.Store))


def _keys(node: ast.AST) -> Iterator[str]:
    """The strings that a module's `__getattr__` may know: not those in other functions, or in a table's values."""
    yield text_of(node)
    if not isinstance(node, Definition | ast.ClassDef) or node.name == "__getattr__":
        for child in filter(None, node.keys) if isinstance(node, ast.Dict) else ast.iter_child_nodes(node):
            yield from _keys(child)


@dataclass(frozen=True)
class Interface:
    defined: frozenset[str]
    imported: frozenset[str]
    starred: tuple[str, ...]
    """The modules from which it imports `*`."""
    made_up: frozenset[str]
    """If it has a `__getattr__`, the names that it may make up when asked."""
    exported: frozenset[str]
    """Its `__all__`."""
    members: frozenset[str]
    """What its classes define, each as `Class.name`."""
    parameters: dict[str, str]
    """For each function, and for each class with the fields of which a dataclass makes its own, as text."""


def _parameters(arguments: ast.arguments) -> str:
    kinds = (arguments.posonlyargs, arguments.args, [arguments.vararg], arguments.kwonlyargs, [arguments.kwarg])
    names = [[each.arg for each in kind if each] for kind in kinds]
    return repr([names, len(arguments.defaults), [each is None for each in arguments.kw_defaults]])


@functools.lru_cache(maxsize=1024)
def interface(path: str, source: bytes) -> Interface:
    tree = tree_of(source)
    defined, imported, starred, exported = frozenset(_defined(tree.body)), set[str](), [], set[str]()
    members, parameters = set[str](), {name: _parameters(node.args) for name, node in definitions(tree)}
    for node in _in_scope(tree.body):
        if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
            starred.append(source_of_import(node, path))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            imported.update(alias.asname or alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ClassDef):
            members.update(f"{node.name}.{name}" for name in _defined(node.body))
            fields = [
                (ast.unparse(each.target), not each.value) for each in node.body if isinstance(each, ast.AnnAssign)
            ]
            parameters[node.name] = repr([*map(ast.unparse, node.bases), *fields])
        elif isinstance(node, ast.Assign | ast.AnnAssign) and "__all__" in _defined([node]):
            exported.update(filter(None, map(text_of, ast.walk(node))))
    made_up = frozenset(filter(str.isidentifier, _keys(tree))) if "__getattr__" in defined else ()
    return Interface(
        defined,
        frozenset(imported),
        tuple(starred),
        frozenset(made_up),
        frozenset(exported),
        frozenset(members),
        parameters,
    )


def names_in(index: SourceIndex, module: str, *, on_stock: bool = False, seen: tuple[str, ...] = ()) -> set[str]:
    """All that can be taken from a module of vLLM. Nothing, if there is no such module."""
    path = index.path_of(module) or ""
    source = (index.stock if on_stock else index.sources).get(path)
    if source is None or module_of(path) != module or module in seen:
        return set()
    found = interface(path, source)
    starred = (names_in(index, other, on_stock=on_stock, seen=(*seen, module)) for other in found.starred)
    return {*found.defined, *found.imported, *found.made_up}.union(*starred)


def both_interfaces(index: SourceIndex, path: str) -> tuple[Interface, Interface]:
    """On stock, and patched."""
    return interface(path, index.stock.get(path, b"")), interface(path, index.sources.get(path, b""))


def lost_names(index: SourceIndex, path: str) -> set[str]:
    return names_in(index, module_of(path), on_stock=True) - names_in(index, module_of(path))


def unsettled_names(touched: Footprint, index: SourceIndex) -> set[str]:
    """What is gone, or takes other arguments. Their users may be any number of imports away."""
    names = set[str]()
    for path in touched.modules:
        old, new = both_interfaces(index, path)
        names |= (old.defined - new.defined) | (old.exported - new.exported) | (old.members - new.members)
        names |= {name for name, text in old.parameters.items() if new.parameters.get(name, text) != text}
        if path.endswith("/__init__.py") or index.is_starred(path):  # These pass on what they import.
            names |= lost_names(index, path)
    # A class is called by its own name, and a method such as `forward` is found only where its class is.
    parts = (name.split(".") for name in names)
    return {part[0] if part[-1].startswith("__") or part[-1] == "forward" else part[-1] for part in parts}
