"""`bench accuracy`: lm-eval's score on both builds, and the questions that they answer differently."""

import hashlib
import operator
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from modelcheck.wire.bench_messages import AccuracyJob, ScoredAnswer, Scores
from modelcheck.wire.messages import ModelJob
from modelcheck.wire.protocol import dumps
from vllm_patchset.index.client import Index
from vllm_patchset.index.uv_tool import run_uv
from vllm_patchset.runner.core import PATCHED, STOCK, Runner, inherited_variables
from vllm_patchset.surveys import users_model
from vllm_patchset.system import cache
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.files import read_text
from vllm_patchset.system.progress import step
from vllm_patchset.system.tables import table

_LOCK = Path(__file__).with_name("lm-eval.txt")
_ASK_PYTHON = (
    "import sysconfig; from importlib.util import find_spec;"
    "print(sysconfig.get_config_var('SOABI'), *filter(find_spec, ['datasets', 'lm_eval']))"
)
_HUB_DATA = re.compile(r"""(?m)^\s*dataset_path:\s*["']?(\w[\w.-]*/[\w.-]+)["']?\s*(?:#.*)?$""")
_SHOWN_LENGTH = 200


@dataclass(frozen=True)
class Score:
    task: str
    metric: str
    stock: float
    patched: float


@dataclass(frozen=True)
class Answer:
    text: str
    scores: Mapping[str, float]


@dataclass(frozen=True)
class Difference:
    task: str
    number: int
    question: str
    target: str
    stock: Answer
    patched: Answer


@dataclass(frozen=True)
class Accuracy:
    pin: str
    device: str
    label: str
    model: str
    task: str
    lm_eval: str
    limit: int | None
    questions: int
    scores: tuple[Score, ...]
    differing: tuple[Difference, ...]


def checked_task(task: str) -> str:
    """A YAML file's absolute path, or a name."""
    if (file := Path(task).expanduser()).suffix == ".yaml" and file.is_file():
        return str(file.resolve())
    if file.suffix in (".yaml", ".yml") or not re.fullmatch(r"\w[\w.+-]*", task):
        raise BadInput(f"--task {task} is neither a file NAME.yaml nor a name such as mmmu_val.")
    return task


def names_data_on_hub(task: str) -> bool:
    """lm-eval's own tasks all do. A file may include those beside it."""
    if not (file := Path(task)).is_absolute():
        return True
    files = (each for each in file.parent.glob("*yaml") if each.is_file())
    return any(not (file.parent / name).exists() for each in files for name in _HUB_DATA.findall(read_text(each)))


def _library(runner: Runner, index: Index) -> str | None:
    """A folder of its own with lm-eval, so that the pin's environment stays as it was locked."""
    asked = subprocess.run(
        [runner.python, "-c", _ASK_PYTHON], cwd="/", env=inherited_variables(), capture_output=True, text=True
    )
    tag, *present = asked.stdout.split() or [""]
    if "datasets" not in present:
        raise BadInput(
            f"lm-eval reads its tasks with the package `datasets`, which {runner.python} lacks. Add it to "
            f"`requirements` in {runner.series.pin.folder / 'pin.toml'} and run `lock`, or give another --python."
        )
    if "lm_eval" in present:
        return None
    locked = _LOCK.read_text()

    def install(target: Path) -> None:
        options = ("--no-deps", "--require-hashes", "--only-binary=:all:", "--python", runner.python)
        with step("Installing lm-eval"):
            run_uv(index, "pip", "install", *options, "--target", target, "--requirements", "-", stdin=locked)

    digest = hashlib.sha256(f"{tag}\n{locked}".encode()).hexdigest()[:16]
    return str(cache.sealed_folder(f"environments/{runner.series.pin.version}-{digest}", install, cache.size_and_age))


