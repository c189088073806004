"""The commands that time the two builds. Each imports its work when it runs, so that `--help` stays quick."""

import functools
import shlex
from pathlib import Path
from typing import Any

import click

from vllm_patchset.bench.datasets import FULL_HD, GENERATED, REPEATED, VISION_ARENA
from vllm_patchset.cli.base import FOLDER, Settings, cli, command, examples, json_flag, one_pin
from vllm_patchset.cli.run_options import engine_args_option, with_run_options
from vllm_patchset.runner import users_model
from vllm_patchset.runner.core import PATCHED, STOCK
from vllm_patchset.runner.engines import require_engine
from vllm_patchset.runner.install import runner_for
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.system.errors import CheckFailed, MachineError
from vllm_patchset.system.progress import note
from vllm_patchset.system.storage import write_whole

_REFERENCE_MODEL = "Qwen/Qwen3-VL-4B-Instruct"
_with_run_options = functools.partial(with_run_options, default_device="auto")
_against = click.option(
    "--against",
    type=click.Choice([PATCHED, STOCK]),
    default=PATCHED,
    help="What stock is compared with. `stock` shows this machine's noise.",
)


@cli.group(epilog=examples("bench host", "bench micro", "bench serve --model tiny:qwen3-vl --requests 20"))
def bench() -> None:
    """Time stock and patched vLLM side by side, on a GPU if there is one."""


@command("host", "bench host", "bench host --pin tracking --model ./my-checkpoint --only 1920x1080", group=bench)
@one_pin
@click.option(
    "--model",
    metavar="MODEL",
    help="A folder, a hub name, real-size:NAME for any family, or real-size:all.  [default: the main families]",
)
@click.option("--only", default="", metavar="TEXT", help="The inputs that have this text in their name.")
@click.option("--rounds", type=click.IntRange(6, 1000), default=11, show_default=True, help="Timings of each.")
@_against
@engine_args_option
@json_flag
@_with_run_options
def host_command(
    settings: Settings,
    pin: str,
    model: str | None,
    only: str,
    rounds: int,
    against: str,
    engine_args: dict[str, Any],
    as_json: bool,
    run_options: RunOptions,
) -> None:
    """Time the host's work on a request, from encoded media to the upload. No weights are loaded."""
    from vllm_patchset.bench import host_report, report
    from vllm_patchset.bench.host import bench_host

    name, chosen = model and users_model.checked_name(model), settings.pin_to_build(pin)
    require_engine(settings.project, chosen, "`bench host`")
    with runner_for(settings.project, chosen, settings.index, run_options) as runner:
        result = bench_host(runner, name, engine_args, rounds, only, against)
    print(report.as_json(result) if as_json else host_report.describe(result))


@command("load", "bench load", "bench load --model ./my-checkpoint --clients 64", group=bench)
@one_pin
@click.option(
    "--model", metavar="MODEL", default="real-size:qwen3-vl", show_default=True, help="As for `bench host`, but one."
)
@click.option(
    "--clients", type=click.IntRange(1), multiple=True, default=(4, 40), show_default=True, help="Repeatable."
)
@click.option("--seconds", type=click.FloatRange(0, min_open=True), default=3, show_default=True, help="Of a round.")
@click.option("--rounds", type=click.IntRange(6, 1000), default=7, show_default=True, help="Of each build.")
@_against
@engine_args_option
@json_flag
@_with_run_options
def load_command(
    settings: Settings,
    pin: str,
    model: str,
    clients: tuple[int, ...],
    seconds: float,
    rounds: int,
    against: str,
    engine_args: dict[str, Any],
    as_json: bool,
    run_options: RunOptions,
) -> None:
    """Count the new pictures a second that the front end takes on all cores, and its peak memory."""
    from vllm_patchset.bench import load, report

    name, chosen = users_model.checked_name(model), settings.pin_to_build(pin)
    require_engine(settings.project, chosen, "`bench load`")
    with runner_for(settings.project, chosen, settings.index, run_options) as runner:
        result = load.bench_load(runner, name, engine_args, clients, seconds, rounds, against)
    print(report.as_json(result) if as_json else load.describe(result))


