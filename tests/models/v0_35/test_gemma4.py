import pytest
import torch

from modelcheck.requests import Image, Request, Video

PADDED, FULL, FRAMES = Image(128, 96, 1), Image(160, 112, 2), Video(frames=2, seed=3)


def encoder_call(gemma, watch, item):
    with watch(gemma.model, gemma.encoder_method) as calls:
        gemma.generate(Request("a ", item))
    (call,) = calls
    return call


@pytest.mark.proof
@pytest.mark.parametrize(("item", "tokens"), [(PADDED, 63), (FULL, 70), (FRAMES, 120)], ids=["padded", "full", "video"])
def test_the_encoder_does_not_block(engine, watch, item, tokens):
    call = encoder_call(engine("gemma4"), watch, item)
    assert [len(rows) for rows in call.result] == [tokens]
    assert call.log.sites == []


def test_a_shard_without_the_counts_gets_the_same_embeddings(engine, watch):
    gemma = engine("gemma4")
    call = encoder_call(gemma, watch, PADDED)
    with torch.inference_mode():
        (again,) = gemma.model.embed_multimodal(
            **{key: call.kwargs[key] for key in ("pixel_values", "pixel_position_ids")}
        )
    assert torch.equal(again, call.result[0])
