"""One statement for each case in the table, with the number of syncs that CUDA makes for it."""

from typing import Any

import torch
import torch.nn.functional as F

_TORCH = tuple(map(int, torch.__version__.split(".")[:2]))
HOST_MASKS_BLOCK = _TORCH < (2, 9)


def operands() -> dict[str, Any]:
    """The names that the statements use. A device must be open."""
    x = torch.arange(12.0).view(4, 3)
    host = {"x": x, "v": x[0].clone(), "idx": torch.tensor([0, 2]), "mask": x[:, 0] > 4, "mask2": x > 4}
    return {
        "torch": torch,
        "F": F,
        **{f"host_{name}": tensor for name, tensor in host.items()},
        **{name: tensor.cuda() for name, tensor in host.items()},
        "pinned": x.pin_memory(),
        "n": torch.tensor(2, device="cuda"),
        "scalar": torch.tensor(2.0, device="cuda"),
        "image": torch.ones(1, 2, 4, 4, device="cuda"),
        "wide": torch.ones(16, 16, device="cuda"),
        "ends": torch.tensor([8, 16], dtype=torch.int32, device="cuda"),
        "many": torch.arange(100, device="cuda"),
    }


BLOCKING = {
    "x.sum().item()": 1,
    "bool(n)": 1,
    "float(scalar)": 1,
    "f'{scalar:.1f}'": 1,
    "x.tolist()": 1,
    "x.numpy(force=True)": 1,
    "x.nonzero()": 1,
    "torch.where(mask)": 1,
    "x.masked_select(mask2)": 1,
    "idx.unique()": 1,
    "torch._unique(idx)": 1,
    "idx.unique_consecutive()": 1,
    "torch.equal(x, x + 1)": 1,
    "torch.allclose(x, x)": 1,
    "F.one_hot(idx)": 1,
    "x.cpu()": 1,
    "x.to('cpu', torch.half)": 1,
    "host_x.cuda()": 1,
    "host_x.to(0)": 1,
    "host_x.to(x)": 1,
    "host_x.type_as(x)": 1,
    "pinned.to('cuda')": 1,
    "x.copy_(pinned)": 1,
    "pinned.copy_(x)": 1,
    "torch.tensor([1, 2], device='cuda')": 1,
    "torch.as_tensor(host_x, device='cuda')": 1,
    "torch.as_tensor(x, device='cpu')": 1,
    "x.new_tensor([1.0])": 1,
    "torch.tensor([n, n])": 2,
    "x[mask]": 1,
    "x[host_idx]": 1,
    "x[[0, 2]]": 1,
    "x[host_mask]": int(HOST_MASKS_BLOCK),
    "x[host_mask2]": 2 * HOST_MASKS_BLOCK,
    "x[host_mask] = x[:2] + 1": int(HOST_MASKS_BLOCK),
    "x[mask] = scalar": 1,
    "x[idx] = 1.0": 1,
    "v[0] = 1.0": 1,
    "idx.repeat_interleave(idx)": 2,
    "torch.isin(idx, many)": 3,
    "torch.isin(idx, many, assume_unique=True)": 1,
    "x[n]": 1,
    "x[:n]": 1,
    "x[n - 1 : n]": 2,
    "torch.zeros(n)": 1,
    "range(n)": 1,
    "x.masked_fill(mask2, scalar)": 1,
    "x.index_fill(0, idx, scalar)": 1,
    "torch.linspace(scalar, scalar + 1, 3, device='cuda')": 2,
    "x.histc(4)": 2,
    "torch._check_tensor_all(x >= 0)": 1,
    "torch.cuda.synchronize()": 1,
    "torch.accelerator.synchronize()": 1,
    "torch.cuda.current_stream().synchronize()": 1,
    "event = torch.Event(); event.record(); event.synchronize()": 1,
    "torch.accelerator.current_stream().synchronize()": 1,
    "torch.cuda.current_stream().record_event().synchronize()": 1,
}

