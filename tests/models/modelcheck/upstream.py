"""The pytest plugin under which upstream's tests get the adapter, the simulated device and local checkpoints."""

import json
import os
import tempfile
from pathlib import Path

from modelcheck.adapters import adapter
from modelcheck.device import hold_open


def pytest_addoption(parser):
    parser.addoption("--upstream", type=Path, help="the folder that holds the sdist's tests/")


def pytest_configure():
    # vLLM looks model names up in this file before it asks the hub. It reads the variable on import.
    redirects = Path(tempfile.mkdtemp(), "redirects.json")
    os.environ["VLLM_MODEL_REDIRECT_PATH"] = str(redirects)
    redirects.write_text(json.dumps(adapter().upstream_models(redirects.parent)))
    hold_open()  # Before collection, when some tests ask how many GPUs there are.
