"""Merging a TOML file by its keys and entries, since both sides tend to append to its end."""

from collections.abc import Callable, MutableMapping
from typing import Any

import tomlkit

_IDENTITY = ("file", "function", "what")
"""The keys that say which site, branch or wheel a table in a list is about."""


class Clash(Exception):
    """Both sides gave this key a value of their own."""


def _by_identity(entries: list[Any] | None) -> dict[str, Any]:
    return {
        repr([each.get(key) for key in _IDENTITY] if isinstance(each, dict) else each): each for each in entries or ()
    }


def merged(base: Any, theirs: Any, ours: Any, where: str = "") -> Any:
    """None stands for an absent key. A list is taken for a set, in the team's order."""
    if theirs == base:
        return ours
    if ours in (base, theirs):
        return theirs
    if all(isinstance(side, list | None) for side in (base, theirs, ours)):
        return list(merged(_by_identity(base), _by_identity(theirs), _by_identity(ours), where).values())
    if not all(isinstance(side, dict) for side in (base or {}, theirs, ours)):
        raise Clash(where.strip())
    keys, base = {**theirs, **ours}, base or {}
    values = {key: merged(base.get(key), theirs.get(key), ours.get(key), f"{where} {key}") for key in keys}
    return {key: value for key, value in values.items() if value is not None}


def _assign(table: MutableMapping[str, Any], old: dict[str, Any], new: dict[str, Any]) -> None:
    """Touch only what differs, so that the comments stay."""
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _assign(table[key], old[key], value)
        elif isinstance(value, list) and value and isinstance(old.get(key), list) and old[key]:
            for index in reversed([index for index, each in enumerate(old[key]) if each not in value]):
                del table[key][index]
            for each in (each for each in value if each not in old[key]):
                table[key].append(each)
        elif value != old.get(key):
            table[key] = value


def edited(text: str, edit: Callable[[dict[str, Any]], dict[str, Any]]) -> str:
    document = tomlkit.parse(text)
    _assign(document, document.unwrap(), edit(document.unwrap()))
    return tomlkit.dumps(document)
