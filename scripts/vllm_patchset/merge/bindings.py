"""The names that one function, class or module defines."""

import ast
from collections import Counter
from collections.abc import Iterator

from vllm_patchset.merge.outline import DEFINITIONS, Definition


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, (*DEFINITIONS, ast.Lambda, ast.comprehension)):
            yield from _own_nodes(child)


def _bound(node: ast.AST) -> Iterator[tuple[str, str]]:
    match node:
        case ast.Import() | ast.ImportFrom():
            module = "." * node.level + f"{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                first = alias.name.partition(".")[0]
                yield alias.asname or first, module + (alias.name if alias.asname else first)
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.ExceptHandler(name=str(name)):
            yield name, ""
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name, ""


def defined_names(scope: ast.Module | Definition) -> Counter[tuple[str, str]]:
    """Each name, with what it is imported from if it is. A class also has those that its methods set on `self`."""
    nodes = list(_own_nodes(scope))
    found = Counter(binding for node in nodes for binding in _bound(node))
    if isinstance(scope, ast.ClassDef):
        for node in ast.walk(scope):
            match node:
                case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                    found[name, ""] += 1
    outer = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    return Counter({binding: count for binding, count in found.items() if binding[0] not in {"_", "*", *outer}})


def repeated_keys(scope: ast.Module | Definition) -> set[str]:
    """The keys, keywords and parameters that one dictionary, call or signature has twice."""
    found = set()
    for node in _own_nodes(scope):
        if not isinstance(node, ast.Dict | ast.Call | ast.arguments):
            continue
        keys = [ast.unparse(key) for key in node.keys if key] if isinstance(node, ast.Dict) else []
        keys += [
            each.arg for each in ast.iter_child_nodes(node) if isinstance(each, ast.keyword | ast.arg) and each.arg
        ]
        found |= {key for key, count in Counter(keys).items() if count > 1}
    return found
