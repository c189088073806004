"""The model tests, and each patch's proof: failing on stock, passing patched."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from modelcheck.wire.messages import NEEDS_PATCH
from modelcheck.wire.names import is_under
from vllm_patchset.checks.selection import Selection
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.runner.measurements import measure
from vllm_patchset.runner.pytest_runs import PytestRun, run_pytest
from vllm_patchset.runner.stock_results import digest_of_folders
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.series.project import Project
from vllm_patchset.series.proofs import locate
from vllm_patchset.system.errors import TestsFailed
from vllm_patchset.system.files import sha256_of

NEEDS_ENGINE = "needs an engine"
_WORST_FIRST = ("missing", "error", "skipped", NEEDS_ENGINE, "waits", "failed", "passed")
_WHY_NOT = {
    "passed": "passes on stock vLLM, so it proves nothing or the patch is no longer needed",
    "error": "does not get as far as its assertion on stock vLLM, so it proves nothing",
    "skipped": "is skipped on stock vLLM, so it proves nothing",
    "missing": "names no test",
    NEEDS_ENGINE: "needs an engine on stock vLLM alone, so it proves nothing",
}


@dataclass(frozen=True)
class ModelTests:
    passed: int
    proven: tuple[str, ...]
    unproven: tuple[str, ...]
    """The patches that name no proof."""
    undecided: tuple[str, ...] = ()
    """Those whose proof passes on stock, with a torch other than the pin's."""
    need_engine: tuple[str, ...] = ()
    """Those whose proof did not run, since no engine can."""
    need_patch: tuple[str, ...] = ()
    """The patches that this build lacks, and without which some tests did not run."""


def outcome_of(proof: str, outcomes: PytestRun) -> str:
    """One outcome for a proof, which may have several cases: the worst."""
    file = proof.partition("::")[0]
    found = {outcome for test, outcome in outcomes.by_test.items() if test == file or is_under(test, proof)}
    found = {"skipped" if outcome.startswith(NEEDS_PATCH) else outcome for outcome in found}
    return min(found, key=_WORST_FIRST.index, default="missing")


def _selection(tests: list[str], folders: list[Path]) -> list[str]:
    """pytest's arguments for these tests, and for those in `folders` that are not marked as proofs."""
    files = {Path(test.partition("::")[0]) for test in tests}
    paths = [*folders, *sorted(file for file in files if not any(map(file.is_relative_to, folders)))]
    return [*(f"--proof={test}" for test in tests), *(f"--also={folder}" for folder in folders), *map(str, paths)]


def _located(project: Project, patches: Iterable[Patch]) -> dict[tuple[str, str], str]:
    """Each proof's full node id, by its patch's name and its own."""
    return {(patch.name, proof): locate(project, patch, proof) for patch in patches for proof in patch.message.proofs}


def outcomes_on_stock(runner: Runner, patches: Iterable[Patch]) -> dict[str, str]:
    """One outcome for each patch that has a proof."""
    located = _located(runner.project, patches)
    if not located:
        return {}
    arguments = {STOCK: _selection(sorted(set(located.values())), [])}
    outcomes = run_pytest(runner, "Running the proofs on stock vLLM", "proofs", arguments)[STOCK]
    found = defaultdict(set)
    for (name, _), proof in located.items():
        found[name].add(outcome_of(proof, outcomes))
    return {name: min(each, key=_WORST_FIRST.index) for name, each in found.items()}


