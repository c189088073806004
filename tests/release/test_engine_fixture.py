"""The `engine` fixture takes each family of the census, whether it has a file or is guessed."""

import re

from real_tool import tool
from vllm_patchset.surveys.census_record import load_record

TEST = """
import pytest
import torch

from modelcheck.requests import Audio, Image, Request, Video


@pytest.mark.parametrize("device", ["cuda"])
def test_a_parameter_of_that_name_does_not_take_the_device_away(device):
    assert torch.ones(1, device=device).is_cuda


@pytest.mark.parametrize(("model", "kind"), {cases})
def test_the_encoder_runs(engine, watch, model, kind):
    running, item = engine(model), dict(image=Image(), video=Video(), audio=Audio())[kind]
    with watch(running.model, running.encoder_method) as calls:
        (answer,) = running.generate(Request("Look: ", item, " What?"))
    assert (answer.finished, len(calls)) == (True, 1)
"""
SOME = [("paligemma", "image"), ("qwen2-vl", "video"), ("qwen3-vl-moe", "image"), ("whisper", "audio")]
"""With no mark, guessed, with experts, and with no text for an encoder."""


def test_each_family_takes_its_media(project, series_copy, request):
    names = "\n".join(load_record(project.pin("tracking").folder))
    every = re.findall(r"(?m)^([^+\n]+)-1-(image|video|audio)$", names)  # A "+" marks other settings of a family.
    cases = every if request.config.getoption("--census") else SOME
    assert set(SOME) < set(every)
    (series_copy / "test_families.py").write_text(TEST.format(cases=cases))
    assert f"{len(cases) + 1} passed" in tool(series_copy, "test", "--pin", "tracking", "test_families.py").out
