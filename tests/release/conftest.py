"""These tests use the real vLLM, the configured package index and the user's cache."""

import shutil
from pathlib import Path

import pytest

from vllm_patchset.series.project import Project

PROJECT = Project(Path(__file__).parents[2])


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


def pytest_collection_modifyitems(config, items):
    if version := config.getoption("--release"):
        marks = {item: item.get_closest_marker("releases") for item in items}
        items[:] = [item for item, mark in marks.items() if mark and PROJECT.pin(*mark.args).version == version]
    # The releases take longer than all else together, so they go to the first worker at once.
    items.sort(key=lambda item: item.path.name != "test_real_release.py")
