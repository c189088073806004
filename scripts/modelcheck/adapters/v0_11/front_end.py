"""0.11's way from a chat request to the upload, without an engine or weights."""

import types
from collections.abc import Mapping
from typing import Any

import torch
from vllm import SamplingParams
from vllm.entrypoints.chat_utils import (
    apply_hf_chat_template,
    parse_chat_messages,
    resolve_chat_template_content_format,
)
from vllm.multimodal.audio import AudioMediaIO
from vllm.multimodal.image import ImageMediaIO
from vllm.multimodal.utils import group_mm_kwargs_by_modality
from vllm.multimodal.video import VideoMediaIO
from vllm.transformers_utils.tokenizer import init_tokenizer_from_configs
from vllm.v1.engine.processor import Processor
from vllm.v1.worker.gpu_model_runner import GPUModelRunner

from modelcheck.adapters.common import WeightlessFrontEnd


class FrontEnd011(WeightlessFrontEnd):
    decoders: tuple[type, ...] = (AudioMediaIO, ImageMediaIO, VideoMediaIO)

    def __init__(self, model: str, options: Mapping[str, Any]) -> None:
        super().__init__(model, options)
        self._tokenizer = init_tokenizer_from_configs(self.model_config)
        self._processor = Processor(self.vllm_config, self._tokenizer)

    def request(self, messages: list[dict[str, Any]]) -> Any:
        config, tokenizer = self.model_config, self._tokenizer
        content_format = resolve_chat_template_content_format(None, None, "auto", tokenizer, model_config=config)
        conversation, media, _ = parse_chat_messages(messages, config, tokenizer, content_format)
        text = apply_hf_chat_template(
            tokenizer, conversation, None, None, model_config=config, add_generation_prompt=True
        )
        prompt = {"prompt_token_ids": tokenizer.encode(text, add_special_tokens=False), "multi_modal_data": media}
        return self._processor.process_inputs("request", prompt, SamplingParams(max_tokens=1))[1]

    async def request_async(self, messages: list[dict[str, Any]]) -> Any:
        return self.request(messages)

    def forget(self) -> None:
        self._processor.clear_cache()

    def positions(self, request: Any) -> None:
        if self.model_config.uses_mrope:
            runner = types.SimpleNamespace(model=self.model, model_config=self.model_config)
            state = types.SimpleNamespace(mm_features=request.mm_features, prompt_token_ids=request.prompt_token_ids)
            GPUModelRunner._init_mrope_positions(runner, state)

    def stage(self, request: Any) -> None:
        options = {"merge_by_field_config": self.model.merge_by_field_config}
        if host_keys := getattr(self.model, "host_mm_keys", ()):  # With the bundled series.
            options["host_keys"] = host_keys
        items = [feature.data for feature in request.mm_features]
        list(group_mm_kwargs_by_modality(items, device=torch.device("cuda", 0), pin_memory=True, **options))
