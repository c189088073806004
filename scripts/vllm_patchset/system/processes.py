"""Long-running child processes that never outlive the tool, whatever ends it."""

import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from vllm_patchset.system.redaction import redact

_GRACE_SECONDS = 10
_TAIL_BYTES, _TAIL_LINES = 1 << 15, 40


def _last_lines(log: Path) -> list[str]:
    """Without colours and credentials."""
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        text = stream.read().decode(errors="replace")
    return redact(re.sub(r"\x1b(\[[0-9;?]*[A-Za-z])?", "", text)).strip().splitlines()


def log_tail(log: Path, folder: Path | None = None) -> str:
    """With the `folder` in which the process ran, paths that climb out of it are shown in full."""
    text = "".join(f"  | {line}\n" for line in _last_lines(log)[-_TAIL_LINES:])
    if folder:
        text = re.sub(r"(?<![\w./])(\.\./)+", lambda up: os.path.normpath(folder / up[0]).rstrip("/") + "/", text)
    return f"{text}The whole log is {log}"


def last_error(log: Path) -> str:
    """The line that ends the last traceback, or else the last line."""
    lines = _last_lines(log)
    frames = [number for number, line in enumerate(lines) if line.startswith('  File "')]
    return next((line for line in lines[frames[-1] if frames else -1 :] if not line.startswith(" ")), "")


def latest_count(log: Path) -> str:
    """The last line such as "test 3 of 80: name", whatever warnings have come since."""
    return "".join([line for line in _last_lines(log) if re.match(r"(\w+ )?\d+ of \d+\b", line)][-1:])[:100]


def latest_line(log: Path) -> str:
    return "".join(_last_lines(log)[-1:])[:100]


@dataclass(frozen=True)
class Child:
    process: subprocess.Popen[bytes]
    log: Path

    def ask_to_stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        """Give it a moment to tidy up. Leaving its context ends whatever is left."""
        self.process.send_signal(how)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_GRACE_SECONDS)


@contextmanager
def started(
    command: Sequence[str | Path], log: Path, folder: Path, variables: Mapping[str, str], *, piped: bool = False
) -> Iterator[Child]:
    """Run `command` with its output in `log`; if `piped`, only stderr goes there."""
    log.parent.mkdir(parents=True, exist_ok=True)
    # The guard leads the process group, and kills it when the pipe from here closes: even after a SIGKILL of the tool.
    with (
        subprocess.Popen(["/bin/sh", "-c", "read _; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0) as guard,
        log.open("wb") as stream,
        subprocess.Popen(
            command,
            bufsize=0,
            cwd=folder,
            env=variables,
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stdout=subprocess.PIPE if piped else stream,
            stderr=stream,
            process_group=guard.pid,
        ) as process,
    ):
        try:
            yield Child(process, log)
        finally:
            os.killpg(guard.pid, signal.SIGKILL)
            process.wait()
