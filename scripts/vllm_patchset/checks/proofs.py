"""The model tests, and each patch's proof: failing on stock, passing patched."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from vllm_patchset.checks.lab import PATCHED, STOCK, Lab
from vllm_patchset.checks.outcomes import Outcomes, run_pytest
from vllm_patchset.errors import BadInput, TestsFailed
from vllm_patchset.patchfile.reader import Patch
from vllm_patchset.project import Project

_FIXTURES = "modelcheck.fixtures"
_WORST_FIRST = ("missing", "error", "skipped", "failed", "passed")
_WHY_NOT = {
    "passed": "passes on stock vLLM, so it proves nothing or the patch is no longer needed",
    "error": "does not get as far as its assertion on stock vLLM, so it proves nothing",
    "skipped": "is skipped on stock vLLM, so it proves nothing",
    "missing": "names no test",
}


@dataclass(frozen=True)
class ModelTests:
    passed: int
    proven: tuple[str, ...]
    unproven: tuple[str, ...]
    """The patches that name no proof."""
    undecided: tuple[str, ...] = ()
    """Those whose proof passes on stock, with a torch other than the pin's."""


def locate(project: Project, patch: Patch, proof: str) -> str:
    """The proof's node id with an absolute path. A project without model tests uses the bundled ones."""
    file, separator, test = proof.partition("::")
    for root in (project.root, project.model_tests.parents[1]):
        if (root / file).is_file():
            return f"{(root / file).resolve()}{separator}{test}"
    raise BadInput(f"{patch.path}: the proof {proof} names no test: there is no {project.root / file}.")


def outcome_of(proof: str, outcomes: Outcomes) -> str:
    """One outcome for a proof, which may have several cases: the worst."""
    file = proof.partition("::")[0]
    found = {
        outcome
        for test, outcome in outcomes.by_test.items()
        if test in (proof, file) or test.startswith((proof + "[", proof + "::"))
    }
    return min(found, key=_WORST_FIRST.index, default="missing")


def _selection(proofs: list[str], folder: Path | None) -> list[str]:
    files = {Path(proof.partition("::")[0]) for proof in proofs}
    paths = sorted(file for file in files if not (folder and file.is_relative_to(folder)))
    also = [f"--also={folder}", str(folder)] if folder else []
    return [*(f"--proof={proof}" for proof in proofs), *also, *map(str, paths)]


def _located(project: Project, patches: Iterable[Patch]) -> dict[tuple[str, str], str]:
    """Each proof's full node id, by its patch's name and its own."""
    return {(patch.name, proof): locate(project, patch, proof) for patch in patches for proof in patch.message.proofs}


def outcomes_on_stock(lab: Lab, patches: Iterable[Patch]) -> dict[str, str]:
    """One outcome for each patch that has a proof."""
    located = _located(lab.project, patches)
    if not located:
        return {}
    arguments = {STOCK: _selection(sorted(set(located.values())), None)}
    outcomes = run_pytest(lab, "Running the proofs on stock vLLM", "proofs", _FIXTURES, arguments)[STOCK]
    found = defaultdict(set)
    for (name, _), proof in located.items():
        found[name].add(outcome_of(proof, outcomes))
    return {name: min(each, key=_WORST_FIRST.index) for name, each in found.items()}


def run_model_tests(lab: Lab, *, is_pins_torch: bool = True) -> ModelTests:
    patches = [step.patch for step in lab.series.steps]
    located = _located(lab.project, patches)
    proofs = sorted(set(located.values()))
    arguments = {STOCK: _selection(proofs, None)} if proofs else {}
    arguments[PATCHED] = _selection(proofs, lab.project.model_tests.resolve())
    outcomes = run_pytest(lab, "Running the model tests and proofs", "models", _FIXTURES, arguments)

    patched = outcomes[PATCHED]
    problems = {
        test: f"{test.removeprefix(f'{lab.project.root}/')} does not pass on the patched wheel ({outcome})"
        for test, outcome in patched.by_test.items()
        if outcome != "passed"
    }
    if not patched.by_test:
        problems["no test ran"] = f"no test ran in {lab.project.model_tests}"
    run = (patched if problems else outcomes.get(STOCK, patched)).run
    undecided = set()
    for (name, proof), test in located.items():
        if (on_stock := outcome_of(test, outcomes[STOCK])) == "passed" and not is_pins_torch:
            undecided.add(name)
        elif on_stock != "failed":
            problems[test] = f"{name}: its proof {proof} {_WHY_NOT[on_stock]}"
        elif outcome_of(test, patched) == "missing":
            problems[test] = f"{name}: its proof {proof} did not run on the patched wheel"
    if problems:
        listed = "".join(f"  {problem}\n" for problem in problems.values())
        raise TestsFailed(f"The model tests failed:\n{listed}{run.tail()}", problems)
    return ModelTests(
        len(patched.by_test),
        proven=tuple(patch.name for patch in patches if patch.message.proofs and patch.name not in undecided),
        unproven=tuple(patch.name for patch in patches if not patch.message.proofs),
        undecided=tuple(sorted(undecided)),
    )
