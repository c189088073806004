"""The commands that time the two builds. Each imports its work when it runs, so that `--help` stays quick."""

import functools
import importlib.util
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from modelcheck.wire.bench_messages import FULL_SIZE
from vllm_patchset.bench.datasets import BASELINES, FULL_HD, GENERATED, REPEATED, SUITE, VISION_ARENA
from vllm_patchset.cli.base import FOLDER, Settings, cli, command, examples, json_flag, one_pin
from vllm_patchset.cli.run_options import engine_args_option, with_run_options
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.runner.engines import require_engine
from vllm_patchset.runner.install import runner_for
from vllm_patchset.runner.options import RunOptions
from vllm_patchset.surveys import users_model
from vllm_patchset.system.errors import BadInput, CheckFailed, MachineError
from vllm_patchset.system.progress import note
from vllm_patchset.system.storage import write_whole
from vllm_patchset.system.tables import table

if TYPE_CHECKING:
    from vllm_patchset.bench.serve import Serving
    from vllm_patchset.bench.suite.run import Choices

_REFERENCE_MODEL, _REQUESTS = "Qwen/Qwen3-VL-4B-Instruct", 1000
_STEPS = ("serve", "test", "syncs", "calibrate")
_with_run_options = functools.partial(with_run_options, default_device="auto")
_against = click.option(
    "--against",
    type=click.Choice([PATCHED, STOCK]),
    default=PATCHED,
    help="What stock is compared with. `stock` shows this machine's noise.",
)


@cli.group(epilog=examples("bench host", "bench serve --model full-size:qwen3-vl", "bench gpu"))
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


def _save(result: "Serving", text: str, as_json: bool, out: Path) -> None:
    from vllm_patchset.bench import report

    print(report.as_json(result) if as_json else text, flush=True)
    write_whole(out / "serve.json", f"{report.as_json(result)}\n".encode())
    if not importlib.util.find_spec("matplotlib"):
        (out / "serve.png").unlink(missing_ok=True)  # It would pass for this run's.
        note(f"Wrote {out / 'serve.json'}. For a plot too, install the tool with its extra, vllm-patchset[plot].")
        return
    from vllm_patchset.bench.plot import plot

    write_whole(out / "serve.png", plot(result))
    note(f"Wrote {out / 'serve.json'} and {out / 'serve.png'}")


def _serve_suite(runner: Runner, choices: "Choices", as_json: bool, out: Path) -> None:
    from vllm_patchset.bench.suite import answers, report
    from vllm_patchset.bench.suite.run import bench_suite

    result = bench_suite(runner, choices)
    _save(result, report.describe(result), as_json, out)
    if failed := sum(len(each.failures) for each in result.workloads):
        raise CheckFailed(f"{failed} requests failed. They are in no figure.")
    if result.answers.verdict == answers.DIFFERENT:
        raise CheckFailed("The two servers gave different log-probabilities.")


def _is_suite(datasets: Sequence[str], has_client_args: bool, has_suite_options: bool) -> bool:
    """Whether the tool sends these data sets itself. Otherwise vLLM's client does, which takes only one."""
    own = ", ".join(SUITE)
    if datasets and set(datasets) <= set(SUITE):
        if has_client_args:
            raise click.UsageError(f"--client-args goes with none of {own}, which vLLM's client does not send.")
        return True
    if len(datasets) > 1 or has_suite_options:
        raise click.UsageError(f"--baseline, --at-once and a second --dataset go only with {own}.")
    return False


@command(
    "serve",
    "bench serve --model full-size:qwen3-vl",
    "bench serve --model full-size:gemma4 --dataset history --dataset video --baseline none",
    "bench serve --model ./my-checkpoint --server-args '--max-model-len 8192' --rounds 5",
    "bench serve --model tiny:qwen3-vl --requests 20",
    "bench serve --model real-size:qwen2.5-vl --dataset 1080p --requests 20 --rate 1",
    group=bench,
)
@one_pin
@click.option(
    "--model",
    metavar="MODEL",
    help=f"A folder, a hub name, full-size:NAME, real-size:NAME or tiny:NAME.  [default: {_REFERENCE_MODEL}]",
)
@click.option(
    "--dataset",
    "datasets",
    type=click.Choice([*SUITE, VISION_ARENA, GENERATED, FULL_HD, REPEATED]),
    multiple=True,
    help="The first five are repeatable.  [default: those five for full-size:NAME; else vision-arena, or generated "
    "without a GPU]",
)
@click.option("--requests", type=click.IntRange(1), help=f"In each run.  [default: {_REQUESTS}, or the workload's own]")
@click.option("--rate", type=click.FloatRange(0, min_open=True), default=10, show_default=True, help="Per second.")
@click.option("--rounds", type=click.IntRange(2, 100), default=3, show_default=True, help="Runs of each server.")
@_against
@click.option(
    "--baseline",
    "baselines",
    type=click.Choice([*BASELINES, "none"]),
    multiple=True,
    help="Stock with this option on is timed too. Repeatable.  [default: all three]",
)
@click.option("--at-once", type=click.IntRange(1), metavar="N", help="Servers up together.  [default: all that fit]")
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
    datasets: tuple[str, ...],
    requests: int | None,
    rate: float,
    rounds: int,
    against: str,
    baselines: tuple[str, ...],
    at_once: int | None,
    server_args: list[str],
    client_args: list[str],
    out: Path | None,
    as_json: bool,
    run_options: RunOptions,
) -> None:
    """Serve a model from each build in turn, and compare throughput, TTFT, TPOT and ITL."""
    from vllm_patchset.bench import models, report
    from vllm_patchset.bench.serve import bench_serve
    from vllm_patchset.bench.servers import Workload
    from vllm_patchset.bench.suite.run import Choices

    name, out = models.checked_name(model or _REFERENCE_MODEL), out or settings.project.work / "bench"
    datasets = tuple(dict.fromkeys(datasets)) or (SUITE if name.startswith(FULL_SIZE) else ())
    is_suite = _is_suite(datasets, bool(client_args), bool(baselines or at_once))
    out.mkdir(parents=True, exist_ok=True)
    with runner_for(settings.project, settings.pin_to_build(pin), settings.index, run_options) as runner:
        if model is None and runner.device != "cuda":
            raise MachineError(f"{name} needs a GPU, and there is none. Try --model tiny:qwen3-vl --requests 20.")
        if is_suite:
            tried = [each for each in BASELINES if each in baselines or not baselines]
            choices = Choices(name, datasets, tried, requests, rate, rounds, against, at_once, server_args)
            _serve_suite(runner, choices, as_json, out)
            return
        is_real = runner.device == "cuda" and not name.startswith(users_model.OURS)
        dataset = datasets[0] if datasets else VISION_ARENA if is_real else GENERATED
        workload = Workload(name, dataset, requests or _REQUESTS, rate, server_args, client_args)
        result = bench_serve(runner, workload, rounds, against)
    _save(result, report.serving(result), as_json, out)
    if result.failures:
        raise CheckFailed(f"{len(result.failures)} requests failed. They are in no figure.")


