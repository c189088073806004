"""Who imports whom in vLLM and its tests, and which classes build on which, read from the source."""

import ast
import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypedDict

from vllm_patchset.runner.stock_results import StockResults
from vllm_patchset.system.files import sha256_of
from vllm_patchset.system.python_source import parse


class _Facts(TypedDict):
    imports: list[str]
    """Dotted names, which may go on beyond a module."""
    classes: dict[str, list[str]]
    """For each class, the names of those that it inherits or borrows from."""


def module_of(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def is_module(path: str) -> bool:
    return path.startswith("vllm/") and path.endswith(".py")


def source_of_import(node: ast.ImportFrom, path: str) -> str:
    """The module that `from ... import` in the file `path` names."""
    package = path.split("/")[: -node.level] if node.level else []
    return ".".join([*package, *filter(None, [node.module])])


def _statements(block: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """At any depth, without those for type checkers alone. Leaving expressions out makes this quick."""
    for node in block:
        yield node
        is_for_types = isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"
        for name in ("orelse",) if is_for_types else ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from _statements(getattr(node, name, ()))


def _words(*nodes: ast.expr) -> set[str]:
    parts = (part for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute))
    return {part.id if isinstance(part, ast.Name) else part.attr for part in parts}


def _facts(path: str, source: bytes) -> _Facts:
    try:
        nodes = list(_statements(parse(source).body))
    except SyntaxError:  # Importing it shows that.
        nodes = []
    imports, classes, aliases = set[str](), {}, defaultdict[str, set[str]](set)
    for node in nodes:
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            imports.update(f"{source_of_import(node, path)}.{alias.name}" for alias in node.names)
            for alias in node.names:
                aliases[alias.asname or ""].add(alias.name)
        elif (
            isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name) and not target.id.islower()
        ):
            aliases[target.id] |= _words(node.value)  # As in `Base = as_classifier(Model)`.
        elif isinstance(node, ast.ClassDef):
            assigned = (each.value for each in node.body if isinstance(each, ast.Assign | ast.AnnAssign) and each.value)
            words = _words(*node.bases, *assigned)
            classes[node.name] = sorted(words.union(*(aliases.get(word, ()) for word in words)))
    if path.startswith("tests/"):  # As in mock.patch("vllm.x.y").
        imports.update(name.decode() for name in re.findall(rb"""["'](vllm(?:\.\w+)+)["']""", source))
    return {"imports": sorted(imports), "classes": classes}


def _kept_facts(sources: Mapping[str, bytes]) -> dict[str, _Facts]:
    digest = hashlib.sha256()
    for path, source in sorted(sources.items()):
        digest.update(f"{path} {len(source)}\n".encode(errors="surrogateescape") + source)
    kept = StockResults([sha256_of(Path(__file__)), digest.hexdigest()])
    facts: dict[str, _Facts] | None = kept.get()
    if facts is None:
        kept.put(facts := {path: _facts(path, source) for path, source in sources.items()})
    return facts


def read_sources(root: Path, folder: str) -> dict[str, bytes]:
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in sorted(root.glob(f"{folder}/**/*.py"))}


