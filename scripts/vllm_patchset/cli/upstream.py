"""The commands that follow upstream. Each imports its work when it runs, so that `--help` stays quick."""

import json
from pathlib import Path

import click

from vllm_patchset.cli.base import FOLDER, Settings, command, json_flag, one_pin, with_choice
from vllm_patchset.rebase.report import command_without_conflicts, describe
from vllm_patchset.rebase.state import State
from vllm_patchset.series.choice import Choice
from vllm_patchset.series.folder import read_series
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.progress import note
from vllm_patchset.upstream.pin import Pin, is_version
from vllm_patchset.upstream.remote import parse_git_target

_UPSTREAM_MAIN = "https://github.com/vllm-project/vllm.git@main"


def _way_on(settings: Settings, state: State) -> str:
    if state.onto == state.source:
        return ""
    if not is_version(state.onto):
        advice = "To carry just the others, run this; with `--as VERSION` it writes a pin:"
    elif (existing := settings.project.patches / state.onto).exists():
        advice = f"To write one without them, remove {existing} and run:"
    else:
        advice = "To write one without them, run:"
    series = read_series(settings.project.patches / state.source)
    return f" {advice}\n  {command_without_conflicts(state, series, settings.folder)}"


def _show(settings: Settings, state: State, as_json: bool) -> None:
    print(json.dumps(state.as_json(), indent=2) if as_json else describe(state), flush=True)
    if state.stopped:
        raise CheckFailed(
            f"{state.patches[-1].name} conflicts. Resolve it in {state.checkout}, `git add` the files and run "
            "`vllm-patchset rebase --continue`. `--skip` drops the patch, and `--abort` gives up."
        )
    if state.conflicts:
        names = ", ".join(each.name for each in state.conflicts)
        raise CheckFailed(f"Left out: {names}. No new pin was written.{_way_on(settings, state)}")
    if state.written:
        note(f"Wrote {state.written}. Next: `vllm-patchset lock --pin {state.onto}`, then `test`.")


@command(
    "rebase",
    "rebase --onto latest",
    "rebase --onto latest --without 'gemma4-*'",
    "rebase --onto ../my-fork@main --as 0.36.0.post1",
    "rebase --continue",
    starts_pin=True,
)
@one_pin
@with_choice
@click.option("--onto", metavar="TARGET", help="A version, `latest`, or a git URL or folder with @REF.")
@click.option("--ref", metavar="REF", help="The branch, tag or commit of a git TARGET.")
@click.option("--as", "version", metavar="VERSION", help="Write a pin of this name for a git TARGET.")
@click.option("--keep-going", is_flag=True, help="Leave out the patches that conflict, and write no pin if any does.")
@click.option("--dry-run", is_flag=True, help="Write no pin.")
@click.option("--continue", "resume", is_flag=True, help="Go on after resolving a conflict.")
@click.option("--skip", is_flag=True, help="Drop the patch that conflicts, and go on.")
@click.option("--abort", is_flag=True, help="Give up. The checkout is kept if your work is in it.")
@click.option("--force", is_flag=True, help="Go on although work would be discarded or left out of the new pin.")
@json_flag
def rebase_command(
    settings: Settings,
    pin: str,
    choice: Choice,
    onto: str | None,
    ref: str | None,
    version: str | None,
    resume: bool,
    skip: bool,
    abort: bool,
    as_json: bool,
    keep_going: bool,
    dry_run: bool,
    force: bool,
) -> None:
    """Carry the series to another upstream. The old pin is never changed."""
    from vllm_patchset.rebase import run as rebase
    from vllm_patchset.rebase.target import resolve_target

    project, index = settings.project, settings.index
    if sum((onto is not None, resume, skip, abort)) != 1:
        raise click.UsageError("Give one of --onto, --continue, --skip and --abort.")
    if onto is None and choice != Choice():
        raise click.UsageError("--only and --without go with --onto. `--skip` drops the patch that conflicts.")
    if abort:
        rebase.abort(project, force=force)
    elif onto is None:
        _show(settings, rebase.resume(project, skip=skip, keep_going=keep_going, force=force), as_json)
    else:
        source = project.pin(pin)
        target = resolve_target(project, source, onto, ref, index, version)
        if isinstance(target, Pin) and target.version == source.version:
            note(f"The series is on vLLM {source.version} already.")
            dry_run = True
        elif isinstance(target, Pin) and keep_going and target.folder.exists():
            note(f"{target.folder} exists already and stays as it is, so this is a dry run.")
            dry_run = True
        state = rebase.start(
            project, source, target, index, keep_going=keep_going, dry_run=dry_run, force=force, choice=choice
        )
        _show(settings, state, as_json)


@command("nightly", "nightly", "nightly --git ../vllm@main", starts_pin=True)
@click.option("--onto", metavar="VERSION", help="Another release than the newest.")
@click.option("--main", is_flag=True, help="As an early warning, only rebase onto upstream's main branch.")
@click.option("--git", metavar="URL@REF", help="The same, for another repository or ref.")
@click.option("--report", "out", type=FOLDER, metavar="DIR", help="Where the reports go.  [default: .work/nightly/]")
def nightly_command(settings: Settings, onto: str | None, main: bool, git: str | None, out: Path | None) -> None:
    """Move the tracking pin to upstream's newest release, as one commit on a branch, if all is green."""
    from vllm_patchset.nightly import report as nightly_report
    from vllm_patchset.nightly.run import early_warning, nightly

    project, index = settings.project, settings.index
    if onto and (main or git or not is_version(onto)):
        raise click.UsageError("--onto takes a version, and goes with neither --main nor --git.")
    folder = out or project.work / "nightly"
    nightly_report.remove(folder)  # A run that fails midway must not leave yesterday's to be published.
    if main or git:
        result = early_warning(project, parse_git_target(git or _UPSTREAM_MAIN, None), index)
    else:
        result = nightly(project, index, onto)
    nightly_report.write(result, folder)
    print(nightly_report.markdown(result), end="", flush=True)
    if not result.ok:
        raise CheckFailed(f"The series does not carry over to {result.onto}. The report is in {folder}.")
