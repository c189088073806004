"""The lines that the patches add and no test runs."""

import ast
import difflib
import json
from collections.abc import Collection
from dataclasses import dataclass

from vllm_patchset.checks.lab import PATCHED, Lab
from vllm_patchset.errors import CheckFailed
from vllm_patchset.python_source import parse


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    text: str


def _patched_modules(lab: Lab) -> dict[str, bytes]:
    changes = lab.series.tree.changes().items()
    return {path: file.data for path, file in changes if file and path.startswith("vllm/") and path.endswith(".py")}


def tracer(lab: Lab, build: str) -> list[str]:
    """The arguments to Python that record which lines of the patched files run."""
    modules = _patched_modules(lab)
    if build != PATCHED or not (modules and lab.traced):
        return []
    include = ",".join(f"*/{path}" for path in modules)
    return ["-m", "coverage", "run", "--append", f"--data-file={lab.scratch / 'coverage'}", f"--include={include}"]


def never_run(path: str, before: bytes, after: bytes, executed: Collection[int]) -> list[Line]:
    """The added lines of `after` whose statement has no line in `executed`."""
    old, new = before.decode(errors="replace").split("\n"), after.decode(errors="replace").split("\n")
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    added = [
        number + 1 for tag, _, _, start, end in matcher.get_opcodes() if tag != "equal" for number in range(start, end)
    ]
    # Outer statements come first, so each line ends up with the innermost.
    owner: dict[int, range] = {}
    for node in ast.walk(parse(after)):
        if isinstance(node, ast.stmt):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            span = range(first, (node.end_lineno or first) + 1)
            is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            if not is_docstring and not isinstance(node, ast.Global | ast.Nonlocal):
                owner.update(dict.fromkeys(span, span))
    code = [number for number in added if number in owner and new[number - 1].strip()[:1] not in ("", "#")]
    return [
        Line(path, number, new[number - 1].strip())
        for number in code
        if not any(line in executed for line in owner[number])
    ]


def unrun_lines(lab: Lab) -> list[Line]:
    """To be called after the runs that `tracer` watched."""
    modules = _patched_modules(lab)
    if not modules:
        return []
    script = (
        "import coverage, json, sys; data = coverage.CoverageData(sys.argv[1]); data.read();"
        "open(sys.argv[2], 'w').write(json.dumps({file: data.lines(file) for file in data.measured_files()}))"
    )
    files = lab.scratch / "coverage", lab.scratch / "lines.json"
    run = lab.run("Finding added lines that no test ran", "lines", {PATCHED: ["-c", script, *files]})
    if run[PATCHED].exit_code:
        raise CheckFailed(f"The record of executed lines cannot be read.\n{run[PATCHED].tail()}")
    executed = json.loads(files[1].read_text())
    lines = []
    for path, data in modules.items():
        before = lab.series.tree.original(path)
        ran = set(executed.get(str(lab.folders[PATCHED] / path), ()))
        try:
            lines += never_run(path, before.data if before else b"", data, ran)
        except SyntaxError as error:
            raise CheckFailed(f"{path}:{error.lineno}: the patched file does not parse: {error.msg}") from None
    return lines