class SourceIndex:
    """The patched source. What stock imported counts too, so that a removed module still has its importers."""

    def __init__(self, stock: Mapping[str, bytes], changes: Mapping[str, bytes | None]) -> None:
        self.stock = stock
        self.sources = {path: source for path, source in {**stock, **changes}.items() if source is not None}
        self._stock_facts = _kept_facts(stock)
        changed = {path: _facts(path, source) for path, source in changes.items() if source is not None}
        self._facts = {path: changed.get(path) or self._stock_facts[path] for path in self.sources}
        self._paths = {module_of(path): path for path in (*stock, *changes)}

    def path_of(self, dotted: str) -> str | None:
        """The file of the longest start of `dotted` that is a module."""
        while dotted and dotted not in self._paths:
            dotted = dotted.rpartition(".")[0]
        return self._paths.get(dotted)

    def imports(self, path: str, *, on_stock: bool = False) -> list[str]:
        facts = (self._stock_facts if on_stock else self._facts).get(path)
        return facts["imports"] if facts else []

    @functools.cached_property
    def _importers(self) -> dict[str | None, set[str]]:
        importers = defaultdict(set)
        for path in self._facts:
            for name in self.imports(path):
                importers[self.path_of(name)].add(path)
        return dict(importers)

    def importers(self, paths: Iterable[str]) -> set[str]:
        """The files that import any of these directly."""
        return {importer for path in paths for importer in self._importers.get(path, ()) if importer != path}

    def classes(self, path: str) -> list[str]:
        return list(self._facts[path]["classes"]) if path in self._facts else []

    @functools.cached_property
    def _builders(self) -> dict[str, set[tuple[str, str]]]:
        """By a name, the file and name of each class that mentions it among its bases or members."""
        builders = defaultdict(set)
        for path in filter(is_module, self._facts):
            for name, mentioned in self._facts[path]["classes"].items():
                for word in mentioned:
                    builders[word].add((path, name))
        return dict(builders)

    def heirs(self, names: Iterable[str]) -> set[tuple[str, str]]:
        """The file and name of each class that may inherit or borrow from these, at any depth. It goes by names."""
        found, ahead = set[tuple[str, str]](), set(names)
        while ahead:
            heirs = {heir for name in ahead for heir in self._builders.get(name, ())}
            ahead = {name for _, name in heirs - found}
            found |= heirs
        return found

    def ancestors(self, path: str, name: str) -> set[tuple[str, str]]:
        """The file and name of each class of which this one is among the `heirs`."""
        found, ahead = set[tuple[str, str]](), {(path, name)}
        while ahead:
            words = {word for file, each in ahead for word in self._facts[file]["classes"].get(each, ())}
            ahead = {(file, each) for file in filter(is_module, self._facts) for each in words & {*self.classes(file)}}
            ahead -= found
            found |= ahead
        return found

    def stock_imports(self, module: str) -> bool:
        """Whether stock vLLM imports this module somewhere, as it does optional libraries and compiled code."""
        names = (name for path in filter(is_module, self.stock) for name in self.imports(path, on_stock=True))
        return any(name == module or name.startswith(module + ".") for name in names)

    def anywhere(self, name: str, pattern: str) -> bool:
        """Whether the patched package matches `pattern`, in which NAME stands for `name`."""
        word, regex = name.encode(), re.compile(pattern.replace("NAME", re.escape(name)).encode(), re.MULTILINE)
        return any(word in source and regex.search(source) for path, source in self.sources.items() if is_module(path))

    def mentioning(self, words: Iterable[str], *, before: str = r"\b", after: str = r"\b") -> list[str]:
        """The patched package's modules with one of these words between the two patterns."""
        patterns = {word.encode(): re.compile(f"{before}{re.escape(word)}{after}".encode()) for word in words}
        return [
            path
            for path, source in self.sources.items()
            if is_module(path) and any(word in source and each.search(source) for word, each in patterns.items())
        ]

    def stock_has(self, text: str) -> bool:
        """Whether stock's package has this text, and not only as the start of a longer word."""
        word, pattern = text.encode(), re.compile(rf"{re.escape(text)}\b".encode())
        return any(word in source and pattern.search(source) for path, source in self.stock.items() if is_module(path))

    def is_upstreams(self, path: str, line: int) -> bool:
        """Whether stock's file has this line of the patched one."""
        return self.sources[path].splitlines()[line - 1] in self.stock.get(path, b"").splitlines()

    def is_starred(self, path: str) -> bool:
        """Whether any file imports `*` from it."""
        return any(f"{module_of(path)}.*" in self.imports(other) for other in self.importers([path]))

    def modules_ending(self, ending: str) -> list[str]:
        """Those of vLLM, stock or patched, whose last parts are these."""
        return [name for name, path in self._paths.items() if f".{name}".endswith(f".{ending}") and is_module(path)]
