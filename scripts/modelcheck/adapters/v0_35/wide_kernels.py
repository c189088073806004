"""Plain torch for Triton kernels that run a program for each patch or pixel. Each takes its kernel's arguments."""

from collections.abc import Callable

import torch
import torch.nn.functional as F


def _normalise(x: torch.Tensor, out: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, *sizes: int) -> None:
    out.copy_(x * weight[:, None] + bias[:, None])


def _rotate(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, out: torch.Tensor, *strides: int) -> None:
    one, other = x.unflatten(-1, (2, 2, -1)).unbind(-2)
    out.copy_(x * cos[:, :, None] + torch.stack([-other, one], -2).flatten(-3) * sin[:, :, None])


def _interpolate(table: torch.Tensor, out: torch.Tensor, *sizes: int) -> None:
    height, width, _, _, side, merge, channels, _ = sizes
    planes = table.float().T.reshape(1, channels, side, side)
    frame = F.interpolate(planes, (height, width), mode="bilinear", align_corners=True)
    blocks = frame.reshape(channels, height // merge, merge, width // merge, merge).permute(1, 3, 2, 4, 0)
    out.view(-1, *blocks.shape).copy_(blocks)


STAND_INS: dict[str, Callable[..., None]] = {
    "_bilinear_pos_embed_kernel": _interpolate,
    "_fused_mm_input_norm_kernel": _normalise,
    "_vision_2d_rope_kernel": _rotate,
}
