"""The JSON in which the tool and `modelcheck` talk: a dataclass's fields, and the number of the protocol."""

import json
import typing
from collections.abc import Mapping
from dataclasses import MISSING, asdict, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar

PROTOCOL = 1
"""Raise this when a field goes or changes its meaning. A new field with a default needs no new number."""

Message = TypeVar("Message")


class ProtocolError(ValueError):
    """The other side has not sent what this one reads."""


def _dataclass(kind: Any, value: dict[str, Any], where: str) -> Any:
    hints, given = typing.get_type_hints(kind), {}
    for field in fields(kind):
        if field.name in value:
            given[field.name] = _typed(hints[field.name], value[field.name], f"{where}.{field.name}")
        elif field.default is field.default_factory is MISSING:
            raise ProtocolError(f"{where} has no `{field.name}`")
    return kind(**given)


def _typed(kind: Any, value: Any, where: str) -> Any:
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any or (origin is UnionType and NoneType in inner and value is None):
        return value
    if origin is UnionType:
        return _typed(inner[0], value, where)
    if is_dataclass(kind) and isinstance(value, dict):
        return _dataclass(kind, value, where)
    if origin in (dict, Mapping) and isinstance(value, dict):
        return {key: _typed(inner[1], each, f"{where}[{key!r}]") for key, each in value.items()}
    if origin in (list, tuple) and isinstance(value, list):
        return origin(_typed(inner[0], each, f"{where}[{number}]") for number, each in enumerate(value))
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    raise ProtocolError(f"{where} should be a {kind.__name__}, and is {json.dumps(value)[:60]}")


def dumps(message: Any) -> str:
    return json.dumps({"protocol": PROTOCOL, **asdict(message)})


def loads(kind: type[Message], text: str | bytes) -> Message:
    """Every field is checked."""
    try:
        value = json.loads(text)
    except ValueError as error:
        raise ProtocolError(f"{kind.__name__} is not JSON: {error}") from None
    if isinstance(value, dict) and (found := value.get("protocol")) != PROTOCOL:
        raise ProtocolError(f"{kind.__name__} is in protocol {found}, and this side reads {PROTOCOL}")
    message: Message = _typed(kind, value, kind.__name__)
    return message
