"""Progress on stderr: live on a terminal, plain lines in a log or with NO_COLOR."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from vllm_patchset.system.terminal import for_errors, unfiltered_stderr

_HEARTBEAT_SECONDS = 20


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def step(title: str, detail: Callable[[], str] = str) -> Iterator[None]:
    """Announce a long step, and keep showing its age and `detail()` while it runs."""
    started = time.monotonic()
    finished = threading.Event()

    def status() -> str:
        return f"    {time.monotonic() - started:.0f} s  {detail()}".rstrip()

    def beat() -> None:
        while not finished.wait(_HEARTBEAT_SECONDS):
            note(status())

    def animate() -> None:
        from rich.console import Console
        from rich.text import Text

        with Console(file=unfiltered_stderr()).status("") as spinner:
            while not finished.wait(0.2):
                spinner.update(Text(for_errors(status())))

    note(f"==> {title}")
    is_plain = not sys.stderr.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    thread = threading.Thread(target=beat if is_plain else animate, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
