"""Calls that no longer fit a changed signature, where a type checker cannot tell which function they reach."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from inspect import Parameter, Signature

from vllm_patchset.checks.footprint import Definition, Footprint, definitions
from vllm_patchset.checks.interfaces import both_interfaces, text_of, tree_of
from vllm_patchset.checks.names import Missing
from vllm_patchset.checks.source_index import SourceIndex


@dataclass(frozen=True)
class _Call:
    file: str
    node: ast.Call
    within: str
    """The class in which it stands, if any."""

    @property
    def receiver(self) -> str:
        return ast.unparse(self.node.func).rpartition(".")[0]

    def misfit(self, function: Definition, *, is_method: bool = True) -> str:
        """Python's own words for why the arguments do not bind. Empty if they do, or if that cannot be told."""
        is_static = any(ast.unparse(each) == "staticmethod" for each in function.decorator_list)
        plain = [each for each in self.node.args if not isinstance(each, ast.Starred)]
        keywords = {each.arg: each for each in self.node.keywords if each.arg}
        is_whole = len(plain) + len(keywords) == len(self.node.args) + len(self.node.keywords)
        bind = _signature(function.args).bind if is_whole else _signature(function.args).bind_partial
        try:
            bind(*(["self"] if is_method and not is_static else []), *plain, **keywords)
        except TypeError as error:
            return str(error)
        return ""

    def problem(self, name: str, why: str) -> Missing:
        message = f"this call does not fit `{name}`: {why}"
        return Missing(self.file, self.node.lineno, name, message, is_call=True, on=name.rpartition(".")[0])


@dataclass(frozen=True)
class _Change:
    file: str
    name: str
    """With its class."""
    old: Definition
    new: Definition

    @property
    def owner(self) -> str:
        return self.name.rpartition(".")[0].rpartition(".")[2]

    @property
    def is_stricter(self) -> bool:
        """False if it only gains parameters that a call may leave out, after all those that it had."""
        old, new = (list(_signature(each.args).parameters.values()) for each in (self.old, self.new))
        if old and new and old[-1].kind == new[-1].kind == Parameter.VAR_KEYWORD:
            old, new = old[:-1], new[:-1]
        before, after = ([(each.name, each.kind, each.default is each.empty) for each in side] for side in (old, new))
        return after[: len(before)] != before or any(is_required for _, _, is_required in after[len(before) :])

    def broken(self, call: _Call) -> str:
        is_method = bool(self.owner)
        return "" if call.misfit(self.old, is_method=is_method) else call.misfit(self.new, is_method=is_method)


def _signature(arguments: ast.arguments) -> Signature:
    leading = [*arguments.posonlyargs, *arguments.args]
    defaults = dict(zip(reversed(leading), reversed(arguments.defaults), strict=False))
    defaults |= {name: value for name, value in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if value}
    kinds = {
        Parameter.POSITIONAL_ONLY: arguments.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: arguments.args,
        Parameter.VAR_POSITIONAL: [arguments.vararg] if arguments.vararg else [],
        Parameter.KEYWORD_ONLY: arguments.kwonlyargs,
        Parameter.VAR_KEYWORD: [arguments.kwarg] if arguments.kwarg else [],
    }
    return Signature(
        [
            Parameter(each.arg, kind, default=defaults.get(each, Parameter.empty))
            for kind in kinds
            for each in kinds[kind]
        ]
    )


def _calls(index: SourceIndex, paths: list[str]) -> Iterator[_Call]:
    for path in paths:
        for statement in tree_of(index.sources[path]).body:
            within = statement.name if isinstance(statement, ast.ClassDef) else ""
            yield from (_Call(path, node, within) for node in ast.walk(statement) if isinstance(node, ast.Call))


def _heirs(index: SourceIndex, name: str) -> set[str]:
    return {heir for _, heir in index.heirs([name])}


def _methods(index: SourceIndex, classes: Iterable[tuple[str, str]], method: str) -> list[tuple[str, Definition]]:
    """What these classes, each with its file, define under that name."""
    return [
        (owner, node)
        for path, owner in sorted(classes)
        if f"def {method}(".encode() in index.sources[path]
        for name, node in definitions(tree_of(index.sources[path]))
        if name == f"{owner}.{method}"
    ]


def _method_calls(index: SourceIndex, change: _Change, paths: list[str]) -> list[_Call]:
    """Without those through `super()` or a class, which the type checker follows."""
    calls = (call for call in _calls(index, paths) if getattr(call.node.func, "attr", "") == change.new.name)
    return [call for call in calls if not re.fullmatch(r"super\(.*\)|(\w+\.)*_*[A-Z]\w*", call.receiver)]


