"""The commands that run the two builds and compare them."""

import json
from pathlib import Path
from typing import Any

import click

from vllm_patchset import release, report
from vllm_patchset.checks import parity, users_model
from vllm_patchset.checks.rig import Rig, calibrate, lab_for
from vllm_patchset.cli.base import Settings, any_pins, command, json_flag, one_pin
from vllm_patchset.cli.rig import rig_options
from vllm_patchset.errors import CheckFailed


def _json_object(context: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text or "{}"), dict):
            return value
    except ValueError as error:
        raise click.BadParameter(f"not valid JSON: {error}") from None
    raise click.BadParameter('it must be a JSON object, such as {"max_model_len": 8192}')


@command(
    "test",
    "test --pin all",
    "test --device cuda --source ./vllm-0.11.0 --python /opt/venv/bin/python",
    "test --model Qwen/Qwen3-VL-4B-Instruct --images photos",
)
@any_pins
@click.option("--model", metavar="MODEL", help="Compare this checkpoint's answers: a folder, a hub name or tiny:NAME.")
@click.option(
    "--images",
    type=click.Path(exists=True, file_okay=False, path_type=Path, resolve_path=True),
    metavar="DIR",
    help="Its pictures; NAME.txt beside one is its prompt.  [default: generated ones]",
)
@click.option(
    "--dtype", type=click.Choice(list(parity.TOLERANCES)), help="[default: the model's; float32 if simulated]"
)
@click.option("--tolerance", type=click.FloatRange(0), metavar="X", help="In log-probability.  [default: by dtype]")
@click.option("--engine-args", callback=_json_object, metavar="JSON", help="More arguments for vllm.LLM.")
@rig_options
def test_command(
    settings: Settings,
    pin: str,
    model: str | None,
    images: Path | None,
    dtype: str | None,
    tolerance: float | None,
    engine_args: dict[str, Any],
    rig: Rig,
) -> None:
    """Run the sync budgets, model tests, proofs and upstream's tests on the built wheel.

    With --model, compare your own checkpoint's answers on stock and patched vLLM instead.
    """
    project, index = settings.project, settings.index
    if model is None:
        if images or dtype or engine_args or tolerance is not None:
            raise click.UsageError("--images, --dtype, --tolerance and --engine-args go with --model.")
        for each in settings.pins_to_build(pin):
            print(report.summary(release.test_series(project, each, index, rig)), flush=True)
        return
    model, prompts = users_model.checked_name(model), parity.read_prompts(images) if images else None
    for each in settings.pins_to_build(pin):
        with lab_for(project, each, index, rig) as lab:
            result = parity.compare_on(
                lab, model, prompts, engine_args | ({"dtype": dtype} if dtype else {}), tolerance
            )
        print(report.parity(result), flush=True)
        if result.differing:
            raise CheckFailed(f"The patched vLLM {each.version} answers {len(result.differing)} prompts differently.")


@command("syncs", "syncs", "syncs --pin tracking --device cuda --json")
@one_pin
@json_flag
@rig_options
def syncs_command(settings: Settings, pin: str, as_json: bool, rig: Rig) -> None:
    """Count the syncs of each scenario by source line, stock beside patched."""
    measurements = release.count_syncs(settings.project, settings.pin_to_build(pin), settings.index, rig)
    print(json.dumps(measurements.as_json(), indent=2) if as_json else report.syncs(measurements))


@command("calibrate", "calibrate --pin tracking")
@one_pin
def calibrate_command(settings: Settings, pin: str) -> None:
    """Check the sync counter's table against a GPU, with the pin's torch."""
    click.get_current_context().exit(calibrate(settings.project, settings.project.pin(pin), settings.index))
