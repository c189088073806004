"""Families that are made from transformers' default configuration and processor, with no download."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from modelcheck.family import Family

_LENGTH = 8192


class FromDefaults(Family):
    """A subclass says only where the defaults differ from what vLLM expects of a published checkpoint.

    It has no weight file, since the engine draws the weights. So its answers are compared with stock's alone.
    """

    releases = ">=0.35"
    auto_class = None
    model_type: str
    """transformers' name for the configuration."""
    processor_type: str | None = None
    """The model type whose processor it has, if that is another."""
    tokens: ClassVar[Mapping[str, str]] = {}
    """Special tokens by their names, as in "image_token", where the processor's source does not tell them."""
    config_arguments: ClassVar[Mapping[str, Any]] = {}
    """For the configuration's class, before it is shrunk."""
    config: ClassVar[Mapping[str, Any]] = {}
    """Merged into config.json afterwards."""
    part_classes: ClassVar[Mapping[str, str]] = {}
    """By a part of the processor, such as "image_processor", its class, where transformers has no mapping."""
    part_arguments: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """By such a part, or "processor" for the whole, the arguments for its class."""
    real_part_arguments: ClassVar[Mapping[str, Mapping[str, Any]] | None] = None
    """In place of those, where they make pictures smaller than the real model's."""

    def engine_options(self) -> Mapping[str, Any]:
        from modelcheck.defaults.weights import DRAWN

        lengths = {"max_model_len": _LENGTH, "max_num_batched_tokens": _LENGTH}
        return {"load_format": DRAWN, "skip_mm_profiling": True, **lengths}

    def processor_class(self) -> Any:
        from modelcheck.defaults.processors import default_class

        return default_class(self, "processor")

    def processor(self, config: dict[str, Any], tokenizer: Any) -> Any:
        """What is saved beside config.json."""
        from modelcheck.defaults.processors import default_processor

        return default_processor(self, config, tokenizer)

    def tiny(self) -> tuple[dict[str, Any], Any]:
        from vllm import ModelRegistry

        from modelcheck.defaults.configs import tiny_config
        from modelcheck.defaults.tokens import tokenizer_for

        network = ModelRegistry.models[self.architectures[0]].load_model_cls()
        tokenizer, ids = tokenizer_for([self.processor_class(), *network.__mro__], self.tokens)
        config = tiny_config(self, network, ids, len(tokenizer))
        return config, self.processor(config, tokenizer)

    def at_real_size(self) -> Family:
        return self if self.real_part_arguments is None else self._with(part_arguments=self.real_part_arguments)

    def write_without_weights(self, folder: Path) -> None:
        config, processor = self.tiny()
        processor.save_pretrained(folder)
        (folder / "config.json").write_text(json.dumps(config, indent=1))
