"""Writes all that follows from a series, so that a new patch takes only itself, its proof and a changelog entry."""

import re
from collections.abc import Mapping, Sequence

import click
import tomlkit

from upkeep import PROJECT
from vllm_patchset.checks.budget_writer import write_budgets
from vllm_patchset.checks.stages import count_syncs
from vllm_patchset.index.client import Index
from vllm_patchset.runner.install import runner_for
from vllm_patchset.runner.measurements import Measurements
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.series.budgets import BUDGETS
from vllm_patchset.series.folder import read_names, read_series
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.series.project import Project
from vllm_patchset.series.revision import CHANGELOG
from vllm_patchset.surveys.census import take_census
from vllm_patchset.surveys.census_record import record_of, write_record
from vllm_patchset.surveys.census_report import census_markdown, markdown_table
from vllm_patchset.system.errors import CheckFailed, PatchsetError
from vllm_patchset.system.storage import write_whole
from vllm_patchset.upstream.pin import Pin

MARK = "<!-- scripts/tables writes all that follows. -->\n\n"
COUNTS = "docs/counts.md"
_SYNCS = "### Syncs"


def syncs_section(measured: Measurements) -> str:
    rows = [(f"`{each.name}`", str(each.stock.syncs), str(each.patched.syncs)) for each in measured.scenarios]
    return f"{_SYNCS} ({measured.device}, torch {measured.torch.partition('+')[0]})\n\n" + markdown_table(
        ("scenario", "stock", "patched"), rows
    )


def published_syncs(project: Project) -> dict[str, str]:
    """The page's section of counts, by pin."""
    sections = re.split(r"(?m)^## vLLM (\S+)\n", (project.root / COUNTS).read_text())[1:]
    pairs = zip(sections[::2], sections[1::2], strict=True)
    return {version: "".join(text.partition(_SYNCS)[1:]).strip() for version, text in pairs}


def _status(patch: Patch) -> str:
    return patch.message.upstream_status.removeprefix("Inappropriate ")


def pin_section(pin: Pin, syncs: str) -> str:
    rows = (
        (f"`{patch.name.removesuffix('.patch')}`", patch.message.subject, _status(patch))
        for patch in read_series(pin.folder)
    )
    parts = (f"## vLLM {pin.version}", markdown_table(("patch", "what it does", "upstream"), rows), syncs)
    return "\n\n".join(filter(None, parts)) + "\n"


def _write_below_mark(project: Project, name: str, text: str) -> None:
    page = project.root / name
    write_whole(page, (page.read_text().partition(MARK)[0] + MARK + text).encode())


def write_counts(project: Project, measured: Mapping[str, Measurements]) -> None:
    """A pin that was not measured keeps its counts."""
    syncs = published_syncs(project) | {version: syncs_section(each) for version, each in measured.items()}
    sections = (pin_section(project.pin(version), syncs.get(version, "")) for version in reversed(project.versions()))
    _write_below_mark(project, COUNTS, "\n".join(sections))


def follow_changelog(project: Project, pin: Pin) -> None:
    """Raise the pin's revision to the latest that has a heading."""
    heading = rf"(?m)^## vLLM {re.escape(pin.version)} series, revision (\d+)$"
    latest = max(map(int, re.findall(heading, (project.root / CHANGELOG).read_text())), default=0)
    if latest > pin.revision:
        document = tomlkit.parse((path := pin.folder / "pin.toml").read_text())
        document["revision"] = latest
        write_whole(path, tomlkit.dumps(document).encode())


def write_tables(project: Project, names: Sequence[str]) -> None:
    measured, unexplained = {}, []
    for name in names:
        follow_changelog(project, project.pin(name))
        pin = project.pin(name)
        measured[pin.version] = count_syncs(project, pin, Index())
        functions = write_budgets(pin.folder, measured[pin.version].scenarios, read_names(pin.folder))
        unexplained += [f"\n  {pin.folder / BUDGETS}: {each.name} in {each.file}" for each in functions]
    write_counts(project, measured)
    if unexplained:
        raise CheckFailed(f"These sync more than on stock. Remove the sync or give a `reason`:{''.join(unexplained)}")


def write_census(project: Project) -> None:
    pin = project.pin("tracking")
    with runner_for(project, pin, Index(), RunOptions()) as runner:
        census = take_census(runner)
    write_record(pin.folder, record_of(census.stock))
    _write_below_mark(project, "docs/census.md", census_markdown(census))


@click.command()
@click.argument("pins", nargs=-1)
@click.option("--census", is_flag=True, help="Write docs/census.md and the tracking pin's census.json instead.")
def main(pins: Sequence[str], census: bool) -> None:
    """Write each pin's revision, its budgets.toml and its tables in docs/counts.md. Without PINS, the default pin's."""
    try:
        if census:
            write_census(PROJECT)
        else:
            write_tables(PROJECT, pins or ["default"])
    except PatchsetError as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main(prog_name="scripts/tables")
