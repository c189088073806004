"""A plugin for vLLM, with a `load_format` that draws a full-size model's weights on its device.

vLLM's own dummy weights are too small for a picture to move an answer, and they overwrite norms and clipping bounds.
Here every layer keeps the scale of its input, and the logits are as large as a trained model's, which the tolerances
for log-probabilities assume.
"""

import re
import zlib
from typing import Any

import torch

from modelcheck.wire.bench_messages import PLUGIN

# The output shares the embedding's matrix. Were that large, the likeliest token would always be the last one read.
_EMBEDDING_SCALE = 0.25
_LOGITS_DEVIATION = 4
_EMBEDDING, _LAST_NORM = re.compile(r"embed_tokens|lm_head"), re.compile(r"language_model\.(model\.)?norm\.weight$")


def draw(model: torch.nn.Module, attention_is_unscaled: bool) -> None:
    """Each weight is seeded by its name. Norms keep the values that they were built with, which are neutral."""
    for name, parameter in model.named_parameters():
        weight, owner = parameter.data, model.get_submodule(name.rpartition(".")[0])
        if weight.ndim > 1:
            generator = torch.Generator(weight.device).manual_seed(zlib.crc32(name.encode()))
            scale = _EMBEDDING_SCALE if _EMBEDDING.search(name) else 1
            weight.normal_(0, scale * weight[0].numel() ** -0.5, generator=generator)
        elif name.endswith("bias") or "Norm" not in type(owner).__name__:
            weight.zero_()
        elif _LAST_NORM.search(name):
            weight.add_(_LOGITS_DEVIATION / _EMBEDDING_SCALE - 1)  # Some norms multiply by one more than their weight.
        elif attention_is_unscaled and name.endswith("k_norm.weight"):
            weight.mul_(weight.numel() ** -0.5)  # Otherwise a rounding error would choose another token to attend to.


def register() -> None:
    from vllm.model_executor.model_loader import register_model_loader
    from vllm.model_executor.model_loader.dummy_loader import DummyModelLoader

    class Loader(DummyModelLoader):  # type: ignore[misc]
        def load_weights(self, model: torch.nn.Module, model_config: Any) -> None:
            draw(model, getattr(model_config.hf_config, "attention_is_unscaled", False))

    register_model_loader(PLUGIN)(Loader)
