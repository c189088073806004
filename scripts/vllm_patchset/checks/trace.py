"""What the tracer in `probes` has seen the patched build run."""

import json
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from vllm_patchset.checks.footprint import Footprint
from vllm_patchset.checks.lab import PATCHED, Lab


class Position(NamedTuple):
    """The source of one instruction, as `co_positions` gives it."""

    line: int
    end_line: int
    column: int
    end_column: int


@dataclass
class FileTrace:
    steps: set[tuple[Position | None, Position | None]] = field(default_factory=set)
    """From one instruction to the next in a frame. None stands for entering or leaving it."""
    classes: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By a function's first line, the classes on which it ran."""
    scenarios: defaultdict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    """And the scenarios in which it did."""

    @property
    def positions(self) -> set[Position]:
        return {position for _, position in self.steps if position}


def traced(lab: Lab, touched: Footprint) -> Lab:
    """The lab, with runs on the patched build recording what they execute of `touched`."""
    spans = {
        str(lab.folders[PATCHED] / path): [
            (each.first_line, each.node.end_lineno) for each in touched.functions if each.file == path
        ]
        for path in touched.modules
    }
    (job := lab.scratch / "tracer.json").write_text(json.dumps({"spans": spans, "out": str(lab.scratch / "trace")}))
    return replace(lab, tracer_job=job) if spans else lab


def read_trace(lab: Lab) -> defaultdict[str, FileTrace]:
    """By path in the source."""
    traces, file = defaultdict[str, FileTrace](FileTrace), lab.scratch / "trace"
    for kind, path, one, other in map(json.loads, file.read_text().splitlines() if file.exists() else ()):
        trace = traces[lab.in_source(path)]
        if kind == "step":
            trace.steps.add((one and Position(*one), other and Position(*other)))
        else:
            (trace.classes if kind == "class" else trace.scenarios)[one].add(other)
    return traces
