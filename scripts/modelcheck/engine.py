"""A real `vllm.LLM` on a tiny checkpoint, stepped by hand so that a stuck request cannot hang a test."""

import functools
import itertools
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any
from unittest import mock

import torch

from modelcheck.adapters import adapter, collecting_no_garbage
from modelcheck.checkpoints import checkpoint
from modelcheck.defaults.registry import any_family
from modelcheck.lora import lora_request
from modelcheck.requests import EmbeddedImage, Request
from modelcheck.scenarios import runnable_scenarios
from modelcheck.setups import Setup
from modelcheck.wire.messages import Answer

__all__ = ["NEW_TOKENS", "Answer", "Engine", "Setup", "engine_for"]

NEW_TOKENS = 2
_MOST_STEPS = 200
_ids = itertools.count()


class Engine:
    def __init__(self, setup: Setup) -> None:
        self.setup, self._family = setup, any_family(setup.model)
        adapter().register(self._family.architectures)
        if all(each.setup.model != setup.model for each in runnable_scenarios()):
            setup = _as_in_the_census(setup)
        self.llm = adapter().start(setup, checkpoint(setup.model))
        self.runner = adapter().runner_of(self.llm)
        self.model = self.runner.get_model()
        self.encoder_method = adapter().ENCODER_METHOD

    @functools.cached_property
    def _processor(self) -> Any:
        from vllm.multimodal import MULTIMODAL_REGISTRY

        return MULTIMODAL_REGISTRY.create_processor(self.llm.llm_engine.model_config)

    def _mark(self, modality: str, number: int) -> str | None:
        """Where the family names none, the one that vLLM profiles the model with. Some are numbered."""
        own = self._family
        mark = own.pruned_video_mark() if modality == "video" and self.setup.pruning else own.marks[modality]
        if mark is not None or modality not in self._processor.info.get_supported_mm_limits():
            return mark
        before, text = (self._processor.dummy_inputs.get_dummy_text({modality: each}) for each in (number - 1, number))
        return str(text.removeprefix(before) if number > 1 else text)

    def _prompt(self, request: Request) -> dict[str, Any]:
        media: dict[str, Any] = {
            "image": [image.render() for image in request.images],
            "video": [(video.render(), video.metadata | {"do_sample_frames": False}) for video in request.videos],
            "audio": [audio.render() for audio in request.audios],
        }
        media = {kind: items for kind, items in media.items() if items}
        counts = {kind: len(items) for kind, items in media.items()}
        if any(isinstance(image, EmbeddedImage) for image in request.images):
            media["image"] = self._family.embeddings(request.images, self.model.config)
        prompt: dict[str, Any] = {"prompt": request.with_marks(self.setup.model, self._mark)}
        if media:
            # A new identity for each item, or vLLM's caches would skip the very code under test.
            uuids = {kind: [f"item-{next(_ids)}" for _ in range(count)] for kind, count in counts.items()}
            prompt |= {"multi_modal_data": media, "multi_modal_uuids": uuids}
            prompt["mm_processor_kwargs"] = request.processor_kwargs
        return prompt

    def generate(self, *requests: Request, logprobs: bool = False, staggered: bool = False) -> list[Answer]:
        """Run the requests greedily, as one batch or one more in each step. Log-probabilities add read-backs."""
        adapters = [request.adapter for request in requests]
        prompts = [self._prompt(request) for request in requests]
        return self.run(prompts, logprobs=logprobs, adapters=adapters, staggered=staggered)

    def _lora(self, number: int | None) -> Any:
        number = int(self.setup.tower_lora) if number is None else number
        return lora_request(self.setup.model, number, for_tower=self.setup.tower_lora) if number else None

    def run(
        self,
        prompts: list[dict[str, Any]],
        *,
        logprobs: bool = False,
        adapters: Sequence[int | None] = (),
        staggered: bool = False,
    ) -> list[Answer]:
        """As `generate`, for prompts in vLLM's own form."""
        from vllm import SamplingParams

        full = mock.patch.object(torch.accelerator, "get_memory_info", return_value=(0, 1 << 36))
        core = self.llm.llm_engine
        sampling = SamplingParams(
            temperature=0, max_tokens=NEW_TOKENS, ignore_eos=True, logprobs=-1 if logprobs else None
        )
        names, outputs = [f"request-{next(_ids)}" for _ in prompts], dict[str, Any]()
        arriving = zip(names, prompts, adapters or [None] * len(names), strict=True)
        try:
            with full if self.setup.low_memory else nullcontext():
                for _ in range(_MOST_STEPS):
                    for name, prompt, number in itertools.islice(arriving, 1 if staggered else None):
                        core.add_request(name, prompt, sampling, lora_request=self._lora(number))
                    if not core.has_unfinished_requests():
                        break
                    outputs |= {output.request_id: output for output in core.step()}
        finally:
            core.abort_request(names)
        return [_answer(outputs.get(name)) for name in names]


def _as_in_the_census(setup: Setup) -> Setup:
    """The adapter's own stand-ins cover the families that have scenarios. The others may need any kernel."""
    from vllm.transformers_utils.config import get_config

    options = adapter().prepare_for_any(get_config(str(checkpoint(setup.model)), False))
    return replace(setup, options={**options, **setup.options})


def _answer(output: Any) -> Answer:
    if output is None:
        return Answer([], [], [], finished=False)
    completion = output.outputs[0]
    logprobs = [[step[token].logprob for token in sorted(step)] for step in completion.logprobs or ()]
    return Answer(list(output.prompt_token_ids), list(completion.token_ids), logprobs, output.finished)


@functools.cache
def engine_for(setup: Setup) -> Engine:
    """The engine for `setup`, started once per process. The simulated device must be open."""
    with collecting_no_garbage():
        return Engine(setup)
