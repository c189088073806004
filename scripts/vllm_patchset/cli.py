"""The command line. It parses and prints; the work is done by the modules that it calls."""

import errno
import functools
import json
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

import click

from vllm_patchset import environment, release, report
from vllm_patchset.checkout import checkout_path, make_checkout, unsaved_work
from vllm_patchset.errors import CheckFailed, MachineError, PatchsetError
from vllm_patchset.export import export
from vllm_patchset.index import Index
from vllm_patchset.new_pin import create_pin
from vllm_patchset.pin import Pin
from vllm_patchset.progress import note
from vllm_patchset.project import Project
from vllm_patchset.replay import replay
from vllm_patchset.wheel.build import build_wheel

_FOLDER = click.Path(file_okay=False, path_type=Path, resolve_path=True)
_folder = click.option("-C", "folder", type=_FOLDER, metavar="DIR", help="The folder that holds patches/.")
_index_url = click.option("--index-url", metavar="URL", help="The package index.  [default: pip's or uv's]")
_one_pin = click.option("--pin", default="default", metavar="PIN", help="A version or `tracking`.")
_any_pins = click.option("--pin", default="default", metavar="PIN", help="A version, `tracking` or `all`.")
_out = click.option("--out", type=_FOLDER, metavar="DIR", help="Where the wheel goes.  [default: dist/]")
_force = click.option("--force", is_flag=True, help="Discard unsaved work in the checkout.")


@dataclass(frozen=True)
class Settings:
    folder: Path | None = None
    index_url: str | None = None

    @functools.cached_property
    def project(self) -> Project:
        return Project.find(self.folder)

    @property
    def index(self) -> Index:
        return Index(self.index_url)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="vllm-patchset")
@_folder
@_index_url
@click.pass_context
def cli(context: click.Context, folder: Path | None, index_url: str | None) -> None:
    """Keep a series of patches on a pinned vLLM, and turn it into a checked wheel.

    Exit codes: 0 done, 1 a check failed or a patch conflicts, 2 bad input, 3 the machine or the network got in
    the way, 130 interrupted.
    """
    context.obj = Settings(folder, index_url)


def command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    """A subcommand that gets the `Settings` first. The shared options may come before or after its name."""

    def register(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def invoke(folder: Path | None, index_url: str | None, **options: Any) -> None:
            outer: Settings = click.get_current_context().obj
            function(
                replace(outer, folder=folder or outer.folder, index_url=index_url or outer.index_url),
                **options,
            )

        return cli.command(name)(_folder(_index_url(invoke)))

    return register


def _warn_of_unsaved_work(project: Project, pin: Pin) -> None:
    if work := unsaved_work(path := checkout_path(project, pin)):
        note(f"warning: {path} has {work}. The wheel is made from the series alone.")


@command("list")
@click.option("--pin", default="all", metavar="PIN", help="A version, `tracking` or `all` (the default).")
def list_command(settings: Settings, pin: str) -> None:
    """Show the pins, their patches and the patches' upstream status."""
    print(report.listing(settings.project, pin))


@command("pin")
@click.argument("version")
def pin_command(settings: Settings, version: str) -> None:
    """Start patches/VERSION/ with the index's hashes and an empty series."""
    note(f"Wrote {create_pin(settings.project, version, settings.index).folder}")


@command("lock")
@_one_pin
def lock_command(settings: Settings, pin: str) -> None:
    """Write the pin's requirements.txt: its test environment, with hashes."""
    settings.project.require_writable()
    note(f"Wrote {environment.lock(settings.project.pin(pin), settings.index)}")


@command("apply")
@_one_pin
@_force
def apply_command(settings: Settings, pin: str, force: bool) -> None:
    """Make the checkout: upstream, then one commit per patch."""
    print(make_checkout(settings.project, replay(settings.project.pin(pin), settings.index), force=force))


@command("export")
@_one_pin
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if the series would change.")
@click.option("--force", is_flag=True, help="Overwrite a series that changed after the checkout was made.")
def export_command(settings: Settings, pin: str, check: bool, force: bool) -> None:
    """Write the checkout's commits back as the series."""
    changed = export(settings.project, settings.project.pin(pin), check=check, force=force)
    if check and changed:
        raise CheckFailed(f"The series differs from the checkout: {', '.join(changed)}. Run `vllm-patchset export`.")
    note(f"Exported: {', '.join(changed)}" if changed else "The series matches the checkout.")


@command("build")
@_any_pins
@_out
def build_command(settings: Settings, pin: str, out: Path | None) -> None:
    """Build the patched wheel, without testing it."""
    project, index = settings.project, settings.index
    for each in project.pins(pin):
        _warn_of_unsaved_work(project, each)
        print(build_wheel(replay(each, index), index, out or project.home / "dist"), flush=True)


@command("test")
@_any_pins
def test_command(settings: Settings, pin: str) -> None:
    """Run the sync budgets, model tests, proofs and upstream's tests on the built wheel."""
    for each in settings.project.pins(pin):
        _warn_of_unsaved_work(settings.project, each)
        print(report.summary(release.test_series(settings.project, each, settings.index)), flush=True)


@command("syncs")
@_one_pin
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def syncs_command(settings: Settings, pin: str, as_json: bool) -> None:
    """Count the syncs of each scenario by source line, stock beside patched."""
    chosen = settings.project.pin(pin)
    _warn_of_unsaved_work(settings.project, chosen)
    measurements = release.count_syncs(settings.project, chosen, settings.index)
    print(json.dumps(measurements.as_json(), indent=2) if as_json else report.syncs(measurements))


@command("release")
@_any_pins
@_out
@_force
def release_command(settings: Settings, pin: str, out: Path | None, force: bool) -> None:
    """Apply, build and test. The wheel is delivered only if every check passes."""
    project = settings.project
    for each in project.pins(pin):
        result, wheel = release.release(project, each, settings.index, out or project.home / "dist", force=force)
        print(f"{report.summary(result)}\n\n{wheel}", flush=True)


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
