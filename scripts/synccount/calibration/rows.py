"""One statement for each case in the table, with the number of syncs that CUDA makes for it."""

import importlib.util
import io
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

_TORCH = tuple(map(int, torch.__version__.split(".")[:2]))
HOST_MASKS_BLOCK = _TORCH < (2, 9)


def _trained(function: Callable[[torch.Tensor], torch.Tensor], tensor: torch.Tensor) -> torch.Tensor:
    """A copy of `tensor` that has its gradient through `function`. Inference mode is left for this."""
    with torch.inference_mode(False), torch.enable_grad():
        weight = (tensor + 1).requires_grad_()
        function(weight).sum().backward()
    return weight


def operands() -> dict[str, Any]:
    """The names that the statements use. A device must be open."""
    x = torch.arange(12.0).view(4, 3)
    host = {"x": x, "v": x[0].clone(), "idx": torch.tensor([0, 2]), "mask": x[:, 0] > 4, "mask2": x > 4}
    return {
        "torch": torch,
        "F": F,
        "io": io,
        "trained": _trained,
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
    "torch.where(mask2, x, torch.tensor(0.0))": 1,
    "torch.where(mask2, torch.tensor(1.0), torch.tensor(0.0))": 2,
    "torch.searchsorted(v, v, sorter=v.argsort())": 2,
    "x.type(torch.FloatTensor)": 1,
    "x.type('torch.FloatTensor')": 1,
    "host_x.type(x.type()).add(x)": 1,
    "host_x.type(torch.cuda.FloatTensor).add(x)": 1,
    "torch.cuda.FloatTensor([1.0]).add(x)": 1,
    "x.new([1.0, 2.0, 3.0]).add(x)": 1,
    "torch.ops.aten._to_copy(x, device=torch.device('cpu')).add(host_x)": 1,
    "torch.ops.aten._to_copy(host_x, device=torch.device('cuda')).add(x)": 1,
    "torch.ops.aten.to.device(x, torch.device('cpu'), torch.float32)": 1,
    "torch.ops.aten.nonzero(x)": 1,
    "x.untyped_storage().cpu()": 1,
    "torch.save([x, x[1:], host_x], io.BytesIO())": 1,
    "torch.save(host_x, file := io.BytesIO()); file.seek(0); torch.load(file, map_location='cuda').add(x)": 1,
    "F.cross_entropy(x[:2], idx, weight=v + 1, label_smoothing=0.1)": 1,
    "trained(torch.prod, x)": 1,
    "trained(lambda w: w.prod(0), x)": 1,
    "trained(lambda w: w.cumprod(0), x)": 1,
    "torch.unravel_index(idx, (2, 2))": 2,
    "host_v[:2] = scalar": 1,
    "host_v.fill_(scalar)": 1,
    "x.bernoulli_(host_x / 20)": 1,
    "idx.bincount()": 2,
    "idx.byte().bincount()": 1,
    "torch.logspace(scalar, 3, 3, device='cuda')": 1,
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
    "torch.equal(x, x); torch.equal(x, v); x.quantile(0.5); x.to(int); host_x.to(float); x.tensor_split(host_idx)",
    "x.type(); x.type(torch.half); x.type(torch.cuda.HalfTensor); x.new(4, 3).add(x); torch.cuda.FloatTensor(3).add(x)",
    "torch.rand(2, device='cuda', generator=torch.Generator('cuda').manual_seed(0))",
    "1 - x; torch.complex(x, x); torch.polar(x, x); F.glu(wide); F.hardswish(x); F.logsigmoid(x); F.prelu(x, v)",
    "x.unsafe_split(2); v.diag_embed(); torch.block_diag(x, x); x.rot90(); x.select_scatter(v, 0, 0)",
    "x.slice_scatter(x[:2], end=2); x.diagonal_scatter(v); F.pixel_shuffle(F.pixel_unshuffle(image, 2), 2)",
    "F.channel_shuffle(image, 2); torch.tril_indices(2, 2, device='cuda'); torch.triu_indices(2, 2, device='cuda')",
    "v.scatter_reduce(0, idx, v, 'amax'); x.take(idx); v.put_(idx, x[0, :2]); torch.var_mean(x); torch.std_mean(x)",
    "x.dist(x); x.renorm(2, 0, 1); x.trace(); x.cummax(0); x.cummin(0); x.logcumsumexp(0); x.kthvalue(1); x.median()",
    "x[:, 0].addmv(x, v); wide.addbmm(wide[None], wide[None]); scalar.addr(v, v); v.vdot(v); v.cross(v, 0)",
    "torch.cdist(x, x, 1); torch.fft.irfft(torch.fft.rfft(wide)); torch.fft.fft(wide.cfloat())",
    "[(F.pad(image, [1] * 4, mode), F.pad(x, [1, 1], mode)) for mode in ('reflect', 'replicate')]",
    "F.fold(F.unfold(image, 2), 4, 2); F.grid_sample(image, image.permute(0, 2, 3, 1), align_corners=True)",
    "F.grid_sample(image[None], v.view(1, 1, 1, 1, 3), align_corners=True)",
    "F.interpolate(image[None], 8, mode='trilinear'); F.interpolate(image, 8, mode='nearest-exact')",
    "[F.interpolate(x[None], 8, mode=mode) for mode in ('nearest', 'linear')]",
    "[F.interpolate(image, 2, mode=mode, antialias=True) for mode in ('bilinear', 'bicubic')]",
    "F.adaptive_avg_pool2d(image, 3); F.adaptive_max_pool2d(image, 3); F.avg_pool3d(image, 2); F.max_pool3d(image, 2)",
    "[F.interpolate(each, 8, mode=mode) for each in (x[None], image[None]) for mode in ('nearest', 'nearest-exact')]",
    "F.adaptive_avg_pool3d(image, 3); F.adaptive_max_pool3d(image, 3); F.soft_margin_loss(x, x); x.nanmedian(0)",
    "x.diag(); torch.alias_copy(x); torch.as_strided_copy(x, [2], [1]); torch.expand_copy(v, [2, 3]); torch.t_copy(x)",
    "x.narrow_copy(0, 0, 1); torch.permute_copy(x, [1, 0]); torch.squeeze_copy(x); torch.unsqueeze_copy(x, 0)",
    "torch.transpose_copy(x, 0, 1); torch.unbind_copy(x); torch.unfold_copy(x, 0, 2, 1); torch.view_copy(x, [12])",
    "x.as_strided_scatter(v, [3], [1]); torch.empty_permuted([2, 3], [1, 0], device='cuda'); torch.randint_like(x, 3)",
    "F.pairwise_distance(x, x); F.bilinear(x, x, x[None, :3]); torch.cdist(x, x, 2, 'use_mm_for_euclid_dist')",
    "x.cauchy_(); x.geometric_(0.5); x.log_normal_(); torch.normal(x, 1.0)",
    "F.nll_loss(image, image[0, :1].long()); F.binary_cross_entropy(image, image); F.huber_loss(x, x)",
    "F.binary_cross_entropy_with_logits(x, x); F.smooth_l1_loss(x, x)",
    "trained(lambda w: F.avg_pool2d(F.max_pool2d(F.group_norm(F.conv2d(w, w, padding=2), 1), 2), 2), image)",
    "trained(lambda w: F.batch_norm(F.layer_norm(F.gelu(w), [3]), None, None, training=True).softmax(0)[1:][0], x)",
    "trained(lambda w: F.cross_entropy(F.embedding(idx + 0, w), idx + 0) + F.mse_loss(w, w * 2), x)",
    "trained(lambda w: F.scaled_dot_product_attention(w, w, w), image)",
    "trained(lambda w: torch.nn.LSTM(3, 3, device='cuda')(w)[0], x)",
    "torch._foreach_norm([x, v]); torch._foreach_addcmul_([x], [x], [x]); torch._foreach_zero_([x, v])",
    "[getattr(torch.optim, name)([trained(torch.sin, x)], fused=True).step() for name in ('Adam', 'AdamW', 'SGD')]",
    "torch._amp_foreach_non_finite_check_and_unscale_([x], v[:1], v[1:2])",
    "torch._amp_update_scale_(v[:1], n.int()[None], v[1:2], 2.0, 0.5, 100)",
    "torch.cuda.Event().record(); torch.cuda.Stream().wait_stream(torch.cuda.current_stream())",
]

if _TORCH >= (2, 10):
    _GROUPED = "torch._grouped_mm(wide{0}, wide{0}.repeat(2, 1, 1).mT, ends)"
    BLOCKING[_GROUPED.format("")] = 1
    FREE.append(_GROUPED.format(".bfloat16()"))

if _TORCH < (2, 9):
    BLOCKING["torch.normal(x, x)"] = 1
elif _TORCH >= (2, 14):
    FREE.append("torch.normal(x, x)")

if importlib.util.find_spec("torchvision"):
    BLOCKING["from torchvision.ops import nms; nms(wide[:, :4], wide[0], 0.5)"] = 1

ROWS = BLOCKING | dict.fromkeys(FREE, 0)
