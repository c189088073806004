"""These tests use the real vLLM, the configured package index and the user's cache."""

import shutil
from pathlib import Path

import pytest

from vllm_patchset.series.project import Project

PROJECT = Project(Path(__file__).parents[2])
LONG = (
    "test_a_patch_that_passed_and_broke_models.py",
    "test_own_family.py",
    "test_real_accuracy.py",
    "test_real_benchmarks.py",
    "test_real_models.py",
)


@pytest.fixture(scope="module")
def project():
    return PROJECT


@pytest.fixture(scope="module", params=sorted({"0.11.0", *PROJECT.roles().values()}))
def pin(request):
    """The pins that are tested in full. The others get only fixes, and need no environment here."""
    return PROJECT.pin(request.param)


@pytest.fixture
def series_copy(tmp_path):
    """The series in a folder of its own, so that nobody's checkout is touched."""
    shutil.copytree(PROJECT.patches, tmp_path / "patches")
    return tmp_path


@pytest.fixture
def any_index(monkeypatch):
    """For a test that resolves old public packages. A partial mirror among the machine's indexes may lack those."""
    monkeypatch.setenv("UV_INDEX_STRATEGY", "unsafe-best-match")


def _turn(item):
    """The releases take longest, so they start at once. The tool's tests often wait, so they run beside those."""
    if item.path.name == "test_real_release.py":
        return 0
    if item.path.parent != Path(__file__).parent:
        return 1
    return 2 if item.path.name in LONG else 3


def pytest_collection_modifyitems(config, items):
    if version := config.getoption("--release"):
        marks = {item: item.get_closest_marker("releases") for item in items}
        items[:] = [item for item, mark in marks.items() if mark and PROJECT.pin(*mark.args).version == version]
    items.sort(key=_turn)
