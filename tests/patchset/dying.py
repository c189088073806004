"""Runs the tool in a forked process that gets a signal at a chosen step, so that every step can be tried."""

import itertools
import os
import signal
import sys
import tempfile
import traceback
import warnings

# Each of these comes just before something changes on disk, or before a program that may change something starts.
_STEPS = {
    "open",
    "os.rename",
    "os.remove",
    "os.rmdir",
    "os.mkdir",
    "subprocess.Popen",
    "socket.connect",
    "ctypes.dlsym",
}


def _is_step(event, arguments):
    return event in _STEPS and (event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR))


def _in_a_fork(action, at_each_step):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The other threads serve the index.
        pid = os.fork()
    if pid:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(lambda event, arguments: at_each_step(event) if _is_step(event, arguments) else None)
        os._exit(action())
    except BaseException:
        traceback.print_exc()
        os._exit(99)


def steps_of(action):
    """Run `action()` to its end, and return the name of each step."""
    with tempfile.TemporaryFile("w+", buffering=1) as log:
        assert _in_a_fork(action, lambda event: log.write(f"{event}\n")) == 0
        log.seek(0)
        return log.read().split()


def run_until(step, how, action):
    """The exit code of `action()`, which gets the signal `how` at that step."""
    numbers = itertools.count()
    return _in_a_fork(action, lambda event: os.killpg(0, how) if next(numbers) == step else None)
