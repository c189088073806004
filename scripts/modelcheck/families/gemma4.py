"""Gemma 4."""

from collections.abc import Mapping
from typing import Any, ClassVar

import transformers

from modelcheck.families._gemma import gemma_tokenizer
from modelcheck.family import Family
from modelcheck.requests import Image, Request, Video
from modelcheck.scenarios import ONE_IMAGE, Scenario, overlapping
from modelcheck.setups import Setup
from modelcheck.tiny import REAL_LENGTH, TEXT_SIZES, TOWER_SIZES


def _tokenizer(length: int = 0) -> tuple[Any, dict[str, int]]:
    marks = {"boi": "<|image>", "eoi": "<image|>", "image": "<|image|>", "video": "<|video|>"}
    marks |= {"boa": "<|audio>", "eoa": "<audio|>", "audio": "<|audio|>"}
    tokenizer = gemma_tokenizer({f"{name}_token": token for name, token in marks.items()}, length)
    return tokenizer, {f"{name}_token_id": tokenizer.convert_tokens_to_ids(token) for name, token in marks.items()}


def _processor(tokenizer: Any, image_tokens: int) -> Any:
    return transformers.Gemma4Processor(
        transformers.Gemma4AudioFeatureExtractor(),
        transformers.Gemma4ImageProcessor(max_soft_tokens=image_tokens),
        tokenizer,
        transformers.Gemma4VideoProcessor(do_normalize=False),
        image_seq_length=image_tokens,
    )


class Gemma4(Family):
    name = "gemma4"
    architectures = ("Gemma4ForConditionalGeneration", "Gemma4ForCausalLM")
    releases = ">=0.33"
    image_mark = "<|image|>"
    video_mark = "<|video|>"
    tower_lora_modules = r".*vision_tower\..*\.mlp\.down_proj(\.linear)?"
    stands_in_for: ClassVar[Mapping[str, str]] = {"google/gemma-4-E2B-it": ">=0.33"}
    full_size_of = ("google/gemma-4-E4B-it", 7_941_100_832)

    def tiny(self) -> tuple[Any, Any]:
        tokenizer, token_ids = _tokenizer()
        config = transformers.Gemma4Config(
            text_config={
                **TEXT_SIZES,
                "vocab_size": len(tokenizer),
                "vocab_size_per_layer_input": len(tokenizer),
                "hidden_size_per_layer_input": 16,
                "num_hidden_layers": 2,
                "head_dim": 32,
                "global_head_dim": 32,
                "layer_types": ["sliding_attention", "full_attention"],
            },
            vision_config={
                **TOWER_SIZES,
                "num_key_value_heads": 2,
                "head_dim": 32,
                "position_embedding_size": 256,
                "default_output_length": 70,
            },
            **token_ids,
        )
        return config, _processor(tokenizer, 70)

    def real_size(self) -> tuple[Any, Any]:
        config, processor = self.tiny()
        config.vision_config.update({"default_output_length": 280, "position_embedding_size": 1024})
        config.text_config.max_position_embeddings = REAL_LENGTH
        processor.image_processor.max_soft_tokens = processor.image_seq_length = 280
        return config, processor

    def full_size(self, shrunk: bool) -> tuple[Any, Any]:
        tokenizer, token_ids = _tokenizer(262144)
        text: dict[str, Any] = {
            "vocab_size": len(tokenizer),
            "hidden_size": 2560,
            "intermediate_size": 10240,
            "num_hidden_layers": 42,
            "num_kv_shared_layers": 18,
            "num_attention_heads": 8,
            "num_key_value_heads": 2,
            "head_dim": 256,
            "global_head_dim": 512,
            "final_logit_softcapping": 30.0,
        }
        # transformers' default towers are this model's.
        tower, sound = {"default_output_length": 280, "use_clipped_linears": True}, {}
        if shrunk:
            text |= {**TEXT_SIZES, "num_hidden_layers": 2, "max_position_embeddings": REAL_LENGTH}
            text |= {"layer_types": ["sliding_attention", "full_attention"], "num_kv_shared_layers": 0}
            text |= {"hidden_size_per_layer_input": 16, "global_head_dim": 256}
            tower |= {**TOWER_SIZES, "num_hidden_layers": 1, "num_key_value_heads": 2, "head_dim": 32}
            sound = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2, "output_proj_dims": 64}
        config = transformers.Gemma4Config(text_config=text, vision_config=tower, audio_config=sound, **token_ids)
        config.attention_is_unscaled = True  # For `full_size_weights`.
        return config, _processor(tokenizer, 280)


FAMILY = Gemma4()

# The second image fills the 70 tokens exactly, and so has no padding.
_PADDED_AND_FULL = Request("a ", Image(64, 160, 3), " b ", Image(160, 112, 9), " c")
_TWO_FRAMES = Request("Watch: ", Video(frames=2, seed=6), " What?")
_TWO_WAY = {  # As in the larger models, an image's tokens all see each other. A video would not fit in one step.
    "hf_overrides": {"text_config": {"use_bidirectional_attention": "vision"}},
    "limit_mm_per_prompt": {"image": 1, "video": 0},
}
SCENARIOS = (
    Scenario("gemma4-1-image", Setup("gemma4"), (ONE_IMAGE,)),
    Scenario("gemma4-2-images", Setup("gemma4"), (_PADDED_AND_FULL,)),
    Scenario("gemma4-video", Setup("gemma4"), (_TWO_FRAMES,)),
    Scenario("gemma4-tower-lora", Setup("gemma4", tower_lora=True), (_PADDED_AND_FULL,)),
    Scenario("gemma4-split-batch", Setup("gemma4", low_memory=True), (_PADDED_AND_FULL, _TWO_FRAMES)),
    *overlapping("gemma4-steps", Setup("gemma4", options=_TWO_WAY)),
)
