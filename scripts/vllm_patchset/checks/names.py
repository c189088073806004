"""Names that do not exist, found by the type checker ty in code that need never run."""

import json
import os
import re
import subprocess
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from vllm_patchset.checks.lab import PATCHED, STOCK, Lab
from vllm_patchset.checks.source_index import SourceIndex, module_of
from vllm_patchset.errors import MachineError

_RULES = ("import-not-found", "missing-module-member", "missing-attribute", "unresolved-reference", "unknown-argument")
_OPTIONS = (
    *("--project=.", "--no-respect-ignore-files", "--output-format=gitlab", "--exit-zero", "--ignore=all"),
    *(f"--error={rule}" for rule in _RULES),
)
_DEFINES = r"""(\b(def|class) NAME\b|(^\s*|\.)NAME(, [\w., ]+)?\s*(:|=(?!=))|["']NAME["'])"""


@dataclass(frozen=True)
class Missing:
    file: str
    line: int
    name: str
    message: str


@dataclass(frozen=True)
class _Finding:
    file: str
    line: int
    rule: str
    message: str


def _ty_binary() -> str:
    try:
        import ty  # Imported here, so that `syncs` runs from a plain tree without it.
    except ImportError:
        raise MachineError("The checks need the type checker ty beside the tool: pip install ty.") from None
    return ty.find_ty_bin()


def _findings(lab: Lab, build: str, paths: Collection[str]) -> list[_Finding]:
    if not paths:
        return []
    (settings := lab.scratch / "ty.toml").write_text("[analysis]\nrespect-type-ignore-comments = false\n")
    # The interpreter may be a script that starts the real one.
    prefix = subprocess.check_output([lab.python, "-I", "-c", "import sys; print(sys.prefix, end='')"], cwd="/")
    command = [_ty_binary(), "check", *_OPTIONS, f"--config-file={settings}", f"--python={os.fsdecode(prefix)}", *paths]
    done = subprocess.run(command, cwd=lab.folders[build], env={}, capture_output=True, text=True)
    if done.returncode:
        raise MachineError(f"ty could not check {build} vLLM: {done.stderr.strip()}")
    findings = []
    for row in json.loads(done.stdout or "[]"):
        rule, place = row["check_name"], row["location"]
        # A rule that a later ty has renamed would find nothing, and say so only in a warning.
        if rule not in (*_RULES, "invalid-syntax"):
            raise MachineError(f"This version of ty does not check as the tool expects: {row['description']}")
        message = row["description"].removeprefix(f"{rule}: ")
        findings.append(_Finding(place["path"], place["positions"]["begin"]["line"], rule, message))
    return findings


def _subject(finding: _Finding) -> str:
    """The name that is said to be missing."""
    quoted = re.findall(r"`([^`]+)`", finding.message) or [""]
    return str(quoted[0] if finding.rule == "unknown-argument" else quoted[-1])


def _is_real(finding: _Finding, index: SourceIndex, existing: Collection[str]) -> bool:
    name = _subject(finding)
    if finding.rule == "import-not-found":
        was_there = module_of(path := index.path_of(name) or "") == name and path in index.stock
        return name not in existing and (was_there or not index.stock_imports(name))
    if module := re.match(r"Module `(.+)` has no member", finding.message):
        return f"{module[1]}.{name}" not in existing
    if finding.rule == "missing-attribute":
        # vLLM sets attributes from outside and leaves them to subclasses, which no type checker follows. So one counts
        # as missing if nothing defines it at all, or if the line is upstream's, and had it on stock.
        line = index.sources[finding.file].split(b"\n")[finding.line - 1]
        return line in index.stock.get(finding.file, b"").split(b"\n") or not index.anywhere(name, _DEFINES)
    return True


def missing_names(lab: Lab, index: SourceIndex, paths: Collection[str], existing: Collection[str]) -> Iterator[Missing]:
    """What ty finds in these files once patched, and not on stock. `existing` are dotted names that it cannot see."""
    sources: Mapping[str, Mapping[str, bytes]] = {STOCK: index.stock, PATCHED: index.sources}
    stock, patched = (_findings(lab, build, [path for path in paths if path in sources[build]]) for build in sources)
    known = {(each.file, each.message) for each in stock}
    for finding in patched:
        if (finding.file, finding.message) not in known and _is_real(finding, index, existing):
            yield Missing(finding.file, finding.line, _subject(finding), finding.message)
