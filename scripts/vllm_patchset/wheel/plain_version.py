"""Keeping a patched build's caches apart from stock's when `vllm.__version__` no longer does.

vLLM keys its compiled graphs by that attribute, and hashes only those sources that it has traced. So the modules that
make such keys get the label written into them, each on the line that reads the version.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from zipfile import ZipFile

from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.python_source import parse
from vllm_patchset.system.tree import File
from vllm_patchset.wheel.overlay.program.stamps import VERSION_FILE, restamp_module

_CONFIG = r"vllm/config(/.*)?\.py"
_MAKES_KEYS = re.compile(rf"{_CONFIG}|vllm/(compilation/.*|preload/.*|v1/worker/startup_plan)\.py")
_MODULES = ("vllm", "vllm.version", "vllm._version")


def _insertions(source: bytes, label: str) -> Iterator[tuple[int, int, str]]:
    """Each with its line and its column in bytes."""
    for node in ast.walk(parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module in _MODULES:
            for name in (each.asname or each.name for each in node.names if each.name == "__version__"):
                yield node.end_lineno or 0, node.end_col_offset or 0, f"; {name} += {label!r}"
        elif isinstance(node, ast.Attribute) and node.attr == "__version__" and ast.unparse(node.value) in _MODULES:
            yield node.lineno, node.col_offset, "("
            yield node.end_lineno or 0, node.end_col_offset or 0, f" + {label!r})"


def _labelled(path: str, source: bytes, label: str) -> bytes:
    lines = source.splitlines(keepends=True)
    try:
        for number, column, text in sorted(_insertions(source, label), reverse=True):
            lines[number - 1] = lines[number - 1][:column] + text.encode() + lines[number - 1][column:]
        parse(result := b"".join(lines))
    except SyntaxError as error:
        raise BadInput(f"--plain-version cannot put the label into {path}: {error}. Build without it.") from None
    return result


def labelled_keys(paths: Collection[str], read: Callable[[str], File | None], version: str) -> dict[str, File]:
    """Those of a build's files that have to change. No line moves, so tracebacks still fit the checkout."""
    label, changed = "+" + version.partition("+")[2], {}
    for path in sorted(filter(_MAKES_KEYS.fullmatch, paths)):
        if (file := read(path)) and b"__version__" in file.data:
            changed[path] = File(_labelled(path, file.data, label), file.mode)
            if changed[path] == file:
                del changed[path]
    compiles = any(path.startswith("vllm/compilation/") for path in paths)
    if compiles and not any(re.fullmatch(_CONFIG, path) for path in changed):
        raise BadInput(
            "This vLLM's configuration does not hash its version in a way that the tool knows, so with "
            "--plain-version a patched server could load stock's compiled graphs. Build without it."
        )
    return changed


def made_plain(wheel: Path) -> dict[str, File]:
    """The same for a build from source, which has also put the label into `vllm/_version.py`."""
    version = wheel.name.split("-")[1]
    with ZipFile(wheel) as built:
        changed = labelled_keys(built.namelist(), lambda path: File(built.read(path)), version)
        if VERSION_FILE in built.NameToInfo:
            changed[VERSION_FILE] = File(restamp_module(built.read(VERSION_FILE), version.partition("+")[0]))
    return changed
