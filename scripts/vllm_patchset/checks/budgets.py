"""Holding the patched counts to the pin's budgets, or where it has none, to stock's counts."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from modelcheck.wire.names import matches
from synccount import Site
from vllm_patchset.runner.measurements import Scenario
from vllm_patchset.series.budgets import Budgets, Function


def totals(sites: Iterable[Site]) -> Counter[Function]:
    found = Counter[Function]()
    for site in sites:
        found[Function.of(site)] += site.count
    return found


def _allowed(scenario: Scenario, budgets: Budgets) -> Mapping[Function, int]:
    """The read-back of sampled tokens may always be stock's, unless the file gives it a limit."""
    stock, patched = scenario.stock, scenario.patched
    limits = budgets.limits.get(scenario.name, {})
    if budgets.hold(scenario.name):
        return {**totals(stock.read_back), **limits}
    allowed = totals(stock.sites + stock.read_back) | Counter(limits)
    if patched.syncs <= stock.syncs:  # A patch may have gathered several of stock's syncs in a function of its own.
        allowed |= totals(site for site in patched.sites if Function.of(site) in budgets.functions)
    return allowed


def _excess(scenario: Scenario, budgets: Budgets, exact: bool) -> Iterator[str]:
    sites, allowed = scenario.patched.sites + scenario.patched.read_back, _allowed(scenario, budgets)
    found, listed = totals(sites), budgets.limits.get(scenario.name, {})
    for site in sites:
        if (function := Function.of(site)) not in allowed:
            is_stocks = any((Function.of(each), each.op) == (function, site.op) for each in scenario.stock.sites)
            yield f"stock's sync, which has no budget, at {site}" if is_stocks else f"a new sync at {site}"
        elif found[function] > allowed[function]:
            limit = "the budget of" if listed.get(function) == allowed[function] else "stock's"
            yield f"over {limit} {allowed[function]} for its function: {site}"
    for function in listed:
        if exact and not budgets.lacking and function not in found:
            yield f"{function.name} in {function.file} is budgeted but no longer syncs; take it out"


def _beyond(stock: Sequence[Site], patched: Sequence[Site]) -> list[Site]:
    more = totals(patched) - totals(stock)
    return [site for site in patched if Function.of(site) in more]


def races(scenario: Scenario) -> Iterator[tuple[str, Site]]:
    """Those in functions where the patched build races more often than stock. Stock's are not the series' to mend."""
    stock, patched = scenario.stock, scenario.patched
    for site in _beyond(stock.overwritten, patched.overwritten):
        yield "pinned memory was rewritten while its copy may be in flight", site
    for site in _beyond(stock.unawaited, patched.unawaited):
        yield "a non-blocking download is read before any wait for it", site


def _hazards(scenario: Scenario) -> Iterator[str]:
    stock, patched = scenario.stock, scenario.patched
    yield from (f"{what}: {site}" for what, site in races(scenario))
    for site in _beyond(stock.flagged or (), patched.flagged or ()):
        yield f"vLLM's own VLLM_GPU_SYNC_CHECK warns of more than on stock: {site}"
    for site in patched.pageable:
        # Marking a copy non-blocking without pinning it would hide a sync from the count and keep the stall.
        if Function.of(site) in totals(stock.sites).keys() - totals(stock.pageable).keys():
            yield f"a sync became a copy from pageable memory, which can still stall: {site}"


def check_budgets(
    scenarios: Iterable[Scenario],
    budgets: Budgets,
    globs: Sequence[str] = (),
    *,
    exact: bool = True,
    excused: Collection[str] = (),
) -> list[str]:
    """Every way in which the patched counts break the budgets. If `exact`, so does a site that no longer syncs.

    `globs` are those by which `scenarios` were chosen, and `excused` names others that exist and did not run.
    """
    by_name = {scenario.name: scenario for scenario in scenarios}
    named = sorted(name for name in {*budgets.limits, *budgets.scenarios} - {*excused} if matches(name, globs))
    problems = [f"{name}: has a budget, but there is no such scenario" for name in named if name not in by_name]
    for name, scenario in by_name.items():
        problems += [f"{name}: {problem}" for problem in (*_excess(scenario, budgets, exact), *_hazards(scenario))]
    return problems
