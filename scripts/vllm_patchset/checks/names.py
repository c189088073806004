"""Names that do not exist and calls that do not fit, found by the type checker ty in code that need never run."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from vllm_patchset.checks.source_index import SourceIndex, module_of
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.runner.type_checker import CALL_RULES, TYPED_CALL_RULES, Finding, type_errors

_DEFINES = r"""(\b(def|class) NAME\b|(^\s*|\.)NAME(, [\w., ]+)?\s*(:|=(?!=))|["']NAME["'])"""


@dataclass(frozen=True)
class Missing:
    file: str
    line: int
    name: str
    message: str
    is_call: bool = False
    """Whether `name` exists, and does not take these arguments."""
    on: str = ""
    """The class on which the line fails, if it need not on others."""


def _subject(finding: Finding) -> str:
    """The name that is said to be missing."""
    quoted = re.findall(r"`([^`]+)`", finding.message) or [""]
    return str(quoted[0] if finding.rule == "unknown-argument" else quoted[-1])


def _is_real(finding: Finding, index: SourceIndex, existing: Collection[str]) -> bool:
    name = _subject(finding)
    if finding.rule == "import-not-found":
        was_there = module_of(path := index.path_of(name) or "") == name and path in index.stock
        return name not in existing and (was_there or not index.stock_imports(name))
    if module := re.match(r"Module `(.+)` has no member", finding.message):
        return f"{module[1]}.{name}" not in existing
    if finding.rule == "missing-attribute":
        # vLLM sets attributes from outside and leaves them to subclasses, which no type checker follows. So one counts
        # as missing if nothing defines it at all, or if the line is upstream's, and had it on stock.
        return index.is_upstreams(finding.file, finding.line) or not index.anywhere(name, _DEFINES)
    return finding.rule not in TYPED_CALL_RULES or index.is_upstreams(finding.file, finding.line)


def missing_names(
    runner: Runner, index: SourceIndex, paths: Collection[str], existing: Collection[str]
) -> Iterator[Missing]:
    """What ty finds in these files once patched, and not on stock. `existing` are dotted names that it cannot see."""
    patched = type_errors(runner, PATCHED, [path for path in paths if path in index.sources])
    stock = type_errors(runner, STOCK, sorted({each.file for each in patched if each.file in index.stock}))
    before, after = (Counter((each.file, each.message) for each in found) for found in (stock, patched))
    for finding in patched:
        key, is_call = (finding.file, finding.message), finding.rule in (*CALL_RULES, *TYPED_CALL_RULES)
        # What ty says wrongly of one call on stock must not hide another, of which it is true.
        is_new = after[key] > before[key] if finding.rule in CALL_RULES else not before[key]
        if is_new and _is_real(finding, index, existing):
            yield Missing(finding.file, finding.line, _subject(finding), finding.message, is_call)
