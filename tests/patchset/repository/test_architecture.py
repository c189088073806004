"""docs/architecture.md accounts for the code. import-linter, in scripts/test, holds the code to its layers."""

import re
import subprocess
import sys
import tomllib

from vllm_patchset.series.project import Project

ROOT = Project.bundled().root
PAGE = (ROOT / "docs/architecture.md").read_text()


def test_every_package_is_named():
    packages = {path.parent.name for glob in ("*", "*/*") for path in ROOT.glob(f"scripts/{glob}/__init__.py")}
    assert packages - set(re.findall(r"`(\w+)/?`", PAGE)) == set()


def test_the_tests_mirror_the_tools_packages():
    packages = {path.parent.name for path in ROOT.glob("scripts/vllm_patchset/*/__init__.py")}
    assert {path.parent.name for path in ROOT.glob("tests/patchset/*/test_*.py")} == {*packages, "repository", "fakes"}


def test_the_page_has_the_layers_that_are_checked():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (layers,) = (each["layers"] for each in contracts if "containers" in each)
    rows = re.findall(r"(?m)^\| (`.*?`) \|", PAGE.partition("## The tool")[2].partition("\n## ")[0])
    assert [row.replace("`", "").replace(", ", " | ") for row in rows] == layers


def test_the_release_command_loads_neither_rebase_nor_gitpython_to_start():
    command = [sys.executable, "-X", "importtime", "-m", "vllm_patchset", "release", "--help"]
    loaded = set(re.findall(r"\| +(\S+)\n", subprocess.run(command, capture_output=True, text=True, check=True).stderr))
    assert "vllm_patchset.release.run" in loaded
    assert not loaded & {"vllm_patchset.rebase", "git"}
