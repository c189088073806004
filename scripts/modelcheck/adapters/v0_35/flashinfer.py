"""FlashInfer's compiled modules, which it would build with nvcc. Its Python, with all its uploads, runs as it is."""

import functools
import importlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from modelcheck.adapters import kernels

_CAUSAL, _HEADS_FIRST = 1, 1
"""In FlashInfer's `MaskMode` and `TensorLayout`."""
_plans = itertools.count(1)


def _plan(floats: torch.Tensor, integers: torch.Tensor, pinned: torch.Tensor, *lengths: object) -> list[int]:
    """The real one writes its schedule to the pinned buffer, and uploads that without waiting."""
    pinned[:8].view(torch.int64).fill_(next(_plans))
    integers[:8].copy_(pinned[:8], non_blocking=True)
    return [0]


def _attend(arguments: tuple[Any, ...], scale: float, **mask: Any) -> None:
    q, keys, values, starts, page_starts, pages, last_lengths, out, _, mode, layout, window = arguments[3:15]
    if layout == _HEADS_FIRST:
        keys, values = keys.transpose(1, 2), values.transpose(1, 2)
    with kernels.launch("flashinfer", page_starts, pages, last_lengths):
        rows = [pages[first:end] for first, end in itertools.pairwise(page_starts.tolist())]
        table = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        lengths = (page_starts.diff() - 1) * keys.shape[1] + last_lengths
        longest = int(lengths.max())
    kernels.flash_attn_varlen_func(
        *(q, keys, values),
        cu_seqlens_q=starts,
        max_seqlen_q=len(q),
        max_seqlen_k=longest,
        seqused_k=lengths,
        block_table=table,
        out=out,
        softmax_scale=scale,
        **{"causal": mode == _CAUSAL or window >= 0, "window_size": (window, -1), **mask},
    )


def _run(*arguments: Any) -> None:
    _attend(arguments, scale=arguments[23])


def _run_with_image_ranges(*arguments: Any) -> None:
    ranges, *_, window, range_window, scale = arguments[16:]
    mask = {"causal": True, "window_size": (int(window), -1), "query_ranges": ranges.view(-1, 2)}
    _attend(arguments, scale, **mask, mm_prefix_clamp_sliding_window=bool(range_window))


@dataclass(frozen=True)
class _Module:
    paged_run: Callable[..., None]
    plan: Callable[..., list[int]] = _plan
    ragged_run: None = None


@functools.cache
def stand_in() -> None:
    names = importlib.import_module("flashinfer.jit.utils")
    for table in (names.dtype_map, names.dtype_map_kv, names.filename_safe_dtype_map):
        table.setdefault(torch.float32, "float")
    for name in ("flashinfer.prefill", "flashinfer.decode"):
        vars(importlib.import_module(name)).update(
            get_batch_prefill_module=lambda *args, **kwargs: _Module(_run),
            get_customize_batch_prefill_module=lambda *args, **kwargs: _Module(_run_with_image_ranges),
            # The stand-ins take any size and any address.
            _check_head_dim=lambda *sizes: None,
            _check_workspace_buffer_alignment=lambda *buffer: None,
        )
