"""The options that say how a wheel is built and where it runs. A command gets them as one value."""

import functools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from vllm_patchset.runner.core import TIME_LIMIT_SECONDS
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.wheel.source import SourceBuild

Command = Callable[..., None]


def build_options(function: Command) -> Command:
    """Passes `source_build`."""

    @click.option("--from-source", is_flag=True, help="Run vLLM's own build, for $VLLM_TARGET_DEVICE or else cuda.")
    @click.option("--jobs", type=click.IntRange(1), metavar="N", help="Its compile jobs.  [default: $MAX_JOBS, or all]")
    @functools.wraps(function)
    def invoke(*args: Any, from_source: bool, jobs: int | None, **options: Any) -> None:
        if jobs and not from_source:
            raise click.UsageError("--jobs goes with --from-source.")
        build = SourceBuild(os.environ.get("VLLM_TARGET_DEVICE") or "cuda", jobs) if from_source else None
        function(*args, source_build=build, **options)

    return invoke


time_limit_option = click.option(
    "--time-limit",
    type=click.IntRange(1),
    default=TIME_LIMIT_SECONDS,
    show_default=True,
    envvar="VLLM_PATCHSET_TIME_LIMIT",
    metavar="SECONDS",
    help="How long a stage may go without progress.",
)


def with_run_options(function: Command, default_device: str = "simulated") -> Command:
    """Passes `run_options`. Given a --model and no --device, it is a GPU if there is one."""

    @click.option(
        "--device",
        type=click.Choice(["simulated", "cpu", "cuda", "auto"]),
        help="cpu is simulated by another name.  [default: simulated; auto for bench and --model]",
    )
    @click.option(
        "--python",
        type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
        metavar="FILE",
        help="An interpreter with vLLM's dependencies, in place of the pin's environment.",
    )
    @click.option(
        "--source",
        "tree",
        type=click.Path(exists=True, file_okay=False, path_type=Path, resolve_path=True),
        metavar="DIR",
        help="A folder with stock vLLM in it, in place of the wheels. With --python, no network is needed.",
    )
    @time_limit_option
    @build_options
    @functools.wraps(function)
    def invoke(
        *args: Any,
        device: str | None,
        python: Path | None,
        tree: Path | None,
        time_limit: int,
        source_build: SourceBuild | None,
        **options: Any,
    ) -> None:
        device = device or ("auto" if options.get("model") else default_device)
        # Not resolved: a virtual environment's python is a link to the one outside it.
        run_options = RunOptions(
            device.replace("cpu", "simulated"), python and python.absolute(), tree, source_build, time_limit
        )
        function(*args, run_options=run_options, **options)

    return invoke


def _json_object(context: click.Context, parameter: click.Parameter, text: str | None) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text or "{}"), dict):
            return value
    except ValueError as error:
        raise click.BadParameter(f"not valid JSON: {error}") from None
    raise click.BadParameter('it must be a JSON object, such as {"max_model_len": 8192}')


engine_args_option = click.option(
    "--engine-args", callback=_json_object, metavar="JSON", help="More arguments for vllm.LLM."
)


PICTURES = click.Path(exists=True, file_okay=False, path_type=Path, resolve_path=True)
scenarios_option = click.option(
    "--scenario", "scenarios", multiple=True, metavar="GLOB", help="Only the scenarios that match."
)
