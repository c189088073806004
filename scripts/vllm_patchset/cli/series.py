"""The commands that show and change a series."""

import click

from vllm_patchset.checkout.export import export
from vllm_patchset.checkout.make import make_checkout
from vllm_patchset.cli.base import Settings, any_pins, command, force_flag, one_pin
from vllm_patchset.importing.placing import folder_named
from vllm_patchset.runner.engines import engine_support
from vllm_patchset.series.lint import lint
from vllm_patchset.series.listing import listing
from vllm_patchset.series.new_pin import describe_commit, describe_release, write_empty_pin
from vllm_patchset.series.replay import replay
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.progress import note
from vllm_patchset.upstream.remote import parse_git_target
from vllm_patchset.upstream.requirements import lock


@command("list", "list", "list --pin tracking")
@click.option("--pin", default="all", metavar="PIN", help="A version, `tracking` or `all` (the default).")
def list_command(settings: Settings, pin: str) -> None:
    """Show the pins, their patches and the patches' upstream status."""
    print(listing(settings.project, pin))


@command("pin", "-C my-patches pin 0.34.0", "pin 0.36.0.post1 --git ../my-fork@main", starts_pin=True)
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


@command(
    "import",
    "import fix.diff series.mbox",
    "import ../vllm@1a2b3c4 ../vllm@main~3..main",
    "import --exclude 'csrc/*' https://github.com/vllm-project/vllm@pull/123/head",
    "import --directory vllm --status 'Inappropriate our own hardware' - <fix.diff",
    "import --continue",
)
@one_pin
@click.option("--status", metavar="TEXT", help="Their Upstream-Status.  [default: their own, Pending or Backport]")
@click.option("--directory", metavar="DIR", help="The folder of vLLM's source that their paths start from.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out their changes to these files or folders.")
@click.option("--continue", "resume", is_flag=True, help="Go on after resolving a conflict.")
@click.option("--abort", is_flag=True, help="Give up. The checkout is kept if your work is in it.")
@click.option("--force", is_flag=True, help="With --continue or --abort: although a change or your work is left out.")
@click.argument("sources", nargs=-1, metavar="FILE|-|REPO@COMMIT...")
def import_command(
    settings: Settings,
    pin: str,
    status: str | None,
    directory: str | None,
    exclude: tuple[str, ...],
    resume: bool,
    abort: bool,
    force: bool,
    sources: tuple[str, ...],
) -> None:
    """Append diffs, mailboxes or commits to the series, in order: all of them or none.

    `-` reads standard input. REPO is a folder or a git URL. COMMIT is a commit, a range A..B, a branch or a ref such
    as pull/123/head, and is merged onto the series as a backport.
    """
    # These are slow to import, and every command loads this module.
    from vllm_patchset.importing import run, waiting
    from vllm_patchset.importing.draft import Job

    project = settings.project
    if sum((bool(sources), resume, abort)) != 1:
        raise click.UsageError("Give what to import, or one of --continue and --abort.")
    if sources and force:
        raise click.UsageError("--force goes with --continue or --abort.")
    if not sources and (exclude or status is not None or directory is not None):
        raise click.UsageError("--exclude, --status and --directory go with what to import.")
    if abort:
        waiting.abort(project, force=force)
        return
    if resume:
        result = run.resume(project, settings.index, force=force)
    else:
        folder = None if directory is None else folder_named(directory)
        result = run.start(
            project, Job(project.pin(pin).version, status, folder, list(exclude)), sources, settings.index
        )
    for warning in result.warnings:
        note(f"warning: {warning}")
    if result.conflict:
        print(path := waiting.checkout_of(project), flush=True)
        raise CheckFailed(
            f"{result.conflict}\nNothing is imported yet. Resolve it in {path}, `git add` the files and run "
            "`vllm-patchset import --continue`; `--abort` gives up. Or import again, with an earlier change that it "
            "needs named first, or with `--exclude GLOB`."
        )
    note(f"Imported: {', '.join(result.names)}\n`vllm-patchset apply` brings the checkout up to date.")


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
