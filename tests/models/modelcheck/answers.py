"""`python -m modelcheck.answers JOB.json OUT.json`: a user's model answers prompts, greedily."""

import json
import os
import sys
from pathlib import Path

import PIL.Image

from modelcheck.adapters import adapter
from modelcheck.adapters.common import options_for_any
from modelcheck.requests import Image

_NEW_TOKENS, _LIKELIEST, _BATCH, _NATIVE_LENGTH = 16, 5, 8, 32768
_GENERATED = {
    "square": [Image(448, 448, 1)],
    "wide": [Image(1024, 256, 2)],
    "tall": [Image(260, 600, 3)],
    "two pictures": [Image(128, 96, 4), Image(320, 240, 5)],
}


def _picture(source: str | Image) -> PIL.Image.Image:
    if isinstance(source, Image):
        return source.render()
    try:
        return PIL.Image.open(source).convert("RGB")
    except (OSError, PIL.Image.DecompressionBombError) as error:
        sys.exit(f"{source} is not a readable picture: {error}")


def _conversation(prompt: dict) -> list[dict]:
    pictures = [{"type": "image_pil", "image_pil": _picture(source)} for source in prompt["images"]]
    return [{"role": "user", "content": [*pictures, {"type": "text", "text": prompt["question"]}]}]


def _start(job: dict):
    model, trusted = job["model"], job["options"].get("trust_remote_code", False)
    if job["native"]:
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"  # Otherwise the batches would depend on timing.
        options = {"max_model_len": options_for_any(model, trusted, _NATIVE_LENGTH)["max_model_len"]}
    else:
        options = adapter().ENGINE_OPTIONS | options_for_any(model, trusted)
    from vllm import LLM

    return LLM(
        model, **{"limit_mm_per_prompt": {"image": 2}, "enable_prefix_caching": False} | options | job["options"]
    )


def _answer(output) -> dict:
    completion = output.outputs[0]
    return {
        "prompt_tokens": list(output.prompt_token_ids),
        "tokens": list(completion.token_ids),
        "logprobs": [{token: each.logprob for token, each in step.items()} for step in completion.logprobs],
        "text": completion.text,
    }


def main(job: dict, out: Path) -> None:
    generated = [{"name": name, "question": "What is this?", "images": images} for name, images in _GENERATED.items()]
    prompts = job["prompts"] or generated
    for prompt in prompts:  # A bad file shows before the model is loaded.
        _conversation(prompt)
    llm, results = _start(job), []
    from vllm import SamplingParams

    sampling = SamplingParams(temperature=0, max_tokens=_NEW_TOKENS, logprobs=_LIKELIEST)
    for start in range(0, len(prompts), _BATCH):
        print(f"{start} of {len(prompts)} prompts")
        batch = prompts[start : start + _BATCH]
        outputs = llm.chat(list(map(_conversation, batch)), sampling, use_tqdm=False)
        for prompt, output in zip(batch, outputs, strict=True):
            results.append({"name": prompt["name"], "question": prompt["question"], "answer": _answer(output)})
    dtype = str(llm.llm_engine.vllm_config.model_config.dtype).removeprefix("torch.")
    out.write_text(json.dumps({"dtype": dtype, "prompts": results}))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
