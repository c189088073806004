"""The model tests, and each patch's proof: failing on stock, passing patched."""

from dataclasses import dataclass
from pathlib import Path

from vllm_patchset.checks.lab import PATCHED, STOCK, Lab
from vllm_patchset.checks.outcomes import Outcomes, run_pytest
from vllm_patchset.errors import BadInput, CheckFailed
from vllm_patchset.patchfile.reader import Patch
from vllm_patchset.project import Project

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
    return next((outcome for outcome in ("error", "skipped", "failed", "passed") if outcome in found), "missing")


def _selection(proofs: list[str], folder: Path | None) -> list[str]:
    files = {Path(proof.partition("::")[0]) for proof in proofs}
    paths = sorted(file for file in files if not (folder and file.is_relative_to(folder)))
    also = [f"--also={folder}", str(folder)] if folder else []
    return [*(f"--proof={proof}" for proof in proofs), *also, *map(str, paths)]


def run_model_tests(lab: Lab) -> ModelTests:
    patches = [step.patch for step in lab.series.steps]
    named = {
        (patch.name, proof): locate(lab.project, patch, proof) for patch in patches for proof in patch.message.proofs
    }
    proofs = sorted(set(named.values()))
    arguments = {STOCK: _selection(proofs, None)} if proofs else {}
    arguments[PATCHED] = _selection(proofs, lab.project.model_tests.resolve())
    outcomes = run_pytest(lab, "Running the model tests and proofs", "models", "modelcheck.fixtures", arguments)

    patched = outcomes[PATCHED]
    problems = [
        f"{test.removeprefix(f'{lab.project.root}/')} does not pass on the patched wheel ({outcome})"
        for test, outcome in patched.by_test.items()
        if outcome != "passed"
    ]
    if not patched.by_test:
        problems.append(f"no test ran in {lab.project.model_tests}")
    log = patched.run if problems else None
    for (name, proof), located in named.items():
        if (on_stock := outcome_of(located, outcomes[STOCK])) != "failed":
            problems.append(f"{name}: its proof {proof} {_WHY_NOT[on_stock]}")
        elif outcome_of(located, patched) == "missing":
            problems.append(f"{name}: its proof {proof} did not run on the patched wheel")
    if problems:
        listed = "".join(f"  {problem}\n" for problem in problems)
        raise CheckFailed(f"The model tests failed:\n{listed}{(log or outcomes[STOCK].run).tail()}")
    return ModelTests(
        len(patched.by_test),
        proven=tuple(patch.name for patch in patches if patch.message.proofs),
        unproven=tuple(patch.name for patch in patches if not patch.message.proofs),
    )
