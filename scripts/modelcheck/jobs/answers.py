"""`python -m modelcheck.jobs.answers JOB.json OUT.json`: a user's model answers prompts, greedily."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import PIL.Image

from modelcheck.adapters import adapter
from modelcheck.adapters.common import options_for_any
from modelcheck.media import read_picture
from modelcheck.requests import Image
from modelcheck.wire.messages import AnsweredPrompt, Completion, ModelAnswers, ModelJob
from modelcheck.wire.offline import go_offline
from modelcheck.wire.protocol import dumps, loads

_NEW_TOKENS, _LIKELIEST, _BATCH, _NATIVE_LENGTH = 16, 5, 8, 32768
_GENERATED = {
    "square": [Image(448, 448, 1)],
    "wide": [Image(1024, 256, 2)],
    "tall": [Image(260, 600, 3)],
    "two pictures": [Image(128, 96, 4), Image(320, 240, 5)],
}


def _picture(source: str | Image) -> PIL.Image.Image:
    return source.render() if isinstance(source, Image) else read_picture(source)


def _conversation(question: str, images: Sequence[str | Image]) -> list[dict[str, Any]]:
    pictures = [{"type": "image_pil", "image_pil": _picture(source)} for source in images]
    return [{"role": "user", "content": [*pictures, {"type": "text", "text": question}]}]


def start_model(job: ModelJob) -> Any:
    model, trusted = job.model, job.options.get("trust_remote_code", False)
    if job.native:
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # Otherwise the batches would depend on timing.
        options = {"max_model_len": options_for_any(model, trusted, _NATIVE_LENGTH)["max_model_len"]}
    else:
        options = {**adapter().ENGINE_OPTIONS, **options_for_any(model, trusted)}
    from vllm import LLM

    return LLM(model, **{"limit_mm_per_prompt": {"image": 2}, "enable_prefix_caching": False, **options, **job.options})


def end(job: ModelJob) -> None:
    """Tearing down all that vLLM has imported takes seconds, and only real workers have anything to give back."""
    if not job.native:
        os._exit(0)


def _completion(output: Any) -> Completion:
    own = output.outputs[0]
    logprobs = [{str(token): each.logprob for token, each in step.items()} for step in own.logprobs]
    return Completion(list(output.prompt_token_ids), list(own.token_ids), logprobs, own.text)


def main(job: ModelJob, out: Path) -> None:
    go_offline()
    prompts: list[tuple[str, str, Sequence[str | Image]]]
    if job.prompts:
        prompts = [(prompt.name, prompt.question, prompt.images) for prompt in job.prompts]
    else:
        prompts = [(name, "What is this?", images) for name, images in _GENERATED.items()]
    for _, question, images in prompts:  # A bad file shows before the model is loaded.
        _conversation(question, images)
    llm, results = start_model(job), []
    from vllm import SamplingParams

    sampling = SamplingParams(temperature=0, max_tokens=_NEW_TOKENS, logprobs=_LIKELIEST)
    for start in range(0, len(prompts), _BATCH):
        print(f"{start} of {len(prompts)} prompts")
        batch = prompts[start : start + _BATCH]
        outputs = llm.chat([_conversation(question, images) for _, question, images in batch], sampling, use_tqdm=False)
        for (name, question, _), output in zip(batch, outputs, strict=True):
            results.append(AnsweredPrompt(name, question, _completion(output)))
    dtype = str(llm.llm_engine.vllm_config.model_config.dtype).removeprefix("torch.")
    out.write_text(dumps(ModelAnswers(dtype, tuple(results))))


if __name__ == "__main__":
    main(asked := loads(ModelJob, Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
    end(asked)
