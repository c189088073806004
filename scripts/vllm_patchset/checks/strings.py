"""Names that are gone, and that vLLM reaches by a string: in a registry, a lazy import, `getattr` or an entry point."""

import ast
import itertools
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from vllm_patchset.checks.footprint import Definition, Footprint
from vllm_patchset.checks.interfaces import both_interfaces, lost_names, names_in, text_of, tree_of
from vllm_patchset.checks.names import Missing
from vllm_patchset.checks.references import references
from vllm_patchset.checks.source_index import SourceIndex, module_of

_DOTTED = re.compile(r"(vllm|\.*)(\.\w+)+(:\w+)?")


def _absent_part(index: SourceIndex, dotted: str, *, on_stock: bool = False) -> str:
    """The start of a name such as vllm.module.Class.method that does not exist, as far as a module's own names."""
    sources, name = index.stock if on_stock else index.sources, "vllm"
    for part in dotted.split(".")[1:]:
        parent, name = name, f"{name}.{part}"
        folder = name.replace(".", "/")
        if f"{folder}.py" in sources or f"{folder}/__init__.py" in sources:
            continue
        if part in names_in(index, parent, on_stock=on_stock):
            return ""
        if not any(path.startswith(f"{folder}/") for path in sources):
            return name
    return ""


def _dotted_names(index: SourceIndex, path: str, tree: ast.Module) -> Iterator[Missing]:
    """As in "vllm.v1.worker.Worker" and ".engine:LLM"."""
    for node in (
        node for node in ast.walk(tree) if isinstance(node, ast.Constant) and _DOTTED.fullmatch(text_of(node))
    ):
        text = text_of(node)
        dots = len(text) - len(text.lstrip("."))
        dotted = ".".join([*(path.split("/")[:-dots] if dots else ()), text.lstrip(".")]).replace(":", ".")
        if dotted.startswith("vllm.") and (absent := _absent_part(index, dotted)):
            # Loggers and metrics have such names too. Those of classes begin with a capital.
            is_new_class = not dots and dotted.rpartition(".")[2][0].isupper() and not index.stock_has(text)
            if is_new_class or not _absent_part(index, dotted, on_stock=True):
                yield Missing(path, node.lineno, absent, f"a string names `{absent}`, which does not exist")


def _pairs(tree: ast.Module) -> Iterator[tuple[str, str, int]]:
    """Strings that may be the end of a module's name and a name in it, with the line."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Dict):
            pairs = [(value, key) for key, value in zip(node.keys, node.values, strict=True) if key]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "getattr":
            if len(node.args) == 2 and (words := re.findall(r"\w+", ast.unparse(node.args[0]))):
                yield words[-1], text_of(node.args[1]), node.lineno
            continue
        elif isinstance(node, ast.Tuple | ast.List | ast.Call):
            pairs = list(itertools.pairwise(node.args if isinstance(node, ast.Call) else node.elts))
        else:
            continue
        yield from ((text_of(module).lstrip("."), text_of(name), name.lineno) for module, name in pairs)


def _holders(index: SourceIndex, ending: str, name: str, *, on_stock: bool = False) -> set[str]:
    return {module for module in index.modules_ending(ending) if name in names_in(index, module, on_stock=on_stock)}


def _lost_pairs(index: SourceIndex, path: str, tree: ast.Module, lost: set[str]) -> Iterator[Missing]:
    """As in ("llama", "LlamaModel") and {"LlamaConfig": "vllm.configs.llama"}."""
    for ending, name, line in _pairs(tree):
        if ending and name in lost and (before := _holders(index, ending, name, on_stock=True)):
            # Where the module has only moved, the code that completes its name must have changed too.
            after = _holders(index, ending, name)
            if not (after & before or (after and index.sources[path] != index.stock.get(path))):
                yield Missing(path, line, name, f"a string names `{name}` in `{min(before)}`, which does not exist")


def _new_entries(index: SourceIndex, path: str, tree: ast.Module) -> Iterator[Missing]:
    """In a table whose values are mostly pairs of a module and a name in it, the added ones that are not."""
    stock = index.stock.get(path, b"")
    for table in (node for node in ast.walk(tree) if isinstance(node, ast.Dict)):
        rows = (value.elts for value in table.values if isinstance(value, ast.Tuple) and len(value.elts) == 2)
        entries = {(text_of(module), text_of(name)): name.lineno for module, name in rows if text_of(module)}
        known = [
            pair
            for pair in entries
            if re.search(rf"""{re.escape(pair[0])}["'],\s*["']{re.escape(pair[1])}["']""".encode(), stock)
        ]
        if dangling := [pair for pair in entries if pair not in known and pair[1] and not _holders(index, *pair)]:
            others = known[:5]
            if 2 * sum(bool(_holders(index, *pair, on_stock=True)) for pair in others) > len(others):
                for module, name in dangling:
                    message = f"a string names `{name}` in `{module}`, which does not exist"
                    yield Missing(path, entries[module, name], name, message)


def _has_a_meaning(index: SourceIndex, name: str, within: str = "") -> bool:
    """Whether some file with `within` in its path still binds `name`, or has it as the key of a table."""
    for path in (path for path in index.mentioning([name]) if within in path):
        for node in ast.walk(tree_of(index.sources[path])):
            match node:
                case ast.Name(word, ast.Store()) | ast.Attribute(_, word, ast.Store()) | ast.arg(word) if word == name:
                    return True
                case ast.keyword(str(word)) | ast.alias(word) | ast.alias(_, str(word)) if word == name:
                    return True
                case ast.Dict(keys, values) if any(
                    text_of(key) == name != text_of(value) for key, value in zip(keys, values, strict=True)
                ):
                    return True
            if isinstance(node, Definition | ast.ClassDef) and node.name == name:
                return True
    return False


def _looked_up(tree: ast.Module) -> Iterator[tuple[ast.expr, str]]:
    """The expressions whose value may be looked up as a name, each with the function that gets it, if any."""
    compared = {each for node in ast.walk(tree) if isinstance(node, ast.Compare) for each in ast.walk(node)}
    for node in (node for node in ast.walk(tree) if node not in compared):
        if isinstance(node, ast.Call):
            function = ast.unparse(node.func).rpartition(".")[2]
            if function != "hasattr" and (function, len(node.args)) != ("getattr", 3):
                yield from ((each, function) for each in (*node.args, *(word.value for word in node.keywords)))
        elif isinstance(node, ast.Dict | ast.Tuple | ast.List):
            yield from ((each, "") for each in (node.values if isinstance(node, ast.Dict) else node.elts))
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.Return) and node.value:
            yield node.value, ""


def _bare_names(index: SourceIndex, path: str, tree: ast.Module, undefined: set[str]) -> Iterator[Missing]:
    """One of upstream's strings that is just such a name. A plain word, such as "image", may mean anything."""
    for node, function in _looked_up(tree):
        name = text_of(node)
        if name in undefined and index.is_upstreams(path, node.lineno):
            is_telling = function in ("getattr", "collective_rpc") or "_" in name.strip("_") or not name.islower()
            if is_telling and not _has_a_meaning(index, name, "worker" if function == "collective_rpc" else ""):
                yield Missing(path, node.lineno, name, f"a string names `{name}`, which does not exist")


