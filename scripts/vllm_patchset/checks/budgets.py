"""`budgets.toml`: the sync sites that each scenario may still have."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from synccount import Site
from vllm_patchset.checks.measurements import Scenario, matches
from vllm_patchset.errors import BadInput
from vllm_patchset.files import field, read_toml, strings

BUDGETS = "budgets.toml"


@dataclass(frozen=True)
class Function:
    file: str
    name: str

    @classmethod
    def of(cls, site: Site) -> "Function":
        return cls(site.file, site.function)


@dataclass(frozen=True)
class Budgets:
    limits: Mapping[str, Mapping[Function, int]]
    """By scenario, the most syncs that each function may make."""
    scenarios: frozenset[str] | None
    """The scenarios that may make no other sync. None if the file has no such list."""

    def hold(self, scenario: Scenario) -> bool:
        """If not, the scenario need only make no sync that stock does not make."""
        is_listed = not scenario.is_opt_in if self.scenarios is None else scenario.name in self.scenarios
        return is_listed or scenario.name in self.limits

    @property
    def functions(self) -> set[Function]:
        return {function for limits in self.limits.values() for function in limits}


def load_budgets(folder: Path, *, require_reasons: bool = True) -> Budgets:
    """The pin's budgets. Without the file, they hold no scenario."""
    if not (path := folder / BUDGETS).exists():
        return Budgets({}, frozenset())
    data = read_toml(path)
    if unknown := set(data) - {"site", "scenarios"}:
        raise BadInput(f"{path}: unknown key {min(unknown)!r}. Each allowed site is a [[site]] table.")
    budgets: defaultdict[str, dict[Function, int]] = defaultdict(dict)
    for number, site in enumerate(field(data, "site", list, path, []), 1):
        where = f"{path} [[site]] number {number}"
        function = Function(field(site, "file", str, where), field(site, "function", str, where))
        if not field(site, "reason", str, where).strip() and require_reasons:
            raise BadInput(f"{where}: `reason` must say why this sync has to stay.")
        for scenario in (limits := field(site, "max", dict, where)):
            if function in budgets[scenario]:
                raise BadInput(f"{where}: {function.name} is listed twice for {scenario}.")
            budgets[scenario][function] = field(limits, scenario, int, where)
    return Budgets(dict(budgets), frozenset(strings(data, "scenarios", path)) if "scenarios" in data else None)


def totals(sites: Iterable[Site]) -> Counter[Function]:
    found = Counter[Function]()
    for site in sites:
        found[Function.of(site)] += site.count
    return found


def _allowed(scenario: Scenario, budgets: Budgets) -> Mapping[Function, int]:
    """The read-back of sampled tokens may always be stock's, unless the file gives it a limit."""
    stock, patched = scenario.stock, scenario.patched
    if budgets.hold(scenario):
        return {**totals(stock.read_back), **budgets.limits.get(scenario.name, {})}
    allowed = totals(stock.sites + stock.read_back)
    if patched.syncs <= stock.syncs:  # A patch may have gathered several of stock's syncs in a function of its own.
        allowed |= totals(site for site in patched.sites if Function.of(site) in budgets.functions)
    return allowed


def _excess(scenario: Scenario, budgets: Budgets, exact: bool) -> Iterator[str]:
    sites, allowed = scenario.patched.sites + scenario.patched.read_back, _allowed(scenario, budgets)
    found, listed = totals(sites), budgets.limits.get(scenario.name, {})
    for site in sites:
        if (function := Function.of(site)) not in allowed:
            yield f"a new sync at {site}"
        elif found[function] > allowed[function]:
            limit = "the budget of" if function in listed else "stock's"
            yield f"over {limit} {allowed[function]} for its function: {site}"
    for function in listed:
        if exact and function not in found:
            yield f"{function.name} in {function.file} is budgeted but no longer syncs; take it out"


def _hazards(scenario: Scenario) -> Iterator[str]:
    """A race that stock has too is not the series' to mend."""
    stock, patched = scenario.stock, scenario.patched
    for site in patched.overwritten:
        if Function.of(site) not in totals(stock.overwritten):
            yield f"pinned memory was rewritten while its copy may be in flight: {site}"
    for site in patched.unawaited:
        if Function.of(site) not in totals(stock.unawaited):
            yield f"a non-blocking download is read before any wait for it: {site}"
    for site in patched.pageable:
        # Marking a copy non-blocking without pinning it would hide a sync from the count and keep the stall.
        if Function.of(site) in totals(stock.sites).keys() - totals(stock.pageable).keys():
            yield f"a sync became a copy from pageable memory, which can still stall: {site}"


def check_budgets(
    scenarios: Iterable[Scenario], budgets: Budgets, globs: Sequence[str] = (), *, exact: bool = True
) -> list[str]:
    """Every way in which the patched counts break the budgets. If `exact`, so does a site that no longer syncs.

    `globs` are those by which `scenarios` were chosen.
    """
    by_name = {scenario.name: scenario for scenario in scenarios}
    named = sorted(name for name in {*budgets.limits, *(budgets.scenarios or ())} if matches(name, globs))
    problems = [f"{name}: has a budget, but there is no such scenario" for name in named if name not in by_name]
    for name, scenario in by_name.items():
        problems += [f"{name}: {problem}" for problem in (*_excess(scenario, budgets, exact), *_hazards(scenario))]
    return problems
