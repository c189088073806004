"""Random LoRA adapters for a tiny checkpoint."""

import functools
import json
import re
from typing import Any

import safetensors.torch
import torch

from modelcheck.checkpoints import checkpoint
from modelcheck.family import family
from modelcheck.setups import LORA_RANK
from modelcheck.wire.definitions import BadDefinition

_LANGUAGE_MODULES = r"(?!.*(vision|visual|audio)).*\.self_attn\.[qo]_proj"


@functools.cache
def lora_request(model: str, number: int, *, for_tower: bool = False) -> Any:
    """vLLM's `LoRARequest`. Each number has other weights, in a folder as PEFT would save it."""
    from vllm.lora.request import LoRARequest

    if (modules := family(model).tower_lora_modules if for_tower else _LANGUAGE_MODULES) is None:
        raise BadDefinition(f"The family {model} names no `tower_lora_modules`.")
    generator, weights = torch.Generator().manual_seed(number - 1), {}
    for name, weight in sorted(safetensors.torch.load_file(checkpoint(model) / "model.safetensors").items()):
        if match := re.fullmatch(rf"(?P<module>{modules})\.weight", name):
            for half, shape in (("A", (LORA_RANK, weight.shape[1])), ("B", (weight.shape[0], LORA_RANK))):
                noise = torch.randn(shape, generator=generator) * shape[1] ** -0.5
                weights[f"base_model.model.{match['module']}.lora_{half}.weight"] = noise
    folder = checkpoint(model).with_name(f"{model}-{'tower' if for_tower else 'language'}-{number}")
    folder.mkdir()
    safetensors.torch.save_file(weights, folder / "adapter_model.safetensors")
    targets = sorted({name.split(".")[-3] for name in weights})
    settings = {"r": LORA_RANK, "lora_alpha": LORA_RANK, "target_modules": targets}
    (folder / "adapter_config.json").write_text(json.dumps(settings))
    return LoRARequest(folder.name, number, str(folder))
