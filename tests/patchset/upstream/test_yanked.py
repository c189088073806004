"""Releases and files that the index has withdrawn (PEP 592)."""

import pytest

from fake_vllm import wheel
from vllm_patchset.upstream.pin import load_pin


@pytest.mark.parametrize(
    ("mark", "reason"),
    [('data-yanked="wrong answers"', "wrong answers"), ('data-yanked=""', "no reason"), ("data-yanked", "no reason")],
)
def test_a_yanked_release_is_pinned_only_on_request(bench, index, mark, reason):
    index.release("1.1", attributes=mark)
    assert f"yanked from the index: {reason}" in bench.run("pin", "1.1", code=2).err
    assert not (bench.root / "patches/1.1").exists()
    assert "warning: vLLM 1.1 has been yanked" in bench.run("pin", "1.1", "--allow-yanked").err
    bench.run("build", "--pin=1.1")  # A pin that exists goes on working.


def test_the_other_ways_to_a_new_pin_refuse_too(bench, index, tmp_path):
    index.release("1.1", attributes="data-yanked")
    assert "is on vLLM 1.0 already" in bench.run("rebase", "--onto=latest").err
    for words in (["init", "--empty=1.1", tmp_path / "new"], ["rebase", "--onto=1.1"]):
        assert "--allow-yanked" in bench.run(*words, code=2).err
        bench.run(*words, "--allow-yanked")


def test_a_yanked_wheel_gives_way_to_the_one_that_replaced_it(bench, index):
    index.release("1.1")
    index.add("vllm-1.1-2-py3-none-any.whl", wheel("vllm", "1.1", {}), 'data-yanked="empty"')
    assert "vllm-1.1-2-py3-none-any.whl is left out" in bench.run("pin", "1.1").err
    assert [each.file for each in load_pin(bench.root / "patches/1.1").wheels] == ["vllm-1.1-py3-none-any.whl"]
