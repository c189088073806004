"""What a GPU's driver would provide: kernel launches, mapped host memory and memory figures."""

import torch

import synccount
from synccount.simulated.residency import place

KERNELS = {
    "_apply_write_kernel",
    "_bilinear_pos_embed_kernel",
    "_combine_sampled_and_draft_tokens_kernel",
    "_compute_slot_mappings_kernel",
    "_gather_block_tables_kernel",
    "_get_num_sampled_and_rejected_kernel",
    "_gumbel_combine_kernel",
    "_gumbel_sample_kernel",
    "_post_update_kernel",
    "_prepare_pos_seq_lens_kernel",
    "_prepare_prefill_inputs_kernel",
    "_prepare_rope_positions_kernel",
    "_ranks_kernel",
    "_topk_log_softmax_kernel",
}
"""The Triton kernels that may run in the interpreter. A launch does not block; one that is not here is an error."""


def _mapped(host: torch.Tensor) -> torch.Tensor:
    """Unified addressing: the same memory under a second storage, which is on the device."""
    return place(torch.from_numpy(host.numpy()), "device")


def install() -> None:
    from triton.runtime.interpreter import GridExecutor

    interpret = GridExecutor.__call__

    def launch(self, *args, **kwargs):
        name = self.fn.__name__
        if name not in KERNELS:
            raise RuntimeError(f"The Triton kernel {name} is not declared in {__file__}")
        if any(
            isinstance(each, torch.Tensor) and each.numel() and not each.is_cuda for each in (*args, *kwargs.values())
        ):
            raise RuntimeError(f"{name} needs all its tensors on the device")
        with synccount.device.current().kernel(name):
            return interpret(self, *args, **kwargs)

    GridExecutor.__call__ = launch
    torch.accelerator.get_memory_info = lambda device=None: (1 << 36, 1 << 36)
    torch.accelerator.empty_cache = lambda: None


def install_in_vllm() -> None:
    import vllm.utils.torch_utils

    vllm.utils.torch_utils.get_accelerator_view_from_cpu_tensor = _mapped
