"""`reach.toml`: why the changed code that no test runs is safe."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeVar

from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import field, read_text, read_toml, strings

_KEYS = ("file", "function", "what", "reason", "code")
_ELSEWHERE = {
    **dict.fromkeys(("site", "max"), "budgets.toml"),
    **dict.fromkeys(("checks", "engine", "families", "family_seconds", "optional_names"), "pin.toml, under [checks]"),
    **dict.fromkeys(("upstream_seconds", "upstream_tests"), "pin.toml, under [checks]"),
    "scenarios": "budgets.toml, or in pin.toml under [checks]",
}
Value = TypeVar("Value")


@dataclass(frozen=True)
class Reason:
    text: str
    code: str | None
    """The digest of the change to the function for which it was written."""
    place: str


Reasons = Mapping[tuple[str, str, str], Reason]
"""By file, function and label."""


def reason_for(reasons: Mapping[tuple[str, str, str], Value], file: str, function: str, what: str) -> Value | None:
    """A class may be named by a glob. A branch's label is code, and is taken as it stands."""
    globs = (key for key in reasons if key[:2] == (file, function) and key[2].startswith("class "))
    return reasons.get((file, function, what)) or next(
        (reasons[key] for key in globs if fnmatchcase(what, key[2])), None
    )


def _require_known(table: Mapping[str, Any], known: tuple[str, ...], where: object) -> None:
    for key in (key for key in table if key not in known):
        if key in _ELSEWHERE:
            advice = f"It belongs in {_ELSEWHERE[key]}."
        elif key in _KEYS:
            advice = "It belongs in an [[unreached]] table, below that line."
        elif close := difflib.get_close_matches(key, [each for each in known if each not in table], 1):
            advice = f"Did you mean `{close[0]}`?"
        else:
            advice = f"Each reason is an [[unreached]] table with the keys {', '.join(_KEYS)}."
        raise BadInput(f"{where}: unknown key {key!r}. {advice}")


def load_reasons(folder: Path) -> Reasons:
    path = folder / "reach.toml"
    data, text = (read_toml(path), read_text(path)) if path.exists() else ({}, "")
    _require_known(data, ("unreached",), path)
    if isinstance(data.get("unreached"), dict):
        raise BadInput(f"{path}: each reason begins with [[unreached]], in double brackets.")
    entries = field(data, "unreached", list, path, [])
    lines = [number for number, line in enumerate(text.split("\n"), 1) if re.match(r"\s*\[\[\s*unreached\s*]]", line)]
    reasons: dict[tuple[str, str, str], Reason] = {}
    for number, entry in enumerate(entries):
        where = f"{path}:{lines[number]}" if len(lines) == len(entries) else f"{path} [[unreached]] number {number + 1}"
        _require_known(entry if isinstance(entry, dict) else {}, _KEYS, where)
        file, function, why = (field(entry, key, str, where) for key in ("file", "function", "reason"))
        if not why.strip():
            raise BadInput(f"{where}: `reason` must say why this is safe without a test.")
        reason = Reason(why, field(entry, "code", str, where) if "code" in entry else None, where)
        reasons |= {(file, function, what): reason for what in strings(entry, "what", where)}
    return reasons
