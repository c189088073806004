"""What a module's source says about the names that it takes from other modules."""

import ast
import functools
import re
from collections.abc import Iterator, Sequence

from vllm_patchset.checks.interfaces import tree_of
from vllm_patchset.checks.source_index import source_of_import


def _bound_names(tree: ast.Module, path: str) -> dict[str, str]:
    """The names that one import binds, and that nothing else in the file does."""
    meanings: dict[str, set[str]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                meanings.setdefault(alias.asname or top, set()).add(alias.name if alias.asname else top)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                meanings.setdefault(alias.asname or alias.name, set()).add(
                    f"{source_of_import(node, path)}.{alias.name}"
                )
        elif isinstance(node, ast.arg) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)):
            meanings.setdefault(node.arg if isinstance(node, ast.arg) else node.id, set()).add("")
    return {name: min(dotted) for name, dotted in meanings.items() if len(dotted) == 1 and "" not in dotted}


def _references(tree: ast.Module, path: str) -> Iterator[tuple[str, int]]:
    bound = _bound_names(tree, path)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, alias.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (alias for alias in node.names if alias.name != "*")
            yield from ((f"{source_of_import(node, path)}.{alias.name}", alias.lineno) for alias in names)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            first, _, rest = ast.unparse(node).partition(".")
            if first in bound and re.fullmatch(r"[\w.]+", rest):
                yield f"{bound[first]}.{rest}", node.lineno


def references(path: str, source: bytes) -> set[tuple[str, int]]:
    """Dotted names such as vllm.envs.VLLM_PORT, each with a line on which it is used."""
    return set(_references(tree_of(source), path))


def _swallowed(node: ast.AST) -> str:
    """The exceptions that a `try` or a `with suppress(...)` lets pass, as source text."""
    if isinstance(node, ast.With):
        return " ".join(text for text in map(ast.unparse, node.items) if "suppress(" in text)
    handlers = (each for each in getattr(node, "handlers", ()) if not isinstance(each.body[-1], ast.Raise))
    return " ".join(ast.unparse(each.type) if each.type else "Exception" for each in handlers)


@functools.lru_cache(maxsize=8)
def _blocks_and_imports(source: bytes) -> list[ast.stmt]:
    return [
        node for node in ast.walk(tree_of(source)) if isinstance(node, ast.Try | ast.With | ast.Import | ast.ImportFrom)
    ]


def _holds(block: Sequence[ast.stmt], line: int) -> bool:
    return block[0].lineno <= line <= (block[-1].end_lineno or 0)


def expects_misfit(source: bytes, line: int) -> bool:
    """Whether the call at `line` is prepared for other parameters, as code for several versions of a library is."""
    blocks = (node for node in _blocks_and_imports(source) if isinstance(node, ast.Try | ast.With))
    return any(_holds(node.body, line) and re.search(r"\bTypeError\b", _swallowed(node)) for node in blocks)


def expects_absence(source: bytes, line: int, name: str) -> bool:
    """Whether the code at `line` is prepared for `name` not to exist: it catches the error, or the file asks first."""
    if re.search(rf"""(hasattr|find_spec|has_module)\([^)]*["']{re.escape(name)}["']""".encode(), source):
        return True
    nodes = _blocks_and_imports(source)
    is_import = any(isinstance(node, ast.Import | ast.ImportFrom) and _holds([node], line) for node in nodes)
    is_import = is_import or bool(re.search(rb"\b(import_module|__import__)\(", source.splitlines()[line - 1]))
    for node in nodes:
        if isinstance(node, ast.Try | ast.With) and _holds(node.body, line):
            expected = "ImportError|ModuleNotFoundError" if is_import else "AttributeError|NameError"
            # Around other work, `except Exception` only turns the crash into a failed request.
            if is_import and isinstance(node.body[0], ast.Import | ast.ImportFrom):
                expected += "|Exception|BaseException"
            if re.search(rf"\b({expected})\b", _swallowed(node)):
                return True
    return False
