"""Qwen3-VL."""

from collections.abc import Mapping
from typing import Any, ClassVar

import transformers

from modelcheck.families._qwen import PIXELS, QwenVL, qwen_tokenizer
from modelcheck.scenarios import EMBEDDINGS, FOUR_IMAGES, ONE_IMAGE, TEXT, VIDEO, Scenario, overlapping
from modelcheck.setups import Setup
from modelcheck.tiny import REAL_LENGTH, TEXT_SIZES
from modelcheck.wire.releases import is_among


def tiny_qwen3_vl(config_class: Any, **text: int) -> tuple[Any, Any]:
    tokenizer, token_ids = qwen_tokenizer()
    config = config_class(
        text_config={
            **TEXT_SIZES,
            **text,
            "vocab_size": len(tokenizer),
            "num_hidden_layers": 3,
            "head_dim": 32,
            "rope_scaling": {"rope_type": "default", "mrope_section": [6, 5, 5], "mrope_interleaved": True},
        },
        vision_config={
            "depth": 3,
            "hidden_size": 64,
            "intermediate_size": 128,
            "num_heads": 2,
            "out_hidden_size": 64,
            "num_position_embeddings": 64,
            "deepstack_visual_indexes": [0, 1],
        },
        **token_ids,
    )
    images = transformers.Qwen2VLImageProcessorFast(patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3, **PIXELS)
    videos = transformers.Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": 262144})
    return config, transformers.Qwen3VLProcessor(images, tokenizer, videos)


def _real_processor(tokenizer: Any) -> Any:
    images = transformers.Qwen2VLImageProcessorFast(
        patch_size=16, image_mean=[0.5] * 3, image_std=[0.5] * 3, min_pixels=65536, max_pixels=16777216
    )
    videos = transformers.Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": 25165824})
    return transformers.Qwen3VLProcessor(images, tokenizer, videos)


class Qwen3VL(QwenVL):
    name = "qwen3-vl"
    architectures = ("Qwen3VLForConditionalGeneration",)
    stands_in_for: ClassVar[Mapping[str, str]] = {"Qwen/Qwen3-VL-4B-Instruct": "==0.11.*"}
    full_size_of = ("Qwen/Qwen3-VL-4B-Instruct", 4_437_815_808)

    def tiny(self) -> tuple[Any, Any]:
        return tiny_qwen3_vl(transformers.Qwen3VLConfig)

    def real_size(self) -> tuple[Any, Any]:
        config, tiny = self.tiny()
        config.vision_config.update({"depth": 1, "deepstack_visual_indexes": [0]})
        config.text_config.update({"num_hidden_layers": 1, "max_position_embeddings": REAL_LENGTH})
        return config, _real_processor(tiny.tokenizer)

    def full_size(self, shrunk: bool) -> tuple[Any, Any]:
        tokenizer, token_ids = qwen_tokenizer(151936)
        text = {
            "vocab_size": len(tokenizer),
            "hidden_size": 2560,
            "intermediate_size": 9728,
            "num_hidden_layers": 36,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
            "head_dim": 128,
            "max_position_embeddings": 262144,
            "rope_theta": 5e6,
            "rope_scaling": {"rope_type": "default", "mrope_section": [24, 20, 20], "mrope_interleaved": True},
            "tie_word_embeddings": True,
        }
        tower = {
            "depth": 24,
            "hidden_size": 1024,
            "intermediate_size": 4096,
            "num_heads": 16,
            "out_hidden_size": 2560,
            "num_position_embeddings": 2304,
            "deepstack_visual_indexes": [5, 11, 17],
        }
        if shrunk:
            text |= {**TEXT_SIZES, "num_hidden_layers": 2, "max_position_embeddings": REAL_LENGTH}
            tower |= {"depth": 1, "hidden_size": 64, "intermediate_size": 128, "num_heads": 2}
            tower |= {"out_hidden_size": 64, "deepstack_visual_indexes": [0]}
        config = transformers.Qwen3VLConfig(
            text_config=text, vision_config=tower, tie_word_embeddings=True, **token_ids
        )
        return config, _real_processor(tokenizer)

    def pruned_video_mark(self) -> str | None:
        # Earlier releases keep the marks around a video, which their pruning takes for the first frame's. It crashes.
        return self.video_mark if is_among(">=0.35.dev0") else "<|video_pad|>"


FAMILY = Qwen3VL()

_FLASH, _SDPA, _PRUNED = Setup("qwen3-vl"), Setup("qwen3-vl", "sdpa"), Setup("qwen3-vl", pruning=0.5)
SCENARIOS = (
    Scenario("qwen3-vl-1-image-flash", _FLASH, (ONE_IMAGE,)),
    Scenario("qwen3-vl-4-images-flash", _FLASH, (FOUR_IMAGES,)),
    Scenario("qwen3-vl-video-flash", _FLASH, (VIDEO,)),
    Scenario("qwen3-vl-1-image-sdpa", _SDPA, (ONE_IMAGE,)),
    Scenario("qwen3-vl-4-images-sdpa", _SDPA, (FOUR_IMAGES,)),
    Scenario("qwen3-vl-video-sdpa", _SDPA, (VIDEO,)),
    # Some of these chunks hold only the timestamp between two frames.
    Scenario("qwen3-vl-video-chunked", Setup("qwen3-vl", batch_tokens=8), (VIDEO,)),
    Scenario("qwen3-vl-with-text", _FLASH, (TEXT, ONE_IMAGE, VIDEO, TEXT)),
    Scenario("qwen3-vl-pruning-image", _PRUNED, (ONE_IMAGE,)),
    Scenario("qwen3-vl-pruning-video", _PRUNED, (VIDEO,)),
    Scenario("qwen3-vl-pruning-with-text", _PRUNED, (TEXT, ONE_IMAGE, VIDEO)),
    Scenario("qwen3-vl-pruning-chunked", Setup("qwen3-vl", batch_tokens=32, pruning=0.5), (VIDEO,)),
    Scenario("qwen3-vl-pruning-4-images", _PRUNED, (FOUR_IMAGES,), counted=False),
    # 0.11's processor takes no embeddings.
    Scenario("qwen3-vl-embeddings", Setup("qwen3-vl", embeddings=True), EMBEDDINGS, releases=">=0.33"),
    Scenario("qwen3-vl-pruning-embeddings", Setup("qwen3-vl", pruning=0.5, embeddings=True), EMBEDDINGS),
    # Later releases' towers have no wait that a patch could remove.
    *overlapping("qwen3-vl-steps", _FLASH, releases="==0.11.*"),
)
