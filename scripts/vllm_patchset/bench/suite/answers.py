"""Whether two servers give the same log-probabilities, on requests that go the way of the timed ones."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import PIL.Image

from modelcheck.wire.messages import Completion
from modelcheck.wire.pictures import scene
from vllm_patchset.bench.suite.client import Reply
from vllm_patchset.bench.suite.workloads import Media, Part, Plan, body, picture_part
from vllm_patchset.surveys.parity import TOLERANCES, distance

SAME, DIFFERENT, UNDECIDED = "same", "different", "undecided"
_FIRST, _CONTROL = "a JPEG", "another JPEG"
_TOKENS, _SMALL_TOKENS, _LIKELIEST = 8, 2, 20
_DTYPES = {"half": "float16", "float": "float32"}


@dataclass(frozen=True)
class Answers:
    verdict: str
    tolerance: float
    distances: Mapping[str, float]
    """By request. Infinite where only stock answered, or the prompts' lengths differ."""
    other_picture: float | None
    """The distance on stock between the answers to one question about two pictures."""


def tolerance(on_gpu: bool, server_args: Sequence[str]) -> float:
    named = re.findall(r"--dtype[= ](\w+)", " ".join(server_args))
    usual = TOLERANCES["bfloat16" if on_gpu else "float32"]
    return TOLERANCES.get(_DTYPES.get(named[-1], named[-1]), usual) if named else usual


def _tinted(media: Media, width: int, height: int, colour: str) -> PIL.Image.Image:
    """Random weights average over a picture, and all of `scene`'s pictures have the same average."""
    picture = scene(*media.size(width, height))
    return PIL.Image.blend(picture, PIL.Image.new("RGB", picture.size, colour), 0.6)


def probes(media: Media, plans: Sequence[Plan]) -> dict[str, bytes]:
    def ask(parts: Sequence[Part], label: str) -> bytes:
        tokens = _SMALL_TOKENS if media.small else _TOKENS
        return body(parts, label, tokens, logprobs=True, top_logprobs=_LIKELIEST, return_tokens_as_token_ids=True)

    first = [picture_part(_tinted(media, 1280, 720, "red"), "JPEG")]
    return {
        _FIRST: ask(first, "first"),
        _CONTROL: ask([picture_part(_tinted(media, 1280, 720, "cyan"), "JPEG")], "first"),
        "a PNG, and the first JPEG again": ask(
            [picture_part(_tinted(media, 1085, 1925, "blue"), "PNG"), *first], "second"
        ),
        **{plan.name: ask(media.repeated(plan), "first") for plan in plans if plan.repeats_media},
    }


def completion(reply: Reply) -> Completion | None:
    """None unless it has log-probabilities. A server tells only the prompt's length, which stands for its tokens."""
    try:
        chunks = [chunk for _, chunk in reply.chunks()]
    except ValueError:
        return None
    choices = (choice for chunk in chunks for choice in chunk["choices"])
    if not (steps := [step for choice in choices for step in (choice.get("logprobs") or {}).get("content") or ()]):
        return None
    tokens = [int(step["token"].removeprefix("token_id:")) for step in steps]
    likeliest = [{each["token"]: each["logprob"] for each in step["top_logprobs"]} for step in steps]
    return Completion([chunks[-1]["usage"]["prompt_tokens"]], tokens, likeliest, "")


def compare(stock: Mapping[str, Completion | None], other: Mapping[str, Completion | None], limit: float) -> Answers:
    """Agreement counts only if another picture would have been noticed."""
    distances = {
        name: distance(one, theirs) if (theirs := other[name]) else float("inf") for name, one in stock.items() if one
    }
    first, control = stock[_FIRST], stock[_CONTROL]
    moved = distance(first, control) if first and control else None
    if any(each > limit for each in distances.values()):
        return Answers(DIFFERENT, limit, distances, moved)
    return Answers(SAME if moved is not None and limit < moved < float("inf") else UNDECIDED, limit, distances, moved)
