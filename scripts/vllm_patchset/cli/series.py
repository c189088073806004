"""The commands that show and change a series."""

import os
import sys
from pathlib import Path

import click

from vllm_patchset.checkout.export import export
from vllm_patchset.checkout.importing import Source, from_patches, import_changes
from vllm_patchset.checkout.make import make_checkout
from vllm_patchset.cli.base import Settings, any_pins, command, force_flag, one_pin
from vllm_patchset.runner.engines import engine_support
from vllm_patchset.series.lint import lint
from vllm_patchset.series.listing import listing
from vllm_patchset.series.new_pin import describe_commit, describe_release, write_empty_pin
from vllm_patchset.series.patchfile.placing import folder_named
from vllm_patchset.series.patchfile.reader import read_patches, read_stream
from vllm_patchset.series.replay import replay
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.progress import note
from vllm_patchset.upstream.remote import parse_git_target
from vllm_patchset.upstream.requirements import lock


@command("list", "list", "list --pin tracking")
@click.option("--pin", default="all", metavar="PIN", help="A version, `tracking` or `all` (the default).")
def list_command(settings: Settings, pin: str) -> None:
    """Show the pins, their patches and the patches' upstream status."""
    print(listing(settings.project, pin))


@command("pin", "-C my-patches pin 0.34.0", "pin 0.36.0.post1 --git ../my-fork@main")
@click.argument("version")
@click.option("--git", metavar="URL@REF", help="Pin the commit that REF names, in place of a release.")
def pin_command(settings: Settings, version: str, git: str | None) -> None:
    """Start patches/VERSION/ with the index's hashes, or a git commit, and an empty series."""
    project, index = settings.project, settings.index
    project.require_writable()
    if git:
        pin = describe_commit(project, version, parse_git_target(git, None), index)
    else:
        pin = describe_release(project, version, index)
    write_empty_pin(pin)
    note(f"Wrote {pin.folder}")
    if (engine := engine_support(project, pin)).runs:
        note(f"The engine checks will run: {engine.reason}.")
    else:
        note(
            f"No engine can run: {engine.reason}. `release` will check that the patches load, and run upstream's tests "
            "and the proofs that need no engine. It will count no syncs and compare no model's answers."
        )


@command("lock", "lock --pin 0.36.0")
@one_pin
def lock_command(settings: Settings, pin: str) -> None:
    """Write the pin's requirements.txt: its test environment, with hashes."""
    settings.project.require_writable()
    note(f"Wrote {lock(settings.project.pin(pin), settings.index)}")


@command("apply", "apply", "apply --pin tracking --force")
@one_pin
@force_flag
def apply_command(settings: Settings, pin: str, force: bool) -> None:
    """Make the checkout: upstream, then one commit per patch."""
    print(make_checkout(settings.project, replay(settings.project.pin(pin), settings.index), force=force))


@command("export", "export", "export --check")
@one_pin
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if the series would change.")
@click.option("--force", is_flag=True, help="Overwrite a series that changed after the checkout was made.")
def export_command(settings: Settings, pin: str, check: bool, force: bool) -> None:
    """Write the checkout's commits back as the series."""
    changed = export(settings.project, settings.project.pin(pin), check=check, force=force)
    if check and changed:
        raise CheckFailed(f"The series differs from the checkout: {', '.join(changed)}. Run `vllm-patchset export`.")
    note(f"Exported: {', '.join(changed)}" if changed else "The series matches the checkout.")


def _source(argument: str, folder: str | None) -> Source:
    # These are slow to import, and every command loads this module.
    from vllm_patchset.rebase.backport import from_commits
    from vllm_patchset.rebase.earlier_diffs import merged

    if argument == "-":
        return from_patches(read_stream(sys.stdin.buffer), folder, merged)
    exists = os.path.exists(argument)  # noqa: PTH110  (Path.exists raises on a name that is too long.)
    if not exists and any(mark in argument for mark in ("@", "#", "://")):
        return from_commits(argument, folder)
    if exists and Path(argument, ".git").exists():
        raise BadInput(f"{argument} is a repository. Name what to take from it, as in {argument}@COMMIT.")
    return from_patches(read_patches(Path(argument), placed=False), folder, merged)


@command(
    "import",
    "import fix.diff series.mbox",
    "import ../vllm@1a2b3c4 ../vllm@main~3..main",
    "import https://github.com/vllm-project/vllm@pull/123/head",
    "import --directory vllm --status 'Inappropriate our own hardware' - <fix.diff",
)
@one_pin
@click.option("--status", metavar="TEXT", help="Their Upstream-Status.  [default: their own, Pending or Backport]")
@click.option("--directory", metavar="DIR", help="The folder of vLLM's source that their paths start from.")
@click.argument("sources", nargs=-1, required=True, metavar="FILE|-|REPO@COMMIT...")
def import_command(
    settings: Settings, pin: str, status: str | None, directory: str | None, sources: tuple[str, ...]
) -> None:
    """Append diffs, mailboxes or commits to the series, in order: all of them or none.

    `-` reads standard input. REPO is a folder or a git URL. COMMIT is a commit, a range A..B, a branch or a ref such
    as pull/123/head, and is merged onto the series as a backport.
    """
    project, folder = settings.project, None if directory is None else folder_named(directory)
    chosen = project.pin(pin)
    names, warnings = import_changes(
        project, chosen, [_source(each, folder) for each in sources], settings.index, status
    )
    for warning in warnings:
        note(f"warning: {warning}")
    note(f"Imported: {', '.join(names)}\n`vllm-patchset apply` brings the checkout up to date.")


@command("lint", "lint --pin all", "lint --base HEAD~3")
@any_pins
@click.option("--base", metavar="REF", help="The last release.  [default: the latest v* tag, origin's main or HEAD]")
def lint_command(settings: Settings, pin: str, base: str | None) -> None:
    """Report every problem in the series. Warnings alone do not fail."""
    project = settings.project
    problems = [problem for each in project.pins(pin) for problem in lint(project, each, settings.index, base)]
    for problem in problems:
        print(problem, flush=True)
    if errors := sum(not problem.is_warning for problem in problems):
        raise CheckFailed(f"lint found {errors} error{'s' * (errors > 1)}.")
