"""Code as statements nested in their branches, loops and `with` blocks, in a form that ignores layout."""

import ast
import copy
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")
_LONGEST_QUOTE = 60


@dataclass(frozen=True)
class Node:
    """A statement, or a clause such as `elif x:` with what it holds."""

    text: str
    body: "Block" = ()
    key: str = field(default="", compare=False)
    """What it is known by. A branch stays the same one when its `if` becomes `elif`."""
    lines: range = field(default=range(0), compare=False)
    """The numbers of its own lines, without its body's."""
    syntax: ast.AST | None = field(default=None, compare=False)
    """Its own syntax, without its body's."""
    floats: bool = field(default=False, compare=False)
    """Whether it means the same anywhere in its block, as a definition or one of a module's imports does."""

    @property
    def continues(self) -> bool:
        """Whether it belongs to the clause before it."""
        return bool(self.body and re.match(r"(elif|else|except|finally)\b.*:$", self.text))

    @property
    def quoted(self) -> str:
        text = " ".join(re.sub(r"(?m)^((async )?def|class) _\b", r"\1 ...", self.text).split())
        return f"`{text}`" if len(text) <= _LONGEST_QUOTE else f"`{text[:_LONGEST_QUOTE]}...`"

    @cached_property
    def words(self) -> Counter[str]:
        return Counter(re.findall(r"\w+", self.text))

    @cached_property
    def inner_words(self) -> Counter[str]:
        return Counter(word for node in walk(self.body) for word in node.words.elements())


Block = tuple[Node, ...]


def walk(block: Iterable[Node]) -> Iterator[Node]:
    for node in block:
        yield node
        yield from walk(node.body)


def likeness(one: Counter[str], other: Counter[str]) -> float:
    """From 0, for nothing in common, to 1."""
    return 1.0 if one == other else 2 * (one & other).total() / (one.total() + other.total())


def _lines(node: ast.AST) -> range:
    located = [each for each in ast.walk(node) if hasattr(each, "lineno")]
    numbers = [getattr(each, name) for each in located for name in ("lineno", "end_lineno")]
    return range(min(numbers), max(numbers) + 1) if numbers else range(0)


def _header(node: ast.AST) -> ast.AST:
    """A copy of a compound statement that holds nothing."""
    header = copy.copy(node)
    vars(header).update({name: [] for name in _BLOCKS if hasattr(node, name)})
    if hasattr(node, "lineno"):
        vars(header)["end_lineno"] = vars(node)["lineno"]
    return header


def _clauses(node: ast.AST, prefix: str = "") -> Iterator[Node]:
    header, parts = _header(node), vars(node)
    text = ast.unparse(header).strip()
    body = tuple(clause for case in parts.get("cases", ()) for clause in _clauses(case))
    yield Node(prefix + text, body or outline(parts["body"]), text, _lines(header), header)
    for handler in parts.get("handlers", ()):
        yield from _clauses(handler)
    for name, text in (("orelse", "else:"), ("finalbody", "finally:")):
        match parts.get(name):
            case [ast.If() as branch] if isinstance(node, ast.If) and branch.col_offset == node.col_offset:
                yield from _clauses(branch, "el")
            case [first, *_] as block:
                yield Node(text, outline(block), text, range(first.lineno - 1, first.lineno))


def _nodes(statement: ast.stmt) -> Iterator[Node]:
    lines = range(statement.lineno, (statement.end_lineno or statement.lineno) + 1)
    if isinstance(statement, DEFINITIONS):  # What it holds is a scope of its own.
        text = f"{'class' if isinstance(statement, ast.ClassDef) else 'def'} {statement.name}"
        yield Node(text, key=text, lines=lines, floats=True)
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        for alias in statement.names:
            (single := copy.copy(statement)).names = [alias]
            text = ast.unparse(single)
            yield Node(text, key=text, lines=lines, floats=statement.col_offset == 0)
    elif any(hasattr(statement, name) for name in _BLOCKS):
        yield from _clauses(statement)
    elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        text = repr(" ".join(str(statement.value.value).split()))  # Formatters re-indent docstrings.
        yield Node(text, key=text, lines=lines)
    else:
        text = ast.unparse(statement)
        yield Node(text, key=text, lines=lines, syntax=statement)


def outline(statements: Sequence[ast.stmt]) -> Block:
    return tuple(node for statement in statements for node in _nodes(statement))


def outline_of_definition(definition: Definition) -> Node:
    """It is nameless, so that a renamed function reads the same."""
    header = _header(definition)
    vars(header)["name"] = "_"
    text = ast.unparse(header).strip()
    return Node(text, outline(definition.body), text, _lines(header), header)


def outline_of_text(source: bytes) -> Block:
    """For any other language, indentation tells what lies in what."""
    rows: list[tuple[int, int, str]] = []  # The last line first, each with its depth and its number.
    for number, line in reversed(list(enumerate(source.splitlines(), 1))):
        if text := line.decode(errors="replace").rstrip():
            # `#pragma` stands at the margin however deep it lies.
            depth = rows[-1][0] if text.startswith("#") and rows else len(text) - len(text.lstrip())
            rows.append((depth, number, text))

    def block(deeper_than: int) -> Iterator[Node]:
        while rows and rows[-1][0] > deeper_than:
            depth, number, text = rows.pop()
            yield Node(text, tuple(block(depth)), text.strip(), range(number, number + 1))

    return tuple(block(-1))
