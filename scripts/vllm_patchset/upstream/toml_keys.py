"""Which key belongs where in a project's TOML files. Any other would be a setting that is ignored in silence."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vllm_patchset.system.errors import BadInput

_TOP = ""
_KEYS: dict[str, dict[str, tuple[str, ...]]] = {
    "pins.toml": {_TOP: ("default", "tracking")},
    "pin.toml": {
        _TOP: ("format", "revision"),
        "[upstream]": ("version", "commit", "requires_python", "git"),
        "[sdist]": ("file", "sha256"),
        "[[wheels]]": ("file", "sha256"),
        "[environment]": ("requirements", "bounds"),
        "[checks]": (
            *("engine", "families", "scenarios", "family_seconds"),
            *("upstream_tests", "upstream_seconds", "optional_names"),
        ),
    },
    "budgets.toml": {_TOP: ("scenarios", "patches"), "[[site]]": ("file", "function", "reason", "max")},
}


def _allowed(file: str, heading: str) -> list[str]:
    tables = _KEYS[file] if heading == _TOP else ()
    return [*_KEYS[file][heading], *(each.strip("[]") for each in tables if each)]


def _place(heading: str) -> str:
    return f"in {heading}" if heading else "at the top of the file"


def _home(key: str, file: str) -> str | None:
    """Where the key belongs: in this file if it can."""
    for name in sorted(_KEYS, key=lambda name: name != file):
        whose = "" if name == file else f" of {name}"
        for heading, keys in _KEYS[name].items():
            if heading and key == heading.strip("[]"):
                return f"is a table of its own, {heading}{whose}"
            if key in keys:
                return f"belongs in {heading}{whose}" if heading else f"belongs above the first table{whose}"
    return None


def _complaint(key: str, file: str, heading: str) -> str:
    if home := _home(key, file):
        return f"`{key}` stands {_place(heading)}, but {home}."
    problem = f"unknown key {key!r} {_place(heading)}."
    here = _allowed(file, heading)
    for known in (here, [each for other in _KEYS[file] for each in _allowed(file, other)]):
        if close := difflib.get_close_matches(key[:100], known, n=1, cutoff=0.75):
            return f"{problem} Did you mean `{close[0]}`, which {_home(close[0], file)}?"
    return f"{problem} The keys there are {', '.join(here)}."


def _tables(data: dict[str, Any], file: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """One of the wrong type is left to the file's reader."""
    for heading in _KEYS[file]:
        found = data.get(heading.strip("[]")) if heading else data
        yield from ((heading, each) for each in (found if isinstance(found, list) else [found]) if type(each) is dict)


def require_known_keys(data: dict[str, Any], path: Path) -> None:
    """Name every key that is unknown or misplaced, and where it belongs."""
    problems = []
    for heading, table in _tables(data, path.name):
        allowed = _allowed(path.name, heading)
        problems += [_complaint(key, path.name, heading) for key in table if key not in allowed][:10]
        if isinstance(limits := table.get("max"), dict):  # Its keys are scenarios, each with a number.
            strays = (key for key, value in limits.items() if type(value) is not int and _home(key, path.name))
            problems += [_complaint(key, path.name, "[site.max]") for key in strays]
    if problems:
        raise BadInput("\n".join(f"{path}: {problem}" for problem in list(dict.fromkeys(problems))[:10]))
