"""The pytest plugin that runs the adapter's choice of upstream's tests, offline and on the simulated device."""

import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

import pytest

import synccount
from modelcheck.adapters import adapter


def pytest_addoption(parser):
    parser.addoption("--upstream", type=Path, help="the folder that holds the sdist's tests/")


def pytest_configure(config):
    root = config.getoption("--upstream")
    sys.path.insert(0, str(root))
    # vLLM looks model names up in this file before it asks the hub. It reads the variable on import.
    redirects = Path(tempfile.mkdtemp(), "redirects.json")
    os.environ["VLLM_MODEL_REDIRECT_PATH"] = str(redirects)
    redirects.write_text(json.dumps(adapter().upstream_models(redirects.parent)))
    config.args = [str(root / test) for test in adapter().UPSTREAM_TESTS]
    # Open before collection, when some tests ask how many GPUs there are.
    stack = contextlib.ExitStack()
    stack.enter_context(synccount.open_device("simulated"))
    config.add_cleanup(stack.close)


def pytest_collection_modifyitems(items):
    # After each test, upstream's conftest would spend half a second on freeing a GPU.
    for item in items:
        item.add_marker(pytest.mark.skip_global_cleanup)
