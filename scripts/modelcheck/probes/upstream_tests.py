"""The pytest plugin that runs upstream's tests: one fork for each file, in the given order, until time is up."""

import gc
import importlib
import math
import os
import random
import signal
import sys
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from modelcheck.probes import causes
from modelcheck.probes.forks import in_forks, note_progress, own_seconds
from modelcheck.wire.messages import UpstreamEvent, UpstreamJob
from modelcheck.wire.names import is_under
from modelcheck.wire.protocol import dumps, loads
from modelcheck.wire.settings import SETTINGS

_JOB = pytest.StashKey[UpstreamJob]()
_FILE = pytest.StashKey[str]()
_DEADLINE = pytest.StashKey[float]()
_GRACE_SECONDS = 30
"""For a test that is out of time to end. Compiled code does not heed the alarm."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--job", type=Path, help="the JSON file that says what to run")


def _refuse_other_hosts(event: str, args: tuple[Any, ...]) -> None:
    """The process has no way out. This only spares the retries that a failed look-up would set off."""
    if event == "socket.getaddrinfo" and args[0] not in (None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0"):
        raise causes.Offline(f"This test needs {args[0]!r}, and runs offline.", pytrace=False)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    job = config.stash[_JOB] = loads(UpstreamJob, config.getoption("--job").read_text())
    sys.path.insert(0, job.root)
    gc.disable()  # Until the forks start: imports make little garbage.
    config.args = []  # A harness's own plugin may name tests here.
    if not SETTINGS.has_engine:
        with suppress(ImportError, AttributeError):  # With no platform, no test can even make a VllmConfig.
            platforms: Any = importlib.import_module("vllm.platforms")
            platforms.builtin_platform_plugins = {"cpu": lambda: "vllm.platforms.cpu.CpuPlatform"}


def _write(config: pytest.Config, event: UpstreamEvent) -> None:
    with Path(config.stash[_JOB].out).open("a") as out:
        out.write(dumps(event) + "\n")


def _name(node: pytest.Item | pytest.Collector) -> str:
    return f"{node.path.relative_to(node.config.stash[_JOB].root)}::{node.nodeid.partition('::')[2]}".removesuffix("::")


def _record(
    node: pytest.Item | pytest.Collector,
    report: pytest.TestReport | pytest.CollectReport,
    call: pytest.CallInfo[None] | None,
) -> None:
    why = "\n".join(report.longreprtext.splitlines()[-12:]) if report.failed else ""
    event = UpstreamEvent("test", node.config.stash[_FILE], _name(node), report.outcome, why)
    if error := call and call.excinfo and call.excinfo.value:
        event = replace(event, lacks=causes.lacking(error), error=causes.signature(error))
        # The alarm's exception may have been swallowed, or taken for an expected failure.
        if causes.is_timeout(error) or own_seconds() >= node.stash.get(_DEADLINE, math.inf):
            event = replace(event, outcome="timeout")
    _write(node.config, event)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call" or not report.passed:
        _record(item, report, call)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if not report.passed and collector.path.is_relative_to(collector.config.stash[_JOB].root):
        _record(collector, report, getattr(report, "call", None))
    return report


def _seed() -> None:
    """Many tests draw their inputs unseeded, and both builds must get the same ones."""
    random.seed(0)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(0)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(0)


def _run_test(item: pytest.Item, following: pytest.Item | None, limit: float) -> None:
    deadline = item.stash[_DEADLINE] = own_seconds() + limit

    def on_alarm(*_: object) -> None:
        if (left := deadline - own_seconds()) <= 0:
            raise causes.OutOfTime(f"Stopped after {limit:g} s.", pytrace=False)
        signal.setitimer(signal.ITIMER_REAL, max(left, 0.1))  # The machine has made it wait.

    # After each test, upstream's conftest would spend half a second on freeing a GPU.
    item.add_marker("skip_global_cleanup")
    _seed()
    _write(item.config, UpstreamEvent("start", item.config.stash[_FILE], _name(item)))
    note_progress()
    signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, limit)
    item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
    signal.setitimer(signal.ITIMER_REAL, 0)


def _run_file(session: pytest.Session, name: str) -> None:
    config, job = session.config, session.config.stash[_JOB]
    config.stash[_FILE], file = name, job.files[name]
    gc.enable()
    _seed()
    sys.addaudithook(_refuse_other_hosts)
    collected = session.perform_collect([str(Path(job.root, name.removesuffix("::")))])
    items = [each for each in collected if isinstance(each, pytest.Item)]
    if file.tests is not None:
        names = {item: _name(item) for item in items}
        items = [item for item in items if any(is_under(names[item], test) for test in file.tests)]
    gc.freeze()  # Upstream's fixtures collect by hand, and would visit all that the file has imported.
    for number, (item, following) in enumerate(zip(items, [*items[1:], None], strict=False), 1):
        if own_seconds() > file.file_seconds:
            _write(config, UpstreamEvent("cut", name, why=f"it was stopped after {file.file_seconds:g} s"))
            return
        print(f"\ntest {number} of {len(items)}: {name}", flush=True)
        _run_test(item, following, file.test_seconds)


def _preload(config: pytest.Config) -> None:
    """Import once what each fork would."""
    job = config.stash[_JOB]
    if (conftest := Path(job.root, "tests/conftest.py")).exists():
        try:
            config.pluginmanager._importconftest(
                conftest, "prepend", config.rootpath, consider_namespace_packages=False
            )
        except Exception as error:
            _write(config, UpstreamEvent("conftest", why=str(error)))
            pytest.exit(f"tests/conftest.py does not load: {error}", returncode=0)
    # Most files import upstream's helpers, and a fixture resets the compiler after each test.
    for module in ("tests.utils", "torch._inductor.pattern_matcher"):
        with suppress(Exception):  # A file that needs it then fails in the same way.
            importlib.import_module(module)
    # The registry would import all of vLLM again in a new process, for each model that a test names.
    with suppress(Exception):
        registry: Any = importlib.import_module("vllm.model_executor.models.registry")
        registry._run_in_subprocess = lambda function: function()


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> bool:
    config, job = session.config, session.config.stash[_JOB]
    config.addinivalue_line("markers", "skip_global_cleanup: upstream's own")
    _preload(config)
    files, spent = job.files, 0.0

    def in_time() -> Iterator[str]:
        for name in files:
            if not files[name].is_bounded or spent < job.seconds:
                yield name

    has_bound = any(file.is_bounded for file in files.values())
    ends = in_forks(
        lambda name: _run_file(session, name),
        in_time(),
        SETTINGS.workers,
        lambda name: files[name].test_seconds + _GRACE_SECONDS,
    )
    for number, ended in enumerate(ends, 1):
        spent += ended.seconds if files[ended.name].is_charged else 0
        outcome = "timeout" if ended.is_late else "failed"
        _write(config, UpstreamEvent("file", ended.name, outcome=outcome, why=ended.how, seconds=ended.seconds))
        within = f" ({spent:.0f} of {job.seconds:.0f} s)" if has_bound else ""
        print(f"\nfile {number} of {len(files)}{within}: {ended.name}", flush=True)
    _write(config, UpstreamEvent("finished"))
    os._exit(0)  # The forks have done all that there is to do; a harness's clean-up would only take time.
