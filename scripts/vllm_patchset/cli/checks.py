"""The `test` command."""

from pathlib import Path
from typing import Any

import click

from vllm_patchset.checks.selection import Selection
from vllm_patchset.checks.stages import test_series
from vllm_patchset.checks.summary import summary
from vllm_patchset.cli.base import Settings, any_pins, command, with_choice
from vllm_patchset.cli.run_options import PICTURES, engine_args_option, scenarios_option, with_run_options
from vllm_patchset.runner.install import runner_for
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.series.choice import Choice
from vllm_patchset.surveys import parity, parity_report, users_model
from vllm_patchset.system.errors import CheckFailed


@command(
    "test",
    "test --pin all",
    "test --patch placeholder-indices-from-host",
    "test tests/models/v0_11/test_gemma3.py -k crops",
    "test --scenario 'gemma3-*'",
    "test --device cuda --source ./vllm-0.36.0 --python /opt/venv/bin/python",
    "test --model Qwen/Qwen3-VL-4B-Instruct --images photos",
)
@click.argument("tests", metavar="[PATH]...", nargs=-1)
@any_pins
@with_choice
@click.option(
    "-k", "keyword", default="", metavar="EXPR", help="Only the model tests and proofs that match, as in pytest."
)
@click.option("--patch", metavar="NAME", help="Only this patch's proof, and the checks that it reaches.")
@scenarios_option
@click.option("--model", metavar="MODEL", help="Compare this checkpoint's answers: a folder, a hub name or tiny:NAME.")
@click.option(
    "--images",
    type=PICTURES,
    metavar="DIR",
    help="Its pictures; NAME.txt beside one is its prompt.  [default: generated ones]",
)
@click.option(
    "--dtype", type=click.Choice(list(parity.TOLERANCES)), help="[default: the model's; float32 if simulated]"
)
@click.option("--tolerance", type=click.FloatRange(0), metavar="X", help="In log-probability.  [default: by dtype]")
@engine_args_option
@with_run_options
def test_command(
    settings: Settings,
    tests: tuple[str, ...],
    pin: str,
    choice: Choice,
    keyword: str,
    patch: str | None,
    scenarios: tuple[str, ...],
    model: str | None,
    images: Path | None,
    dtype: str | None,
    tolerance: float | None,
    engine_args: dict[str, Any],
    run_options: RunOptions,
) -> None:
    """Run every check on the built wheel: that it loads, the sync budgets, model tests, proofs and upstream's tests.

    PATH is a file, folder or node id of the project's tests, or a file or node id of upstream's; only those then run.
    With --model, compare your own checkpoint's answers on stock and patched vLLM instead.
    """
    project, index = settings.project, settings.index
    selection = Selection(tests, keyword=keyword, patch=patch, scenarios=scenarios)
    if patch is not None and (tests or keyword):
        raise click.UsageError("--patch chooses its own tests, so it goes with neither PATH nor -k.")
    if model is not None and not selection.is_whole:
        raise click.UsageError("--model goes with none of PATH, -k, --patch and --scenario.")
    if model is None:
        if images or dtype or engine_args or tolerance is not None:
            raise click.UsageError("--images, --dtype, --tolerance and --engine-args go with --model.")
        for each in settings.pins_to_build(pin, choice):
            print(summary(test_series(project, each, index, run_options, selection)), flush=True)
        return
    model, prompts = users_model.checked_name(model), parity.read_prompts(images) if images else None
    for each in settings.pins_to_build(pin, choice):
        with runner_for(project, each, index, run_options) as runner:
            result = parity.compare_on(
                runner, model, prompts, engine_args | ({"dtype": dtype} if dtype else {}), tolerance
            )
        print(parity_report.describe(result), flush=True)
        if result.differing:
            raise CheckFailed(f"The patched vLLM {each.version} answers {len(result.differing)} prompts differently.")
