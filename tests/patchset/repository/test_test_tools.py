"""`scripts/get-test-tools` on a machine that lacks a Python. uv and micromamba are stand-ins, and fetch nothing."""

import os
import subprocess

import pytest

from upkeep import PROJECT

UV_WITH_3_11_ALONE = 'case "$*" in *find*3.11) ;; *find*) exit 2 ;; *) echo "$*" >asked; exit {} ;; esac'
MICROMAMBA = 'mkdir -p "$5/bin"; printf \'#!/bin/sh\\necho %s "$@"\' "$8" >"$5/bin/python"; chmod +x "$5/bin/python"'


@pytest.fixture
def get_tools(tmp_path):
    (folder := tmp_path / "an env/bin").mkdir(parents=True)

    def run(**programs):
        for name, body in {"quilt": "", "actionlint": "", **programs}.items():
            (folder / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / name).chmod(0o755)
        command = [PROJECT.root / "scripts/get-test-tools", folder.parent]
        variables = {"PATH": f"{folder}:{os.defpath}"}
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=True).stderr

    return run


def test_conda_forge_gives_the_python_that_is_missing(get_tools, tmp_path):
    assert get_tools(uv=UV_WITH_3_11_ALONE.format(1), micromamba=MICROMAMBA) == ""
    (python,) = tmp_path.glob("an env/bin/python*")
    assert (python.name, subprocess.check_output([python, "-V"], text=True)) == ("python3.13", "python=3.13 -V\n")


@pytest.mark.parametrize("code", [0, 1])
def test_uv_is_asked_next_and_its_failure_is_told(get_tools, tmp_path, code):
    printed = get_tools(uv=UV_WITH_3_11_ALONE.format(code), micromamba="exit 1")
    assert (tmp_path / "asked").read_text() == "python install --no-bin 3.13\n"
    assert ("install Python 3.13 yourself" in printed) == bool(code)
