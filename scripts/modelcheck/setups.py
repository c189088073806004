"""How an engine is started. Equal setups share one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

LORA_RANK = 8


@dataclass(frozen=True)
class Setup:
    model: str
    """The name of a family."""
    vision_attention: str = "flash"
    """"flash" or "sdpa"."""
    batch_tokens: int = 512
    pan_and_scan: bool = False
    """Whether the processor is told to add crops of wide and tall pictures."""
    pruning: float = 0
    """The share of video tokens to drop."""
    tower_lora: bool = False
    """Whether requests use a LoRA adapter for the vision tower: the first, unless they name another or none."""
    embeddings: bool = False
    """Whether requests may hold an `EmbeddedImage`."""
    low_memory: bool = False
    """Whether the GPU says that it is full, so that an encoder which asks takes its items one at a time."""
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """More arguments for `vllm.LLM`. They replace the adapter's."""
    lora: bool = False
    """Whether requests may name a LoRA adapter for the language model."""
    attention: str | None = None
    """The language model's back end: "flash", "flashinfer" or "triton". None is vLLM's own choice."""
    depth: int = 0
    """How many steps asynchronous scheduling keeps in flight: 2 or more. 0 is the release's own way to schedule."""

    @property
    def processor_kwargs(self) -> dict[str, Any]:
        from modelcheck.defaults.registry import any_family  # It needs transformers.

        return {
            **any_family(self.model).processor_options,
            **({"do_pan_and_scan": True} if self.pan_and_scan else {}),
            **self.options.get("mm_processor_kwargs", {}),
        }
