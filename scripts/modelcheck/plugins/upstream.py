"""The pytest plugin under which upstream's tests get the adapter, the simulated device and local checkpoints."""

import json
import os
import tempfile
from pathlib import Path

import pytest

from modelcheck.adapters import adapter
from modelcheck.device import hold_open
from modelcheck.family import chosen_families
from modelcheck.wire.releases import is_among


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--upstream", type=Path, help="the folder that holds the sdist's tests/")


def pytest_configure() -> None:
    # vLLM looks model names up in this file before it asks the hub. It reads the variable on import.
    redirects = Path(tempfile.mkdtemp(), "redirects.json")
    os.environ["VLLM_MODEL_REDIRECT_PATH"] = str(redirects)
    activated = adapter()
    from modelcheck.checkpoints import checkpoint

    models = {
        name: str(checkpoint(each.name))
        for each in chosen_families()
        for name, releases in each.stands_in_for.items()
        if is_among(releases)
    }
    redirects.write_text(json.dumps(activated.prepare_upstream_tests(models, redirects.parent)))
    hold_open()  # Before collection, when some tests ask how many GPUs there are.