FREE = [
    "x[:0].tolist(); x[:0].nonzero(); x[:0].cpu(); host_x.sum().item()",
    "F.one_hot(idx, 3); F.one_hot(idx, num_classes=3)",
    "pinned.to('cuda', non_blocking=True); x.to('cpu', non_blocking=True); host_x.cuda(None, True)",
    "x.copy_(pinned, non_blocking=True); pinned.copy_(x, True)",
    "x[idx]; x[idx] = x[:2] + 1; x[mask] = 1.0; x[0] = 1.0; list(x)",
    "x[torch.zeros(4, dtype=torch.bool)]",
    "idx.repeat_interleave(idx, output_size=2); x.repeat_interleave(2)",
    "torch.isin(many, idx); torch.isin(many, 3)",
    "x.masked_fill(mask2, 1.0); x.index_fill(0, idx, 1.0); torch.linspace(0, 1, 3, device='cuda')",
    "torch.empty(2, device='cuda'); torch.empty_like(x); torch.empty_strided([2], [1], device='cuda')",
    "x.new_empty(2); x.new_empty_strided([2], [1]); x.new_zeros(2); x.new_ones(2); x.new_full([2], 1)",
    "torch.zeros(2, device='cuda'); torch.ones(2, device='cuda'); torch.full([2], 1, device='cuda')",
    "torch.zeros_like(x); torch.ones_like(x); torch.full_like(x, 2); torch.scalar_tensor(1, device='cuda')",
    "torch.arange(3, device='cuda'); torch.eye(2, device='cuda'); x.fill_(scalar); x.zero_(); v.resize_(9)",
    "torch.rand(2, device='cuda'); torch.randn(2, device='cuda'); torch.rand_like(x); torch.randn_like(x)",
    "torch.randint(3, [2], device='cuda'); torch.randperm(3, device='cuda')",
    "x.uniform_(); x.normal_(); x.exponential_(); x.bernoulli_(0.5); F.dropout(x)",
    "x.clone(); x.half(); x.copy_(x + 1); x.t().reshape(-1); x.cuda(); torch.as_tensor(x)",
    "torch.cat([x, x]); torch.stack([x, x]); x.repeat(2, 1); x.roll(1); x.flip(0); x.tril(); x.triu()",
    "F.pad(x, (1, 0)); x.sum(); x.mean(); x.prod(); x.amax(); x.amin(); x.aminmax(); x.max(); x.min(0)",
    "x.argmax(); x.argmin(); mask.any(); mask.all(); x.var(); x.std(); x.cumsum(0); x.cumprod(0)",
    "x.logsumexp(0); x.count_nonzero(); x.norm(); x.topk(2); x.sort()",
    "v.gather(0, idx); v.scatter(0, idx, v); v.scatter_add(0, idx, v); x.index_select(0, idx)",
    "x.index_copy(0, idx, x[:2]); x.index_add(0, idx, x[:2]); x.masked_scatter_(mask2, x + 1)",
    "torch.searchsorted(v, v); torch.bucketize(v, v); F.embedding(idx, x)",
    "F.embedding_bag(idx[None], x); torch._embedding_bag(x, idx, idx[:1])",
    "x @ x.t(); x[None] @ x.t()[None]; F.linear(x, x[:3], v); x @ v; v @ v",
    "torch.baddbmm(scalar, x[None], x.t()[None]); F.conv2d(image, image)",
    "F.layer_norm(x, [3]); F.batch_norm(x, v, v + 1); F.group_norm(image, 1); F.rms_norm(x, [3])",
    "x.softmax(0); x.log_softmax(0); torch._safe_softmax(x, 0); F.avg_pool2d(image, 2); F.max_pool2d(image, 2)",
    "[F.interpolate(image, size=8, mode=mode) for mode in ('nearest', 'bilinear', 'bicubic')]",
    "F.cross_entropy(x[:2], idx); F.mse_loss(x, x); F.scaled_dot_product_attention(image, image, image)",
    "F.gelu(x); idx // 2; torch.where(mask2, x, 0.0)",
    "x.add_(1).exp() * torch.tensor(2.0); torch.mul(x, x, out=x); x == 1; ~mask; F.silu(x)",
    "x.multinomial(1); x.multinomial(2); x.multinomial(4, replacement=True); torch._assert_async(n)",
    "x.nansum(); x.histc(4, 0, 11); many.int().histc(4, 0, 99)",
    "torch.cuda.Event().record(); torch.cuda.Stream().wait_stream(torch.cuda.current_stream())",
]

if _TORCH >= (2, 10):
    _GROUPED = "torch._grouped_mm(wide{0}, wide{0}.repeat(2, 1, 1).mT, ends)"
    BLOCKING[_GROUPED.format("")] = 1
    FREE.append(_GROUPED.format(".bfloat16()"))

ROWS = BLOCKING | dict.fromkeys(FREE, 0)
