"""Where each sync happens besides its line: in which step, and in which layer."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any
from unittest import mock

import torch

import synccount
from modelcheck.jobs.excuses import watching_syncs


@dataclass
class Surroundings:
    steps: set[int] = field(default_factory=set)
    layers: set[tuple[int, int]] = field(default_factory=set)
    """Each stack of layers by its id, and the place in it."""

    @property
    def is_in_several_layers(self) -> bool:
        return len({stack for stack, _ in self.layers}) < len(self.layers)


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


@contextmanager
def noting_surroundings(device: synccount.Device, runner: Any) -> Iterator[dict[tuple[str, int], Surroundings]]:
    """By the file and line of each sync."""
    stacks = (each for each in runner.get_model().modules() if isinstance(each, torch.nn.ModuleList))
    layers = {id(layer): (id(stack), place) for stack in stacks for place, layer in enumerate(stack)}
    found = defaultdict[tuple[str, int], Surroundings](Surroundings)

    def note(file: str, line: int, count: int) -> None:
        found[file, line].steps.add(steps.call_count)
        frames = (each for each in _frames(inspect.currentframe()) if each.f_code.co_name == "forward")
        owners = (id(each.f_locals.get("self")) for each in frames)
        found[file, line].layers.update(layers[owner] for owner in owners if owner in layers)

    with mock.patch.object(runner, "execute_model", wraps=runner.execute_model) as steps, watching_syncs(device, note):
        yield found
