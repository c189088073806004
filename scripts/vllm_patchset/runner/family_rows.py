"""The syncs of model families that need no scenario, each on one request of each kind."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from modelcheck.wire.messages import BAD_DEFINITION, SETTINGS_VARIABLE, Census, CensusJob, CensusRow, Count, Examined
from modelcheck.wire.protocol import dumps
from vllm_patchset.runner.core import PATCHED, STOCK, WORKERS, Runner
from vllm_patchset.runner.measurements import Measurements, Scenario
from vllm_patchset.system.errors import BadInput, CheckFailed

Rows = Mapping[str, CensusRow]
"""By family."""


def rows_on(runner: Runner, builds: Sequence[str], globs: Sequence[str] = ()) -> dict[str, Rows]:
    (job := runner.scratch / "census.json").write_text(dumps(CensusJob(tuple(globs))))
    files = {build: runner.scratch / f"census-{build}.json" for build in builds}
    commands = {
        build: [*runner.tracer(build), "-m", "modelcheck.jobs.census", str(job), str(file)]
        for build, file in files.items()
    }
    settings = replace(runner.settings, workers=max(1, WORKERS // len(builds)))
    runs = runner.with_variables({SETTINGS_VARIABLE: dumps(settings)}).run("Taking the census", "census", commands)
    for run in runs.values():
        if run.exit_code == BAD_DEFINITION:
            raise BadInput(f"The census did not start.\n{run.tail()}")
        if run.exit_code:
            raise CheckFailed(f"The census did not run on {run.build} vLLM.\n{run.tail()}")
    return {build: runner.read(Census, file.read_text()).rows for build, file in files.items()}


def examined(rows: Rows) -> dict[str, Examined]:
    return {family: row.examined for family, row in rows.items() if row.examined}


def counts(rows: Rows) -> dict[str, Count]:
    """By scenario, whose name is FAMILY-KIND."""
    return {
        f"{family}-{kind}": count
        for family, each in examined(rows).items()
        for kind, count in each.measured.counts.items()
    }


def failures(rows: Rows) -> dict[str, str]:
    """By family if its engine did not start, and otherwise by scenario."""
    found: dict[str, str] = {}
    for family, row in rows.items():
        own = row.examined.measured.failures if row.examined else {"": row.cause}
        found |= {f"{family}-{kind}".removesuffix("-"): cause for kind, cause in own.items()}
    return found


@dataclass(frozen=True)
class BothBuilds:
    pin: str
    stock: Rows
    patched: Rows

    @property
    def broken(self) -> dict[str, str]:
        """The scenarios that run on stock alone, each with its cause."""
        ran, causes = counts(self.patched), failures(self.patched)
        return {
            name: causes.get(name) or causes.get(family) or "the patched vLLM does not take it"
            for family, each in examined(self.stock).items()
            for name in (f"{family}-{kind}" for kind in each.measured.counts)
            if name not in ran
        }

    @property
    def measurements(self) -> Measurements:
        """The scenarios that ran on both, and the stand-ins that all families share."""
        stock, patched = counts(self.stock), counts(self.patched)
        first, *others = (each.measured for each in examined(self.stock).values())
        shared = tuple(each for each in first.stand_ins if all(each in other.stand_ins for other in others))
        scenarios = tuple(Scenario(name, count, patched[name]) for name, count in stock.items() if name in patched)
        return Measurements(self.pin, first.device, first.torch, first.covers, shared, scenarios)

    @property
    def own_stand_ins(self) -> dict[str, list[str]]:
        shared = self.measurements.stand_ins
        return {
            family: [each for each in found.measured.stand_ins if each not in shared]
            for family, found in examined(self.stock).items()
        }

    def as_json(self) -> dict[str, Any]:
        def listed(rows: Rows, what: str) -> list[dict[str, Any]]:
            return [
                asdict(each) | {"scenario": f"{family}-{each.scenario}"}
                for family, found in examined(rows).items()
                for each in getattr(found, what)
            ]

        builds, stand_ins = {STOCK: self.stock, PATCHED: self.patched}, self.own_stand_ins
        return self.measurements.as_json() | {
            "families": [
                {
                    "name": family,
                    "architecture": row.architecture,
                    "scenarios": list(counts({family: row})),
                    "stand_ins": stand_ins.get(family, []),
                }
                for family, row in self.stock.items()
            ],
            "findings": {build: listed(rows, "findings") for build, rows in builds.items()},
            "excuses": {build: listed(rows, "excuses") for build, rows in builds.items()},
            "not_run": failures(self.stock),
            "broken": self.broken,
        }