def _callers_left_behind(index: SourceIndex, change: _Change) -> Iterator[Missing]:
    """Calls on an object of unknown type, and those of a base class to a method that the changed one overrides."""
    name = change.new.name
    calls = _method_calls(index, change, index.mentioning([name], before=r"\.", after=r"\("))
    if not (broken := {call: why for call in calls if (why := change.broken(call))}):
        return
    bases = _methods(index, index.ancestors(change.file, change.owner), name)
    # Any library may have a method `get` or `encode`, but hardly one whose name is several words.
    is_telling, is_ever_called = "_" in name.strip("_"), any(not call.misfit(change.new) for call in calls)
    others = ((path, each) for path in index.mentioning([name], before="def ") for each in index.classes(path))
    namesakes = _methods(index, others, name) if is_telling else []
    for call, why in broken.items():
        if call.receiver in ("self", "cls"):
            is_meant = change.owner in _heirs(index, call.within)
        else:
            fits_another = any(not call.misfit(node) for _, node in namesakes)
            fits_a_base = any(not call.misfit(node) for _, node in bases)
            is_meant = fits_a_base or (is_telling and not (fits_another and is_ever_called))
        if is_meant:
            yield call.problem(change.name, why)


def _overrides_left_behind(index: SourceIndex, change: _Change, touched: Footprint) -> Iterator[Missing]:
    """The series calls a method in a new way, and a subclass still has the old signature."""
    callers = index.mentioning([change.new.name], before=r"\.", after=r"\(")
    calls = _method_calls(index, change, [path for path in callers if path in touched.modules])
    if not (new := [call for call in calls if call.misfit(change.old) and not call.misfit(change.new)]):
        return
    for owner, override in _methods(index, index.heirs([change.owner]), change.new.name):
        for call in new:
            is_reached = call.receiver not in ("self", "cls") or owner in {call.within, *_heirs(index, call.within)}
            if is_reached and (why := call.misfit(override)):
                yield call.problem(f"{owner}.{override.name}", why)


def _module_calls(index: SourceIndex, change: _Change) -> Iterator[Missing]:
    """`self.tower(x)` after `self.tower = Tower()` reaches `Tower.forward` by way of torch."""
    overriding = {owner for owner, _ in _methods(index, index.heirs([change.owner]), change.new.name)} - {change.owner}
    classes = {change.owner, *_heirs(index, change.owner)} - overriding - {name for _, name in index.heirs(overriding)}
    for path in index.mentioning(classes, after=r"\("):
        made = set[tuple[str, str]]()
        for statement in tree_of(index.sources[path]).body:
            for node in (node for node in ast.walk(statement) if isinstance(node, ast.Assign | ast.AnnAssign)):
                if isinstance(node.value, ast.Call) and ast.unparse(node.value.func).rpartition(".")[2] in classes:
                    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                    made.add((statement.name if isinstance(statement, ast.ClassDef) else "", ast.unparse(target)))
        for call in _calls(index, [path]) if made else ():
            if (call.within, ast.unparse(call.node.func)) in made and (why := change.broken(call)):
                yield call.problem(change.name, why)


def _operator_calls(index: SourceIndex, change: _Change) -> Iterator[Missing]:
    """A function that is registered as an operator is called through `torch.ops`."""
    names = {change.name}
    for call in _calls(index, [change.file]):
        given = [*call.node.args, *(each.value for each in call.node.keywords)]
        if ast.unparse(call.node.func).endswith("custom_op") and change.name in map(ast.unparse, given):
            names.update(filter(None, map(text_of, given)))
    pattern = re.compile(rf"torch\.ops\.vllm\w*\.({'|'.join(map(re.escape, names))})(\.default)?")
    for call in _calls(index, index.mentioning(names, before=r"\.")):
        if pattern.fullmatch(ast.unparse(call.node.func)) and (why := change.broken(call)):
            yield call.problem(change.name, why)


def misfitting_calls(touched: Footprint, index: SourceIndex) -> Iterator[Missing]:
    for path in touched.modules:
        before, after = (dict(definitions(tree_of(each.get(path, b"")))) for each in (index.stock, index.sources))
        old, new = (each.parameters for each in both_interfaces(index, path))
        for name in (name for name in after if name in before and old[name] != new[name]):
            change = _Change(path, name, before[name], after[name])
            if not change.owner:
                yield from _operator_calls(index, change)
                continue
            if change.is_stricter and change.new.name in ("forward", "__call__"):
                yield from _module_calls(index, change)
            if not change.new.name.startswith("__"):
                yield from _callers_left_behind(index, change) if change.is_stricter else ()
                yield from _overrides_left_behind(index, change, touched)
