"""The lines that the patches add and no test runs."""

import ast
import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from vllm_patchset.checks.footprint import Footprint
from vllm_patchset.runner.trace import FileTrace
from vllm_patchset.series.replay import Replay
from vllm_patchset.system.python_source import parse, span_of


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    text: str


def never_run(path: str, before: bytes, after: bytes, executed: Collection[int]) -> list[Line]:
    """The added lines of `after` whose statement has no line in `executed`, save those for type checkers alone."""
    old, new = before.decode(errors="replace").split("\n"), after.decode(errors="replace").split("\n")
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    added = [
        number + 1 for tag, _, _, start, end in matcher.get_opcodes() if tag != "equal" for number in range(start, end)
    ]
    # Outer statements come first, so each line ends up with the innermost.
    owner: dict[int, range] = {}
    for_type_checkers: set[int] = set()
    for node in ast.walk(parse(after)):
        if isinstance(node, ast.If) and ast.unparse(node.test) in ("TYPE_CHECKING", "typing.TYPE_CHECKING"):
            for_type_checkers.update(range(node.body[0].lineno, (node.body[-1].end_lineno or 0) + 1))
        if isinstance(node, ast.stmt):
            span = span_of(node)
            is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            if not is_docstring and not isinstance(node, ast.Global | ast.Nonlocal):
                owner.update(dict.fromkeys(span, span))
    code = [number for number in added if number in owner and new[number - 1].strip()[:1] not in ("", "#")]
    return [
        Line(path, number, new[number - 1].strip())
        for number in code
        if number not in for_type_checkers and not any(line in executed for line in owner[number])
    ]


def unrun_lines(series: Replay, touched: Footprint, traces: Mapping[str, FileTrace]) -> list[Line]:
    lines = []
    for path, source in touched.modules.items():
        before, executed = series.tree.original(path), {position.line for position in traces[path].positions}
        lines += never_run(path, before.data if before else b"", source or b"", executed)
    return lines
