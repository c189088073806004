"""LoRA's metadata, and video pruning at the sizes of Qwen3-VL 4B and Qwen2.5-VL 7B: half of 16 frames of 448x448."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
from vllm.config.lora import LoRAConfig
from vllm.lora.layers import LoRAMapping
from vllm.lora.punica_wrapper.punica_gpu import PunicaWrapperGPU
from vllm.model_executor.models.qwen2_5_vl import Qwen2_5_VLForConditionalGeneration
from vllm.model_executor.models.qwen3_vl import Qwen3VLForConditionalGeneration
from vllm.v1.worker.gpu.lora_utils import LoraState

from modelcheck.adapters.micro_cases import OWN, Calls, Case, hollow, noise
from modelcheck.checkpoints import checkpoint

_QWEN3_WIDTH, _DEEPSTACK_LEVELS, _QWEN2_WIDTH = 2560, 3, 3584
_STEPS = 8  # The towers take two frames at a time.


def _model(cls: type[torch.nn.Module], name: str, **attributes: object) -> Any:
    config = transformers.AutoConfig.from_pretrained(checkpoint(name))  # For the ids of the marker tokens.
    pruning = {"is_multimodal_pruning_enabled": True, "video_pruning_rate": 0.5, "video_pruning_method": "evs"}
    return hollow(cls, config=config, visual=config.vision_config, **pruning, **attributes)


def _qwen3(device: torch.device, dtype: torch.dtype) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint("qwen3-vl"))
    markers = noise(len(tokenizer), _QWEN3_WIDTH, device=device, dtype=dtype)
    return _model(
        Qwen3VLForConditionalGeneration,
        "qwen3-vl",
        _tokenizer=tokenizer,
        marker_embed_tokens=torch.nn.Embedding.from_pretrained(markers),
        use_deepstack=True,
        deepstack_num_level=_DEEPSTACK_LEVELS,
        visual_dim=_QWEN3_WIDTH,
        multiscale_dim=_DEEPSTACK_LEVELS * _QWEN3_WIDTH,
    )


def _pruning(model: Any, side: int, embeds: torch.Tensor, **timing: object) -> Callable[[], Any]:
    video = model._parse_and_validate_video_input(
        video_embeds=embeds, video_grid_thw=torch.tensor([[_STEPS, side, side]]), **timing
    )
    return lambda: model._postprocess_video_embeds_evs((embeds,), video)


def _qwen3_video(model: Any, device: torch.device, dtype: torch.dtype) -> Callable[[], Any]:
    embeds = noise(_STEPS * 14 * 14, (1 + _DEEPSTACK_LEVELS) * _QWEN3_WIDTH, device=device, dtype=dtype)
    return _pruning(model, 28, embeds, timestamps=[list(map(float, range(_STEPS)))])


def _prune_qwen3(device: torch.device, dtype: torch.dtype) -> Calls:
    return {OWN: _qwen3_video(_qwen3(device, dtype), device, dtype)}


def _prune_qwen2(device: torch.device, dtype: torch.dtype) -> Calls:
    model = _model(Qwen2_5_VLForConditionalGeneration, "qwen2.5-vl")
    embeds = noise(_STEPS * 16 * 16, _QWEN2_WIDTH, device=device, dtype=dtype)
    return {OWN: _pruning(model, 32, embeds, second_per_grid_ts=torch.ones(1))}


def _positions(device: torch.device, dtype: torch.dtype) -> Calls:
    model = _qwen3(device, dtype)
    (pruned,) = _qwen3_video(model, device, dtype)()
    lead = len("<0.0 seconds>")  # The rows begin with the first frame's timestamp, one token for each character.
    video = [model.config.vision_start_token_id] + [model.config.video_token_id] * (len(pruned) - lead - 1)
    tokens = torch.tensor([9] * (100 + lead) + video + [9] * 100, device=device)
    plain = torch.arange(len(tokens), device=device).repeat(3, 1)
    return {OWN: functools.partial(model.recompute_mrope_positions, tokens, [pruned], plain, 0)}


def _lora_metadata(device: torch.device, dtype: torch.dtype, requests: int, tokens: int) -> Calls:
    """From the runner's table of requests, which use four adapters and none in turn, to the kernels' metadata."""
    adapters, rows, state = [1, 2, 3, 4], np.arange(requests), LoraState(requests)
    state.lora_ids[:] = rows % (len(adapters) + 1)
    wrapper = PunicaWrapperGPU(requests * tokens, requests, device, lora_config=LoRAConfig(max_loras=len(adapters)))
    lengths = [np.full(requests, tokens), np.ones_like(rows)]
    vocabulary = [100] if "vocab_size" in inspect.signature(wrapper.update_metadata).parameters else []

    def update() -> None:
        by_request, by_token, _ = state.make_lora_inputs([], rows, *lengths)
        wrapper.update_metadata(LoRAMapping(by_token, by_request), adapters, len(adapters) + 1, *vocabulary)

    return {OWN: update}


CASES = (
    Case("pruning", "Qwen3-VL video", _prune_qwen3),
    Case("pruning", "Qwen2.5-VL video", _prune_qwen2),
    Case("pruned positions", "Qwen3-VL video", _positions),
    Case("LoRA metadata", "256 requests of 1 token", functools.partial(_lora_metadata, requests=256, tokens=1)),
    Case("LoRA metadata", "8 requests of 2048 tokens", functools.partial(_lora_metadata, requests=8, tokens=2048)),
)
