"""Running the type checker ty on one build's files."""

import json
import os
import subprocess
from collections.abc import Collection
from dataclasses import dataclass

from vllm_patchset.runner.core import Runner
from vllm_patchset.system.errors import MachineError

CALL_RULES = (
    *("missing-argument", "too-many-positional-arguments"),
    *("parameter-already-assigned", "positional-only-parameter-as-kwarg"),
)
TYPED_CALL_RULES = ("no-matching-overload", "not-callable")
"""These go by the types of values, which ty often gets wrong for torch."""
_RULES = (
    *("import-not-found", "missing-module-member", "missing-attribute", "unresolved-reference", "unknown-argument"),
    *CALL_RULES,
    *TYPED_CALL_RULES,
)
_OPTIONS = (
    *("--project=.", "--no-respect-ignore-files", "--output-format=gitlab", "--exit-zero", "--ignore=all"),
    *(f"--error={rule}" for rule in _RULES),
)


@dataclass(frozen=True)
class Finding:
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


def type_errors(runner: Runner, build: str, paths: Collection[str]) -> list[Finding]:
    if not paths:
        return []
    (settings := runner.scratch / "ty.toml").write_text("[analysis]\nrespect-type-ignore-comments = false\n")
    # The interpreter may be a script that starts the real one.
    prefix = subprocess.check_output([runner.python, "-I", "-c", "import sys; print(sys.prefix, end='')"], cwd="/")
    command = [_ty_binary(), "check", *_OPTIONS, f"--config-file={settings}", f"--python={os.fsdecode(prefix)}", *paths]
    done = subprocess.run(command, cwd=runner.folders[build], env={}, capture_output=True, text=True)
    if done.returncode:
        raise MachineError(f"ty could not check {build} vLLM: {done.stderr.strip()}")
    findings = []
    for row in json.loads(done.stdout or "[]"):
        rule, place = row["check_name"], row["location"]
        # A rule that a later ty has renamed would find nothing, and say so only in a warning.
        if rule not in (*_RULES, "invalid-syntax"):
            raise MachineError(f"This version of ty does not check as the tool expects: {row['description']}")
        message = row["description"].removeprefix(f"{rule}: ")
        findings.append(Finding(place["path"], place["positions"]["begin"]["line"], rule, message))
    return findings
