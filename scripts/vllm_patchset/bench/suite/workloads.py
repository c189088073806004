"""The requests of each workload. All are seeded, so every server gets the same bytes at the same moments."""

import base64
import functools
import itertools
import json
import math
import random
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import PIL.Image

from modelcheck.wire.pictures import picture_file, scene, screenshot
from vllm_patchset.bench.datasets import HISTORY, MIXED, SATURATED, SINGLE, VIDEO
from vllm_patchset.runner.core import STOCK, Runner
from vllm_patchset.system.errors import MachineError
from vllm_patchset.system.processes import latest_line

MODEL = "model"
"""The name under which every server offers its model."""
_SIZES = (
    *((640, 480), (1024, 768), (1920, 1080), (512, 384), (768, 1024)),
    *((1280, 720), (800, 600), (1600, 1200), (1024, 1024), (720, 1280)),
)
_SCREENSHOTS, _CLIP_FRAMES = 8, 900
_QUESTION = "Describe what you see here at length, and say what is unusual about it, and for what reason it is."
_QUESTION_LENGTH = 94
_SMALL_DIVISOR, _SMALL_ANSWER, _SMALL_CLIENTS, _SMALL_REQUESTS, _SMALL_FRAMES = 4, 3, 4, 6, 60

Part = dict[str, Any]


@dataclass(frozen=True)
class Plan:
    name: str
    requests: int
    """In each run."""
    answer_tokens: int
    clients: int | None = None
    """How many requests may be under way. None is any number."""
    rate: float = math.inf

    @property
    def repeats_media(self) -> bool:
        return self.name in (HISTORY, VIDEO)

    def arrivals(self) -> list[float]:
        """When each request is due, in seconds: a Poisson process, stretched to have exactly its rate."""
        generator = random.Random(0)
        times = list(itertools.accumulate(generator.expovariate(1) for _ in range(self.requests)))
        return [(time - times[0]) / times[-1] * self.requests / self.rate for time in times]

    def warm_up(self) -> "Plan":
        """Enough requests for a server to meet each size of picture, and to compile what that needs."""
        return replace(self, requests=1 if self.repeats_media else min(self.requests, len(_SIZES)), rate=math.inf)


# vLLM #25337's run on VisionArena had 10 requests a second, each with one picture, about 94 tokens of text and 121 new.
PLANS = {
    MIXED: Plan(MIXED, 80, 121, rate=10),
    HISTORY: Plan(HISTORY, 8, 16, clients=1),
    VIDEO: Plan(VIDEO, 3, 16, clients=1),
    SINGLE: Plan(SINGLE, 20, 16, clients=1),
    SATURATED: Plan(SATURATED, 100, 16, clients=32),
}


def plan_for(name: str, small: bool, requests: int | None, rate: float | None) -> Plan:
    """`small` is for a CPU. `rate` applies to the workload that has one."""
    plan = PLANS[name]
    if small:
        clients = plan.clients and min(plan.clients, _SMALL_CLIENTS)
        plan = Plan(name, min(plan.requests, _SMALL_REQUESTS), _SMALL_ANSWER, clients, plan.rate)
    return replace(plan, requests=requests or plan.requests, rate=plan.rate if plan.clients else rate or plan.rate)


def _part(media_type: str, file: bytes) -> Part:
    key = f"{media_type.partition('/')[0]}_url"
    return {"type": key, key: {"url": f"data:{media_type};base64,{base64.b64encode(file).decode()}"}}


def picture_part(image: PIL.Image.Image, kind: str) -> Part:
    return _part(f"image/{kind.lower()}", picture_file(image, kind, quality=85, compress_level=3))


def body(media: Sequence[Part], label: str, answer_tokens: int, **more: object) -> bytes:
    """The question follows the media, as in a chat, so repeated media are also a prefix that vLLM has cached."""
    question = {"type": "text", "text": f"{label}: {_QUESTION}"[:_QUESTION_LENGTH]}
    request = {
        "model": MODEL,
        "messages": [{"role": "user", "content": [*media, question]}],
        "max_tokens": answer_tokens,
        "temperature": 0,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    return json.dumps(request | more).encode()


class Media:
    """With `small`, pictures have a quarter of the width and height, and the video lasts two seconds."""

    def __init__(self, runner: Runner, small: bool) -> None:
        self._runner, self.small = runner, small
        self.codec: str | None = None

    def size(self, width: int, height: int) -> tuple[int, int]:
        return (width // _SMALL_DIVISOR, height // _SMALL_DIVISOR) if self.small else (width, height)

    @functools.cached_property
    def _screenshots(self) -> list[Part]:
        return [picture_part(screenshot(*self.size(1920, 1080), seed), "PNG") for seed in range(_SCREENSHOTS)]

    @functools.cached_property
    def _clip(self) -> list[Part]:
        path, frames = self._runner.scratch / "clip.mp4", _SMALL_FRAMES if self.small else _CLIP_FRAMES
        command = ["-m", "modelcheck.jobs.clip", str(path), *map(str, (*self.size(1280, 720), frames))]
        if (run := self._runner.run("Making a video", "clip", {STOCK: command})[STOCK]).exit_code:
            raise MachineError(f"Cannot make the video.\n{run.tail()}")
        self.codec = latest_line(run.log)
        return [_part("video/mp4", path.read_bytes())]

    def repeated(self, plan: Plan) -> list[Part]:
        return self._clip if plan.name == VIDEO else self._screenshots

    def bodies(self, plan: Plan, run: str) -> list[bytes]:
        """Every run has the same sizes. Its questions, and its pictures unless they are meant to repeat, are new."""
        labels = [f"{plan.name} {run}.{number}" for number in range(plan.requests)]
        if plan.repeats_media:
            return [body(self.repeated(plan), label, plan.answer_tokens) for label in labels]

        def with_new_picture(number: int, label: str) -> bytes:
            picture = scene(*self.size(*_SIZES[number % len(_SIZES)]), zlib.crc32(label.encode()))
            return body([picture_part(picture, "PNG" if number % 3 == 1 else "JPEG")], label, plan.answer_tokens)

        with ThreadPoolExecutor() as pool:
            return list(pool.map(with_new_picture, itertools.count(), labels))
