"""`budgets.toml`: the sync sites that each scenario may still have."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from synccount import Site
from vllm_patchset.checks.measurements import Scenario
from vllm_patchset.errors import BadInput
from vllm_patchset.files import field, read_toml

Budgets = Mapping[str, Mapping["Function", int]]
"""By scenario, the most syncs that each function may make."""


@dataclass(frozen=True)
class Function:
    file: str
    name: str


def load_budgets(folder: Path) -> Budgets:
    """The pin's budgets. Without the file, nothing is allowed."""
    path = folder / "budgets.toml"
    data = read_toml(path) if path.exists() else {}
    if unknown := set(data) - {"site"}:
        raise BadInput(f"{path}: unknown key {min(unknown)!r}. Each allowed site is a [[site]] table.")
    budgets: defaultdict[str, dict[Function, int]] = defaultdict(dict)
    for number, site in enumerate(field(data, "site", list, path, []), 1):
        where = f"{path} [[site]] number {number}"
        function = Function(field(site, "file", str, where), field(site, "function", str, where))
        if not field(site, "reason", str, where).strip():
            raise BadInput(f"{where}: `reason` must say why this sync has to stay.")
        for scenario in (limits := field(site, "max", dict, where)):
            if function in budgets[scenario]:
                raise BadInput(f"{where}: {function.name} is listed twice for {scenario}.")
            budgets[scenario][function] = field(limits, scenario, int, where)
    return dict(budgets)


def _violations(scenario: Scenario, allowed: Mapping[Function, int], exact: bool) -> Iterator[str]:
    found: defaultdict[Function, list[Site]] = defaultdict(list)
    for site in scenario.patched.sites + scenario.patched.read_back:
        found[Function(site.file, site.function)].append(site)
    for function, sites in found.items():
        if function not in allowed:
            yield from (f"a new sync at {site}" for site in sites)
        elif sum(site.count for site in sites) > allowed[function]:
            yield from (f"over the budget of {allowed[function]} for its function: {site}" for site in sites)
    for function in allowed:
        if exact and function not in found:
            yield f"{function.name} in {function.file} is budgeted but no longer syncs; take it out"
    for site in scenario.patched.overwritten:
        yield f"pinned memory was rewritten while its copy may be in flight: {site}"
    stock_pageable = {Function(site.file, site.function) for site in scenario.stock.pageable}
    stock_syncs = {Function(site.file, site.function) for site in scenario.stock.sites}
    for site in scenario.patched.pageable:
        # Marking a copy non-blocking without pinning it would hide a sync from the count and keep the stall.
        if Function(site.file, site.function) in stock_syncs - stock_pageable:
            yield f"a sync became a copy from pageable memory, which can still stall: {site}"


def check_budgets(scenarios: Iterable[Scenario], budgets: Budgets, *, exact: bool = True) -> list[str]:
    """Every way in which the patched counts break the budgets. If `exact`, so does a site that no longer syncs."""
    by_name = {scenario.name: scenario for scenario in scenarios}
    problems = [f"{name}: has a budget, but there is no such scenario" for name in budgets if name not in by_name]
    for name, scenario in by_name.items():
        problems += [f"{name}: {problem}" for problem in _violations(scenario, budgets.get(name, {}), exact)]
    return problems
