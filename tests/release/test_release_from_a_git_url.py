"""The tracking pin with one more patch, released by the tool as installed from a git URL."""

import pytest

from real_tool import commit_all, run
from whole_release import check_release, install

OWN_PATCH = """\
Add a greeting

A patch of one's own.

Upstream-Status: Inappropriate it is a test
Proof: proofs/test_greeting.py::test_greeting
"""
OWN_PROOF = """
import importlib.util

def test_greeting(device):
    assert importlib.util.find_spec("vllm.greeting")
    assert importlib.import_module("vllm.greeting").TEXT == "hello"
"""


@pytest.mark.releases("tracking")
def test_from_a_git_url_init_starts_a_series_that_takes_a_new_patch(project, clone, folder, tmp_path):
    command = install(project, f"vllm-patchset @ git+{clone.as_uri()}", tmp_path / "töol venv")
    run(command, "init", folder=folder)
    assert not list(folder.rglob("modelcheck"))
    commit = run("git", "rev-parse", "HEAD", folder=clone).out
    assert (folder / "scripts/tool.txt").read_text().endswith(f"git+{clone.as_uri()}@{commit}")
    checkout = run(command, "apply", "--pin", "tracking", folder=folder).path
    (checkout / "vllm/greeting.py").write_text('TEXT = "hello"\n')
    commit_all(checkout, OWN_PATCH)
    (folder / "proofs").mkdir()
    (folder / "proofs/test_greeting.py").write_text(OWN_PROOF)
    run(command, "export", "--pin", "tracking", folder=folder)
    run(command, "lint", "--pin", "tracking", folder=folder)
    report = check_release(project, project.pin("tracking"), command, folder)
    assert report["model_tests"]["proven"][-1] == "add-a-greeting.patch"
    assert "test_outputs.py::test_equal_to_stock" in next(folder.glob(".work/logs/*/models-patched.log")).read_text()
