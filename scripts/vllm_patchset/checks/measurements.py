"""The sync counts of every scenario, on both builds."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from synccount import Site
from vllm_patchset.checks import added_lines
from vllm_patchset.checks.lab import PATCHED, STOCK, Lab
from vllm_patchset.errors import CheckFailed


@dataclass(frozen=True)
class Count:
    sites: tuple[Site, ...]
    """Every sync but the read-back of sampled tokens."""
    read_back: tuple[Site, ...] = ()
    pageable: tuple[Site, ...] = ()
    overwritten: tuple[Site, ...] = ()

    @property
    def syncs(self) -> int:
        return sum(site.count for site in self.sites)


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

    def as_json(self) -> dict[str, Any]:
        def side(count: Count) -> dict[str, Any]:
            return {"syncs": count.syncs, **asdict(count)}

        rows = [{"name": row.name, STOCK: side(row.stock), PATCHED: side(row.patched)} for row in self.scenarios]
        return asdict(self) | {"scenarios": rows}


def _count(lists: Mapping[str, list[dict[str, Any]]]) -> Count:
    return Count(**{kind: tuple(Site(**site) for site in sites) for kind, sites in lists.items()})


def measure(lab: Lab, *, with_answers: bool = True) -> Measurements:
    """Run the scenarios. The model tests later compare the answers that this leaves in the lab."""
    files = {build: lab.scratch / f"{build}.json" for build in (STOCK, PATCHED)}
    media = {STOCK: ["own"], PATCHED: ["own", "other_media"]}
    commands = {
        build: [*added_lines.tracer(lab, build), "-m", "modelcheck.measure", str(file), *media[build] * with_answers]
        for build, file in files.items()
    }
    for run in lab.run("Counting syncs in the real engine, stock and patched", "syncs", commands).values():
        if run.exit_code:
            raise CheckFailed(f"The scenarios did not run on {run.build} vLLM.\n{run.tail()}")
    stock, patched = (json.loads(file.read_text()) for file in files.values())
    return Measurements(
        lab.series.pin.version,
        patched["device"],
        patched["torch"],
        patched["covers"],
        tuple(patched["stand_ins"]),
        tuple(
            Scenario(name, _count(stock["counts"][name]), _count(found)) for name, found in patched["counts"].items()
        ),
    )
