"""The pytest plugin that leaves out the test files which are for other releases of vLLM."""

import sys
from pathlib import Path

import pytest

from modelcheck.wire.definitions import BadDefinition
from modelcheck.wire.releases import is_among, release_in, stated


def releases_of(test_file: Path) -> str:
    """What the file states in `RELEASES`. One that states nothing goes by its folder."""
    if (releases := stated(test_file, "RELEASES")) is not None:
        return releases
    if (folder := test_file.parent.name) == "v0_11":
        return "==0.11.*"
    return f">={first}" if (first := release_in(folder)) else ""


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """A file with a proof that a patch names runs on any release, so its guards go wherever the patch is carried."""
    if not (collection_path.match("test_*.py") or collection_path.match("*_test.py")):
        return None
    if any(proof.partition("::")[0] == str(collection_path) for proof in config.getoption("--proof", [])):
        return None
    try:
        return None if is_among(releases_of(collection_path)) else True
    except BadDefinition:
        return None  # It fails when it is collected.


def pytest_collectstart(collector: pytest.Collector) -> None:
    if isinstance(collector, pytest.Module):
        # A project's test file may have the name of a bundled one in another folder, which pytest would refuse.
        earlier = getattr(sys.modules.get(collector.path.stem), "__file__", None)
        if earlier and Path(earlier) != collector.path:
            del sys.modules[collector.path.stem]


def pytest_make_collect_report(collector: pytest.Collector) -> pytest.CollectReport | None:
    try:
        if isinstance(collector, pytest.Module):
            releases_of(collector.path)
    except BadDefinition as error:
        return pytest.CollectReport(collector.nodeid, "failed", str(error), [])
    return None
