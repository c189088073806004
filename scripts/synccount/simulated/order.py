"""The order of the device's work, which decides what a wait covers. It holds from one opening to the next."""

import itertools
import threading
from collections import Counter
from typing import NamedTuple

DEFAULT_STREAM = 0

Mark = Counter[int]
"""Some of the work: for each stream, all that was issued on it before this time. `|` joins two."""

_clock = itertools.count(1)
_awaited: dict[int, Mark] = {DEFAULT_STREAM: Mark()}
"""For each stream, the work of others that it has been told to wait for."""


class _Thread(threading.local):
    stream = DEFAULT_STREAM


thread = _Thread()


class Issued(NamedTuple):
    """The place of one copy or kernel."""

    stream: int
    time: int

    def is_within(self, mark: Mark) -> bool:
        return self.time < mark[self.stream]


def new_stream() -> int:
    _awaited[stream := next(_clock)] = Mark()
    return stream


def issue() -> Issued:
    return Issued(thread.stream, next(_clock))


def work_of(stream: int) -> Mark:
    """What has ended once this stream has done all that it holds now."""
    return _awaited[stream] | Mark({stream: next(_clock)})


def all_work() -> Mark:
    return Mark(dict.fromkeys(_awaited, next(_clock)))


def make_wait(stream: int, work: Mark) -> None:
    _awaited[stream] |= work
