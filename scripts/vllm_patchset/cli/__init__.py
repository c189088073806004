"""The command line. It parses and prints; the work is done by the modules that it calls."""

import errno
import gc
import io
import signal
import sys
import traceback
from typing import NoReturn

import click

from vllm_patchset.cli.base import cli
from vllm_patchset.system import cache
from vllm_patchset.system.errors import BadInput, MachineError, PatchsetError
from vllm_patchset.system.progress import note
from vllm_patchset.system.terminal import filtered_output, for_errors

YOUNG_OBJECTS = 100_000
"""How many are made between two collections. The checks keep millions of syntax nodes, which a full one visits."""


def _exit_code() -> int:
    try:
        return cli.main(prog_name="vllm-patchset", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        note("Interrupted.")
        return 130
    except PatchsetError as error:
        note(f"error: {error}")
        return error.exit_code
    except RecursionError:
        note("error: a file, or an answer of the index, is nested too deeply to be read.")
        return BadInput.exit_code
    except MemoryError as error:
        error.__traceback__ = error.__context__ = None  # Their frames hold the memory that printing needs.
        note("error: out of memory. The tool itself needs up to 1 GB.")
        return MachineError.exit_code
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        note(f"error: {error}" + ("\nFree some disk space and run the command again." if is_full else ""))
        return MachineError.exit_code
    finally:
        cache.let_go()


def run() -> int:
    """Run the command in `sys.argv` and return its exit code."""
    with filtered_output():
        return _exit_code()


def main() -> NoReturn:
    # A terminated run cleans up and stops its engines, as an interrupted one does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):  # Paths are printed as their bytes, whatever the locale.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="surrogateescape")
    sys.excepthook = lambda _, error, __: note(for_errors("".join(traceback.format_exception(error)).rstrip()))
    gc.set_threshold(YOUNG_OBJECTS)
    sys.exit(run())
