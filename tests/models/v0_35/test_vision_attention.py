import pytest

from modelcheck.scenarios import ONE_IMAGE


@pytest.mark.proof
def test_sdpa_attention_does_not_block(engine, watch):
    qwen = engine("qwen3-vl", vision_attention="sdpa")
    with watch(qwen.model.visual.blocks[1].attn, "forward") as calls:
        qwen.generate(ONE_IMAGE)
    (call,) = calls
    assert any("scaled_dot_product" in op for op in call.log.operations)
    assert call.log.sites == []
