"""The bundled series of 0.11.0, released by the tool as installed from its wheel."""

import os
import shutil
import sys

import pytest

from real_tool import run
from vllm_patchset.index.client import Index
from vllm_patchset.index.uv_tool import run_uv
from vllm_patchset.series.folder import read_names
from vllm_patchset.system import cache
from vllm_patchset.upstream.environment import interpreter
from whole_release import build_tool_wheel, check_release, install


@pytest.mark.releases("0.11.0")
def test_from_a_wheel_the_bundled_series_is_released_in_an_empty_folder(project, clone, folder, tmp_path):
    command = install(project, build_tool_wheel(clone), tmp_path / "töol venv")
    assert not list(tmp_path.glob("töol venv/lib/*/site-packages/matplotlib"))
    shutil.rmtree(clone)
    report = check_release(project, project.pin("0.11.0"), command, folder)
    assert report["model_tests"]["proven"] == read_names(project.pin("0.11.0").folder)


def test_the_installed_counter_and_its_plugin_need_only_torch(project, clone, folder):
    run_uv(Index(), "pip", "install", "--no-deps", "-p", sys.executable, "-t", folder, build_tool_wheel(clone))
    (folder / "test_mine.py").write_text(
        "import torch\n"
        "def test_mine(sync_log):\n    torch.ones(1, device='cuda').item()\n    assert sync_log.count == 1\n"
    )
    clean = [f"--unset={name}" for name in os.environ if name.startswith(("PYTHON", "PYTEST"))]
    python = ("env", *clean, f"PYTHONPYCACHEPREFIX={cache.bytecode()}", interpreter(project.pin(), Index()))
    assert "1 passed" in run(*python, "-m", "pytest", "test_mine.py", folder=folder).out
