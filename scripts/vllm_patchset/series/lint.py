"""Every problem in a series at once."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vllm_patchset.index.client import Index
from vllm_patchset.series.budgets import load_budgets
from vllm_patchset.series.choice import unmet_prerequisites
from vllm_patchset.series.definitions import require_known_families, require_no_copy
from vllm_patchset.series.dependence import undeclared
from vllm_patchset.series.faults import faults_in
from vllm_patchset.series.folder import read_member, read_names, unlisted
from vllm_patchset.series.patchfile.apply import apply_patch
from vllm_patchset.series.patchfile.message import STATUS, STATUS_FORMS
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.series.project import Project
from vllm_patchset.series.proofs import locate
from vllm_patchset.series.reasons import load_reasons
from vllm_patchset.series.replay import why_not
from vllm_patchset.series.revision import check_revision
from vllm_patchset.system.errors import BadInput, CheckFailed, TooLarge
from vllm_patchset.system.python_source import parse, syntax_error
from vllm_patchset.system.tree import Tree
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.upstream.source import UPSTREAM_REF, upstream_repository


@dataclass(frozen=True)
class Problem:
    text: str
    is_warning: bool = False

    def __str__(self) -> str:
        return f"{'warning' if self.is_warning else 'error'}: {self.text}"


def _caught(check: Callable[[], object]) -> Iterator[Problem]:
    try:
        check()
    except TooLarge:
        raise
    except (BadInput, CheckFailed) as error:
        yield Problem(str(error))


def _listing(folder: Path, names: list[str]) -> Iterator[Problem]:
    for name, count in Counter(names).items():
        if count > 1:
            yield Problem(f"{folder / 'series'} names {name} more than once.")
    for path in unlisted(folder):
        yield Problem(f"{path} is not in `series`. List it, import it or remove it.")


def _require_test(project: Project, patch: Patch, proof: str) -> None:
    file, *names = locate(project, patch, proof).split("::")
    try:
        nodes: list[ast.stmt] = parse(Path(file).read_bytes(), file).body
    except SyntaxError as error:
        raise BadInput(f"{patch.path}: the proof's file does not parse: {file}:{error.lineno}: {error.msg}") from None
    for name in (re.sub(r"\[.*", "", name) for name in names):
        definitions = (
            node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        )
        found = next((node for node in definitions if node.name == name), None)
        if found is None or not name.lower().startswith("test"):
            raise BadInput(f"{patch.path}: the proof {proof} names no test: {file} has no test {name}.")
        nodes = found.body


def _message(project: Project, patch: Patch) -> Iterator[Problem]:
    message = patch.message
    if not (message.subject and message.reason):
        yield Problem(f"{patch.path} gives no reason. It needs a subject, then why the change is made.")
    if not STATUS.fullmatch(message.upstream_status):
        yield Problem(f"{patch.path} needs `Upstream-Status:` with {STATUS_FORMS}.")
    yield from (Problem(doubt, is_warning=True) for doubt in patch.doubts)
    if not any(message.trailers("Proof")):
        yield Problem(f"{patch.path} needs `Proof:` with a pytest node id or `none (<reason>)`.")
    elif not (message.proofs or message.upstream_status.startswith("Backport")):  # A rebase retires a backport.
        yield Problem(f"{patch.path} has `Proof: none`, so nothing shows that it is needed.", is_warning=True)
    for proof in message.proofs:
        yield from _caught(lambda: _require_test(project, patch, proof))  # noqa: B023


def _contents(pin: Pin, patches: Sequence[Patch], upstream: Tree) -> Iterator[Problem]:
    seen, tree = dict[object, str](), upstream
    for position, patch in enumerate(patches):
        edits = tuple((diff.path, diff.mode, diff.binary, *(hunk.edit for hunk in diff.hunks)) for diff in patch.diffs)
        trial = tree.copy()
        try:
            changes = apply_patch(patch, trial)
        except TooLarge:
            raise
        except (BadInput, CheckFailed) as error:
            if edits in seen:
                yield Problem(f"{patch.path} is a duplicate of {seen[edits]}.")
            else:
                yield Problem(" ".join(filter(None, (str(error), why_not(pin, patches, position, upstream)))))
            continue
        seen[edits] = patch.name
        for path, file in changes.items():
            if (
                file
                and path.endswith(".py")
                and (problem := syntax_error(file.data, f"{patch.path}: after it, {path}"))
            ):
                before = tree.get(path)
                if not (before and syntax_error(before.data)):
                    yield Problem(f"{patch.path}: after it, {path} does not parse: {problem}")
        tree = trial


def lint(project: Project, pin: Pin, index: Index, base: str | None = None) -> list[Problem]:
    names = read_names(pin.folder)
    problems = list(_listing(pin.folder, names))
    problems += [*_caught(lambda: load_budgets(pin.folder)), *_caught(lambda: load_reasons(pin.folder))]
    problems += _caught(lambda: require_known_families(project, pin))
    problems += _caught(lambda: require_no_copy(project))
    patches: list[Patch] = []
    for name in dict.fromkeys(names):
        problems += _caught(lambda: patches.append(read_member(pin.folder / name, patches)))  # noqa: B023
    for patch in patches:
        problems += _message(project, patch)
    problems += map(Problem, faults_in(pin.version, patches))
    problems += map(Problem, unmet_prerequisites(patches))
    upstream = Tree(upstream_repository(pin, index), UPSTREAM_REF)
    problems += (in_contents := list(_contents(pin, patches, upstream)))
    for patch, name in () if in_contents else undeclared(patches, upstream):
        advice = f"Add `Requires: {Path(name).stem}` to its message, so that a choice of patches brings that."
        problems.append(Problem(f"{patch.path} does not apply without {name}. {advice}", is_warning=True))
    if len(patches) == len(names):
        problems += map(Problem, check_revision(project, pin, base))
    return problems
