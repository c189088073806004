"""Plain torch for the few Triton kernels that the interpreter cannot run, or would take most of the time for.

A kernel's own arguments change with every tuning, so its launcher is replaced, in whichever modules hold it. Where a
release has no launcher of that name, the interpreter gets the kernel.
"""

import sys
from collections.abc import Callable
from typing import Any

from modelcheck.adapters import kernels


def _replace(name: str, stand_in: Callable[..., Any]) -> None:
    for key, module in list(sys.modules.items()):
        if key.startswith("vllm.") and name in vars(module):
            setattr(module, name, stand_in)


def stand_in() -> None:
    from vllm.platforms import current_platform
    from vllm.utils.import_utils import resolve_obj_by_qualname
    from vllm.v1.attention.backends.registry import AttentionBackendEnum
    from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch

    AttentionBackendEnum.TRITON_ATTN.get_class()
    resolve_obj_by_qualname(current_platform.get_punica_wrapper())
    _replace("unified_attention", kernels.flash_attn_varlen_func)
    _replace("triton_reshape_and_cache_flash", kernels.reshape_and_cache_flash)
    _replace("lora_shrink", kernels.lora_shrink)
    _replace("lora_expand", kernels.lora_expand)
    _replace("apply_top_k_top_p_triton", lambda logits, k, p, **unused: apply_top_k_top_p_pytorch(logits, k, p))
