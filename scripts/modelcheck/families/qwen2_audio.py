"""Qwen2-Audio."""

from modelcheck.defaults import FromDefaults
from modelcheck.scenarios import TWO_SOUNDS, Scenario
from modelcheck.setups import Setup


class Qwen2Audio(FromDefaults):
    name = "qwen2-audio"
    architectures = ("Qwen2AudioForConditionalGeneration",)
    model_type = "qwen2_audio"
    audio_mark = "<|audio_bos|><|AUDIO|><|audio_eos|>"
    has_real_size = True  # transformers' defaults are the real model's.


FAMILY = Qwen2Audio()

SCENARIOS = (Scenario("qwen2-audio-2-sounds", Setup("qwen2-audio"), (TWO_SOUNDS,)),)
