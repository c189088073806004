"""A Python file as its functions and classes, in a form that ignores layout."""

import ast
import difflib
import functools
import io
import re
import tokenize
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from vllm_patchset.merge.bindings import defined_names, repeated_keys
from vllm_patchset.merge.outline import DEFINITIONS, Block, Definition, outline, outline_of_definition
from vllm_patchset.system.python_source import parse, span_of

MODULE = "<module>"
_LEAST_LIKENESS = 0.5


@dataclass
class Scope:
    """What a function, class or module holds itself, outside the definitions nested in it."""

    lines: list[str] = field(default_factory=list)
    """Its code, one statement a line, without the names of the definitions nested in it."""
    labels: Counter[str] = field(default_factory=Counter)
    """Its syntax nodes and comments, in no order."""
    names: set[str] = field(default_factory=set)
    """The variables that its body mentions."""
    source: list[bytes] = field(default_factory=list, compare=False)
    """Its lines as they stand in the file."""
    spans: list[range] = field(default_factory=list, compare=False)
    outline: Block = field(default=(), compare=False)
    """A module's statements, or else each definition that has this name, such as a property and its setter."""
    bindings: Counter[tuple[str, str]] = field(default_factory=Counter, compare=False)
    """The names that it defines, each with what it is imported from."""
    repeated_keys: set[str] = field(default_factory=set, compare=False)
    is_class: bool = field(default=False, compare=False)

    @functools.cached_property
    def defined(self) -> set[str]:
        return {name for name, _ in self.bindings}


Scopes = Mapping[str, Scope]
"""By qualified name."""


def label(node: ast.AST) -> str:
    values = (value for _, value in ast.iter_fields(node) if not isinstance(value, ast.AST | list))
    return f"{type(node).__name__}{list(values)}"


def is_same_change(base: Counter[str], patched: Counter[str], upstream: Counter[str], merged: Counter[str]) -> bool:
    """Whether the labels that a merge added and removed are the patch's, but for any that upstream did itself."""
    for each in {*base, *patched, *upstream, *merged}:
        missing, upstreams = patched[each] - base[each] - merged[each] + upstream[each], upstream[each] - base[each]
        if not min(upstreams, 0) <= missing <= max(upstreams, 0):
            return False
    return True


def _lines(block: Block, depth: int = 0) -> Iterator[str]:
    for node in block:
        if node.body or not node.text.startswith(("def ", "class ")):
            yield " " * depth + node.text
            yield from _lines(node.body, depth + 1)


def _detach(node: ast.AST) -> Iterator[Definition]:
    """Take the nested definitions out of `node`, and even out docstrings, which formatters re-indent."""
    for name, block in list(ast.iter_fields(node)):
        if isinstance(block, list) and any(
            isinstance(each, ast.stmt | ast.excepthandler | ast.match_case) for each in block
        ):
            setattr(node, name, [each for each in block if not isinstance(each, DEFINITIONS)])
            for each in block:
                if isinstance(each, DEFINITIONS):
                    yield each
                elif isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant):
                    each.value.value = " ".join(str(each.value.value).split())
                else:
                    yield from _detach(each)


def _collect(node: ast.Module | Definition, name: str, found: defaultdict[str, Scope]) -> None:
    scope = found[name]
    block = outline(node.body) if isinstance(node, ast.Module) else (outline_of_definition(node),)
    scope.outline += block
    scope.lines += _lines(block)
    scope.bindings += defined_names(node)
    scope.repeated_keys |= repeated_keys(node)
    scope.is_class = isinstance(node, ast.ClassDef)
    nested = list(_detach(node))
    if not isinstance(node, ast.Module):
        scope.spans.append(span_of(node))
        node.name = "_"  # So that a renamed function reads the same.
    scope.labels.update(map(label, ast.walk(node)))
    scope.names.update(each.id for statement in node.body for each in ast.walk(statement) if isinstance(each, ast.Name))
    for child in nested:
        _collect(child, child.name if name == MODULE else f"{name}.{child.name}", found)


@functools.lru_cache(maxsize=32)
def scopes_of(source: bytes) -> Scopes:
    """Raises SyntaxError."""
    found: defaultdict[str, Scope] = defaultdict(Scope)
    _collect(parse(source), MODULE, found)
    owners = {line: name for name, scope in found.items() for span in scope.spans for line in span}
    for number, line in enumerate(source.splitlines(keepends=True), 1):
        found[owners.get(number, MODULE)].source.append(line)
    for token in tokenize.tokenize(io.BytesIO(source).readline):
        if token.type == tokenize.COMMENT:
            found[owners.get(token.start[0], MODULE)].labels[re.sub(r"\s+", "", token.string)] += 1
    return dict(found)


def changed(before: Scopes, after: Scopes) -> list[str]:
    return [name for name in {**before, **after} if before.get(name) != after.get(name)]


def _words(scopes: Scopes, name: str) -> Counter[str]:
    """The names and constants in a scope and all that is nested in it. Bare syntax is alike everywhere."""
    inside = (scope.labels for other, scope in scopes.items() if f"{other}.".startswith(f"{name}."))
    return Counter({word: count for word, count in sum(inside, Counter[str]()).items() if "'" in word})


def _likeness(old: Scopes, old_name: str, new: Scopes, new_name: str) -> tuple[float, float]:
    one, other = _words(old, old_name), _words(new, new_name)
    overlap = 2 * (one & other).total() / (one.total() + other.total())
    return overlap, difflib.SequenceMatcher(None, old_name, new_name).ratio()


def new_name(name: str, old: Scopes, new: Scopes) -> str | None:
    """What upstream now calls the scope `name`, or None if it is gone.

    A rename is a name that went and a name that came, each more like the other than like any third.
    """
    if name in new:
        return name
    parent, _, last = name.rpartition(".")
    moved_parent = parent and new_name(parent, old, new)
    inherited = f"{moved_parent}.{last}" if moved_parent else name
    if name not in old or (inherited in new and inherited not in old):
        return inherited
    came = sorted(((_likeness(old, name, new, other), other) for other in new if other not in old), reverse=True)
    if not came or came[0][0][0] < _LEAST_LIKENESS or (len(came) > 1 and came[0][0] == came[1][0]):
        return None
    likeness, candidate = came[0]
    rivals = (other for other in old if other not in new and other != name)
    return None if any(_likeness(old, rival, new, candidate) >= likeness for rival in rivals) else candidate
