"""The commands that count syncs."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from vllm_patchset.checks.stages import count_syncs
from vllm_patchset.checks.sync_report import sync_sites
from vllm_patchset.cli.base import Settings, command, json_flag, one_pin
from vllm_patchset.cli.run_options import PICTURES, engine_args_option, scenarios_option, with_run_options
from vllm_patchset.runner.engines import require_engine
from vllm_patchset.runner.install import calibrate, runner_for
from vllm_patchset.runner.measurements import FamiliesFailed, Measurements
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.series.budgets import BUDGETS, load_budgets
from vllm_patchset.series.folder import read_names
from vllm_patchset.surveys import parity, users_model
from vllm_patchset.surveys.census import take_census
from vllm_patchset.surveys.census_record import RECORD, record_of, write_record
from vllm_patchset.surveys.census_report import census_text
from vllm_patchset.surveys.examination import Examination, examine
from vllm_patchset.surveys.examination_report import model_syncs
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.progress import note
from vllm_patchset.upstream.pin import Pin


def _require_unbroken(broken: Mapping[str, str]) -> None:
    if broken:
        causes = "".join(f"\n  {kind}: {cause}" for kind, cause in broken.items())
        raise CheckFailed(f"These requests run on stock vLLM, and not on the patched one:{causes}")


def _show_models_syncs(examination: Examination, as_json: bool) -> None:
    print(json.dumps(examination.as_json(), indent=2) if as_json else model_syncs(examination), flush=True)
    _require_unbroken(examination.broken)


def _census(
    settings: Settings, pin: Pin, families: tuple[str, ...], records: bool, as_json: bool, run_options: RunOptions
) -> None:
    project = settings.project
    if records:
        project.require_writable()
    require_engine(project, pin, "A census")
    with runner_for(project, pin, settings.index, run_options) as runner:
        census = take_census(runner, families)
    print(json.dumps(census.as_json(), indent=2) if as_json else census_text(census), flush=True)
    if records:
        write_record(pin.folder, record_of(census.stock))
        note(f"Wrote {pin.folder / RECORD}")
    _require_unbroken(census.broken)


@command(
    "syncs",
    "syncs",
    "syncs --pin tracking --device cuda --json",
    "syncs --write-budgets",
    "syncs --pin tracking --census --family 'minicpm*'",
    "syncs --pin tracking --model HuggingFaceTB/SmolVLM-256M-Instruct --dummy-weights",
)
@one_pin
@scenarios_option
@click.option("--model", metavar="MODEL", help="Examine this checkpoint instead: a folder, a hub name or tiny:NAME.")
@click.option("--images", type=PICTURES, metavar="DIR", help="Its pictures: the first two.  [default: generated ones]")
@click.option("--dummy-weights", is_flag=True, help="Shrink it and draw its weights, so that it needs no weight files.")
@engine_args_option
@click.option("--write-budgets", "writes", is_flag=True, help="Write budgets.toml from the patched counts.")
@click.option("--census", is_flag=True, help="Examine a tiny random model of every family instead.")
@click.option("--family", "families", multiple=True, metavar="NAME", help="Only this family or architecture; a glob.")
@click.option("--record", "records", is_flag=True, help="Write census.json, which the nightly compares a release with.")
@json_flag
@with_run_options
def syncs_command(
    settings: Settings,
    pin: str,
    scenarios: tuple[str, ...],
    model: str | None,
    images: Path | None,
    dummy_weights: bool,
    engine_args: dict[str, Any],
    writes: bool,
    census: bool,
    families: tuple[str, ...],
    records: bool,
    as_json: bool,
    run_options: RunOptions,
) -> None:
    """Count the syncs of each scenario, of your own model or of every family, by source line, stock beside patched."""
    project, chosen = settings.project, settings.pin_to_build(pin)
    if census:
        if model is not None or scenarios or writes or images or dummy_weights or engine_args:
            raise click.UsageError("--census goes with none of --scenario, --write-budgets, and --model's options.")
        if records and families:
            raise click.UsageError("--record needs every family, so it does not go with --family.")
        _census(settings, chosen, families, records, as_json, run_options)
        return
    if families or records:
        raise click.UsageError("--family and --record go with --census.")
    if model is not None:
        if scenarios or writes:
            raise click.UsageError("--model goes with neither --scenario nor --write-budgets.")
        name = users_model.checked_name(model)
        pictures = [prompt.images[0] for prompt in parity.read_prompts(images)[:2]] if images else []
        require_engine(project, chosen, "Counting syncs")
        with runner_for(project, chosen, settings.index, run_options) as runner:
            _show_models_syncs(examine(runner, name, pictures, dummy_weights, engine_args), as_json)
        return
    if images or dummy_weights or engine_args:
        raise click.UsageError("--images, --dummy-weights and --engine-args go with --model.")
    if writes:
        if scenarios:
            raise click.UsageError(
                "--write-budgets needs the counts of every scenario, so it does not go with --scenario."
            )
        project.require_writable()
        load_budgets(chosen.folder, is_finished=False)  # A mistake in it shows before minutes of work.

    def show(measurements: Measurements) -> None:
        print(json.dumps(measurements.as_json(), indent=2) if as_json else sync_sites(measurements), flush=True)

    try:
        show(measurements := count_syncs(project, chosen, settings.index, run_options, scenarios))
    except FamiliesFailed as error:
        show(error.others)
        raise
    if writes:
        from vllm_patchset.checks.budget_writer import write_budgets  # It imports tomlkit, which is slow to load.

        with project.exclusively():
            unexplained = write_budgets(chosen.folder, measurements.scenarios, read_names(chosen.folder))
        note(f"Wrote {chosen.folder / BUDGETS}")
        for function in unexplained:
            note(f"{function.name} in {function.file} syncs more than on stock. Fill in its `reason` before `test`.")


@command("calibrate", "calibrate --pin tracking", "calibrate --python /opt/venv/bin/python --json")
@one_pin
@click.option(
    "--python",
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    metavar="FILE",
    help="An interpreter with torch, in place of the pin's environment.",
)
@json_flag
def calibrate_command(settings: Settings, pin: str, python: Path | None, as_json: bool) -> None:
    """Check the sync counter against a GPU, on its table's rows and on torch's operator database."""
    project = settings.project
    click.get_current_context().exit(
        calibrate(project, project.pin(pin), settings.index, python and python.absolute(), as_json)
    )