@command(
    "accuracy",
    "bench accuracy --model Qwen/Qwen3-VL-4B-Instruct",
    "bench accuracy --model ./my-checkpoint --task tasks/receipts.yaml --limit 50",
    group=bench,
)
@one_pin
@click.option("--model", metavar="MODEL", required=True, help="A folder, a hub name or tiny:NAME.")
@click.option("--task", default="mmmu_val", show_default=True, metavar="NAME", help="lm-eval's, or your own NAME.yaml.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the first N questions of each task.")
@engine_args_option
@json_flag
@_with_run_options
def accuracy_command(
    settings: Settings,
    pin: str,
    model: str,
    task: str,
    limit: int | None,
    engine_args: dict[str, Any],
    as_json: bool,
    run_options: RunOptions,
) -> None:
    """Score a model with lm-eval on both builds, and show the questions whose answers differ."""
    from vllm_patchset.bench import accuracy, report

    name, task = users_model.checked_name(model), accuracy.checked_task(task)
    with runner_for(settings.project, settings.pin_to_build(pin), settings.index, run_options) as runner:
        result = accuracy.bench_accuracy(runner, settings.index, name, task, limit, engine_args)
    print(report.as_json(result) if as_json else accuracy.describe(result))


@command(
    "gpu",
    "bench gpu",
    "bench gpu --step serve --family qwen3-vl",
    "bench gpu --python /opt/venv/bin/python --source /opt/venv/lib/python3.12/site-packages",
    group=bench,
)
@one_pin
@click.option("--step", "kinds", type=click.Choice(_STEPS), multiple=True, help="Only this. Repeatable.")
@click.option("--family", "families", multiple=True, metavar="NAME", help="Serve only full-size:NAME. Repeatable.")
@click.option("--out", type=FOLDER, metavar="DIR", help="Where report.md and the logs go.  [default: .work/gpu/]")
@functools.partial(with_run_options, default_device="cuda")
def gpu_command(
    settings: Settings,
    pin: str,
    kinds: tuple[str, ...],
    families: tuple[str, ...],
    out: Path | None,
    run_options: RunOptions,
) -> None:
    """Run all that needs a GPU, and write one report that names the card, the driver and the versions.

    With --device cpu it is a rehearsal on the simulated GPU.
    """
    from vllm_patchset.bench import gpu
    from vllm_patchset.bench.machine import look_at

    chosen, out = settings.pin_to_build(pin), out or settings.project.work / "gpu"
    with runner_for(settings.project, chosen, settings.index, run_options) as runner:
        about = gpu.setting(runner, machine := look_at(runner))
    if unknown := [name for name in families if name not in machine.full_sizes]:
        raise BadInput(f"{unknown[0]} has no full size on this vLLM. Those that have: {', '.join(machine.full_sizes)}.")
    served = [name for name in machine.full_sizes if name in families or not families]
    steps = gpu.plan(kinds or _STEPS, served, runner.device, run_options, out)
    shared = [f"--pin={chosen.version}", *(["-C", str(settings.folder)] if settings.folder else [])]
    shared += [f"--index-url={settings.index_url}"] if settings.index_url else []
    out.mkdir(parents=True, exist_ok=True)
    results = gpu.run_steps(about, steps, shared, out)
    print(table(("step", "result"), [(each.name, gpu.status(each, results.get(each.name))) for each in steps]))
    print(out / gpu.REPORT, flush=True)
    if failed := [name for name, done in results.items() if done.exit_code]:
        raise CheckFailed(f"These steps failed: {', '.join(failed)}. The report has their logs, and the other results.")
