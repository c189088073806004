"""The functions that 0.11's series changes, at the sizes of Qwen3-VL 4B and Gemma 3 4B."""

import ast
import functools
import os
import runpy
import types
from pathlib import Path
from typing import Any

import torch
from transformers.models.qwen3_vl.modeling_qwen3_vl import Qwen3VLVisionModel
from vllm.model_executor.models.gemma3_mm import Gemma3ForConditionalGeneration
from vllm.model_executor.models.qwen3_vl import Qwen3_VisionTransformer
from vllm.v1.worker.utils import gather_mm_placeholders, scatter_mm_placeholders

from modelcheck.adapters.micro_cases import OWN, Calls, Case, hollow, noise

_SIDE, _TOWER_WIDTH, _MERGE, _GEMMA_WIDTH, _QWEN_WIDTH = 48, 1024, 2, 2560, 4 * 2560
_GRIDS = {
    "1 image": [[1, 46, 62]],
    "16 mixed images": [[1, 16 + 4 * index, 64 - 2 * index] for index in range(16)],
    "16-frame video": [[16, 32, 32]],
}
_PLACEHOLDERS = {
    "Gemma 3 image": ([False] * 2 + [True] * 256 + [False] * 2, _GEMMA_WIDTH),
    "Qwen3-VL video": (([False] * 7 + [True] * 256 + [False]) * 8, _QWEN_WIDTH),
}


@functools.cache
def later_triton_function() -> Any:
    """0.35.0's kernel, if the tool has put that release's qwen3_vl.py here. Triton compiles only from a file."""
    source = Path(os.environ["MODELCHECK_MEASUREMENTS"], "later_qwen3_vl.py")
    if not source.exists():
        return None
    names = ("_bilinear_pos_embed_kernel", "triton_pos_embed_interpolate")
    functions = [node for node in ast.walk(ast.parse(source.read_text())) if getattr(node, "name", "") in names]
    module = source.with_name(f"later_kernel_{os.getpid()}.py")
    module.write_text("\n\n".join(["import torch, triton, triton.language as tl", *map(ast.unparse, functions), ""]))
    return runpy.run_path(str(module))[names[1]]


def _position_embeddings(grids: list[list[int]], device: torch.device, dtype: torch.dtype) -> Calls:
    table = torch.nn.Embedding.from_pretrained(noise(_SIDE**2, _TOWER_WIDTH, device=device, dtype=dtype))
    tower = types.SimpleNamespace(num_grid_per_side=_SIDE, spatial_merge_size=_MERGE, pos_embed=table)
    tower.device, tower.dtype, tower.config = device, dtype, tower
    own = functools.partial(Qwen3_VisionTransformer.fast_pos_embed_interpolate, tower, grids)
    calls: Calls = {
        OWN: own,
        "a plain copy": own().clone,
        "transformers": functools.partial(Qwen3VLVisionModel.fast_pos_embed_interpolate, tower, torch.tensor(grids)),
    }
    if kernel := later_triton_function():
        calls["Triton kernel"] = lambda: torch.cat([kernel(table.weight, *at, _SIDE, _MERGE, dtype) for at in grids])
    return calls


def _scatter(mask: list[bool], width: int, device: torch.device, dtype: torch.dtype) -> Calls:
    embeds, is_embed = noise(sum(mask), width, device=device, dtype=dtype), torch.tensor(mask)
    return {OWN: lambda: scatter_mm_placeholders(embeds, is_embed)}


def _gather(mask: list[bool], width: int, device: torch.device, dtype: torch.dtype) -> Calls:
    placeholders, is_embed = noise(len(mask), width, device=device, dtype=dtype), torch.tensor(mask)
    return {OWN: lambda: gather_mm_placeholders(placeholders, is_embed)}


def _gemma_split(crops: list[int], device: torch.device, dtype: torch.dtype) -> Calls:
    """From the runner's batch to one tensor for each image. The tower's output is ready-made."""
    patches = [count + 1 for count in crops]
    features = noise(sum(patches), 256, _GEMMA_WIDTH, device=device, dtype=dtype)
    gemma = hollow(
        Gemma3ForConditionalGeneration,
        config=types.SimpleNamespace(vision_config=types.SimpleNamespace(image_size=896)),
        vision_tower=lambda pixels: features,
        multi_modal_projector=lambda features: features,
    )
    image_input = gemma._parse_and_validate_image_input(
        pixel_values=[torch.zeros(count, 3, 896, 896, device=device, dtype=dtype) for count in patches],
        num_crops=torch.tensor(crops, device=device)[:, None],
    )
    return {OWN: lambda: gemma._process_image_input(image_input)}


CASES = (
    *(Case("position embeddings", name, functools.partial(_position_embeddings, at)) for name, at in _GRIDS.items()),
    *(Case("scatter", name, functools.partial(_scatter, *sizes)) for name, sizes in _PLACEHOLDERS.items()),
    *(Case("gather", name, functools.partial(_gather, *sizes)) for name, sizes in _PLACEHOLDERS.items()),
    Case("Gemma 3 split", "1 image", functools.partial(_gemma_split, [0])),
    Case("Gemma 3 split", "4 images with crops", functools.partial(_gemma_split, [4, 0, 2, 3])),
)
