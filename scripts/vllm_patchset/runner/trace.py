"""What `modelcheck.probes.tracer` has seen the patched build run."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from modelcheck.wire.messages import TracerJob
from modelcheck.wire.protocol import dumps
from vllm_patchset.runner.core import PATCHED, Runner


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


def traced(runner: Runner, spans: Mapping[str, Sequence[tuple[int, int]]]) -> Runner:
    """The runner, with runs on the patched build recording what they execute.

    `spans` has the files to watch, each with the first and last lines of the functions to watch in it.
    """
    by_file = {str(runner.folders[PATCHED] / path): list(map(list, lines)) for path, lines in spans.items()}
    (job := runner.scratch / "tracer.json").write_text(dumps(TracerJob(by_file, str(runner.scratch / "trace"))))
    return replace(runner, tracer_job=job) if spans else runner


def read_trace(runner: Runner) -> defaultdict[str, FileTrace]:
    """By path in the source."""
    traces, file = defaultdict[str, FileTrace](FileTrace), runner.scratch / "trace"
    for kind, path, one, other in map(json.loads, file.read_text().splitlines() if file.exists() else ()):
        trace = traces[runner.in_source(path)]
        if kind == "step":
            trace.steps.add((one and Position(*one), other and Position(*other)))
        else:
            (trace.classes if kind == "class" else trace.scenarios)[one].add(other)
    return traces
