import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelcheck.wire.messages import Completion
from vllm_patchset.surveys.parity import distance


def answer(*steps, prompt=(7,)):
    return Completion(prompt, [max(step, key=step.get) for step in steps], steps, "")


A, B = {"a": -0.5, "b": -1.0}, {"b": -0.75, "a": -1.0}


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (answer(A, A), 0),
        (answer(A, {"a": -0.5, "b": -1.25}), 0.25),
        (answer(B, {"z": -0.1, "y": -9.0}), 0.5),  # After they part, the contexts differ.
        (answer(A, {"z": -0.125, "y": -4.0}), 3.5),
        (answer(A, {"a": -0.5, "c": -1.0}), 0),  # A tie for the last place.
        (answer(A, {"a": -0.5, "b": math.nan}), math.inf),
        (answer(A), math.inf),
        (answer(), math.inf),
        (answer(A, A, prompt=(8,)), math.inf),
    ],
)
def test_distance(other, expected):
    assert distance(answer(A, A), other) == expected


STEPS = st.lists(st.dictionaries(st.sampled_from("abcd"), st.floats(-30, 0), min_size=1), min_size=1, max_size=3)


@given(STEPS, STEPS)
def test_distance_is_symmetric_and_zero_for_equals(one, other):
    assert distance(answer(*one), answer(*other)) == distance(answer(*other), answer(*one)) >= 0
    assert distance(answer(*one), answer(*one)) == 0


@pytest.fixture
def options(tmp_path):
    for name, text in {"model/config.json": "{}", "pics/a.JPG": "", "pics/b.png": "", "pics/b.txt": "Who?\r\n"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return "test", "--model", tmp_path / "model", "--images", tmp_path / "pics"


def test_the_prompts_that_differ_are_shown(locked, options, monkeypatch):
    assert "3 of 3 prompts agree" in locked.run(*options).out
    monkeypatch.setenv("FAULT", "drifts")
    out = locked.run(*options, code=1).out
    assert out.startswith(
        "b.png: DIFFERS (distance 0.2)\n  prompt   'Who?'\n  stock    'a cat'\n  patched  'a dog'\n\n"
    )
    assert "2 of 3 prompts agree" in out
    assert "b.png: a near tie" in locked.run(*options, "--dtype=bfloat16").out
    locked.run(*options, "--dtype=bfloat16", "--tolerance=0.1", code=1)
    monkeypatch.setenv("FAULT", "dies")
    assert "runs on stock vLLM, and not on the patched one" in locked.run(*options, code=1).err


def test_bad_input_is_refused_before_any_work(bench, options, tmp_path):
    for words, message in [
        (["--model", tmp_path / "absent"], "is not a folder"),
        (["--model", tmp_path], "no config.json"),
        (["--model", tmp_path / "model", "--images", tmp_path / "model"], "holds no picture"),
        (["--images", tmp_path / "pics"], "go with --model"),
        ([*options[1:], "--engine-args=[1]"], "JSON object"),
    ]:
        assert message in bench.run("test", *words, code=2).err
