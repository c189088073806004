"""The commands that set a folder up and free the disk again."""

from pathlib import Path

import click

from vllm_patchset import cache, starter
from vllm_patchset.cli.base import FOLDER, Settings, command, force_flag
from vllm_patchset.progress import note
from vllm_patchset.unsaved import remove_checkouts


@command("init", "init my-patches")
@click.argument("target", metavar="[DIR]", required=False, type=FOLDER)
def init_command(settings: Settings, target: Path | None) -> None:
    """Start a repository of your own in DIR or here, from the bundled series, model tests and workflows."""
    folder = target or settings.folder or Path.cwd()
    starter.init(folder)
    note(f"Started {folder}. Commit it; then `vllm-patchset apply` gives a checkout to add patches in.")
    if not starter.tool_source().removeprefix("git+").startswith(("https:", "ssh:")):
        note(f"For its workflows to run, put a URL of this tool that CI can reach in {starter.TOOL_FILE}.")


@command("clean", "clean", "clean --checkouts")
@click.option("--checkouts", is_flag=True, help="Also remove the checkouts in .work/ that hold no work of yours.")
@force_flag
def clean_command(settings: Settings, checkouts: bool, force: bool) -> None:
    """Free the cache, once no run is using it."""
    if checkouts:
        for path, work in remove_checkouts(settings.project, force=force).items():
            note(f"Kept {path}: it has {work}. --force removes it too.")
    size = cache.clear()
    note(f"Removed {size / 1e6:,.0f} MB from {cache.root()}. uv keeps its own copies until `uv cache clean`.")
