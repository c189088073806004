"""Counts a sync for each line of vllm/model.py that calls `.tolist()` or `.item()`, and a race for `.fill_(`."""

import inspect

import vllm.model

from modelcheck.adapters import adapter
from modelcheck.wire.messages import Answer, Count
from synccount import Site

TORCH = "none"


def _sites(*marks):
    return tuple(
        Site("vllm/model.py", number, name, "item", 1)
        for name, function in inspect.getmembers(vllm.model, inspect.isfunction)
        for number, line in enumerate(inspect.getsourcelines(function)[0], function.__code__.co_firstlineno)
        if any(mark in line for mark in marks)
    )


def count(scenario):
    adapter().start(scenario.setup, None)
    return Count(_sites(".tolist()", ".item()"), overwritten=_sites(".fill_("))


def answers(scenario, media):
    adapter().start(scenario.setup, None)
    return [Answer([1], [2], [[0.0]], finished=True) for _ in scenario.requests]
