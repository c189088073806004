"""The counter's table covers transformers' own vision and text models, and its sampling."""

import pytest
import torch
import transformers

from modelcheck.checkpoints import checkpoint
from modelcheck.engine import Setup
from modelcheck.reference import reference_inputs
from modelcheck.requests import Image, Request, Video

MODELS = ["gemma3", "qwen3-vl", "qwen3-vl-moe", "qwen2.5-vl", *["gemma4"] * hasattr(transformers, "Gemma4Config")]
SAMPLING = {
    "temperature": 0.7,
    "top_k": 5,
    "top_p": 0.9,
    "min_p": 0.01,
    "typical_p": 0.9,
    "eta_cutoff": 1e-4,
    "repetition_penalty": 1.2,
    "no_repeat_ngram_size": 2,
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("attention", "dtype", "options"),
    [("sdpa", torch.bfloat16, SAMPLING), ("eager", torch.float32, {"num_beams": 2})],
    ids=["sampling", "beams"],
)
def test_generation_counts_with_no_unknown_operation(device, model, attention, dtype, options):
    network = transformers.AutoModelForImageTextToText.from_pretrained(
        checkpoint(model), attn_implementation=attention, dtype=dtype
    ).cuda()
    with_video = model != "gemma3" and "num_beams" not in options
    request = Request("a ", Image(), " b", *[Video(frames=2)] * with_video)
    inputs = reference_inputs(Setup(model), request).to("cuda")
    with device.count() as log:
        network.generate(**inputs, **options, do_sample=True, min_new_tokens=2, max_new_tokens=2, pad_token_id=0)
    assert log.operations.count("multinomial") == 2
    assert log.count >= 2  # It asks after each token whether to go on.
