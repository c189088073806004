"""The patched engine's answers, on every scenario: in fp32, or in bf16 with vLLM's own kernels on a GPU."""

import numpy as np
import pytest

from modelcheck.reference import reference_answer
from modelcheck.scenarios import SCENARIOS

TOLERANCE = 1e-4
BF16_TOLERANCE = 0.2
"""On a CPU, rounding to bf16 moves these models' log-probabilities by up to 0.11."""


def for_each(scenarios):
    if not scenarios:  # As when the pin chooses only scenarios that transformers cannot answer. pytest would skip.
        return lambda test: None
    return pytest.mark.parametrize("scenario", scenarios, ids=lambda scenario: scenario.name)


def distance(one, other, dtype):
    """The largest difference between log-probabilities, over the whole vocabulary and every new token.

    In bf16 a near tie may go either way, and what follows it then answers another text.
    """
    assert one.prompt_tokens == other.prompt_tokens
    assert np.shape(one.logprobs) == np.shape(other.logprobs)
    by_token = np.abs(np.subtract(one.logprobs, other.logprobs)).max(1)
    forks = np.flatnonzero(np.not_equal(one.tokens, other.tokens))
    return by_token[: forks[0] + 1 if len(forks) and dtype != "float32" else None].max()


def tolerances(recorded, dtype, scenario):
    """For each request. In bf16 it is at most half of what other media change, so that a wrong picture always fails."""
    if dtype == "float32":
        return [TOLERANCE] * len(scenario.requests)
    answers = zip(recorded("patched", scenario), recorded("patched", scenario, "other_media"), strict=True)
    return [
        min(BF16_TOLERANCE, distance(own, other, dtype) / 2) if request.has_media else BF16_TOLERANCE
        for request, (own, other) in zip(scenario.requests, answers, strict=True)
    ]


@for_each(SCENARIOS)
def test_equal_to_stock(recorded, recorded_dtype, scenario):
    answers = zip(recorded("patched", scenario), recorded("stock", scenario), strict=True)
    for (patched, stock), most in zip(answers, tolerances(recorded, recorded_dtype, scenario), strict=True):
        assert patched.tokens == stock.tokens or recorded_dtype != "float32"
        assert distance(patched, stock, recorded_dtype) <= most


@for_each([scenario for scenario in SCENARIOS if scenario.has_reference])
def test_equal_to_transformers(recorded, recorded_dtype, scenario):
    answers = zip(recorded("patched", scenario), scenario.requests, strict=True)
    for (patched, request), most in zip(answers, tolerances(recorded, recorded_dtype, scenario), strict=True):
        assert distance(patched, reference_answer(scenario.setup, request), recorded_dtype) <= most


@for_each(SCENARIOS)
def test_other_media_change_the_answer(recorded, recorded_dtype, scenario):
    """Otherwise the comparisons above would hold for a model that ignores its images."""
    answers = zip(recorded("patched", scenario), recorded("patched", scenario, "other_media"), strict=True)
    limits = tolerances(recorded, recorded_dtype, scenario)
    for request, (own, other), most in zip(scenario.requests, answers, limits, strict=True):
        if request.has_media:
            assert distance(own, other, recorded_dtype) > 100 * TOLERANCE
        else:
            assert distance(own, other, recorded_dtype) <= most
