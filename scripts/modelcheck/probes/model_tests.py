"""The pytest plugin for model tests and proofs.

It writes each test's outcome as JSON, telling a test's own failed assertion from everything else that can
go wrong, and it selects the proofs: a test marked `proof` runs only if a patch or the user names it.
"""

import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import NoReturn

import pytest

from modelcheck.wire.messages import NEEDS_PATCH, PytestOutcomes
from modelcheck.wire.names import is_under, matches
from modelcheck.wire.protocol import dumps

_outcomes: dict[str, str] = {}
_waiting: set[str] = set()
_ENGINE_FIXTURES = {"engine", "recorded"}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--outcomes", type=Path, help="the JSON file to write")
    parser.addoption("--proof", action="append", default=[], help="a node id to run, with an absolute path")
    parser.addoption("--also", type=Path, action="append", default=[], help="a folder whose other tests run too")
    parser.addoption("--scenario", action="append", default=[], help="only the tests of scenarios that match")
    parser.addoption("--unrecorded", action="store_true", help="list the scenarios whose answers tests wait for")
    parser.addoption("--holds", action="append", default=[], help="the file name of a patch that this build has")
    parser.addoption("--no-engine", action="store_true", help="leave out the tests that need one")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "proof: fails on stock vLLM, and runs only if a patch names it")
    config.addinivalue_line("markers", "needs_patch(name): is left out of a build that lacks the patch")


def _full_id(node: pytest.Item | pytest.Collector) -> str:
    return f"{node.path.resolve()}::{node.nodeid.partition('::')[2]}".removesuffix("::")


def _scenario(item: pytest.Item) -> str:
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    return getattr(parameters.get("scenario"), "name", "")


def _is_wanted(config: pytest.Config, item: pytest.Item) -> bool:
    name, folders, globs = _full_id(item), config.getoption("--also"), config.getoption("--scenario")
    is_out = globs and not (_scenario(item) and matches(_scenario(item), globs))
    if any(is_under(name, each) for each in config.getoption("--proof")):
        return not (is_out and _scenario(item))
    return not is_out and any(map(item.path.resolve().is_relative_to, folders)) and not item.get_closest_marker("proof")


def _can_run(config: pytest.Config, item: pytest.Item) -> bool:
    fixtures = set(getattr(item, "fixturenames", ()))
    needed = [f"{mark.args[0].removesuffix('.patch')}.patch" for mark in item.iter_markers("needs_patch")]
    if lacking := [name for name in needed if name not in config.getoption("--holds")]:
        _outcomes[_full_id(item)] = f"{NEEDS_PATCH}{lacking[0]}"
    elif config.getoption("--no-engine") and fixtures & _ENGINE_FIXTURES:
        _outcomes[_full_id(item)] = "needs an engine"
    elif config.getoption("--unrecorded") and "recorded" in fixtures:
        _outcomes[_full_id(item)] = "waits"
        _waiting.add(_scenario(item) or "*")
    return _full_id(item) not in _outcomes


def pytest_collectstart(collector: pytest.Collector) -> None:
    if isinstance(collector, pytest.Directory):
        collector.name = ""  # Or `-k patch` would match every test of a project in ~/my-patches.


@pytest.hookimpl(trylast=True)  # After -k.
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    items[:] = [item for item in items if _is_wanted(config, item) and _can_run(config, item)]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> None:
    items = item.session.items
    print(f"\ntest {items.index(item) + 1} of {len(items)}: {item.path.name}::{item.name}", flush=True)


def _failed_on_own_assertion(item: pytest.Item, call: pytest.CallInfo[None]) -> bool:
    if call.when != "call" or call.excinfo is None:
        return False
    if call.excinfo.errisinstance(pytest.fail.Exception):  # pytest.raises, pytest.fail and max_syncs.
        return True
    # vLLM is full of asserts too. Helpers such as torch.testing.assert_close count as the test's own.
    in_vllm = any(entry.frame.f_globals.get("__name__", "").startswith("vllm.") for entry in call.excinfo.traceback)
    return call.excinfo.errisinstance(AssertionError) and not in_vllm


def _lacks_an_engine(config: pytest.Config, call: pytest.CallInfo[object] | None) -> bool:
    return bool(config.getoption("--no-engine") and call and call.excinfo and call.excinfo.typename == "NoAdapter")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if _lacks_an_engine(item.config, call):
        _outcomes[_full_id(item)] = "needs an engine"
    elif report.failed:
        _outcomes[_full_id(item)] = "failed" if _failed_on_own_assertion(item, call) else "error"
    elif report.skipped or call.when == "call":
        _outcomes[_full_id(item)] = report.outcome
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if report.failed:
        lacks = _lacks_an_engine(collector.config, getattr(report, "call", None))
        _outcomes[_full_id(collector)] = "needs an engine" if lacks else "error"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, NoReturn]:
    exit_code = yield
    config.getoption("--outcomes").write_text(dumps(PytestOutcomes(_outcomes, tuple(sorted(_waiting)))))
    sys.stdout.flush()
    os._exit(exit_code)  # Shutting the engines down would take a second for each.
