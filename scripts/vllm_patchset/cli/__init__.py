"""The command line. It parses and prints; the work is done by the modules that it calls."""

import errno
import signal
import sys
from typing import NoReturn

import click

from vllm_patchset.cli import series, upstream, wheels
from vllm_patchset.cli.base import cli
from vllm_patchset.errors import MachineError, PatchsetError
from vllm_patchset.progress import note

__all__ = ["main", "run", "series", "upstream", "wheels"]  # Importing a module registers its commands.


def run() -> int:
    """Run the command in `sys.argv` and return its exit code."""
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
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        note(f"error: {error}" + ("\nFree some disk space and run the command again." if is_full else ""))
        return MachineError.exit_code


def main() -> NoReturn:
    # A terminated run cleans up and stops its engines, as an interrupted one does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(run())
