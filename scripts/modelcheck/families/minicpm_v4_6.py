"""MiniCPM-V 4.6."""

from modelcheck.families._minicpm import MiniCpm
from modelcheck.scenarios import ARRIVALS, TWO_IMAGES, VIDEO, Scenario
from modelcheck.setups import Setup


class MiniCpmV46(MiniCpm):
    name = "minicpm-v4.6"
    architectures = ("MiniCPMV4_6ForConditionalGeneration",)
    model_type = "minicpmv4_6"


FAMILY = MiniCpmV46()

SCENARIOS = (
    Scenario("minicpm-v4.6-2-images", Setup("minicpm-v4.6"), (TWO_IMAGES,)),
    Scenario("minicpm-v4.6-video", Setup("minicpm-v4.6"), (VIDEO,)),
    Scenario("minicpm-v4.6-sdpa", Setup("minicpm-v4.6", "sdpa"), (TWO_IMAGES,)),
    Scenario("minicpm-v4.6-steps", Setup("minicpm-v4.6"), ARRIVALS[:3], staggered=True),
)
