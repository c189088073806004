"""A pytest plugin that runs inside the pin's environment, and imports nothing of the tool.

It writes each test's outcome as JSON, telling a test's own failed assertion from everything else that can
go wrong, and it selects the proofs: a test marked `proof` runs only if a patch names it.
"""

import json
from collections.abc import Generator
from pathlib import Path

import pytest

_outcomes: dict[str, str] = {}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--outcomes", type=Path, help="the JSON file to write")
    parser.addoption("--proof", action="append", default=[], help="a proof's node id, with an absolute path")
    parser.addoption("--also", type=Path, help="a folder whose other tests run too")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "proof: fails on stock vLLM, and runs only if a patch names it")


def _full_id(node: pytest.Item | pytest.Collector) -> str:
    return f"{node.path.resolve()}::{node.nodeid.partition('::')[2]}".removesuffix("::")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    proofs, folder = config.getoption("--proof"), config.getoption("--also")

    def wanted(item: pytest.Item) -> bool:
        name = _full_id(item)
        if any(name == proof or name.startswith((proof + "[", proof + "::")) for proof in proofs):
            return True
        return bool(folder) and item.path.resolve().is_relative_to(folder) and not item.get_closest_marker("proof")

    items[:] = filter(wanted, items)


def _failed_on_own_assertion(item: pytest.Item, call: pytest.CallInfo[None]) -> bool:
    if call.when != "call" or call.excinfo is None:
        return False
    if call.excinfo.errisinstance(pytest.fail.Exception):  # pytest.raises, pytest.fail and max_syncs.
        return True
    # vLLM is full of asserts too. Helpers such as torch.testing.assert_close count as the test's own.
    in_vllm = any(entry.frame.f_globals.get("__name__", "").startswith("vllm.") for entry in call.excinfo.traceback)
    return call.excinfo.errisinstance(AssertionError) and not in_vllm


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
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
        _outcomes[_full_id(collector)] = "error"
    return report


def pytest_sessionfinish(session: pytest.Session) -> None:
    session.config.getoption("--outcomes").write_text(json.dumps(_outcomes))
