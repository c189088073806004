"""How many one-line edits the rebase carries between two real releases, beside `git cherry-pick`.

    .venv/bin/python benchmarks/rebase.py OLD_VERSION NEW_VERSION [SEED [EDITS]]

Each edit wraps one statement's value in a call to `probe`, or adds a `probe()` after the statement, and is
carried alone. It must arrive in its own function and its own branch, and nothing else may change. The grade comes
from the syntax tree, with no code in common with the rebase's own check.
"""

import ast
import functools
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from vllm_patchset.checkout.make import new_repository, set_head
from vllm_patchset.index.client import Index
from vllm_patchset.merge.pick import Picker
from vllm_patchset.series.new_pin import describe_release
from vllm_patchset.series.project import Project
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Commit, File, Tree, write_commits
from vllm_patchset.upstream.source import UPSTREAM_REF, upstream_repository

MODELS = ("gemma3_mm", "qwen2_5_vl", "qwen3_vl", "siglip", "utils")
FILES = (*(f"vllm/model_executor/models/{name}.py" for name in MODELS), "vllm/v1/worker/utils.py")
Statement = ast.Assign | ast.Return | ast.Expr


def statements(node: ast.AST, scope: str = "", in_function: bool = False) -> Iterator[tuple[str, Statement]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield from statements(child, f"{scope}.{child.name}", isinstance(child, ast.FunctionDef))
        elif isinstance(child, Statement):
            if in_function and isinstance(child.value, ast.Call | ast.BinOp | ast.Subscript | ast.Name):
                yield scope, child
        else:
            yield from statements(child, scope, in_function)


def edited(source: bytes, statement: Statement, wrap: bool) -> bytes:
    lines, value = source.splitlines(keepends=True), statement.value
    assert value and value.end_lineno and statement.end_lineno  # noqa: PT018
    if wrap or isinstance(statement, ast.Return):
        ends = ((value.end_lineno, value.end_col_offset, b")"), (value.lineno, value.col_offset, b"probe("))
        for number, column, text in ends:
            lines[number - 1] = lines[number - 1][:column] + text + lines[number - 1][column:]
    else:
        lines.insert(statement.end_lineno, b" " * statement.col_offset + b"probe()\n")
    return b"".join(lines)


def is_probe(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == "probe"


class WithoutProbes(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if is_probe(node.value) and not vars(node.value)["args"] else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node.args[0] if is_probe(node) else self.generic_visit(node)


def branches(tree: ast.AST) -> Iterator[tuple[str, list[ast.stmt]]]:
    """Each block of a branch, loop or `with`, named by its header."""
    for node in ast.walk(tree):
        if isinstance(node, ast.If | ast.While | ast.For | ast.With):
            header = node.items if isinstance(node, ast.With) else [getattr(node, "test", None) or vars(node)["iter"]]
            name = " ".join(map(ast.unparse, header))
            yield name, node.body
            if (rest := getattr(node, "orelse", [])) and rest[0].col_offset > node.col_offset:  # Not an `elif`.
                yield f"else of {name}", rest


def around_probe(tree: ast.AST) -> tuple[set[str], set[str]]:
    """The blocks that hold the probe, and all the blocks of its function."""
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    blocks = list(branches(next(node for node in functions if any(map(is_probe, ast.walk(node))))))
    holding = {name for name, block in blocks if any(is_probe(node) for each in block for node in ast.walk(each))}
    return holding, {name for name, _ in blocks}


def keeps_its_branch(patched: ast.AST, result: ast.AST) -> bool:
    """It may be under another header only if its own is gone, as when upstream renames something in it."""
    (own, _), (now, existing) = around_probe(patched), around_probe(result)
    return len(own) == len(now) and not (own - now) & existing


@functools.cache
def summary(source: bytes) -> tuple[str, set[tuple[str, str]]]:
    """A release's file as a whole, and its statements with their functions."""
    tree = ast.parse(source)
    return ast.dump(tree), {(scope, ast.dump(each)) for scope, each in statements(tree)}


def grade(result: bytes | None, function: str, patched: bytes, old: bytes, new: bytes) -> str:
    if result is None:
        return "conflict"
    try:
        tree = ast.parse(result)
    except SyntaxError:
        return "wrong"
    homes = [scope for scope, statement in statements(tree) if any(map(is_probe, ast.walk(statement)))]
    if len(homes) != 1 or not keeps_its_branch(ast.parse(patched), tree):
        return "wrong"
    if ast.dump(WithoutProbes().visit(tree)) != summary(new)[0]:
        return "wrong"
    before, after = ({scope for scope, _ in summary(source)[1]} for source in (old, new))
    return "carried" if homes[0] == function or (function not in after and homes[0] not in before) else "wrong"


def by_git(repository: Repository, commit: str, path: str) -> bytes | None:
    done = repository.attempt("cherry-pick", "--no-commit", commit)
    result = None if done.returncode else (repository.path / path).read_bytes()
    repository.run("reset", "--quiet", "--hard")
    return result


def main(old_version: str, new_version: str, seed: str = "1", edits: str = "100") -> None:
    chance, index = random.Random(int(seed)), Index()
    counts: dict[str, Counter[str]] = {"git cherry-pick": Counter(), "vllm-patchset": Counter()}
    surviving = 0
    with tempfile.TemporaryDirectory() as folder:
        repository = new_repository(Path(folder))
        for ref, version in (("refs/tags/old", old_version), ("refs/tags/new", new_version)):
            pin = describe_release(Project(Path(folder)), version, index)
            repository.fetch(upstream_repository(pin, index), UPSTREAM_REF, ref)
        set_head(repository, "new")
        old, new, picker = Tree(repository, "old"), Tree(repository, "new"), Picker(repository, "old", "new")
        sources = {path: (a.data, b.data) for path in FILES if (a := old.get(path)) and (b := new.get(path))}
        sites = [(path, *site) for path, (source, _) in sources.items() for site in statements(ast.parse(source))]
        for path, function, statement in chance.sample(sites, int(edits)):
            before, after = sources[path]
            surviving += (function, ast.dump(statement)) in summary(after)[1]
            patched = edited(before, statement, chance.random() < 0.5)
            change = Commit(b"Edit\n", {path: File(patched)})
            commit = write_commits(repository, "refs/heads/edit", [change], repository.text("rev-parse", "old"))
            ours = picker.pick(commit, "new").changes.get(path)
            counts["vllm-patchset"][grade(ours.data if ours else None, function, patched, before, after)] += 1
            counts["git cherry-pick"][grade(by_git(repository, commit, path), function, patched, before, after)] += 1
    print(f"{old_version} to {new_version}, seed {seed}: {edits} edits, of whose statements {surviving} survive")
    for name, count in counts.items():
        print(f"  {name:16} carried {count['carried']:3}  conflict {count['conflict']:3}  wrong {count['wrong']}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if 3 <= len(sys.argv) <= 5 else sys.exit(__doc__)
