"""What a census tries on some families besides the default settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from modelcheck.family import Family
from modelcheck.jobs.examine.prompts import Kind
from modelcheck.lora import lora_request
from modelcheck.setups import LORA_RANK


@dataclass(frozen=True)
class Variant:
    options: Mapping[str, Any]
    """For `vllm.LLM`."""
    kinds: Callable[[Family, Sequence[Kind]], Sequence[Kind]]
    """Its requests, given those that the model takes."""


def _with_and_without_adapter(family: Family, _: Sequence[Kind]) -> list[Kind]:
    return [Kind("text", label="idle"), Kind("text", label="active", lora=lora_request(family.name, 1))]


def _sampling_options(family: Family, _: Sequence[Kind]) -> list[Kind]:
    from vllm.sampling_params import StructuredOutputsParams

    options: dict[str, dict[str, Any]] = {
        "top-k-and-p": {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "seed": 1},
        "min-p": {"temperature": 0.7, "min_p": 0.1},
        "penalties": {"repetition_penalty": 1.1, "presence_penalty": 1, "frequency_penalty": 1},
        "logprobs": {"logprobs": 5},
        "logit-bias": {"logit_bias": {50: 1.0}},
        "bad-words": {"bad_words": ["x"]},
        "min-tokens": {"min_tokens": 2},
        "structured-output": {"structured_outputs": StructuredOutputsParams(regex="[a-z]{9}")},
    }
    return [Kind("text", label=name, sampling=sampling) for name, sampling in options.items()]


VARIANTS = {
    "": Variant({}, lambda _, kinds: [each for each in kinds if each.modality != "text"] or kinds),
    "sdpa": Variant(
        {"mm_encoder_attn_backend": "TORCH_SDPA"}, lambda _, kinds: [each for each in kinds if each.modality == "image"]
    ),
    "lora": Variant({"enable_lora": True, "max_lora_rank": LORA_RANK}, _with_and_without_adapter),
    "sampling": Variant({}, _sampling_options),
}
