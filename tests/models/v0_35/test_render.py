"""The render endpoint's replies go to other servers, so they hold what the official wheel's do."""

import hashlib

import pytest

from modelcheck.checkpoints import checkpoint
from modelcheck.family import chosen_families, family
from modelcheck.media import Image, Video
from modelcheck.official import on_stock
from modelcheck.pixels import PixelPath, bits

RELEASES = ">=0.35"
PATCHED = ("gemma3", "gemma4", "idefics3", "minicpm-v4.6", "ovis2.5", "qwen2.5-vl", "qwen3-vl")
MODELS = [each.name for each in chosen_families() if each.name in PATCHED] or PATCHED[:1]


def reply(model, folder, modality):
    from vllm.entrypoints.scale_out.token_in_token_out.mm_features import extract_mm_features

    family(model).tiny()  # That of Ovis also tells vLLM the tiny vocabulary's ids, which each process needs.
    video = Video(frames=2, seed=3)
    media = (video.render(), video.metadata | {"do_sample_frames": False})
    processed = PixelPath(model, folder).process(modality, [Image(128, 96).render() if modality == "image" else media])
    return processed["prompt_token_ids"], extract_mm_features(processed).model_dump()


def as_read(tokens, features):
    """What a server makes of a reply: each field's way of batching, its place and its bits."""
    from torch.utils._pytree import tree_leaves
    from vllm.entrypoints.scale_out.token_in_token_out.mm_serde import decode_mm_kwargs_item

    def described(elem):
        leaves = [
            (each.shape, bits([each.reshape(1, -1)])) if hasattr(each, "dtype") else each
            for each in tree_leaves(elem.data)
        ]
        return type(elem.field).__name__, elem.field.keep_on_cpu, hashlib.sha256(repr(leaves).encode()).hexdigest()

    for part in ("kwargs_data", "mm_metadata"):
        for items in (features[part] or {}).values():
            items[:] = [{key: described(elem) for key, elem in decode_mm_kwargs_item(item).items()} for item in items]
    return tokens, features


@pytest.mark.parametrize(
    ("model", "modality"),
    [(model, modality) for model in MODELS for modality in ("image", "video")[: 2 if family(model).video_mark else 1]],
)
def test_stock_reads_a_reply_as_it_reads_its_own(model, modality):
    ours, stocks = reply(model, checkpoint(model), modality), on_stock(reply, model, checkpoint(model), modality)
    assert ours[1]["kwargs_data"][modality]
    assert on_stock(as_read, *ours) == on_stock(as_read, *stocks)
