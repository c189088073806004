"""The table: how often each ATen operator blocks the host when it runs on CUDA.

Sources are paths in PyTorch's repository, under aten/src/ATen/native unless they start with a top folder.
The table comes from reading them; an operator that is not here makes a count raise.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from synccount.simulated.residency import on_device

Arguments = Mapping[str, Any]
"""An operator's arguments by their names in its schema; defaults are left out."""

OLDEST = (2, 8)


@dataclass(frozen=True)
class Rule:
    ops: str
    """Names with spaces between. A name covers every overload and the in-place form."""
    syncs: int | Callable[[Arguments], int | None]
    """None from a function means that this use of the operator is unknown."""
    source: str
    since: tuple[int, int] = OLDEST
    before: tuple[int, int] | None = None

    def holds_for(self, version: tuple[int, int]) -> bool:
        return self.since <= version and (self.before is None or version < self.before)


def _once(arguments: Arguments) -> int:
    return int(arguments["self"].numel() > 0)


def _is_mask(index: torch.Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def _indices(arguments: Arguments) -> list[torch.Tensor]:
    return [index for index in arguments["indices"] if index is not None]


def _index(arguments: Arguments) -> int:
    """A device mask is read back to size the result; host integers are uploaded with a blocking copy."""
    return sum(_is_mask(index) == on_device(index) for index in _indices(arguments) if index.numel())


def _host_masks(arguments: Arguments) -> int:
    """A host mask becomes one integer index per dimension, each uploaded with a blocking copy."""
    masks = (index for index in _indices(arguments) if _is_mask(index) and not on_device(index))
    return sum(mask.dim() for mask in masks if mask.any())


def _index_2_8(arguments: Arguments) -> int:
    return _index(arguments) + _host_masks(arguments)


def _index_put(count_indices: Callable[[Arguments], int]) -> Callable[[Arguments], int | None]:
    def count(arguments: Arguments) -> int | None:
        if arguments.get("accumulate") or torch.are_deterministic_algorithms_enabled():
            return None  # These take a sorting kernel with range checks of its own.
        indices, from_host = _indices(arguments), not on_device(arguments["values"])
        one_device_mask = len(indices) == 1 and _is_mask(indices[0]) and on_device(indices[0])
        if from_host and one_device_mask and arguments["values"].numel() == 1:
            return 0  # Dispatched to masked_fill_.
        return count_indices(arguments) + from_host

    return count


def _repeat_interleave(arguments: Arguments) -> int:
    """One read for the total and one to check for negative repeats, unless the size is given."""
    return 2 if arguments.get("output_size") is None and arguments["repeats"].numel() else 0


def _isin(arguments: Arguments) -> int | None:
    elements, tests = arguments.get("elements"), arguments.get("test_elements")
    if elements is None or tests is None:
        return 0  # With a scalar it is a comparison.
    if not elements.numel() or tests.numel() < int(10.0 * elements.numel() ** 0.145):
        return 0
    return 1 if arguments.get("assume_unique") else 3  # Sorting: two `unique`s and a scalar put.


def _histc(arguments: Arguments) -> int:
    """Without a range, the least and the greatest value are read back."""
    return 2 * _once(arguments) if arguments.get("min", 0) == arguments.get("max", 0) else 0


def _grouped_mm(arguments: Arguments) -> int:
    """Only bf16 has a fused kernel, on Hopper and Blackwell. The fallback loops over the offsets on the host."""
    return int(arguments.get("offs") is not None and arguments["self"].dtype != torch.bfloat16)


def _equal(arguments: Arguments) -> int:
    """Tensors of different shapes are not read, nor are two views of the very same elements."""
    one, other = arguments["self"], arguments["other"]
    return _once(arguments) if one.shape == other.shape and not one.is_set_to(other) else 0


def _bincount(arguments: Arguments) -> int:
    """The greatest value sizes the result, and the least is checked if it could be negative."""
    return _once(arguments) * (2 if arguments["self"].dtype.is_signed else 1)


def _sorter(arguments: Arguments) -> int:
    """Its least and greatest index are checked."""
    return 2 if arguments.get("sorter") is not None and arguments["sorter"].numel() else 0


def _host_tensors(*names: str) -> Callable[[Arguments], int]:
    """Each is uploaded with a blocking copy."""
    return lambda arguments: sum(
        isinstance(arguments.get(name), torch.Tensor) and not on_device(arguments[name]) for name in names
    )


def _device_scalars(*names: str) -> Callable[[Arguments], int]:
    return lambda arguments: sum(on_device(arguments.get(name)) for name in names)


def _with_tensor(name: str, syncs: int | None) -> Callable[[Arguments], int | None]:
    """For an operator that blocks only where this argument is a tensor, and not a number."""

    def count(arguments: Arguments) -> int | None:
        given = arguments.get(name)
        return syncs if isinstance(given, torch.Tensor) and given.numel() else 0

    return count


_NO_READ = "its CUDA kernel takes sizes from the inputs' shapes and checks values with device asserts"

RULES = (
    Rule("_local_scalar_dense", 1, "cuda/CUDAScalar.cu"),
    Rule("nonzero masked_select", _once, "cuda/Nonzero.cu, cuda/IndexKernel.cpp"),
    Rule("_unique _unique2 unique_consecutive", _once, "cuda/UniqueCub.cu"),
    Rule("equal", _equal, "cuda/Equal.cpp"),
    Rule("allclose", 1, "TensorCompare.cpp"),
    Rule("index", _index_2_8, "IndexingUtils.h, TensorAdvancedIndexingUtils.h", before=(2, 9)),
    Rule("index", _index, "IndexingUtils.h, from pytorch#156384", since=(2, 9)),
    Rule("index_put", _index_put(_index_2_8), "TensorAdvancedIndexing.cpp", before=(2, 9)),
    Rule("index_put", _index_put(_index), "TensorAdvancedIndexing.cpp, from pytorch#156384", since=(2, 9)),
    Rule("repeat_interleave", _repeat_interleave, "Repeat.h"),
    Rule("isin", _isin, "TensorCompare.cpp"),
    Rule("histc", _histc, "cuda/SummaryOps.cu"),
    Rule("_grouped_mm", _grouped_mm, "GroupedMMUtils.h", since=(2, 10)),
    Rule("multinomial _assert_async", 0, "Distributions.cpp, which checks the probabilities with device asserts"),
    Rule("masked_fill index_fill", _device_scalars("value"), "cuda/Indexing.cu, TensorAdvancedIndexing.cpp"),
    Rule("where", _host_tensors("condition", "self", "other"), "TensorCompare.cpp"),
    Rule("bernoulli", _host_tensors("p"), "cuda/DistributionTemplates.h"),
    Rule("searchsorted", _sorter, "BucketizationUtils.h"),
    Rule("bincount", _bincount, "cuda/SummaryOps.cu"),
    Rule("torchvision::nms", lambda arguments: int(arguments["dets"].numel() > 0), "torchvision's cuda/nms_kernel.cu"),
    Rule("normal", _with_tensor("std", 1), "DistributionTemplates.h, which reads the least back", before=(2, 9)),
    Rule("normal", _with_tensor("std", None), "the check changes between these two", since=(2, 9), before=(2, 14)),
    Rule("normal", 0, "DistributionTemplates.h, which checks with a device assert", since=(2, 14)),
    Rule("randint_like", _with_tensor("high", None), "TensorFactories.cpp"),
    Rule("nanmedian", lambda arguments: 0 if "dim" in arguments else None, "cuda/Sorting.cpp"),
    Rule("linspace logspace", _device_scalars("start", "end"), "RangeFactories.cpp"),
    Rule(
        "empty empty_like empty_strided new_empty new_empty_strided zeros zeros_like new_zeros ones ones_like "
        "new_ones full full_like new_full scalar_tensor arange eye fill zero empty_permuted",
        0,
        "TensorFactories.cpp, Fill.cpp, cuda/RangeFactories.cu",
    ),
    Rule(
        "rand rand_like randn randn_like randint randperm uniform normal_ exponential cauchy geometric log_normal",
        0,
        "cuda/DistributionTemplates.h, cuda/Randperm.cu",
    ),
    Rule(
        "clone _to_copy copy _unsafe_view cat stack repeat roll flip tril triu constant_pad_nd",
        0,
        f"cuda/Copy.cu (within one device), cuda/Shape.cu: {_NO_READ}",
    ),
    Rule(
        "sum mean prod amax amin aminmax max min argmax argmin any all var std cumsum cumprod logsumexp "
        "nansum _is_all_true count_nonzero linalg_vector_norm topk sort",
        0,
        f"ReduceOps.cpp, cuda/Sort.cpp, cuda/TensorTopK.cpp: {_NO_READ}",
    ),
    Rule(
        "gather scatter scatter_add index_select index_copy index_add masked_scatter bucketize "
        "embedding _embedding_bag _embedding_bag_forward_only",
        0,
        f"cuda/ScatterGatherKernel.cu, cuda/Indexing.cu, cuda/IndexKernel.cu, cuda/EmbeddingBag.cu: {_NO_READ}",
    ),
    Rule("mm bmm addmm baddbmm mv dot convolution", 0, "cuda/Blas.cpp, Convolution.cpp"),
    Rule(
        "native_layer_norm native_batch_norm native_group_norm _softmax _log_softmax _safe_softmax avg_pool2d "
        "max_pool2d_with_indices upsample_nearest2d upsample_bilinear2d upsample_bicubic2d nll_loss_forward mse_loss",
        0,
        f"cuda/layer_norm_kernel.cu, cuda/SoftMax.cu and their neighbours: {_NO_READ}",
    ),
    Rule(
        "_scaled_dot_product_flash_attention_for_cpu",
        0,
        "transformers/cuda/attention.cu, which CUDA runs instead",
    ),
    Rule(
        "gelu gelu_backward floor_divide rsub complex polar glu hardswish log_sigmoid_forward _prelu_kernel",
        0,
        "elementwise kernels that some versions do not tag as pointwise",
    ),
    Rule(
        "unsafe_split diag_embed block_diag rot90 select_scatter slice_scatter diagonal_scatter select_backward "
        "slice_backward pixel_shuffle pixel_unshuffle channel_shuffle tril_indices triu_indices",
        0,
        "TensorShape.cpp, TensorTransformations.cpp, PixelShuffle.cpp, cuda/TensorFactories.cu: views and copies",
    ),
    Rule(
        "alias_copy as_strided_copy diagonal_copy expand_copy narrow_copy permute_copy squeeze_copy t_copy "
        "transpose_copy unbind_copy unfold_copy unsqueeze_copy view_copy as_strided_scatter",
        0,
        "TensorShape.cpp and torchgen/gen_functionalization_type.py: a view, and a copy within the device",
    ),
    Rule(
        "norm _euclidean_dist _trilinear soft_margin_loss",
        0,
        "ReduceOps.cpp, Distance.cpp, Linear.cpp, Loss.cpp: made of reductions, products and elementwise kernels",
    ),
    Rule(
        "scatter_reduce take put var_mean std_mean dist renorm trace cummax cummin logcumsumexp kthvalue median",
        0,
        f"cuda/ScatterGatherKernel.cu, cuda/IndexKernel.cu, cuda/ScanKernels.cpp, cuda/Sorting.cpp: {_NO_READ}",
    ),
    Rule("addmv addbmm addr vdot linalg_cross _cdist_forward", 0, "cuda/Blas.cpp, cuda/CrossKernel.cu, Distance.cpp"),
    Rule("_fft_r2c _fft_c2c _fft_c2r", 0, "cuda/SpectralOps.cpp, which only queues cuFFT's work"),
    Rule(
        "reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d im2col col2im grid_sampler_2d "
        "grid_sampler_3d upsample_nearest1d upsample_linear1d upsample_trilinear3d _upsample_nearest_exact2d "
        "_upsample_bilinear2d_aa _upsample_bicubic2d_aa _adaptive_avg_pool2d adaptive_max_pool2d avg_pool3d "
        "max_pool3d_with_indices upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact3d "
        "_adaptive_avg_pool3d adaptive_max_pool3d",
        0,
        f"cuda/ReflectionPad.cu, cuda/Im2Col.cu, cuda/GridSampler.cu, cuda/UpSample*.cu, cuda/*Pooling*.cu: {_NO_READ}",
    ),
    Rule(
        "nll_loss2d_forward binary_cross_entropy binary_cross_entropy_with_logits smooth_l1_loss huber_loss",
        0,
        f"Loss.cpp, cuda/Loss.cu, cuda/NLLLoss2d.cu: {_NO_READ}",
    ),
    Rule(
        "convolution_backward native_layer_norm_backward native_batch_norm_backward native_group_norm_backward "
        "_softmax_backward_data _log_softmax_backward_data nll_loss_backward mse_loss_backward avg_pool2d_backward "
        "max_pool2d_with_indices_backward embedding_dense_backward "
        "_scaled_dot_product_flash_attention_for_cpu_backward",
        0,
        f"beside each one's forward kernel; cuda/Embedding.cu keeps its count of segments on the device: {_NO_READ}",
    ),
    Rule("mkldnn_rnn_layer mkldnn_rnn_layer_backward", 0, "cudnn/RNN.cpp, which CUDA runs instead"),
    Rule(
        "_foreach_norm _foreach_zero _fused_adam _fused_adamw _fused_sgd _amp_update_scale "
        "_amp_foreach_non_finite_check_and_unscale",
        0,
        "cuda/MultiTensorApply.cuh, which passes its lists as kernel arguments, and cuda/AmpKernels.cu",
    ),
)

POINTWISE = Rule("", 0, "every other operator that torch tags pointwise, and its `_foreach_` form: cuda/Loops.cuh")


def rules_for(version: tuple[int, int]) -> dict[str, Rule]:
    return {op: rule for rule in RULES if rule.holds_for(version) for op in rule.ops.split()}
