"""Reading files as editors save them."""

import codecs
import hashlib
import re
import reprlib
import tomllib
from pathlib import Path
from typing import Any

from vllm_patchset.system.errors import BadInput, TooLarge

_KINDS = {str: "a string", bool: "true or false", int: "a whole number", list: "a list", dict: "a table"}
TEXT_BYTES, TOML_BYTES, TOML_LEVELS = 10_000_000, 1_000_000, 32
# tomllib's memory grows with the square of a dotted key's length.
_LONG_KEY = re.compile(
    rf"""(?m)(?:^|[{{\[,])(?:[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.){{{TOML_LEVELS}}}"""
)


def read_bytes(path: Path, limit: int) -> bytes:
    """A pipe or a device tells no size, so one byte more than the limit is read."""
    with path.open("rb") as stream:
        data = b"" if (size := path.stat().st_size) > limit else stream.read(limit + 1)
    if max(size, len(data)) > limit:
        raise TooLarge(f"{path} is too large: such a file may have {limit / 1e6:g} MB.")
    return data


def read_utf8(path: Path, limit: int = TEXT_BYTES) -> bytes:
    """The file without its byte order mark; PowerShell's UTF-16 becomes UTF-8."""
    try:
        data = read_bytes(path, limit)
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return data.decode("utf-16").encode()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise BadInput(f"{path}: broken UTF-16 ({error.reason}). Save it as UTF-8.") from None
    return data.removeprefix(codecs.BOM_UTF8)


def read_text(path: Path, limit: int = TEXT_BYTES) -> str:
    data = read_utf8(path, limit)
    try:
        return data.decode().replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: not UTF-8. Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, TOML_BYTES)
    too_deep = TooLarge(f"{path} nests its keys or lists more than {TOML_LEVELS} levels deep.")
    if _LONG_KEY.search(text):
        raise too_deep
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise BadInput(f"{path}: not valid TOML: {error}") from None
    level: list[Any] = [data]
    for _ in range(TOML_LEVELS + 1):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        level = [value for values in holders for value in values]
    if level:
        raise too_deep
    return data


def _described(value: object) -> str:
    """A URL in uv's settings may hold a password."""
    return _KINDS[type(value)] if any(mark in str(value) for mark in ("://", "@")) else reprlib.repr(value)


def field(table: object, key: str, kind: type, where: object, default: object = None) -> Any:
    """`table[key]`, checked to be a `kind`. A key without a default is required."""
    value = table.get(key, default) if isinstance(table, dict) else None
    if type(value) is not kind:
        found = "it is missing" if value is None else f"found {_described(value)}"
        raise BadInput(f"{where}: `{key}` must be {_KINDS[kind]}; {found}.")
    return value


def strings(table: object, key: str, where: object, default: object = None) -> tuple[str, ...]:
    values = field(table, key, list, where, default)
    if strange := [value for value in values if not isinstance(value, str)]:
        raise BadInput(f"{where}: `{key}` must be a list of strings; found {_described(strange[0])} in it.")
    return tuple(values)


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
