"""The sync counts of every scenario, on both builds."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from modelcheck.wire.messages import BAD_DEFINITION, SETTINGS_VARIABLE, Count, Measured
from modelcheck.wire.names import matches
from modelcheck.wire.protocol import dumps
from vllm_patchset.runner.core import PATCHED, STOCK, WORKERS, Runner
from vllm_patchset.system.errors import BadInput, CheckFailed


@dataclass(frozen=True)
class Scenario:
    name: str
    stock: Count
    patched: Count


@dataclass(frozen=True)
class Measurements:
    pin: str
    device: str
    torch: str
    covers: str
    stand_ins: tuple[str, ...]
    scenarios: tuple[Scenario, ...]
    left_out: tuple[str, ...] = ()
    """The scenarios that the pin does not choose."""

    def as_json(self) -> dict[str, Any]:
        def side(count: Count) -> dict[str, Any]:
            lists = asdict(count)
            excused = lists.pop("excused")
            for site in (site for sites in lists.values() for site in sites or ()):
                site["excused"] = excused.get(f"{site['file']}:{site['line']}")
            return {"syncs": count.syncs, **lists}

        rows = [{"name": row.name, STOCK: side(row.stock), PATCHED: side(row.patched)} for row in self.scenarios]
        return asdict(self) | {"scenarios": rows}


class FamiliesFailed(CheckFailed):
    """Some families did not get through their scenarios. The others' counts stand."""

    def __init__(self, message: str, others: Measurements, lost: Sequence[str]) -> None:
        super().__init__(message)
        self.others = others
        self.lost = lost


def _run(runner: Runner, globs: Sequence[str], with_answers: bool) -> dict[str, Measured]:
    files = {build: runner.scratch / f"{build}.json" for build in (STOCK, PATCHED)}
    media = {STOCK: ["own"], PATCHED: ["own", "other_media"]} if with_answers else {STOCK: [], PATCHED: []}
    commands = {
        build: [*runner.tracer(build), "-m", "modelcheck.jobs.measure", str(files[build]), *media[build]]
        for build in files
    }
    # The selection is part of the key: a sync that happens once falls to the first scenario that gets there.
    if kept := runner.stock_results.get("scenarios", globs, with_answers):
        files[STOCK].write_text(kept)
        del commands[STOCK]
    title = "Counting syncs in the real engine, " + ("patched (stock's are cached)" if kept else "stock and patched")
    settings = replace(runner.settings, only=tuple(globs), workers=max(1, WORKERS // len(commands)))
    for run in runner.with_variables({SETTINGS_VARIABLE: dumps(settings)}).run(title, "syncs", commands).values():
        if run.exit_code == BAD_DEFINITION:
            raise BadInput(f"A family, scenario or adapter is not as it should be.\n{run.tail()}")
        if run.exit_code:
            advice = runner.adapter_advice(run.build)
            raise CheckFailed(f"The scenarios did not run on {run.build} vLLM.{advice}\n{run.tail()}")
    results = {build: runner.read(Measured, file.read_text()) for build, file in files.items()}
    if not results[STOCK].failures:
        runner.stock_results.put(files[STOCK].read_text(), "scenarios", globs, with_answers)
    return results


def _failures(runner: Runner, results: Mapping[str, Measured]) -> str:
    """A family that fails on both builds is shown for stock alone."""
    sections = []
    for build, others in ((STOCK, {}), (PATCHED, results[STOCK].failures)):
        if own := {family: why for family, why in results[build].failures.items() if family not in others}:
            listed = textwrap.indent("\n".join(f"{family}: {why}" for family, why in own.items()), "  | ")
            sections.append(
                f"The scenarios of {', '.join(own)} did not run on {build} vLLM.{runner.adapter_advice(build)}\n"
                f"{listed}\nThe whole log is {runner.logs / f'syncs-{build}.log'}"
            )
    if any(why.startswith("it was stopped") for each in results.values() for why in each.failures.values()):
        sections.append("If one scenario really takes that long, raise `family_seconds` under [checks] in pin.toml.")
    return "\n".join(sections)


def measure(runner: Runner, globs: Sequence[str] = (), *, with_answers: bool = True) -> Measurements:
    """Run the scenarios that match. The model tests later compare the answers that this leaves behind."""
    results, version = _run(runner, globs, with_answers), runner.series.pin.version
    stock, patched = results[STOCK], results[PATCHED]
    known = patched.known
    for glob in globs:
        if not any(matches(name, [glob]) for name in known):
            raise BadInput(f"No scenario matches {glob!r}. Those of vLLM {version}: {', '.join(known)}.")
    failures = _failures(runner, results)
    counted = [name for name in patched.counts if matches(name, globs) and (name in stock.counts or not failures)]
    if unmatched := [name for name in counted if name not in stock.counts]:
        raise CheckFailed(f"The scenario {unmatched[0]} exists on the patched vLLM alone, so nothing compares with it.")
    scenarios = tuple(Scenario(name, stock.counts[name], patched.counts[name]) for name in counted)
    found = Measurements(
        version, patched.device, patched.torch, patched.covers, patched.stand_ins, scenarios, patched.left_out
    )
    if failures:
        raise FamiliesFailed(failures, found, [name for name in known if name not in counted])
    return found
