"""Plain-torch stand-ins for the compiled kernels. Each insists on what the real one needs."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import torch
import torch.nn.functional as F

from modelcheck.device import opened_device


@contextmanager
def launch(name: str, *tensors: torch.Tensor | None) -> Iterator[None]:
    given = [tensor for tensor in tensors if tensor is not None]
    if not all(tensor.is_cuda for tensor in given):
        raise RuntimeError(f"{name} needs all its tensors on the device")
    device = opened_device()
    with device.kernel(name, *given), device.paused():  # On a GPU, a stand-in's own read-backs are not vLLM's.
        yield


def _attend(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    scale: float | None,
    causal: bool,
    window: int,
    spans: Sequence[Sequence[int]] = (),
    clamps: bool = False,
) -> torch.Tensor:
    # The queries are the last positions of their sequence.
    at = torch.arange(len(k), device=k.device)
    back = at[len(k) - len(q) :, None] - at
    mask = (back >= 0) & (back <= (window if window >= 0 else len(k)))
    for first, last in spans:  # The tokens of one image see each other.
        inside = (at >= first) & (at <= last)
        mask |= inside[len(k) - len(q) :, None] & inside
    if clamps and window >= 0:
        mask &= back <= window
    q, k, v = (each.transpose(0, 1) for each in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, mask if causal else None, scale=scale, enable_gqa=True).transpose(
        0, 1
    )


def flash_attn_varlen_func(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    *,
    cu_seqlens_q: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    cu_seqlens_k: Any = None,
    seqused_k: Any = None,
    block_table: Any = None,
    out: torch.Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    mm_prefix_range: torch.Tensor | None = None,
    query_ranges: torch.Tensor | None = None,
    mm_prefix_clamp_sliding_window: bool = False,
    **unused: object,
) -> torch.Tensor:
    """The images whose tokens see each other come by sequence in `mm_prefix_range`, or by token in `query_ranges`."""
    if cu_seqlens_q.dtype != torch.int32 or not all(
        isinstance(most, Integral) for most in (max_seqlen_q, max_seqlen_k)
    ):
        raise TypeError("FlashAttention takes int32 bounds, and its longest lengths as Python numbers")
    with launch("flash_attn", q, k, v, cu_seqlens_q, cu_seqlens_k, seqused_k, block_table):
        out = torch.zeros_like(q) if out is None else out
        for index, (start, end) in enumerate(itertools.pairwise(cu_seqlens_q.tolist())):
            if block_table is None:
                keys, values = (each[cu_seqlens_k[index] : cu_seqlens_k[index + 1]] for each in (k, v))
            else:
                keys, values = (each[block_table[index]].flatten(0, 1)[: seqused_k[index]] for each in (k, v))
            if end - start > max_seqlen_q or len(keys) > max_seqlen_k:
                raise ValueError("a sequence is longer than the stated maximum; the real kernel would cut it")
            spans = () if mm_prefix_range is None else mm_prefix_range[index].tolist()
            spans = spans if query_ranges is None else query_ranges[start:end].unique(dim=0).tolist()
            mask = (causal, window_size[0], spans, mm_prefix_clamp_sliding_window)
            out[start:end] = _attend(q[start:end], keys, values, softmax_scale, *mask)
        return out


def reshape_and_cache_flash(
    key: torch.Tensor,
    value: torch.Tensor,
    key_cache: torch.Tensor,
    value_cache: torch.Tensor,
    slot_mapping: torch.Tensor,
    *unused: object,
) -> None:
    with launch("reshape_and_cache_flash", key, value, key_cache, value_cache, slot_mapping):
        blocks, offsets = slot_mapping // key_cache.shape[1], slot_mapping % key_cache.shape[1]
        key_cache[blocks, offsets] = key[: len(slot_mapping)]
        value_cache[blocks, offsets] = value[: len(slot_mapping)]


def fused_moe(
    self: object,
    *,
    layer: Any,
    x: torch.Tensor,
    router_logits: torch.Tensor,
    top_k: int,
    renormalize: bool,
    **unused: object,
) -> torch.Tensor:
    with launch("fused_moe", x, router_logits):
        weights, experts = router_logits.softmax(-1).topk(top_k)
        if renormalize:
            weights = weights / weights.sum(-1, keepdim=True)
        gate, up = torch.einsum("th,tkih->tki", x, layer.w13_weight[experts]).chunk(2, -1)
        return torch.einsum("tki,tkhi,tk->th", F.silu(gate) * up, layer.w2_weight[experts], weights)


def _rows_by_adapter(
    order: torch.Tensor, counts: torch.Tensor, starts: torch.Tensor, ids: torch.Tensor
) -> Iterator[tuple[int, torch.Tensor]]:
    for adapter, start, count in zip(ids.tolist(), starts.tolist(), counts.tolist(), strict=False):
        if adapter >= 0 and count:
            yield adapter, order[start : start + count].long()


def lora_shrink(
    x: torch.Tensor,
    stacks: Sequence[torch.Tensor],
    out: torch.Tensor,
    adapters: torch.Tensor,
    order: torch.Tensor,
    counts: torch.Tensor,
    starts: torch.Tensor,
    ids: torch.Tensor,
    no_lora: torch.Tensor,
    active: object,
    scale: float,
    **unused: object,
) -> None:
    if not no_lora.item():
        with launch("lora_shrink", x, *stacks, out, order):
            out.zero_()
            for adapter, rows in _rows_by_adapter(order, counts, starts, ids):
                for index, stacked in enumerate(stacks):
                    out[index, rows] = (scale * x[rows] @ stacked[adapter, 0].T).to(out.dtype)


def lora_expand(
    x: torch.Tensor,
    stacks: Sequence[torch.Tensor],
    out: torch.Tensor,
    adapters: torch.Tensor,
    order: torch.Tensor,
    counts: torch.Tensor,
    starts: torch.Tensor,
    ids: torch.Tensor,
    no_lora: torch.Tensor,
    active: object,
    offset_start: int = 0,
    add_inputs: bool = False,
) -> None:
    if not no_lora.item():
        with launch("lora_expand", x, *stacks, out, order):
            for adapter, rows in _rows_by_adapter(order, counts, starts, ids):
                halves = x[:, rows].to(out.dtype)  # vLLM keeps them in fp32, whatever the model's dtype.
                update = torch.cat([halves[index] @ stacked[adapter, 0].T for index, stacked in enumerate(stacks)], 1)
                columns = slice(offset_start, offset_start + update.shape[1])
                out[rows, columns] = out[rows, columns] + update if add_inputs else update


def rms_norm(out: torch.Tensor, x: torch.Tensor, weight: torch.Tensor | None, epsilon: float) -> None:
    with launch("rms_norm", out, x, weight):
        out.copy_(F.rms_norm(x, x.shape[-1:], weight, epsilon))


def apply_rotary_emb(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, interleaved: bool = False) -> torch.Tensor:
    """`x` is (batch, tokens, heads, channels), and the tables have a column for each pair of channels that turns."""
    with launch("apply_rotary", x, cos, sin):
        half, out = cos.shape[-1], x.clone()
        pairs = (slice(0, 2 * half, 2), slice(1, 2 * half, 2)) if interleaved else (slice(half), slice(half, 2 * half))
        (one, other), (cos, sin) = (x[..., each] for each in pairs), (each[: x.shape[1], None] for each in (cos, sin))
        out[..., pairs[0]], out[..., pairs[1]] = one * cos - other * sin, one * sin + other * cos
        return out