def _stock_keys(runner: Runner, proofs: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """A proof outside the model tests may import anything in the project, so its result is not kept."""
    folders = runner.project.test_folders
    conftests = (parent / "conftest.py" for folder in folders for parent in folder.parents)
    code = (digest_of_folders(folders), *(sha256_of(file) for file in conftests if file.is_file()))
    return {proof: ("proof", proof, *code) for proof in proofs if any(map(Path(proof).is_relative_to, folders))}


def _replaced_files(project: Project) -> list[Path]:
    """The bundled tests of which the project has its own version."""
    own, *others = project.test_folders
    return [file for folder in others for file in folder.rglob("*.py") if (own / file.relative_to(folder)).exists()]


def _patched_arguments(runner: Runner, selection: Selection, proofs: list[str], is_recorded: bool) -> list[str]:
    if selection.tests:  # A proof that no patch names yet runs too, unless only its folder is given.
        folders = [Path(test) for test in selection.tests if Path(test).is_dir()]
        words = _selection([*proofs, *(test for test in selection.tests if Path(test) not in folders)], folders)
    else:
        has_others = runner.engine.runs and (selection.patch is None or selection.scenarios)
        words = _selection(proofs, runner.project.test_folders if has_others else [])
        words += [f"--ignore={file}" for file in _replaced_files(runner.project) if has_others]
    filters = [*(f"--scenario={glob}" for glob in selection.scenarios), *(() if is_recorded else ("--unrecorded",))]
    filters += [f"--holds={step.patch.name}" for step in runner.series.steps]
    return [*words, *filters] if words else []


def _run(
    runner: Runner, selection: Selection, on_stock: list[str], proofs: list[str], is_recorded: bool
) -> dict[str, PytestRun]:
    arguments = {STOCK: _selection(on_stock, []), PATCHED: _patched_arguments(runner, selection, proofs, is_recorded)}
    arguments = {build: [*words, "-k", selection.keyword] for build, words in arguments.items() if words}
    title = "Running the model tests and proofs" if runner.engine.runs else "Running the proofs that need no engine"
    outcomes = run_pytest(runner, title, "models", arguments) if arguments else {}
    if PATCHED in outcomes and (waiting := outcomes[PATCHED].waiting):
        measure(runner, [] if "*" in waiting else waiting)
        return outcomes | _run(runner, selection, [], proofs, is_recorded=True)
    return outcomes


def _chosen_proofs(project: Project, patches: list[Patch], selection: Selection) -> dict[tuple[str, str], str]:
    located = _located(project, patches)
    if selection.tests:  # Of a proof and a chosen test that lies within it, the narrower runs.
        pairs = ((key, proof, test) for key, proof in located.items() for test in selection.tests)
        return {key: max(both, key=len) for key, *both in pairs if is_under(*both) or is_under(*both[::-1])}
    return {} if selection.scenarios and selection.patch is None else located


def _run_or_recall(
    runner: Runner, selection: Selection, proofs: list[str], is_recorded: bool
) -> tuple[dict[str, str], dict[str, PytestRun]]:
    """Each proof's outcome on stock, from the cache if it is there, and the runs that were made."""
    keys = _stock_keys(runner, proofs)
    on_stock = {proof: outcome for proof, key in keys.items() if (outcome := runner.stock_results.get(*key))}
    unknown = [proof for proof in proofs if proof not in on_stock]
    runs = _run(runner, selection, unknown, proofs, is_recorded)
    for proof in unknown:
        on_stock[proof] = outcome_of(proof, runs[STOCK])
        if on_stock[proof] == "failed" and proof in keys and not selection.keyword:  # Any other outcome needs its log.
            runner.stock_results.put("failed", *keys[proof])
    return on_stock, runs


def _verdict(on_stock: str, patched: str, is_pins_torch: bool) -> str:
    """ "proven", "undecided" or "not run"; or else what is wrong with the proof."""
    if patched == NEEDS_ENGINE:
        return "not run"
    if on_stock == "passed" and not is_pins_torch:
        return "undecided"
    if on_stock != "failed":
        return _WHY_NOT[on_stock]
    return "did not run on the patched wheel" if patched == "missing" else "proven"


def run_model_tests(
    runner: Runner, selection: Selection = Selection(), *, is_pins_torch: bool = True, is_recorded: bool = True
) -> ModelTests:
    """Unless the scenarios' answers are recorded already, those that the chosen tests compare are recorded here."""
    patches = [step.patch for step in runner.series.steps if selection.patch in (None, step.patch.name)]
    located = _chosen_proofs(runner.project, patches, selection)
    on_stock, runs = _run_or_recall(runner, selection, sorted(set(located.values())), is_recorded)

    by_test = runs[PATCHED].by_test if runs else {}
    problems = {
        test: f"{test.removeprefix(f'{runner.project.root}/')} does not pass on the patched wheel ({outcome})"
        for test, outcome in by_test.items()
        if outcome not in ("passed", NEEDS_ENGINE) and not outcome.startswith(NEEDS_PATCH)
    }
    if not by_test and selection.is_whole and runner.engine.runs:
        problems["no test ran"] = f"no test ran in {runner.project.model_tests}"
    failing = PATCHED if problems or STOCK not in runs else STOCK
    verdicts = defaultdict(set)
    for (name, proof), test in located.items():
        if (patched := outcome_of(test, runs[PATCHED])) == "missing" and selection.keyword:
            continue
        verdicts[name].add(verdict := _verdict(on_stock[test], patched, is_pins_torch))
        if verdict not in ("proven", "undecided", "not run"):
            problems[test] = f"{name}: its proof {proof} {verdict}"
    if problems:
        listed = "".join(f"  {problem}\n" for problem in problems.values())
        raise TestsFailed(f"The model tests failed:\n{listed}{runs[failing].run.tail()}", problems)
    is_asked = selection.is_whole or selection.patch is not None
    lacked = {outcome.removeprefix(NEEDS_PATCH) for outcome in by_test.values() if outcome.startswith(NEEDS_PATCH)}
    return ModelTests(
        list(by_test.values()).count("passed"),
        proven=tuple(name for name, found in verdicts.items() if found == {"proven"}),
        unproven=tuple(patch.name for patch in patches if is_asked and not patch.message.proofs),
        undecided=tuple(sorted(name for name, found in verdicts.items() if "undecided" in found)),
        need_engine=tuple(name for name, found in verdicts.items() if "not run" in found),
        need_patch=tuple(sorted(lacked)),
    )
