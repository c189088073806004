"""Buffers that a step's uploads read while the host prepares the next step. The scenarios look for others."""

import pytest

from modelcheck.scenarios import ARRIVALS

RELEASES = ">=0.35"


@pytest.mark.proof
@pytest.mark.parametrize("depth", [2, 3])
def test_no_step_rewrites_the_image_ranges_of_an_earlier_one(engine, device, depth):
    """Nothing in Gemma 3 waits for the device, so this holds or fails whichever other patches there are."""
    gemma = engine("gemma3", attention="flash", depth=depth)
    with device.count() as log:
        assert all(answer.finished for answer in gemma.generate(*ARRIVALS, staggered=True))
    assert log.overwritten == []
