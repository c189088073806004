"""tests/synccount, which needs torch and so runs in each pin's environment. Each of its tests is one test here."""

import ast
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from vllm_patchset.index.client import Index
from vllm_patchset.runner.libraries import link_libraries
from vllm_patchset.system import cache
from vllm_patchset.upstream.environment import interpreter

TESTS = [
    f"{file.stem}::{node.name}"
    for file in sorted(Path(__file__).parents[1].glob("synccount/test_*.py"))
    for node in ast.parse(file.read_text()).body
    if getattr(node, "name", "").startswith("test_")
]


@pytest.fixture(scope="module")
def cases(project, pin, tmp_path_factory):
    """From one run of them all, each test's cases as JUnit elements."""
    link_libraries(folder := tmp_path_factory.mktemp("lib"))
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYTEST"))}
    variables |= {"PYTHONPATH": str(folder), "PYTHONPYCACHEPREFIX": str(cache.bytecode())}
    options = ("-q", "-p", "no:cacheprovider", f"--junit-xml={folder / 'results.xml'}")
    command = [interpreter(pin, Index()), "-m", "pytest", *options, "tests/synccount"]
    done = subprocess.run(command, cwd=project.root, env=variables, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    found = {}
    for case in ElementTree.parse(folder / "results.xml").iter("testcase"):
        name = f"{case.get('classname').rpartition('.')[2]}::{case.get('name').partition('[')[0]}"
        found.setdefault(name, []).append(case)
    assert sorted(found) == sorted(TESTS)
    return found


@pytest.mark.parametrize("name", TESTS)
def test_synccount(cases, name, subtests):
    for case in cases[name]:
        with subtests.test(case.get("name")):
            for problem in (*case.iter("failure"), *case.iter("error")):
                pytest.fail(problem.text, pytrace=False)
            for skip in case.iter("skipped"):
                pytest.skip(skip.get("message"))
    if all(case.find("skipped") is not None for case in cases[name]):
        pytest.skip("needs a GPU")
