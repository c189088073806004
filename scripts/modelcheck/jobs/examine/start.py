"""An engine for a model that is only counted."""

from collections.abc import Mapping
from typing import Any

from modelcheck.adapters import adapter, collecting_no_garbage
from modelcheck.adapters.common import options_for_any

_LENGTH = 8192


def start(model: str, own_options: Mapping[str, Any]) -> Any:
    """A `vllm.LLM`. The device must be open."""
    from vllm import LLM
    from vllm.transformers_utils.config import get_config

    is_trusted = own_options.get("trust_remote_code", False)
    options = options_for_any(model, is_trusted, _LENGTH)
    options |= {"max_num_batched_tokens": _LENGTH, "max_num_seqs": 2, "enable_prefix_caching": False}
    with collecting_no_garbage():
        options |= adapter().prepare_for_any(get_config(model, is_trusted))
        return LLM(model, **{**adapter().ENGINE_OPTIONS, **options, **own_options})
