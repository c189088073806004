"""This generation's way from a chat request to the upload, without an engine or weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from vllm import SamplingParams
from vllm.multimodal.media import MediaConnector
from vllm.multimodal.utils import group_and_batch_mm_kwargs
from vllm.renderers import ChatParams, renderer_from_config
from vllm.v1.engine import core_client
from vllm.v1.engine.input_processor import InputProcessor

from modelcheck.adapters.common import WeightlessFrontEnd


class FrontEnd035(WeightlessFrontEnd):
    media_connector = MediaConnector

    def __init__(self, model: str, options: Mapping[str, Any]) -> None:
        super().__init__(model, options)
        self._renderer = renderer_from_config(self.vllm_config)
        self._processor = InputProcessor(self.vllm_config, self._renderer)

    def request(self, messages: list[dict[str, Any]]) -> Any:
        chat = ChatParams(chat_template_kwargs={"add_generation_prompt": True, "tokenize": False})
        tokens = self._renderer.default_chat_tok_params.with_kwargs(add_special_tokens=False)
        _, (prompt,) = self._renderer.render_chat([messages], chat, tokens)
        sampling = SamplingParams(max_tokens=1)
        request = self._processor.process_inputs("request", prompt, sampling, supported_tasks=("generate",))
        return getattr(core_client, "_with_packed_prompt", lambda same: same)(request)  # From 0.35 on.

    def forget(self) -> None:
        self._renderer.clear_mm_cache()

    def positions(self, request: Any) -> None:
        if self.model_config.uses_mrope:
            self.model.get_mrope_input_positions(np.asarray(request.prompt_token_ids).tolist(), request.mm_features)

    def stage(self, request: Any) -> None:
        items = [(feature.modality, feature.data) for feature in request.mm_features]
        list(group_and_batch_mm_kwargs(items, device=torch.device("cuda", 0), pin_memory=True))
