"""A sync and a race in the real vLLM, each of which must stop a release."""

from real_tool import commit_all, tool


def test_a_planted_sync_stops_the_release(series_copy):
    file = tool(series_copy, "apply", "--pin", "0.11.0").path / "vllm/model_executor/models/qwen3_vl.py"
    lines = file.read_text().splitlines(keepends=True)
    number = lines.index("        hidden_states = hidden_states + pos_embeds\n") + 1
    lines.insert(number - 1, "        pos_embeds.sum().item()\n")
    file.write_text("".join(lines))
    commit_all(file.parent, "Plant a sync")
    tool(series_copy, "export", "--pin", "0.11.0")
    pin = series_copy / "patches/0.11.0/pin.toml"
    pin.write_text(pin.read_text().replace("[checks]", '[checks]\nscenarios = ["qwen3-vl-1-image-flash"]'))

    error = tool(series_copy, "release", "--pin", "0.11.0", code=1).err
    assert f"a new sync at vllm/model_executor/models/qwen3_vl.py:{number} in forward: 1 x item" in error
    assert not (series_copy / "dist").exists()


def test_a_race_that_stock_does_not_have_fails_the_checks(series_copy):
    """Stock's Gemma 4 waits in its encoder, which hides FlashAttention's race. Our patch does not wait."""
    folder = series_copy / "patches/0.36.0"
    (folder / "series").write_text("encoder-host-fields.patch\ngemma4-patch-counts-from-host.patch\n")
    patch = folder / "gemma4-patch-counts-from-host.patch"
    patch.write_text(patch.read_text().replace("Requires: flash-attn-image-ranges-race\n", ""))

    assert "is a faulty revision" in tool(series_copy, "release", "--pin", "0.36.0", code=1).err
    words = ("test", "--pin", "0.36.0", "--scenario", "gemma4-steps-flash-depth-2")
    error = " ".join(tool(series_copy, *words, code=1).err.split())
    assert "rewritten while its copy may be in flight: vllm/v1/attention/backends/flash_attn.py" in error
    assert not (series_copy / "dist").exists()
