"""Does the user's own model answer the same on both builds?"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelcheck.wire.messages import Completion, Prompt
from vllm_patchset.runner.core import Runner
from vllm_patchset.surveys import users_model
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.files import read_text

# Logits reach 16 to 32, where bf16 has steps of 1/8 and fp16 of 1/64. Four steps are allowed.
TOLERANCES = {"bfloat16": 0.5, "float16": 0.0625, "float32": 1e-3}
_PICTURES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_QUESTION = "Describe this picture."


@dataclass(frozen=True)
class Comparison:
    name: str
    question: str
    stock: Completion
    patched: Completion
    distance: float


@dataclass(frozen=True)
class Parity:
    model: str
    label: str
    dtype: str
    tolerance: float
    prompts: tuple[Comparison, ...]

    @property
    def differing(self) -> list[Comparison]:
        return [prompt for prompt in self.prompts if prompt.distance > self.tolerance]


def distance(stock: Completion, patched: Completion) -> float:
    """The largest gap in log-probability, up to the first token that differs; after it the contexts do too.

    A token that only one side lists is at most as likely on the other as the last that is listed there.
    """
    if stock.prompt_tokens != patched.prompt_tokens or not (stock.tokens and patched.tokens):
        return math.inf
    gaps = []
    for position, (one, other) in enumerate(zip(stock.logprobs, patched.logprobs, strict=False)):
        if any(map(math.isnan, (*one.values(), *other.values()))):
            return math.inf
        for own, theirs in ((one, other), (other, one)):
            least = min(theirs.values())
            gaps += [value - theirs.get(token, least) for token, value in own.items() if value != -math.inf]
        if stock.tokens[position] != patched.tokens[position]:
            return max(gaps)
    return max(gaps) if len(stock.tokens) == len(patched.tokens) else math.inf


def read_prompts(folder: Path) -> list[Prompt]:
    """One prompt for each picture below `folder`, which asks what NAME.txt beside it says; and one with two."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and not path.name.startswith("."))
    if not (pictures := [path for path in files if path.suffix.lower() in _PICTURES]):
        raise BadInput(f"{folder} holds no picture ({' '.join(_PICTURES)}).")
    prompts = []
    for picture in pictures:
        question = read_text(text).strip() if (text := picture.with_suffix(".txt")).is_file() else _QUESTION
        prompts.append(Prompt(str(picture.relative_to(folder)), question, (str(picture),)))
    if len(pictures) > 1:
        name = " + ".join(prompt.name for prompt in prompts[:2])
        prompts.append(Prompt(name, "Compare these pictures.", tuple(map(str, pictures[:2]))))
    return prompts


def compare_on(
    runner: Runner, name: str, prompts: list[Prompt] | None, options: Mapping[str, Any], tolerance: float | None
) -> Parity:
    """`options` go to `vllm.LLM`. Without `prompts`, generated pictures are used."""
    stock, patched = users_model.answers_on_both(runner, name, prompts, options)
    comparisons = tuple(
        Comparison(one.name, one.question, one.answer, other.answer, distance(one.answer, other.answer))
        for one, other in zip(stock.prompts, patched.prompts, strict=True)
    )
    return Parity(
        name, runner.label, stock.dtype, TOLERANCES[stock.dtype] if tolerance is None else tolerance, comparisons
    )
