"""Whatever the tool prints is text. A subject, a file's name or a server's answer cannot command the terminal."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import TextIO, cast

from vllm_patchset.system.redaction import redact

# Control codes but LF and tab, the marks that reverse what follows, and the surrogates that stand for no byte.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udc7f\udd00-\udfff]")


def _spelt(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def visible(text: str) -> str:
    """`text` with each control code spelt as in Python."""
    # A path's undecoded bytes are printed as they are, and two of them may make one code.
    joined = _spelt(text.replace("\r\n", "\n")).encode(errors="surrogateescape").decode(errors="surrogateescape")
    return _spelt(joined)


def one_line(text: str) -> str:
    return visible(text).replace("\n", r"\n").replace("\t", " ")


def for_errors(text: str) -> str:
    return visible(redact(text))


class _Filtered(io.TextIOBase):
    encoding, errors = "utf-8", "surrogateescape"

    def __init__(self, stream: TextIO, clean: Callable[[str], str]) -> None:
        self.stream, self._clean = stream, clean

    def write(self, text: str) -> int:
        self.stream.write(self._clean(text))
        return len(text)

    def flush(self) -> None:
        self.stream.flush()

    def close(self) -> None:
        """The stream outlives its filter."""

    def isatty(self) -> bool:
        return self.stream.isatty()


@contextmanager
def filtered_output() -> Iterator[None]:
    """Filter stdout and stderr themselves, so that no `print` and no library's warning can go round it."""
    with (
        redirect_stdout(cast("TextIO", _Filtered(sys.stdout, visible))),
        redirect_stderr(cast("TextIO", _Filtered(sys.stderr, for_errors))),
    ):
        yield


def unfiltered_stderr() -> TextIO:
    """For the spinner, which does move the cursor."""
    return sys.stderr.stream if isinstance(sys.stderr, _Filtered) else sys.stderr
