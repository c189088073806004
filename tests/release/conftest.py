"""These tests use the real vLLM, the configured package index and the user's cache."""

import gc
import shutil
from pathlib import Path

import pytest

from real_tool import commit_all, run
from vllm_patchset.cli import YOUNG_OBJECTS
from vllm_patchset.series.project import Project

pytest.register_assert_rewrite("whole_release")
gc.set_threshold(YOUNG_OBJECTS)  # As the command does, for the tests that call what lies behind it.

PROJECT = Project(Path(__file__).parents[2])
LONG = (
    "test_a_patch_that_passed_and_broke_models.py",
    "test_own_family.py",
    "test_planted_faults.py",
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
def clone(project, tmp_path, pytestconfig):
    """A repository with the files of this one, committed or not."""
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", folder=project.root).out
    for name in filter(lambda name: (project.root / name).is_file(), listing.split("\0")):
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(project.root / name, tmp_path / "clone" / name)
    if not pytestconfig.getoption("--release"):  # Upstream's named tests, and only the very nearest.
        for pin in (tmp_path / "clone/patches").glob("*/pin.toml"):
            pin.write_text(pin.read_text().replace("[checks]", "[checks]\nupstream_seconds = 10"))
    run("git", "init", folder=tmp_path / "clone")
    commit_all(tmp_path / "clone", "All")
    return tmp_path / "clone"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "an émpty folder").mkdir()
    yield tmp_path / "an émpty folder"
    shutil.rmtree(tmp_path / "an émpty folder/dist", ignore_errors=True)


@pytest.fixture
def any_index(monkeypatch):
    """For a test that resolves old public packages. A partial mirror among the machine's indexes may lack those."""
    monkeypatch.setenv("UV_INDEX_STRATEGY", "unsafe-best-match")


def _turn(item):
    """The releases take longest, so they start at once. The tool's tests often wait, so they run beside those."""
    if item.path.name.startswith("test_release_from_"):
        return 0
    if item.path.parent != Path(__file__).parent:
        return 1
    return 2 if item.path.name in LONG else 3


def pytest_collection_modifyitems(config, items):
    if version := config.getoption("--release"):
        marks = {item: item.get_closest_marker("releases") for item in items}
        items[:] = [item for item, mark in marks.items() if mark and PROJECT.pin(*mark.args).version == version]
    items.sort(key=_turn)
