"""The pytest plugin for model tests and proofs. docs/maintaining.md documents these fixtures."""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

import synccount
from modelcheck.adapters import adapter
from modelcheck.scenarios import Scenario
from modelcheck.setups import Setup
from modelcheck.watch import watch
from modelcheck.wire.messages import Answer, Measured
from modelcheck.wire.offline import go_offline
from modelcheck.wire.protocol import loads
from modelcheck.wire.settings import SETTINGS

if TYPE_CHECKING:
    from modelcheck.engine import Engine

pytest_plugins = ["modelcheck.plugins.collection"]


def pytest_configure() -> None:
    go_offline()
    if SETTINGS.has_engine:
        adapter()  # Before a test module imports vLLM and lets it choose a platform.


@pytest.fixture(scope="session", autouse=SETTINGS.has_engine)
def _simulation() -> Iterator[synccount.Device]:
    """It has a name of its own, since a test's parameter `device` takes the place of that fixture."""
    with synccount.open_device("simulated") as opened:
        yield opened


@pytest.fixture(scope="session")
def device(_simulation: synccount.Device) -> synccount.Device:
    """The simulated GPU. Where an engine can run, it is open for every test."""
    return _simulation


@pytest.fixture(scope="session")
def engine(_simulation: synccount.Device) -> Callable[..., "Engine"]:
    """`engine(model, **settings)` gives a running engine, shared between tests."""
    from modelcheck.engine import engine_for  # Proofs without an engine need not have what this imports.

    return lambda model, **settings: engine_for(Setup(model, **settings))


@pytest.fixture(name="watch")
def watch_fixture() -> object:
    """`with watch(owner, "method") as calls:` records and counts each call."""
    return watch


@functools.cache
def _measured(build: str) -> Measured:
    return loads(Measured, Path(os.environ["MODELCHECK_MEASUREMENTS"], f"{build}.json").read_text())


@pytest.fixture(scope="session")
def recorded_dtype(recorded: object) -> str:
    """That of the recorded answers: "float32", or "bfloat16" with vLLM's own kernels on a GPU."""
    return _measured("patched").dtype


@pytest.fixture(scope="session")
def recorded() -> Callable[..., list[Answer]]:
    """`recorded(build, scenario, media)` gives the answers that the sync-count run left."""

    def load(build: str, scenario: Scenario, media: str = "own") -> list[Answer]:
        return _measured(build).answers[scenario.name][media]

    return load
