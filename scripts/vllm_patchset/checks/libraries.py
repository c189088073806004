"""Imports of libraries that the tests' environment has, and that the delivered requirements leave out."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from modelcheck.wire.messages import Imported
from vllm_patchset.checks.footprint import Definition, Footprint
from vllm_patchset.checks.interfaces import text_of, tree_of
from vllm_patchset.checks.names import Missing
from vllm_patchset.checks.references import expects_absence
from vllm_patchset.checks.source_index import SourceIndex, module_of, source_of_import
from vllm_patchset.runner.core import PATCHED, STOCK


@dataclass(frozen=True)
class Import:
    file: str
    line: int
    function: str
    dotted: str


def _imports(path: str, node: ast.AST, function: str = "") -> Iterator[Import]:
    """Without those for type checkers alone."""
    match node:
        case ast.If(test, _, orelse) if ast.unparse(test).endswith("TYPE_CHECKING"):
            yield from (found for each in orelse for found in _imports(path, each, function))
            return
        case ast.Import(names):
            yield from (Import(path, node.lineno, function, alias.name) for alias in names)
        case ast.ImportFrom(_, names):
            module = source_of_import(node, path)
            yield from (
                Import(path, node.lineno, function, f"{module}.{each.name}".removesuffix(".*")) for each in names
            )
        case ast.Call(ast.Name("import_module" | "__import__") | ast.Attribute(_, "import_module"), [first, *_]):
            yield from [Import(path, node.lineno, function, text_of(first))] if text_of(first) else ()
    inner = f"{function}.{node.name}" if isinstance(node, Definition | ast.ClassDef) else function
    yield from (found for child in ast.iter_child_nodes(node) for found in _imports(path, child, inner))


def new_imports(touched: Footprint, index: SourceIndex) -> list[Import]:
    """Those that must succeed, and that the same function did not depend on before. They need never run here."""
    found = []
    for path, source in touched.modules.items():
        stock = index.stock.get(path, b"")
        old = {(each.function, each.dotted): each for each in _imports(path, tree_of(stock))}
        for each in _imports(path, tree_of(source or b"")):
            library, twin = each.dotted.partition(".")[0], old.get((each.function, each.dotted))
            if twin and not (library != "vllm" and expects_absence(stock, twin.line, library)):
                continue
            if not expects_absence(source or b"", each.line, library):
                found.append(each)
    return found


def undelivered(results: Mapping[str, Imported], imports: list[Import], index: SourceIndex) -> Iterator[Missing]:
    def problem(file: str, line: int, library: str) -> Missing:
        message = (
            f"it needs `{library}`, which only the tests' environment has. The delivered requirements leave it out"
        )
        return Missing(file, line, library, message)

    stock, patched = results[STOCK], results[PATCHED]
    for each in imports:
        # A module that cannot be imported without the library on stock may go on using it.
        on_stock = stock.undelivered.get(module_of(each.file))
        if (library := patched.undelivered_imports.get(each.dotted)) and not (on_stock and on_stock.error == library):
            yield problem(each.file, each.line, library)
    for module, failure in patched.undelivered.items():
        if module.startswith("vllm") and module not in stock.undelivered and module not in stock.failures:
            file, _, line = failure.place.rpartition(":")
            yield problem(file or index.path_of(module) or module, int(line or 1), failure.error)