def _made_up_names(index: SourceIndex, path: str) -> Iterator[Missing]:
    """Those that a module no longer makes up when asked. A type checker takes it to have every name."""
    old, new = both_interfaces(index, path)
    lost = {f"{module_of(path)}.{name}": name for name in (old.made_up | old.defined) & lost_names(index, path)}
    for user in index.mentioning(lost.values()) if "__getattr__" in new.defined else ():
        for dotted, line in sorted(references(user, index.sources[user])):
            if dotted in lost and _absent_part(index, dotted):
                yield Missing(user, line, lost[dotted], f"`{dotted}` does not exist")


def _exports(index: SourceIndex, path: str) -> Iterator[Missing]:
    """`import *` fails on a name in `__all__` that the module lacks."""
    (old, new), module = both_interfaces(index, path), module_of(path)
    absent = {name for name in new.exported if _absent_part(index, f"{module}.{name}")}
    absent -= {name for name in absent & old.exported if _absent_part(index, f"{module}.{name}", on_stock=True)}
    for node in ast.walk(tree_of(index.sources[path])) if absent else ():
        if isinstance(node, ast.Constant) and (name := text_of(node)) in absent:
            yield Missing(path, node.lineno, name, f"`__all__` names `{name}`, which does not exist")


def _entry_points(index: SourceIndex, installed: Path) -> Iterator[Missing]:
    for file in installed.glob("vllm-*.dist-info/entry_points.txt"):
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            if found := re.search(r"=\s*(vllm\.[\w.:]+)", line):
                dotted = found[1].replace(":", ".")
                if (absent := _absent_part(index, dotted)) and not _absent_part(index, dotted, on_stock=True):
                    yield Missing(file.name, number, absent, f"an entry point names `{absent}`, which does not exist")


def _removed_files(touched: Footprint, index: SourceIndex, installed: Path) -> Iterator[Missing]:
    for path in (path for path in touched.other_files if path.startswith("vllm/") and not (installed / path).exists()):
        name = PurePosixPath(path).name
        for user in () if any(installed.glob(f"vllm/**/{name}")) else index.mentioning([name]):
            for node in ast.walk(tree_of(index.sources[user])):
                if isinstance(node, ast.Constant) and text_of(node).rpartition("/")[2] == name:
                    yield Missing(user, node.lineno, path, f"a string names `{path}`, which does not exist")


def dangling_strings(touched: Footprint, index: SourceIndex, installed: Path) -> Iterator[Missing]:
    """`installed` is the folder of the patched build."""
    lost, undefined = set[str](), set[str]()
    for path in touched.modules:
        old, new = both_interfaces(index, path)
        lost |= lost_names(index, path)
        undefined |= (old.defined - new.defined) | {name.partition(".")[2] for name in old.members - new.members}
        yield from _made_up_names(index, path)
        yield from _exports(index, path)
    removed = [module_of(path).rpartition(".")[2] for path in touched.modules if path not in index.sources]
    users = index.mentioning([*lost, *undefined, *removed], before="[\"'.:]", after="[\"'.:]")
    for path in sorted({*users, *(touched.modules.keys() & index.sources.keys())}):
        source = index.sources[path]  # Walking a tree is slow, so the text says first whether there is a point.
        quoted = {word.decode() for word in re.findall(rb"""(?<=["'])[\w.:]+(?=["'])""", source)}
        added = b"\n".join({*source.splitlines()} - {*index.stock.get(path, b"").splitlines()})
        if any(map(_DOTTED.fullmatch, quoted)):
            yield from _dotted_names(index, path, tree_of(source))
        if quoted & lost:
            yield from _lost_pairs(index, path, tree_of(source), lost)
        if quoted & undefined:
            yield from _bare_names(index, path, tree_of(source), undefined)
        if re.search(rb"""["'][\w.]+["']\s*[,)]""", added):
            yield from _new_entries(index, path, tree_of(source))
    yield from _entry_points(index, installed)
    yield from _removed_files(touched, index, installed)
