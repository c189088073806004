"""This generation's way from a chat request to the upload, without an engine or weights."""

import asyncio
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from vllm import SamplingParams
from vllm.multimodal.media import AudioMediaIO, ImageMediaIO, VideoMediaIO
from vllm.multimodal.utils import group_and_batch_mm_kwargs
from vllm.renderers import ChatParams, renderer_from_config
from vllm.v1.engine import core_client
from vllm.v1.engine.input_processor import InputProcessor

from modelcheck.adapters.common import WeightlessFrontEnd


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    """vLLM's one HTTP session belongs to the loop on which it was opened."""
    return asyncio.new_event_loop()


class FrontEnd035(WeightlessFrontEnd):
    decoders: tuple[type, ...] = (AudioMediaIO, ImageMediaIO, VideoMediaIO)

    def __init__(self, model: str, options: Mapping[str, Any]) -> None:
        super().__init__(model, options)
        self.renderer = renderer_from_config(self.vllm_config)
        self._processor = InputProcessor(self.vllm_config, self.renderer)

    def chat_arguments(self, **extras: Any) -> dict[str, Any]:
        """For the renderer. `extras` are a request's `mm_processor_kwargs` or `media_io_kwargs`."""
        template = {"add_generation_prompt": True, "tokenize": False}
        return {
            "chat_params": ChatParams(
                chat_template_kwargs=template, mm_processor_kwargs=extras.get("mm_processor_kwargs")
            ),
            "tok_params": self.renderer.default_chat_tok_params.with_kwargs(add_special_tokens=False),
            "prompt_extras": extras,
        }

    def admit(self, prompt: Any) -> Any:
        sampling = SamplingParams(max_tokens=1)
        request = self._processor.process_inputs("request", prompt, sampling, supported_tasks=("generate",))
        return getattr(core_client, "_with_packed_prompt", lambda same: same)(request)  # From 0.35 on.

    async def request_async(self, messages: list[dict[str, Any]], **extras: Any) -> Any:
        _, (prompt,) = await self.renderer.render_chat_async([messages], **self.chat_arguments(**extras))
        return self.admit(prompt)

    def request(self, messages: list[dict[str, Any]], **extras: Any) -> Any:
        return _loop().run_until_complete(self.request_async(messages, **extras))

    def close(self) -> None:
        self.renderer.shutdown()

    def forget(self) -> None:
        self.renderer.clear_mm_cache()

    def positions(self, request: Any) -> None:
        if self.model_config.uses_mrope:
            self.model.get_mrope_input_positions(np.asarray(request.prompt_token_ids).tolist(), request.mm_features)

    def stage(self, request: Any) -> None:
        items = [(feature.modality, feature.data) for feature in request.mm_features]
        list(group_and_batch_mm_kwargs(items, device=torch.device("cuda", 0), pin_memory=True))
