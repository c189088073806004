"""What transformers answers, as a check on both builds."""

import functools
import json
from typing import Any

import torch
import transformers

from modelcheck.checkpoints import checkpoint
from modelcheck.engine import NEW_TOKENS, Answer, Setup
from modelcheck.family import family
from modelcheck.requests import Request


@functools.cache
def _network(model: str, overrides: str) -> Any:
    config = transformers.AutoConfig.from_pretrained(checkpoint(model), **json.loads(overrides))
    auto_class = getattr(transformers, str(family(model).auto_class))
    return auto_class.from_pretrained(checkpoint(model), config=config, dtype=torch.float32)


@functools.cache
def _processor(model: str) -> Any:
    return transformers.AutoProcessor.from_pretrained(checkpoint(model))


def reference_inputs(setup: Setup, request: Request) -> Any:
    media = setup.processor_kwargs | request.processor_kwargs
    if request.images:
        media["images"] = [[image.render() for image in request.images]]
    if request.videos:
        media["videos"] = [video.render() for video in request.videos]
        media |= {"video_metadata": [video.metadata for video in request.videos], "do_sample_frames": False}
    return _processor(setup.model)(text=[request.prompt(setup.model)], return_tensors="pt", **media)


def reference_answer(setup: Setup, request: Request) -> Answer:
    inputs = reference_inputs(setup, request)
    family(setup.model).adjust_reference(inputs)
    output = _network(setup.model, json.dumps(setup.options.get("hf_overrides", {}))).generate(
        **inputs,
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        eos_token_id=None,
        pad_token_id=0,
        output_logits=True,
        return_dict_in_generate=True,
    )
    logprobs = [logits[0].log_softmax(-1).tolist() for logits in output.logits]
    return Answer(inputs["input_ids"][0].tolist(), output.sequences[0, -NEW_TOKENS:].tolist(), logprobs, True)
