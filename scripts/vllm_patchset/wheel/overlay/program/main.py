"""An overlay's command line."""

from __future__ import annotations

import argparse
import fcntl
import importlib.machinery
import importlib.util
import os
import re
import signal
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from zipfile import BadZipFile

from .applied import is_patched, patches_in
from .edits import plan_patching, plan_undo
from .into import copy_into, is_being_copied, require_apart
from .obstacles import require_no_links, require_possible
from .payload import Payload
from .site import Files, Refused, installed_records, version_of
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
    add("--other-binaries", action="store_true", help="allow any build of this release's source, as in an image")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--list", action="store_true", help="name the patches that are installed, whatever put them there")
    add("--undo", action="store_true", help="bring the official files back, whichever overlay replaced them")
    add("--into", type=Path, metavar="DIR", help="make a patched copy there, for PYTHONPATH, and change nothing else")
    options = parser.parse_args(words)
    if options.target and not options.target.is_dir():
        parser.error(f"--target {options.target} is not a folder")
    if options.into and options.into.exists() and not options.into.is_dir():
        parser.error(f"--into {options.into} is not a folder")
    return options


def _default_site(copy: Path | None) -> Path:
    """Where `import vllm` leads, or would without the `copy`. Finding a package does not run it."""
    if copy:
        path = [entry for entry in sys.path if Path(entry).resolve() != copy.resolve()]
        spec = importlib.machinery.PathFinder.find_spec("vllm", path)
    else:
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


def _say(notes: Iterable[str]) -> None:
    for note in notes:
        print(_visible(f"note: {note}"), file=sys.stderr)


def _require_whole(site: Path, remedy: str = "Run it again, without other options.") -> None:
    if is_half_done(site):
        raise Refused(f"An overlay was killed in {site}. {remedy}")


def _list(site: Path, payload: Payload) -> list[str]:
    _require_whole(site)
    records = installed_records(site)
    if not is_patched(records):
        _say([f"{site} holds vllm {version_of(records)}, which is no build of vllm-patchset."])
        return []
    names, changed = patches_in(Files(site), records, payload)
    _say([f"{site} holds vllm {version_of(records)}."])
    if names is None:
        _say(["It was made before patches were named in a build. The report of its release names them."])
        return [f"unnamed, changes {name}" for name in changed]
    return names


def _copy(site: Path, payload: Payload, options: argparse.Namespace) -> str:
    folder = options.into.resolve()
    require_apart(site, folder)
    _require_whole(site)
    plan = plan_patching(site, payload, other_binaries=options.other_binaries)
    _say(plan.notes)
    version = version_of(plan.wanted)
    if not options.check:
        folder.mkdir(parents=True, exist_ok=True)
    with _alone_in(folder) if folder.exists() else nullcontext():
        if not copy_into(folder, site, plan, check=options.check):
            return f"{folder} already holds vllm {version}."
    if options.check:
        return f"{site} holds vllm {version_of(plan.found)}, from which this overlay can make {version} in {folder}."
    return f"{folder} now holds vllm {version}. Put that folder first on PYTHONPATH."


def _change(named: Path, payload: Payload, options: argparse.Namespace) -> str:
    site = named.resolve()
    require_no_links(site, [Path("vllm")])
    was_killed = is_half_done(site)
    if options.check:
        _require_whole(site, "Run it again, without --check.")
    else:
        settle(site)
    if was_killed:
        _say(["an earlier run was killed, and what it had changed is now taken back."])
    if options.undo:
        plan = plan_undo(site, payload)
    else:
        plan = plan_patching(site, payload, other_binaries=options.other_binaries)
        require_lasting(named, payload)
    _say(plan.notes)
    found, wanted = version_of(plan.found), version_of(plan.wanted)
    if not plan.edits:
        return f"{site} already holds vllm {wanted}."
    require_possible(site, plan.edits, plan.found)
    if options.check:
        return f"{site} holds vllm {found}, which this overlay can turn into {wanted}."
    swap(site, plan.edits, plan.found)
    return f"{site} now holds vllm {wanted}."


def _carry_out(site: Path, payload: Payload, options: argparse.Namespace) -> list[str]:
    if is_being_copied(site):
        raise Refused(f"An overlay was stopped while it copied vLLM to {site}. Run it again, with --into.")
    if options.list:
        return _list(site.resolve(), payload)
    return [_copy(site.resolve(), payload, options) if options.into else _change(site, payload, options)]


def run(overlay: Path, words: Sequence[str]) -> int:
    """Returns the exit code."""
    try:
        payload = Payload.read(overlay)
        options = _options(payload, words)
        site = options.target or _default_site(options.into)
        with _alone_in(site):
            for line in _carry_out(site, payload, options):
                print(_visible(line))
        return 0
    except Refused as error:
        code, message = 1, f"error: {error}\nNothing was changed."
    except (BadZipFile, zlib.error) as error:
        code, message = 2, f"error: {overlay} is damaged: {error}. Copy it again."
    except OSError as error:
        code, message = 3, f"error: {error}\nRemove that cause, and run the overlay again."
        if isinstance(error, PermissionError):
            message = f"error: {error}\nRun the overlay again as the user who owns that folder, or as root."
    except KeyboardInterrupt:
        code, message = 130, "Interrupted."
    print(_visible(message), file=sys.stderr)
    return code


def main(overlay: Path) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.umask(0o022)  # An image is built by root, and often run by another user.
    sys.exit(run(overlay, sys.argv[1:]))
