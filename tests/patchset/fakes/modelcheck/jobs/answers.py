"""A user's model. The patched one misbehaves as $FAULT says."""

import os
import sys
from pathlib import Path

import vllm

from modelcheck.wire.messages import AnsweredPrompt, Completion, ModelAnswers, ModelJob
from modelcheck.wire.protocol import dumps, loads

job = loads(ModelJob, Path(sys.argv[1]).read_text())
fault = os.environ.get("FAULT") if "patchset" in vllm.__version__ else None
assert fault != "dies"


def answer(prompt):
    if fault == "drifts" and prompt.name == "b.png":
        return Completion([7], [2], [{"2": -0.6, "1": -0.9}], "a dog")
    return Completion([7], [1], [{"1": -0.7, "2": -0.8}], "a cat")


prompts = tuple(AnsweredPrompt(prompt.name, prompt.question, answer(prompt)) for prompt in job.prompts)
Path(sys.argv[2]).write_text(dumps(ModelAnswers(job.options.get("dtype", "float32"), prompts)))
