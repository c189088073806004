"""Running one scenario on its engine: its syncs, and its answers."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import torch

import synccount
from modelcheck.adapters import adapter
from modelcheck.device import hold_open, opened_device
from modelcheck.engine import Engine, engine_for
from modelcheck.jobs.excuses import Excuses, noting_excuses
from modelcheck.scenarios import Scenario
from modelcheck.watch import watch
from modelcheck.wire.messages import Answer, Count

TORCH = str(torch.__version__)


def portable_path(file: str) -> str:
    """Such as vllm/v1/worker/utils.py."""
    path, roots = Path(file), sorted(map(Path, filter(None, sys.path)), key=lambda root: -len(root.parts))
    return str(next((path.relative_to(root) for root in roots if path.is_relative_to(root)), path))


def _portable(sites: list[synccount.Site]) -> tuple[synccount.Site, ...]:
    return tuple(replace(site, file=portable_path(site.file)) for site in sites)


def _engine(scenario: Scenario) -> Engine:
    adapter()
    hold_open()
    return engine_for(scenario.setup)


def count(scenario: Scenario) -> Count:
    engine, has_media = _engine(scenario), any(request.has_media for request in scenario.requests)
    encoder = watch(engine.model, engine.encoder_method) if has_media else nullcontext(None)
    with encoder as encoder_calls, noting_excuses(opened_device()) as excuses, synccount.count_syncs() as log:
        finished = all(answer.finished for answer in engine.generate(*scenario.requests, staggered=scenario.staggered))
    if not finished or (has_media and not encoder_calls):
        raise RuntimeError(f"{scenario.name} did not run its encoder and finish, so its count means nothing")
    return replace(count_of(log, excuses), flagged=_flagged(scenario))


def _flagged(scenario: Scenario) -> tuple[synccount.Site, ...] | None:
    """The scenario once more, under vLLM's own check."""
    engine = _engine(scenario)
    if (check := adapter().upstreams_check(engine.llm)) is None:
        return None
    with check as log:
        engine.generate(*scenario.requests, staggered=scenario.staggered)
    return _portable(log.sites)


def count_of(log: synccount.SyncLog, excuses: Excuses) -> Count:
    verdicts = {f"{portable_path(site.file)}:{site.line}": excuses.covers(site.file, site.line) for site in log.sites}
    return Count(
        sites=_portable([site for site in log.sites if not adapter().is_read_back(site)]),
        read_back=_portable([site for site in log.sites if adapter().is_read_back(site)]),
        pageable=_portable(log.pageable),
        overwritten=_portable(log.overwritten),
        unawaited=_portable(log.unawaited),
        excused={place: verdict for place, verdict in verdicts.items() if verdict is not None},
    )


def answers(scenario: Scenario, media: str) -> list[Answer]:
    """To its "own" pictures, or as a control to "other_media"."""
    requests = [request if media == "own" else request.with_other_media() for request in scenario.requests]
    return _engine(scenario).generate(*requests, logprobs=True, staggered=scenario.staggered)