@command("micro", "bench micro", "bench micro --pin tracking --only bfloat16 --json", group=bench)
@one_pin
@click.option("--only", default="", metavar="TEXT", help="The cases whose function, input or dtype has this text.")
@click.option("--rounds", type=click.IntRange(6, 1000), default=15, show_default=True, help="Timings of each.")
@_against
@click.option(
    "--triton-from",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="With --source on a GPU: qwen3_vl.py of vLLM 0.35.0, to time its kernel too.",
)
@json_flag
@_with_run_options
def micro_command(
    settings: Settings,
    pin: str,
    only: str,
    rounds: int,
    against: str,
    triton_from: Path | None,
    as_json: bool,
    run_options: RunOptions,
) -> None:
    """Time each patched function at real model sizes, in fp32 and bf16."""
    from vllm_patchset.bench import report
    from vllm_patchset.bench.micro import bench_micro, triton_source

    with runner_for(settings.project, settings.pin_to_build(pin), settings.index, run_options) as runner:
        triton = None
        if runner.device == "cuda" and (triton_from or not run_options.tree):
            triton = triton_from.read_bytes() if triton_from else triton_source(settings.index)
        result = bench_micro(runner, rounds, only, against, triton)
    print(report.as_json(result) if as_json else report.micro(result))


def _words(context: click.Context, parameter: click.Parameter, text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@command(
    "serve",
    "bench serve",
    "bench serve --model ./my-checkpoint --server-args '--max-model-len 8192' --rounds 5",
    "bench serve --model tiny:qwen3-vl --requests 20",
    "bench serve --model real-size:qwen2.5-vl --dataset 1080p --requests 20 --rate 1",
    group=bench,
)
@one_pin
@click.option(
    "--model",
    metavar="MODEL",
    help=f"A folder, a hub name, tiny:NAME or real-size:NAME.  [default: {_REFERENCE_MODEL}]",
)
@click.option(
    "--dataset",
    type=click.Choice([VISION_ARENA, GENERATED, FULL_HD, REPEATED]),
    help="[default: vision-arena; generated without a GPU]",
)
@click.option("--requests", type=click.IntRange(1), default=1000, show_default=True, help="In each run.")
@click.option("--rate", type=click.FloatRange(0, min_open=True), default=10, show_default=True, help="Per second.")
@click.option("--rounds", type=click.IntRange(2, 100), default=3, show_default=True, help="Runs of each server.")
@_against
@click.option(
    "--server-args", default="", callback=_words, metavar="ARGS", help="More for `vllm serve`; paths in full."
)
@click.option("--client-args", default="", callback=_words, metavar="ARGS", help="More for `vllm bench serve`.")
@click.option("--out", type=FOLDER, metavar="DIR", help="Where serve.json and serve.png go.  [default: .work/bench/]")
@json_flag
@_with_run_options
def serve_command(
    settings: Settings,
    pin: str,
    model: str | None,
    dataset: str | None,
    requests: int,
    rate: float,
    rounds: int,
    against: str,
    server_args: list[str],
    client_args: list[str],
    out: Path | None,
    as_json: bool,
    run_options: RunOptions,
) -> None:
    """Serve a model from each build in turn, and compare throughput, TTFT, TPOT and ITL."""
    from vllm_patchset.bench import report
    from vllm_patchset.bench.plot import plot
    from vllm_patchset.bench.serve import bench_serve
    from vllm_patchset.bench.servers import Workload

    name, out = users_model.checked_name(model or _REFERENCE_MODEL), out or settings.project.work / "bench"
    out.mkdir(parents=True, exist_ok=True)
    with runner_for(settings.project, settings.pin_to_build(pin), settings.index, run_options) as runner:
        if model is None and runner.device != "cuda":
            raise MachineError(f"{name} needs a GPU, and there is none. Try --model tiny:qwen3-vl --requests 20.")
        is_real = runner.device == "cuda" and not name.startswith(users_model.OURS)
        dataset = dataset or (VISION_ARENA if is_real else GENERATED)
        result = bench_serve(runner, Workload(name, dataset, requests, rate, server_args, client_args), rounds, against)
    print(report.as_json(result) if as_json else report.serving(result), flush=True)
    write_whole(out / "serve.json", f"{report.as_json(result)}\n".encode())
    write_whole(out / "serve.png", plot(result))
    note(f"Wrote {out / 'serve.json'} and {out / 'serve.png'}")
    if result.failures:
        raise CheckFailed(f"{len(result.failures)} requests failed. They are in no figure.")
