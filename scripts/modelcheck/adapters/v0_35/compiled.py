"""vLLM's compiled extensions, which need a driver to load. Their operators get stand-ins under their own names."""

import dis
import functools
import inspect
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from modelcheck.adapters import kernels
from modelcheck.device import ON_GPU
from modelcheck.wire.releases import is_among
from synccount.simulated.residency import mapped

_EXTENSIONS = (
    "vllm._C",
    "vllm._C_stable_libtorch",
    "vllm.vllm_flash_attn._vllm_fa2_C",
    "vllm.vllm_flash_attn._vllm_fa3_C",
)


def _mapped(host: torch.Tensor) -> torch.Tensor:
    if not ON_GPU:
        return mapped(host)
    # Pinned memory has one address for host and GPU.
    layout = {key: host.numpy().__array_interface__[key] for key in ("shape", "typestr", "data", "strides")}
    described = types.SimpleNamespace(__cuda_array_interface__=layout | {"version": 2}, keeps_alive=host)
    return torch.as_tensor(described, device="cuda")


def _by_position(names: str, results: int) -> Callable[..., Any]:
    """A FlashAttention operator, given its leading parameters. The stand-in has no use for those called `_`."""

    def operator(*args: Any) -> Any:
        given = dict(zip(names.split(), args, strict=False))
        return kernels.flash_attn_varlen_func(**given, window_size=(given["left"], -1)), *[None] * (results - 1)

    return operator


def _flash_attention_4(results: int, *qkv: torch.Tensor, mask_mod: Any, aux_tensors: Any, **given: Any) -> Any:
    """`mask_mod` is kernel code, which closes over the windows that it applies."""
    given["block_table"], window = given["page_table"], given["window_size_left"]
    if mask_mod is not None:
        closed = inspect.getclosurevars(inspect.unwrap(mask_mod)).nonlocals
        window = closed.get("sliding_window_left", 0) - 1
        given |= {"causal": True, "query_ranges": aux_tensors[0]}
        given["mm_prefix_clamp_sliding_window"] = bool(closed.get("sliding_window"))
    out = kernels.flash_attn_varlen_func(*qkv, **given, window_size=(-1 if window is None else window, -1))
    return out, *[None] * (results - 1)


@dataclass(frozen=True)
class _Absent:
    name: str

    @property
    def default(self) -> "_Absent":
        return self

    def __call__(self, *args: object, **kwargs: object) -> None:
        raise NotImplementedError(f"The adapter has no stand-in for the compiled operator {self.name}.")


class _Namespace(torch._ops._OpNamespace):
    """Layers and compiler passes name operators that they never call here, so any name is found.

    Only `hasattr` and `getattr` hear that it is absent: they ask about an optional one, and have another path.
    """

    def __getattr__(self, name: str) -> Any:
        caller = sys._getframe(1)
        if dis.opname[caller.f_code.co_code[caller.f_lasti]].startswith("LOAD_") and not name.startswith("__"):
            return _Absent(f"{self.name}::{name}")
        return super().__getattr__(name)


_OPERATORS: dict[str, Callable[..., Any]] = {
    "_C::get_cuda_view_from_cpu_tensor": _mapped,
    "_C::cutlass_scaled_mm_supports_fp8": lambda capability: False,
    "_C::cutlass_scaled_mm_supports_block_fp8": lambda capability: False,
    "_C::rms_norm": kernels.rms_norm,
    "_C_cache_ops::reshape_and_cache_flash": kernels.reshape_and_cache_flash,
    "_vllm_fa2_C::varlen_fwd": _by_position(
        "q k v out cu_seqlens_q cu_seqlens_k seqused_k _ block_table _ max_seqlen_q max_seqlen_k _ softmax_scale _ "
        "causal left",
        results=2,
    ),
    "_vllm_fa3_C::fwd": _by_position(
        "q k v _ _ _ out cu_seqlens_q cu_seqlens_k _ _ seqused_k max_seqlen_q max_seqlen_k block_table _ _ _ _ _ _ _ _ "
        "softmax_scale causal left",
        results=4,
    ),
    "_vllm_fa3_C::get_scheduler_metadata": lambda *args: None,
}


def _module(name: str, **members: object) -> None:
    vars(sys.modules.setdefault(name, types.ModuleType(name))).update(members)


def stand_in() -> None:
    """Before vLLM is imported."""
    for name in _EXTENSIONS:
        _module(name)
    forward = functools.partial(_flash_attention_4, 4 if is_among("<0.35") else 5)
    _module("vllm.vllm_flash_attn.cute.interface", _flash_attn_fwd=forward)
    _module("vllm.vllm_flash_attn.cute.utils", scalar_to_ssa=None, ssa_to_scalar=None)
    _module("vllm.vllm_flash_attn.layers.rotary", apply_rotary_emb=kernels.apply_rotary_emb)
    vars(torch.ops)["_C"] = _Namespace("_C")
    for full_name, operator in _OPERATORS.items():
        namespace, name = full_name.split("::")
        setattr(getattr(torch.ops, namespace), name, operator)
