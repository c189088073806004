"""The packages that import torch, which only the pins' environments have."""

import subprocess
import sys

import pytest

from vllm_patchset.index.client import Index
from vllm_patchset.upstream.environment import interpreter


# modelcheck's adapters use what only the newer torch has; synccount must do with the oldest.
@pytest.mark.parametrize(("package", "name"), [("synccount", "0.11.0"), ("modelcheck", "tracking")])
def test_mypy(project, package, name):
    python = interpreter(project.pin(name), Index())
    options = ("--python-executable", python, "--cache-dir", f".mypy_cache/{name}")
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, f"scripts/{package}"], cwd=project.root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
