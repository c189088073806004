"""The branches of a function that a trace does not show."""

import ast
from collections.abc import Iterator, Sequence

from vllm_patchset.checks.footprint import Definition
from vllm_patchset.runner.trace import FileTrace, Position
from vllm_patchset.system.python_source import span_of

Located = ast.stmt | ast.expr | ast.excepthandler | ast.pattern
NEVER_CALLED = "any call"


def _within(position: Position | None, nodes: Sequence[Located]) -> bool:
    return position is not None and any(
        (node.lineno, node.col_offset) <= (position.line, position.column)
        and (position.end_line, position.end_column) <= (node.end_lineno or 0, node.end_col_offset or 0)
        for node in nodes
    )


def _arms(node: ast.AST) -> Iterator[tuple[Located, str, Sequence[Located]]]:
    """The parts of `node` that run only sometimes, each with the node at which to report it, and its label."""
    match node:
        case ast.If(test, body, orelse):
            yield node, f"if {ast.unparse(test)}: true", body
            yield node, f"if {ast.unparse(test)}: false", orelse
        case ast.IfExp(test, body, orelse):
            yield node, f"... if {ast.unparse(test)} else: true", [body]
            yield node, f"... if {ast.unparse(test)} else: false", [orelse]
        case ast.For() | ast.AsyncFor():
            yield node, f"for {ast.unparse(node.target)} in {ast.unparse(node.iter)}", node.body
            yield node, f"for {ast.unparse(node.target)}: else", node.orelse
        case ast.While(test, body, orelse):
            yield node, f"while {ast.unparse(test)}", body
            yield node, f"while {ast.unparse(test)}: else", orelse
        case ast.Try() | ast.TryStar():
            for handler in node.handlers:
                yield handler, f"except {ast.unparse(handler.type)}" if handler.type else "except", handler.body
            yield node, "try: else", node.orelse
        case ast.Match(_, cases):
            yield from ((case.pattern, f"case {ast.unparse(case.pattern)}", case.body) for case in cases)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            yield node, f"def {node.name}", node.body
        case ast.Lambda(arguments, body):
            yield node, f"lambda {ast.unparse(arguments)}".strip(), [body]


def _has_code(block: Sequence[Located]) -> bool:
    """Python compiles nothing for a docstring, a `...` or a declaration."""
    constants = (each for each in block if isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant))
    return bool({*block} - {*constants} - {each for each in block if isinstance(each, ast.Global | ast.Nonlocal)})


def unreached_branches(function: Definition, trace: FileTrace) -> list[tuple[int, str]]:
    """Each with its line and label. What lies inside an unreached branch is not listed again."""
    steps = [step for step in trace.steps if _within(step[0], [function]) or _within(step[1], [function])]
    ran = {position for _, position in steps}

    def was_passed_over(node: ast.If) -> bool:
        def in_test(position: Position | None) -> bool:
            return _within(position, [node]) and not _within(position, node.body)

        return any(in_test(source) and not _within(target, [node]) for source, target in steps)

    def search(node: ast.AST) -> Iterator[tuple[int, str]]:
        unreached: list[Located] = []
        for place, label, block in _arms(node):
            if _has_code(block) and not any(_within(position, block) for position in ran):
                unreached += block
                yield place.lineno, NEVER_CALLED if node is function else label
            elif isinstance(node, ast.If) and not block and not was_passed_over(node):
                yield place.lineno, label
        parts = [part for child in ast.iter_child_nodes(node) for part in _looked_through(child)]
        for part in parts:
            # A function's defaults and decorators run where it is defined.
            if part not in unreached and (node is not function or part in function.body):
                yield from search(part)

    return sorted(search(function))


def lines_of(function: Definition, line: int, label: str) -> set[int]:
    """The lines of a branch, as `unreached_branches` gives it."""
    if label == NEVER_CALLED:
        return set(span_of(function))
    blocks = (
        block for node in ast.walk(function) for at, name, block in _arms(node) if (at.lineno, name) == (line, label)
    )
    return {number for block in blocks for each in block for number in range(each.lineno, (each.end_lineno or 0) + 1)}


def _looked_through(node: ast.AST) -> Sequence[ast.AST]:
    return node.body if isinstance(node, ast.ExceptHandler | ast.match_case) else [node]
