"""A tree's Python files as modules that import each other."""

import ast
import functools
from collections.abc import Iterator
from dataclasses import dataclass

from vllm_patchset.merge.moves import INIT
from vllm_patchset.system.python_source import parse_or_empty
from vllm_patchset.system.tree import Tree


@dataclass(frozen=True)
class Import:
    spelling: str
    """As the file has it, such as `.utils.split`."""
    name: str
    """What the file then calls it."""
    module: str
    """The module's path, without `.py`."""
    member: str = ""


_parsed = functools.lru_cache(maxsize=32)(parse_or_empty)


def syntax_of(tree: Tree, path: str) -> ast.Module:
    """Empty unless the file is there and is Python."""
    file = tree.get(path) if path.endswith(".py") else None
    return _parsed(file.data if file else b"")


def file_of(tree: Tree, module: str) -> str | None:
    paths = tree.paths()  # No file is read, which a partial clone may lack.
    return next((path for path in (f"{module}/{INIT}", f"{module}.py") if path in paths), None)


@functools.lru_cache(maxsize=32)
def _import_statements(syntax: ast.Module) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in ast.walk(syntax) if isinstance(node, ast.Import | ast.ImportFrom)]


def imports_of(tree: Tree, path: str) -> Iterator[Import]:
    for node in _import_statements(syntax_of(tree, path)):
        if isinstance(node, ast.Import):
            yield from (Import(each.name, each.asname or each.name, each.name.replace(".", "/")) for each in node.names)
        else:
            package = path.split("/")[: -node.level] if node.level else []
            parts = node.module.split(".") if node.module else []
            for each in node.names:
                spelling = "." * node.level + ".".join((*parts, each.name))
                yield Import(spelling, each.asname or each.name, "/".join(package + parts), each.name)


def broken_imports(base: Tree, patched: Tree, old_path: str, result: Tree, path: str) -> Iterator[str]:
    """The modules that a patch comes to import in one file, that it had in its own tree, and that `result` lacks."""
    known = {each.spelling for each in imports_of(base, old_path)}
    added = {each.spelling: each for each in imports_of(patched, old_path) if each.spelling not in known}
    for now in imports_of(result, path) if added else ():
        if not (then := added.pop(now.spelling, None)):
            continue
        if file_of(patched, then.module) and not file_of(result, now.module):
            yield then.module
        elif file_of(patched, f"{then.module}/{then.member}") and not file_of(result, f"{now.module}/{now.member}"):
            yield f"{then.module}/{then.member}"


def namesake(tree: Tree, path: str) -> str | None:
    """The package that has the name of the module at `path`, or the other way round. Python loads only the package."""
    if not path.endswith(".py"):
        return None
    is_package = path.endswith(f"/{INIT}")
    other = path.removesuffix(f"/{INIT}") + ".py" if is_package else f"{path.removesuffix('.py')}/{INIT}"
    return other if tree.get(other) else None
