"""Which model families a patch reaches, told from the imports. `test --patch` runs those and no others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from modelcheck.wire.messages import Network, Networks
from vllm_patchset.checks.budgets import check_budgets
from vllm_patchset.checks.footprint import Footprint
from vllm_patchset.checks.source_index import SourceIndex
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.runner.family_rows import BothBuilds, counts, rows_on
from vllm_patchset.series.budgets import Budgets
from vllm_patchset.system.errors import CheckFailed

_MODELS = ("vllm/model_executor/models/", "vllm/models/", "vllm/transformers_utils/processors/")


@dataclass(frozen=True)
class Reached:
    scenarios: tuple[str, ...] = ("*",)
    others: tuple[str, ...] = ()
    """The nearest families, if they have no scenario."""


def _networks(runner: Runner) -> Mapping[str, Network]:
    if not (text := runner.stock_results.get("networks")):
        command = ["-m", "modelcheck.jobs.networks", str(file := runner.scratch / "networks.json")]
        if (run := runner.run("Finding each family's network", "networks", {STOCK: command})[STOCK]).exit_code:
            raise CheckFailed(f"The families did not load on stock vLLM.{runner.adapter_advice(STOCK)}\n{run.tail()}")
        runner.stock_results.put(text := file.read_text(), "networks")
    return runner.read(Networks, text).families


def _rings(touched: Footprint, index: SourceIndex) -> Iterator[set[str]]:
    """The changed files, then the models' files that import those, and so on."""
    seen, ring = set[str](), set(touched.modules)
    while ring:
        yield ring
        seen |= ring
        ring = {path for path in index.importers(ring) if path.startswith(_MODELS)} - seen


def reached_by(runner: Runner, touched: Footprint, index: SourceIndex) -> Reached:
    """A change outside the models' own files may reach any."""
    if touched.other_files or not touched.modules or not all(path.startswith(_MODELS) for path in touched.modules):
        return Reached()
    networks = _networks(runner)
    files = {name: set(map(index.path_of, each.modules)) for name, each in networks.items()}
    rings = [found for ring in _rings(touched, index) if (found := [name for name in files if files[name] & ring])]
    if not rings:  # The engine may use it, as it does the registry.
        return Reached()
    scenarios = {scenario for ring in rings for name in ring for scenario in networks[name].scenarios}
    return Reached(tuple(sorted(scenarios)), tuple(name for name in rings[0] if not networks[name].scenarios))


def check_as_in_the_census(runner: Runner, families: Sequence[str]) -> list[str]:
    """Each must take what it takes on stock, with no more syncs. Returns those that run on stock."""
    rows = rows_on(runner, (STOCK, PATCHED), families)
    both = BothBuilds(runner.series.pin.version, rows[STOCK], rows[PATCHED])
    problems = [f"{name}: {cause}" for name, cause in both.broken.items()]
    problems += check_budgets(both.measurements.scenarios, Budgets({}, frozenset())) if counts(both.stock) else []
    if problems:
        listed = "".join(f"\n  {problem}" for problem in problems)
        raise CheckFailed(f"These requests do worse than on stock vLLM. The logs are in {runner.logs}.{listed}")
    return [name for name, row in both.stock.items() if counts({name: row})]
