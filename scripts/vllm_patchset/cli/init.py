"""The command that starts a repository of one's own."""

from pathlib import Path

import click

from vllm_patchset.cli.base import FOLDER, Settings, command, with_choice
from vllm_patchset.runner.engines import engine_support
from vllm_patchset.series import starter
from vllm_patchset.series.choice import Choice
from vllm_patchset.series.new_pin import describe_release
from vllm_patchset.series.project import Project
from vllm_patchset.system.progress import note


@command(
    "init",
    "init my-patches",
    "init --pin default --only fast-pixels my-patches",
    "init --empty 0.36.0 my-patches",
    starts_pin=True,
)
@click.argument("target", metavar="[DIR]", required=False, type=FOLDER)
@click.option("--empty", "version", metavar="VERSION", help="Pin this release, with none of the bundled patches.")
@click.option("--pin", "wanted", metavar="PIN", help="Only this bundled pin: a version, `default` or `tracking`.")
@with_choice
def init_command(
    settings: Settings, target: Path | None, version: str | None, wanted: str | None, choice: Choice
) -> None:
    """Start a repository of your own in DIR or here, from the bundled series, proofs and workflows."""
    folder = target or settings.folder or Path.cwd()
    if version is not None and (wanted or choice != Choice()):
        raise click.UsageError("--empty goes with none of --pin, --only and --without.")
    project, tool = Project(folder), Project.bundled()
    pin = None if version is None else describe_release(project, version, settings.index)
    starter.init(folder, tool, pin, choice.on(tool.pins(wanted or "all")))
    note(f"Started {folder}. Commit it; then `vllm-patchset apply` gives a checkout to add patches in.")
    if pin and not (pin.folder / "requirements.txt").exists():
        note("Before the first `test` or `release`, run `vllm-patchset lock` there.")
    if pin and not (engine := engine_support(project, pin)).runs:
        note(f"No engine can run: {engine.reason}. `release` will count no syncs and compare no model's answers.")
    if not starter.tool_source().removeprefix("git+").startswith(("https:", "ssh:")):
        note(f"For its workflows to run, put a URL of this tool that CI can reach in {starter.TOOL_FILE}.")
