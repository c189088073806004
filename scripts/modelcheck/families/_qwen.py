"""What Qwen-VL's generations share."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers

from modelcheck.family import Family
from modelcheck.media import Image
from modelcheck.tiny import character_tokenizer

PIXELS = {"min_pixels": 4096, "max_pixels": 65536}
_TOKENS = {
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
}


def qwen_tokenizer(length: int = 0) -> tuple[Any, dict[str, int]]:
    """With the ids of its marks, as the model's configuration names them."""
    characters = character_tokenizer(["<|endoftext|>", *_TOKENS.values()], length)
    # transformers 4 insists on Qwen's class, whose version 5 would replace the tokenizer's insides with its own.
    is_4 = transformers.__version__.startswith("4.")
    kind = transformers.Qwen2TokenizerFast if is_4 else transformers.PreTrainedTokenizerFast
    tokenizer = kind(tokenizer_object=characters, eos_token="<|endoftext|>", pad_token="<|endoftext|>")
    return tokenizer, {name: tokenizer.convert_tokens_to_ids(token) for name, token in _TOKENS.items()}


class QwenVL(Family):
    image_mark = "<|vision_start|><|image_pad|><|vision_end|>"
    video_mark = "<|vision_start|><|video_pad|><|vision_end|>"
    tower_lora_modules = r".*visual\..*\.mlp\.(down_proj|linear_fc2)"

    def embeddings(self, images: Sequence[Image], config: Any) -> dict[str, torch.Tensor]:
        tower = config.vision_config
        grids = [[1, image.height // tower.patch_size, image.width // tower.patch_size] for image in images]
        width = tower.out_hidden_size * (1 + len(getattr(tower, "deepstack_visual_indexes", ())))
        rows = [
            torch.randn(
                h * w // tower.spatial_merge_size**2, width, generator=torch.Generator().manual_seed(image.seed)
            )
            for image, (_, h, w) in zip(images, grids, strict=True)
        ]
        return {"image_embeds": torch.cat(rows), "image_grid_thw": torch.tensor(grids)}
