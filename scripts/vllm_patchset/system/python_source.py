"""Parsing upstream's Python, without its warnings."""

import ast
import re
import warnings
from itertools import islice

from vllm_patchset.system.errors import TooLarge

MOST_TOKENS = 250_000
"""Parsing takes up to 2 kB for each. Words in strings and comments count too, which keeps counting quick."""
_TOKEN = re.compile(rb"[\w\x80-\xff]+|\S")


def parse(source: bytes, name: str = "A Python file") -> ast.Module:
    """Raises SyntaxError for anything that is not Python."""
    if len(source) > MOST_TOKENS and any(islice(_TOKEN.finditer(source), MOST_TOKENS, None)):
        raise TooLarge(
            f"{name} has more than the {MOST_TOKENS:,} words and signs that can be checked. Split it, or move its "
            "tables to a data file."
        )
    too_deep = TooLarge(f"{name} is nested more deeply than Python can parse.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(source)
        except (RecursionError, MemoryError):  # The second is how the parser says that its own stack is full.
            raise too_deep from None
        except SyntaxError as error:
            if error.msg.startswith(("too many nested", "too many levels")):
                raise too_deep from None
            raise
        except ValueError as error:
            raise SyntaxError(str(error)) from None


def syntax_error(source: bytes, name: str = "A Python file") -> str | None:
    try:
        parse(source, name)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}"
    return None


def parse_or_empty(source: bytes) -> ast.Module:
    try:
        return parse(source)
    except SyntaxError:
        return ast.Module([], [])


def span_of(node: ast.stmt) -> range:
    """Its lines, with those of its decorators."""
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)