def _scores_of(runner: Runner, build: str, job: AccuracyJob, name: str) -> Scores:
    file, out = runner.scratch / "accuracy-job.json", runner.scratch / f"accuracy-{build}.json"
    file.write_text(dumps(job))
    command = {build: ["-m", "modelcheck.jobs.accuracy", str(file), str(out)]}
    if (run := runner.run(f"Scoring {name} on {build} vLLM", "accuracy", command)[build]).exit_code:
        if build == STOCK:
            raise BadInput(f"Stock vLLM cannot run {job.task} with {name}, so nothing was compared.\n{run.tail()}")
        raise CheckFailed(f"{name} runs {job.task} on stock vLLM, and not on the patched one.\n{run.tail()}")
    return runner.read(Scores, out.read_text())


def _difference(one: ScoredAnswer, other: ScoredAnswer) -> Difference:
    sides = (Answer(each.answer, each.scores) for each in (one, other))
    return Difference(one.task, one.number, one.question, one.target, *sides)


def compare(stock: Scores, patched: Scores) -> tuple[tuple[Score, ...], tuple[Difference, ...]]:
    asked = [[(each.task, each.number, each.question) for each in side.answers] for side in (stock, patched)]
    if asked[0] != asked[1]:
        raise CheckFailed("lm-eval asked the two builds different questions, so their scores cannot be compared.")
    scores = tuple(
        Score(task, metric, value, patched.scores[task][metric])
        for task, metrics in stock.scores.items()
        for metric, value in metrics.items()
    )
    both = zip(stock.answers, patched.answers, strict=True)
    return scores, tuple(_difference(one, other) for one, other in both if one.answer != other.answer)


def bench_accuracy(
    runner: Runner, index: Index, name: str, task: str, limit: int | None, options: Mapping[str, Any]
) -> Accuracy:
    """The builds run in turn, since each may take the whole GPU. `options` go to `vllm.LLM`."""
    library = _library(runner, index)
    runner, model = users_model.prepare(runner, name)
    runner = replace(runner, uses_hub=runner.uses_hub or names_data_on_hub(task))
    runner = runner.with_variables({"HF_UPDATE_DOWNLOAD_COUNTS": "0"})  # Or `datasets` reports each use.
    job = AccuracyJob(ModelJob(model, None, options, runner.is_native), task, limit, library)
    stock, patched = (_scores_of(runner, build, job, name) for build in (STOCK, PATCHED))
    scores, differing = compare(stock, patched)
    pin, questions = runner.series.pin.version, len(stock.answers)
    return Accuracy(pin, runner.device, runner.label, name, task, stock.lm_eval, limit, questions, scores, differing)


def _shown(text: str) -> str:
    return repr(text if len(text) <= _SHOWN_LENGTH else f"{text[:_SHOWN_LENGTH]}...")


def _answer(answer: Answer, start: int) -> str:
    scores = ", ".join(f"{metric} {value:g}" for metric, value in answer.scores.items())
    return f"{'...' if start else ''}{_shown(answer.text[start:])}" + (f" ({scores})" if scores else "")


def _describe_difference(each: Difference) -> str:
    shared = sum(takewhile(bool, map(operator.eq, each.stock.text, each.patched.text)))
    start = max(0, shared - _SHOWN_LENGTH // 2)  # Long answers are shown from a little before they part.
    return (
        f"{each.task}, question {each.number}: {_shown(each.question)}\n  expected: {_shown(each.target)}\n"
        f"  stock:    {_answer(each.stock, start)}\n  patched:  {_answer(each.patched, start)}"
    )


def describe(result: Accuracy) -> str:
    heading = (
        f"vLLM {result.pin}, {result.model}, on {result.label}: "
        f"{result.questions} questions of {result.task}, scored by lm-eval {result.lm_eval}."
    )
    if result.limit:
        heading += f"\nEach task was cut off after {result.limit} questions, so this is not its full score."
    rows = [(each.task, each.metric, f"{each.stock:.4f}", f"{each.patched:.4f}") for each in result.scores]
    return "\n\n".join(
        [
            heading,
            table(("task", "metric", "stock", "patched"), rows),
            *map(_describe_difference, result.differing),
            f"Result: {len(result.differing)} of {result.questions} answers differ.",
        ]
    )
