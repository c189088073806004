"""The checks themselves."""

import sys

import pytest

from modelcheck.scenarios import ONE_IMAGE, VIDEO


def test_a_connection_to_another_host_would_be_refused():
    # Raises the audit event alone; no socket is opened.
    with pytest.raises(RuntimeError, match="offline"):
        sys.audit("socket.getaddrinfo", "example.invalid", 443, 0, 0, 0)


@pytest.mark.parametrize(("model", "item"), [("gemma3", ONE_IMAGE), ("qwen3-vl", VIDEO)])
def test_chunked_scenarios_split_an_item_and_have_a_chunk_without_embeddings(engine, watch, model, item):
    chunked = engine(model, batch_tokens=8)
    with watch(chunked.runner, "_gather_mm_embeddings") as calls:
        chunked.generate(item)
    sizes = [len(rows) for call in calls for rows in call.result]
    assert 0 in sizes
    assert sum(size > 0 for size in sizes) > 1
