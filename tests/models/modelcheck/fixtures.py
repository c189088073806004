"""The pytest plugin for model tests and proofs. docs/maintaining.md documents these fixtures."""

import json
import os
import re
from pathlib import Path

import pytest

import synccount
from modelcheck.adapters import HAS_ENGINE, adapter, is_before
from modelcheck.watch import watch


def pytest_configure():
    if HAS_ENGINE:
        adapter()  # Before a test module imports vLLM and lets it choose a platform.


def pytest_ignore_collect(collection_path, config):
    """tests/models/v0_11 and the like look inside one generation, from the release that they are named after.

    On any other, only the proofs that are named run.
    """
    folder = collection_path.parent.name
    is_own = HAS_ENGINE and adapter().__name__.endswith(folder) and not is_before(folder)
    if collection_path.is_file() and re.fullmatch(r"v\d+_\d+", folder) and not is_own:
        return not any(proof.partition("::")[0] == str(collection_path) for proof in config.getoption("--proof", []))
    return None


@pytest.fixture(scope="session", autouse=HAS_ENGINE)
def device():
    """The simulated GPU. Where an engine can run, it is open for every test."""
    with synccount.open_device("simulated") as opened:
        yield opened


@pytest.fixture(scope="session")
def engine(device):
    """`engine(model, **settings)` gives a running engine, shared between tests."""
    from modelcheck.engine import Setup, engine_for  # Proofs without an engine need not have what this imports.

    return lambda model, **settings: engine_for(Setup(model, **settings))


@pytest.fixture(name="watch")
def watch_fixture():
    """`with watch(owner, "method") as calls:` records and counts each call."""
    return watch


@pytest.fixture(scope="session")
def recorded():
    """`recorded(build, scenario, media)` gives the answers that the sync-count run left."""
    from modelcheck.engine import Answer

    def load(build, scenario, media="own"):
        file = Path(os.environ["MODELCHECK_MEASUREMENTS"], f"{build}.json")
        return [Answer(**answer) for answer in json.loads(file.read_text())["answers"][scenario.name][media]]

    return load
