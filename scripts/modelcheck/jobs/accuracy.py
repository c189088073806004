"""`python -m modelcheck.jobs.accuracy JOB.json OUT.json`: lm-eval asks a task's questions and scores this build.

lm-eval's own `vllm-vlm` needs Ray, fits only some releases, and hands over decoded pictures, which would go past most
of what the patches change. Here each question is a chat request with its pictures as files.
"""

import contextlib
import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import metadata
from numbers import Real
from operator import itemgetter
from pathlib import Path
from typing import Any

import PIL.Image

from modelcheck.encoded import picture_file
from modelcheck.front_ends import data_url, part
from modelcheck.jobs.answers import end, start_model
from modelcheck.wire.bench_messages import AccuracyJob, ScoredAnswer, Scores
from modelcheck.wire.messages import ModelJob
from modelcheck.wire.offline import go_offline
from modelcheck.wire.protocol import dumps, loads

_MARK, _BATCH, _NEW_TOKENS = "<image>", 64, 256
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


def _picture_part(picture: PIL.Image.Image) -> dict[str, Any]:
    file = picture_file(picture if picture.mode in _PNG_MODES else picture.convert("RGB"), compress_level=1)
    return part("image", data_url("image/png", file))


def _pictures(arguments: Sequence[Any]) -> list[PIL.Image.Image]:
    media = arguments[2] if len(arguments) > 2 else {}
    if media.keys() - {"visual"}:
        sys.exit("This task has other media than pictures.")
    visual = media.get("visual") or []
    return visual if isinstance(visual, list) else [visual]


def conversation(question: str, pictures: Sequence[PIL.Image.Image]) -> list[dict[str, Any]]:
    """Each picture takes the place of a mark in the question. Those for which there is none come first."""
    first, *texts = question.split(_MARK, len(pictures))
    parts = list(map(_picture_part, pictures))
    unmarked = len(parts) - len(texts)
    content = [*parts[:unmarked], {"type": "text", "text": first}]
    for picture, text in zip(parts[unmarked:], texts, strict=True):
        content += [picture, {"type": "text", "text": text}]
    return [{"role": "user", "content": [each for each in content if each.get("text") != ""]}]


def _generate(job: ModelJob, requests: Sequence[Any]) -> Iterator[str]:
    """The engine starts only now, so that a fault in the task shows at once."""
    from lm_eval.models.utils import normalize_gen_kwargs

    most = max(len(_pictures(each.args)) for each in requests)
    llm = start_model(replace(job, options={"limit_mm_per_prompt": {"image": most}, **job.options}))
    from vllm import SamplingParams

    for start in range(0, len(requests), _BATCH):
        print(f"{start} of {len(requests)} questions")
        batch = [each.args for each in requests[start : start + _BATCH]]
        settings = [normalize_gen_kwargs(arguments[1], _NEW_TOKENS) for arguments in batch]
        greedy = [SamplingParams(temperature=0, max_tokens=one["max_gen_toks"], stop=one["until"]) for one in settings]
        chats = [conversation(arguments[0], _pictures(arguments)) for arguments in batch]
        yield from (output.outputs[0].text for output in llm.chat(chats, greedy, use_tqdm=False))


def _model(job: ModelJob) -> Any:
    from lm_eval.api.model import LM

    class Build(LM):  # type: ignore[misc]
        MULTIMODAL = True

        def generate_until(self, requests: Sequence[Any]) -> list[str]:
            return list(_generate(job, requests))

        def loglikelihood(self, requests: Sequence[Any]) -> None:
            sys.exit("This task scores the likelihood of given answers. Choose one in which the model writes its own.")

        loglikelihood_rolling = loglikelihood

    return Build()


def _tasks(task: str) -> tuple[Any, str, list[Any]]:
    """lm-eval's manager, the task's name, and what that stands for. A file's data may be named relative to it."""
    from lm_eval.tasks import TaskManager

    if (file := Path(task)).is_absolute():
        manager = TaskManager(include_path=file.parent, include_defaults=False)
        task = next((name for name, entry in manager.task_index.items() if entry.yaml_path == file), "")
        if not task:
            sys.exit(f"{file} defines no task and no group of lm-eval.")
    elif task not in (manager := TaskManager()).all_tasks:
        sys.exit(f"lm-eval has no task {task}.")
    with contextlib.chdir(file.parent):
        loaded = manager.load([task])
    return manager, task, [loaded["groups"][task]] if task in loaded["groups"] else list(loaded["tasks"].values())


def _numbers(row: dict[str, Any]) -> dict[str, float]:
    """lm-eval's keys for scores are "METRIC,FILTER"."""
    scores = {key: value for key, value in row.items() if "," in key and "_stderr," not in key}
    return {key.removesuffix(",none"): float(value) for key, value in scores.items() if isinstance(value, Real)}


def _answers(task: str, samples: Sequence[dict[str, Any]]) -> Iterator[ScoredAnswer]:
    for _, same in itertools.groupby(sorted(samples, key=itemgetter("doc_id")), itemgetter("doc_id")):
        first, *_ = filtered = list(same)  # There is one for each of the task's filters.
        scores = _numbers({f"{name},{each['filter']}": each[name] for each in filtered for name in each["metrics"]})
        question, answer = first["arguments"][0][0], first["resps"][0][0]
        yield ScoredAnswer(task, first["doc_id"], question, str(first["target"]), answer, scores)


def main(job: AccuracyJob, out: Path) -> None:
    go_offline()
    if job.library:
        sys.path.append(job.library)  # Last, so that vLLM keeps the versions that it was locked with.
    import lm_eval

    manager, name, tasks = _tasks(job.task)
    found = lm_eval.simple_evaluate(
        _model(job.model), tasks=tasks, task_manager=manager, limit=job.limit, bootstrap_iters=0
    )
    names = sorted(found["results"], key=lambda each: (each != name, each))
    scores = {each: numbers for each in names if (numbers := _numbers(found["results"][each]))}
    answers = tuple(answer for task in sorted(found["samples"]) for answer in _answers(task, found["samples"][task]))
    out.write_text(dumps(Scores(metadata.version("lm_eval"), scores, answers)))


if __name__ == "__main__":
    main(asked := loads(AccuracyJob, Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
    end(asked.model)
