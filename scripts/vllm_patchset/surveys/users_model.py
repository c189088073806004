"""The model after `--model`: turning its name into something that both builds can load, and running it."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelcheck.wire.messages import REAL_SIZE, TINY, ModelAnswers, ModelJob, Prompt
from modelcheck.wire.protocol import dumps
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.system.errors import BadInput, CheckFailed

OURS = (TINY, REAL_SIZE)
"""The starts of the names of checkpoints that are made on the spot."""


def checked_name(model: str) -> str:
    """A folder's absolute path, a name on the Hugging Face hub, `tiny:NAME` or `real-size:NAME`."""
    if (folder := Path(model).expanduser()).is_dir():
        if not any((folder / name).exists() for name in ("config.json", "params.json")):
            raise BadInput(f"{folder} is not a checkpoint: it has no config.json.")
        return str(folder.resolve())
    if not re.fullmatch(rf"({TINY}|{REAL_SIZE}|\w[\w.-]*/)\w[\w.-]*", model):
        raise BadInput(f"--model {model} is not a folder, a name such as Qwen/Qwen3-VL-4B-Instruct, or {TINY}qwen3-vl.")
    return model


def require_family(model: str, families: Sequence[str]) -> None:
    if model.startswith(OURS) and model.partition(":")[2] not in families:
        raise BadInput(f"--model {model} names no family of this vLLM. They are {', '.join(families)}.")


def prepare(runner: Runner, model: str) -> tuple[Runner, str]:
    """The runner for a checked name, and what to hand to vLLM. Only a name on the hub lets the runner reach out."""
    if model.startswith(OURS):
        folder = runner.scratch / "checkpoint"
        shutil.rmtree(folder, ignore_errors=True)  # The same runner may have made another before.
        command = {STOCK: ["-m", "modelcheck.jobs.checkpoint", model.removeprefix(TINY), str(folder)]}
        if (run := runner.run("Making a tiny random checkpoint", "checkpoint", command)[STOCK]).exit_code:
            raise BadInput(f"Cannot make {model} for vLLM {runner.series.pin.version}.\n{run.tail()}")
        model = str(folder)
    return replace(runner, users_model=True, uses_hub=not Path(model).is_absolute()), model


def prepare_weightless(runner: Runner, model: str, options: Mapping[str, Any]) -> tuple[Runner, Mapping[str, Any]]:
    """For a front end alone, whose process makes our own checkpoints itself. The runner, and the engine's options."""
    if not model.startswith(OURS):
        return prepare(runner, model)[0], options
    # A model from the hub or a folder brings its dtype. The tiny networks are saved in fp32, which nobody serves.
    return runner, {"dtype": "bfloat16", **options}


def answers_on_both(
    runner: Runner, name: str, prompts: Sequence[Prompt] | None, options: Mapping[str, Any]
) -> list[ModelAnswers]:
    """Stock's, then the patched build's. They run in turn, since each may take the whole GPU."""
    runner, model = prepare(runner, name)
    job, results = runner.scratch / "job.json", []
    job.write_text(dumps(ModelJob(model, tuple(prompts) if prompts else None, options, runner.is_native)))
    for build in (STOCK, PATCHED):
        out = runner.scratch / f"answers-{build}.json"
        command = {build: ["-m", "modelcheck.jobs.answers", str(job), str(out)]}
        if (run := runner.run(f"Running {name} on {build} vLLM", "answers", command)[build]).exit_code:
            if build == STOCK:
                raise BadInput(f"Stock vLLM cannot run {name} on these inputs, so nothing was compared.\n{run.tail()}")
            raise CheckFailed(f"{name} runs on stock vLLM, and not on the patched one.\n{run.tail()}")
        results.append(runner.read(ModelAnswers, out.read_text()))
    return results
