"""An overlay's command line."""

from __future__ import annotations

import argparse
import fcntl
import importlib.util
import os
import re
import signal
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile

from .audit import audit, installed_build
from .edits import to_official, to_patched
from .obstacles import require_no_links, require_possible
from .payload import Payload
from .site import Refused
from .swap import is_half_done, settle, swap
from .uv_project import require_lasting


def _options(payload: Payload, words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=f"Turn an installed {payload.official.wheel} into vllm {payload.patched.version}.",
        epilog="Exit codes: 0 done, 1 this installation is refused, 2 bad input, 3 the machine got in the way.",
    )
    add = parser.add_argument
    add("--target", type=Path, metavar="SITE_PACKAGES", help="the folder that holds vllm/ (default: this Python's)")
    add("--check", action="store_true", help="say what is installed and whether a run would succeed; change nothing")
    add("--undo", action="store_true", help="bring the official files back")
    add("--other-binaries", action="store_true", help="allow compiled files from another build of this release")
    options = parser.parse_args(words)
    if options.target and not options.target.is_dir():
        parser.error(f"--target {options.target} is not a folder")
    return options


def _default_site() -> Path:
    """Where `import vllm` leads. Finding a package does not run it."""
    spec = importlib.util.find_spec("vllm")
    if spec is None or not spec.submodule_search_locations:
        raise Refused(f"{sys.executable} has no vLLM. Use the Python that serves, or name a folder with --target.")
    return Path(next(iter(spec.submodule_search_locations))).parent


@contextmanager
def _alone_in(site: Path) -> Iterator[None]:
    descriptor = os.open(site, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS locks no folders.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _visible(text: str) -> str:
    """A file's name may hold a terminal's control codes."""
    return re.sub(r"[^\n -~]", lambda found: found[0] if found[0].isprintable() else ascii(found[0])[1:-1], text)


def _carry_out(named: Path, payload: Payload, options: argparse.Namespace) -> str:
    site = named.resolve()
    require_no_links(site, [Path("vllm")])
    was_killed = is_half_done(site)
    if not options.check:
        settle(site)
    elif was_killed:
        raise Refused(f"An overlay was killed in {site}. Run it again, without --check.")
    if was_killed:
        print("note: an earlier run was killed, and what it had changed is now taken back.", file=sys.stderr)
    found, wanted = installed_build(site, payload), payload.official if options.undo else payload.patched
    for note in audit(site, found, payload, other_binaries=options.other_binaries):
        print(_visible(f"note: {note}"), file=sys.stderr)
    if not options.undo:
        require_lasting(named, payload)
    if found == wanted:
        return f"{site} already holds vllm {wanted.version}."
    edits = to_official(site, payload) if options.undo else to_patched(site, payload)
    require_possible(site, edits, found.dist_info)
    if options.check:
        return f"{site} holds vllm {found.version}, which this overlay can turn into {wanted.version}."
    swap(site, edits, found.dist_info)
    return f"{site} now holds vllm {wanted.version}."


def run(overlay: Path, words: Sequence[str]) -> int:
    """Returns the exit code."""
    try:
        payload = Payload.read(overlay)
        options = _options(payload, words)
        site = options.target or _default_site()
        with _alone_in(site):
            print(_visible(_carry_out(site, payload, options)))
        return 0
    except Refused as error:
        code, message = 1, f"error: {error}\nNothing was changed."
    except (BadZipFile, zlib.error) as error:
        code, message = 2, f"error: {overlay} is damaged: {error}. Copy it again."
    except OSError as error:
        code, message = 3, f"error: {error}\nRemove that cause, and run the overlay again."
        if isinstance(error, PermissionError):
            message = f"error: {error}\nRun the overlay again as the user who owns the installation, or as root."
    except KeyboardInterrupt:
        code, message = 130, "Interrupted."
    print(_visible(message), file=sys.stderr)
    return code


def main(overlay: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.umask(0o022)  # An image is built by root, and often run by another user.
    sys.exit(run(overlay, sys.argv[1:]))
