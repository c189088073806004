"""`--source` with a folder that holds only what a wheel ships."""

import json
import os
import sys

import pytest

from fake_vllm import MODEL, source_files
from vllm_patchset.runner import plain_tree
from vllm_patchset.series.project import Project
from workbench import diff

FILES = source_files("1.0")
TEST, KERNEL = "tests/test_limit.py", "csrc/kernel.cu"


@pytest.fixture
def site_packages(tmp_path):
    files = {path: data for path, data in FILES.items() if path.startswith("vllm/")}
    files |= {"vllm-1.0.dist-info/METADATA": b"Name: vllm\nVersion: 1.0\n", "vllm/vllm-rs": b"#!/bin/sh\n"}
    for path, data in files.items():
        (tmp_path / "site" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / path).write_bytes(data)
    (tmp_path / "site/vllm/vllm-rs").chmod(0o555)
    return tmp_path / "site"


def syncs(project, tree, **expected):
    return project.run("syncs", "--json", "--source", tree, "--python", sys.executable, **expected)


@pytest.mark.parametrize("strangers", [(), (TEST,), (TEST, "setup.py")], ids=["wheel", "tests", "tests-and-setup"])
def test_a_patch_that_also_changes_tests_and_docs_applies(locked, site_packages, strangers):
    for path in strangers:  # Other packages leave such files in site-packages.
        (site_packages / path).parent.mkdir(exist_ok=True)
        (site_packages / path).write_text("raise SystemExit('of another package')\n")
    locked.add(
        "read.patch",
        diff("vllm/model.py", MODEL, MODEL + b"\n\ndef read(x):\n    return x.item()\n")
        + diff(TEST, FILES[TEST], FILES[TEST] + b"# More.\n")
        + diff("docs/index.md", FILES["docs/index.md"], None)
        + diff("README.md", b"Old\n", b"New\n"),
    )
    row = json.loads(syncs(locked, site_packages).out)["scenarios"][0]
    assert "read" in [site["function"] for site in row["patched"]["sites"]]


def test_a_change_to_compiled_code_is_not_left_out(locked, site_packages):
    locked.add("kernel.patch", diff(KERNEL, FILES[KERNEL], b"int kernel() { return 2; }\n"))
    assert f"kernel.patch needs {KERNEL}" in syncs(locked, site_packages, code=2).err


def test_programs_stay_executable(locked, site_packages, tmp_path):
    series = plain_tree.replay_in(site_packages, Project(locked.root).pin("1.0"), tmp_path / "upstream.git")
    folders = {build: tmp_path / build for build in ("stock", "patched")}
    plain_tree.install(site_packages, series, folders)
    for folder in folders.values():
        assert os.access(folder / "vllm/vllm-rs", os.X_OK)
        assert not os.access(folder / "vllm/model.py", os.X_OK)
