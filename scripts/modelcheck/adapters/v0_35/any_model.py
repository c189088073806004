"""More stand-ins, for models that are only counted. Some give the right shapes and no values."""

import contextlib
import importlib
from typing import Any

import torch

from modelcheck.adapters import kernels
from modelcheck.adapters.v0_35 import driver
from modelcheck.device import opened_device

_NOT_INTERPRETED = ("mamba", "flash_linear_attention", "qwen3_5", "qwen3_next")
"""Parts of the names of modules whose kernels Triton's interpreter cannot run, or would take hours for."""
_LINEAR = "linear attention and state-space layers"
shapes_only = set[str]()
"""What has been stood in for in that way so far."""


def _experts(self: object, layer: object, x: torch.Tensor, **unused: object) -> torch.Tensor:
    shapes_only.add("the experts")
    with opened_device().kernel("fused_moe"):
        return torch.zeros_like(x)


def _select_experts(
    self: Any, hidden_states: object, router_logits: torch.Tensor, *rest: object, **unused: object
) -> Any:
    with opened_device().kernel("select_experts"):
        return router_logits.softmax(-1).topk(self.top_k)


def _router_logits(self: Any, x: torch.Tensor) -> Any:
    with kernels.launch("router_gemm", x):
        logits = torch.nn.functional.linear(x.to(self.weight.dtype), self.weight, self.bias).to(self.out_dtype)
    return (logits, None) if self.return_bias else logits


def _gemma_norm(x: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
    kernels.rms_norm(out := torch.empty_like(x), x, 1 + weight, epsilon)
    return out


def _add_and_gemma_norm(x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, epsilon: float) -> None:
    kernels.rms_norm(x, residual.add_(x), 1 + weight, epsilon)


def _delta_rule(*, v: torch.Tensor, initial_state: torch.Tensor, output_final_state: bool, **given: Any) -> Any:
    shapes_only.add(_LINEAR)
    with kernels.launch("gated_delta_rule", v):
        out = torch.zeros_like(v) if given.get("output") is None else given["output"].zero_()
    return (out, initial_state) if output_final_state else out


def _interprets(kernel: Any) -> bool:
    if is_skipped := any(part in kernel.__module__ for part in _NOT_INTERPRETED):
        shapes_only.add(_LINEAR)
    return not is_skipped


def stand_in() -> None:
    from triton.runtime.autotuner import Autotuner
    from vllm.distributed import parallel_state
    from vllm.model_executor.layers.fused_moe.router.base_router import BaseRouter
    from vllm.model_executor.layers.fused_moe.router.gate_linear import GateLinear
    from vllm.model_executor.layers.fused_moe.unquantized_fused_moe_method import UnquantizedFusedMoEMethod

    UnquantizedFusedMoEMethod.apply, UnquantizedFusedMoEMethod.is_monolithic = _experts, False
    BaseRouter.select_experts, GateLinear.forward = _select_experts, _router_logits
    # A process' first engine makes the groups, and that for experts only if it has any. With one GPU they are alike.
    parallel_state._EP = parallel_state._EP or parallel_state._TP
    driver.accept_every_kernel(_interprets)
    # Tuning times kernels on a GPU. Any of their configurations will do.
    Autotuner.run = lambda self, *args, **kwargs: self.fn.run(*args, **kwargs | self.configs[0].all_kwargs())
    vars(torch.accelerator)["device_index"] = lambda index: contextlib.nullcontext()


def stand_in_for_linear_attention() -> None:
    """Such models call FlashInfer's kernels on any back end. Importing it takes seconds, so the others are spared."""
    norms = {"gemma_rmsnorm": _gemma_norm, "gemma_fused_add_rmsnorm": _add_and_gemma_norm}
    vars(importlib.import_module("flashinfer.norm")).update(norms)
    vars(importlib.import_module("flashinfer.gdn_prefill")).update(chunk_gated_delta_rule=_delta_rule)
