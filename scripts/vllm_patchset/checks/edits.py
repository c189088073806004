"""What the series does to one function: the lines that it edits, and a digest to which a reason can be tied."""

import ast
import difflib
import hashlib
import itertools
from dataclasses import dataclass

from vllm_patchset.checks.footprint import ChangedFunction, definitions
from vllm_patchset.checks.interfaces import tree_of
from vllm_patchset.series.replay import Replay
from vllm_patchset.system.python_source import span_of
from vllm_patchset.system.tree import File


@dataclass(frozen=True)
class Edit:
    lines: frozenset[int]
    """Those that are added, and one beside each place where lines are only removed."""
    code: str
    """It ignores upstream's other lines, so that it survives a rebase, and also docstrings and lines of comment.

    Where several patches change the function, it has a part for each, with `+` between them.
    """

    def is_within(self, code: str) -> bool:
        """A reason still holds when some of the patches for which it was written are left out."""
        return set(self.code.split("+")) <= set(code.split("+"))


def _code_lines(file: File | None, name: str) -> dict[int, bytes]:
    source = file.data if file else b""
    lines, numbers = source.splitlines(), set[int]()
    for node in (node for each, node in definitions(tree_of(source)) if each == name):
        numbers.update(span_of(node))
        if ast.get_docstring(node) is not None and (docstring := node.body[0]).lineno > node.lineno:
            numbers.difference_update(span_of(docstring))
    return {number: lines[number - 1] for number in sorted(numbers) if lines[number - 1].strip()[:1] not in b"#"}


def _indentation(line: bytes) -> int:
    return len(line) - len(line.lstrip())


def _edit(name: str, old_file: File | None, new_file: File | None) -> Edit:
    before, after = _code_lines(old_file, name), _code_lines(new_file, name)
    old, new, numbers = list(before.values()), list(after.values()), list(after)
    edited, digest = set[int](), hashlib.sha256()
    for tag, start, end, first, last in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag == "equal":
            continue
        edited.update(numbers[first:last])
        if tag == "delete":
            beside = (at for at in (first, first - 1) if 0 <= at < len(new))
            edited.update([numbers[at] for at in beside if _indentation(new[at]) == _indentation(old[start])][:1])
        digest.update(repr((old[start:end], new[first:last])).encode())
    return Edit(frozenset(edited), digest.hexdigest()[:8] if old != new else "")


def edit_of(function: ChangedFunction, series: Replay) -> Edit:
    files = [series.tree.original(function.file)]
    files += [step.changes[function.file] for step in series.steps if function.file in step.changes]
    codes = (_edit(function.name, *pair).code for pair in itertools.pairwise(files))
    return Edit(_edit(function.name, files[0], files[-1]).lines, "+".join(filter(None, codes)))
