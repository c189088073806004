"""The failures that the tool expects. Each says what, where and what to do next."""

from collections.abc import Iterable


class PatchsetError(Exception):
    """Printed without a traceback; the process then exits with `exit_code`."""

    exit_code: int


class CheckFailed(PatchsetError):
    """A check failed or a patch conflicts."""

    exit_code = 1


class TestsFailed(CheckFailed):
    """Tests failed; `tests` names them in a way that holds from one run to the next."""

    def __init__(self, message: str, tests: Iterable[str]) -> None:
        super().__init__(message)
        self.tests = frozenset(tests)


class BadInput(PatchsetError):
    """The command line or a file is wrong."""

    exit_code = 2


class TooLarge(BadInput):
    """An input is beyond a stated limit, in size or in nesting. Within the limits, 1 GB of memory is enough."""


class MachineError(PatchsetError):
    """The machine or the network got in the way."""

    exit_code = 3
