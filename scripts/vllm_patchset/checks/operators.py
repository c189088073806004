"""vLLM's own operators in `torch.ops` that nothing registers. torch looks one up only when it is called."""

import ast
import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from vllm_patchset.checks.footprint import Footprint
from vllm_patchset.checks.interfaces import text_of, tree_of
from vllm_patchset.checks.names import Missing
from vllm_patchset.checks.source_index import SourceIndex
from vllm_patchset.system.tree import File, Tree

_REGISTERS = re.compile(
    rb"""(?:\bop_name\s*=|(?:custom_op|triton_op|\.define|\.def)\((?:\s*name\s*=)?)\s*["'](?:\w+::)?(\w+)"""
    rb"""|@[\w.]*register_op\b(?:\([^)]*\))?\s+def (\w+)"""
)
_OWN = re.compile(r"(?:torch\.ops\.(vllm\w*|_\w*C\w*)\.|(vllm\w*|_\w*C\w*)::)(\w+)")


def _registered(source: bytes) -> set[str]:
    return {(by_string or by_function).decode() for by_string, by_function in _REGISTERS.findall(source)}


def _uses(source: bytes) -> Iterator[tuple[str, str, int]]:
    """The namespace, name and line of each."""
    for node in ast.walk(tree_of(source)) if _OWN.search(source.decode(errors="replace")) else ():
        if isinstance(node, ast.Attribute | ast.Constant):
            text = ast.unparse(node) if isinstance(node, ast.Attribute) else text_of(node)
            if found := _OWN.fullmatch(text):
                yield found[1] or found[2], found[3], node.lineno


def _is_compiled(name: str, installed: Path) -> bool:
    """A binary holds each operator's schema as text."""
    for file in (file for file in installed.glob("vllm/**/*.so") if file.stat().st_size):
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as binary:
            if any(binary.find(name.encode() + end) >= 0 for end in (b"(", b"\0")):
                return True
    return False


def missing_operators(touched: Footprint, index: SourceIndex, tree: Tree, installed: Path) -> Iterator[Missing]:
    """Those that the series no longer registers, and those that it is the first to use."""

    def registered(files: Iterator[File | None]) -> set[str]:
        return {name for file in files if file for name in _registered(file.data)}

    paths = (*touched.modules, *touched.other_files)
    before, kept = registered(map(tree.original, paths)), registered(map(tree.get, paths))
    doubtful = set(before)
    for source in filter(None, touched.modules.values()):
        doubtful |= {name for space, name, _ in _uses(source) if not index.stock_has(f"ops.{space}.{name}")}
    for name in sorted(doubtful - kept):
        users = index.mentioning([name])
        if any(name in _registered(index.sources[path]) for path in users):
            continue
        for path in users:
            for space, _, line in (use for use in _uses(index.sources[path]) if use[1] == name):
                is_upstreams = index.is_upstreams(path, line) and name not in before
                if not is_upstreams and not (space.startswith("_") and _is_compiled(name, installed)):
                    yield Missing(path, line, name, f"nothing registers the operator `torch.ops.{space}.{name}`")
