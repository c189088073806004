"""The suite from start to end."""

from collections.abc import Sequence
from dataclasses import dataclass

from vllm_patchset.bench import models
from vllm_patchset.bench.datasets import BASELINES, SUITE
from vllm_patchset.bench.machine import look_at
from vllm_patchset.bench.suite import answers, lineup
from vllm_patchset.bench.suite.results import Outcome, Suite, goals, outcome
from vllm_patchset.bench.suite.turns import DidNotStart, Turns
from vllm_patchset.bench.suite.workloads import Media, plan_for
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.progress import note


@dataclass(frozen=True)
class Choices:
    model: str
    datasets: Sequence[str] = SUITE
    baselines: Sequence[str] = BASELINES
    requests: int | None = None
    rate: float | None = None
    rounds: int = 3
    against: str = PATCHED
    at_once: int | None = None
    """How many servers are up together. By default as many as there is room for."""
    server_args: Sequence[str] = ()


def _take_turns(
    model: models.Model, media: Media, contenders: Sequence[lineup.Contender], choices: Choices, at_once: int
) -> Turns:
    plans = [plan_for(name, media.small, choices.requests, choices.rate) for name in choices.datasets]
    sharing = lineup.SHARING if at_once > 1 and model.runner.is_native else ()
    turns = Turns(model, media, plans, (*sharing, *choices.server_args))
    turns.take(lineup.sittings(contenders, at_once, choices.rounds))
    if len(turns.refused) == len(plans):
        causes = "".join(f"\n  {name}: {cause}" for name, cause in turns.refused.items())
        raise BadInput(f"Stock vLLM refuses these requests for {choices.model}, so nothing was timed:{causes}")
    return turns


def _outcomes(turns: Turns, contenders: Sequence[lineup.Contender]) -> tuple[list[Outcome], list[str]]:
    outcomes, not_run = [], [f"{name}: stock answers {cause}" for name, cause in turns.refused.items()]
    for plan in turns.plans:
        if plan.name not in turns.refused:
            timed = {each.name: turns.timed[plan.name, each.name] for each in contenders}
            found, left_out = outcome(plan, contenders, timed)
            outcomes.append(found)
            not_run += left_out
    if not any(each.metrics for each in outcomes):
        failure = outcomes[0].failures[-1]
        raise CheckFailed(
            f"No request has succeeded in every run, so there is no result. On the {failure.build} server: "
            f"{failure.error}\nThe logs are in {turns.model.runner.logs}"
        )
    return outcomes, not_run


def bench_suite(runner: Runner, choices: Choices) -> Suite:
    model = models.prepare(runner, choices.model)
    machine, media = look_at(runner), Media(runner, small=not runner.is_native)
    stock, other = lineup.pair(choices.against)
    optional, not_run = lineup.baselines(runner, choices.baselines, machine.cores)
    contenders = (stock, other, *optional)
    at_once = choices.at_once or lineup.room(machine.card, model.full_size, lineup.free_host_bytes())
    try:
        turns = _take_turns(model, media, contenders, choices, at_once)
    except DidNotStart as error:
        if at_once == 1 or choices.at_once:
            raise
        note(f"{error}\nThe servers may not fit side by side. Trying one at a time.")
        not_run.append(f"{at_once} servers at once: one died as they started, so each ran alone")
        turns = _take_turns(model, media, contenders, choices, at_once := 1)
    outcomes, left_out = _outcomes(turns, contenders)
    first = next(each for each in outcomes if each.metrics)
    tolerance = answers.tolerance(runner.device == "cuda", choices.server_args)
    return Suite(
        pin=runner.series.pin.version,
        device=runner.device,
        label=model.label,
        model=choices.model,
        dataset=first.dataset,
        requests=first.requests,
        rate=first.rate,
        order=(STOCK, choices.against) * choices.rounds,
        compared_requests=first.compared_requests,
        metrics=first.metrics,
        failures=first.failures,
        machine=machine,
        full_size=model.full_size,
        small_inputs=media.small,
        video_codec=media.codec,
        at_once=min(at_once, len(contenders)),
        workloads=tuple(outcomes),
        answers=answers.compare(turns.completions[stock.name], turns.completions[other.name], tolerance),
        goals=goals(outcomes) if runner.is_native and choices.against == PATCHED else (),
        not_run=(*not_run, *turns.not_run, *left_out),
    )
