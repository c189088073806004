"""The `sync_device` and `sync_log` fixtures and the `max_syncs` marker. Harmless where torch is absent."""

from collections.abc import Generator, Iterator

import pytest

from synccount import Device, SyncLog, count_syncs, open_device
from synccount.device import DEVICES


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--sync-device", choices=DEVICES, default="auto", help="where synccount counts")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "max_syncs(n): fail if the test's body makes more than n GPU-CPU syncs")


@pytest.fixture
def sync_device(request: pytest.FixtureRequest) -> Iterator[Device]:
    """The open device. A fixture that builds tensors on it asks for this one."""
    with open_device(request.config.getoption("--sync-device")) as device:
        yield device


@pytest.fixture
def sync_log(sync_device: Device) -> Iterator[SyncLog]:
    """A count that is running, and grows as the test goes on."""
    with sync_device.count() as log:
        yield log


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    marker = item.get_closest_marker("max_syncs")
    if marker is None:
        return (yield)
    limit = marker.args[0] if marker.args else marker.kwargs.get("n")
    if not isinstance(limit, int):
        pytest.fail("max_syncs needs a number, as in @pytest.mark.max_syncs(0)", pytrace=False)
    with count_syncs(item.config.getoption("--sync-device")) as log:
        yield
    if log.count > limit:
        pytest.fail(f"max_syncs({limit}) exceeded: {log!r}", pytrace=False)
    return None
