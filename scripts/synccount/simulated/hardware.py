"""What the simulated device says about itself. The figures are made up, after a Hopper GPU's, and no memory is used."""

import types
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

PROPERTIES = types.SimpleNamespace(
    name="Simulated GPU",
    major=9,  # Where the table depends on the GPU, it is Hopper's.
    minor=0,
    total_memory=1 << 36,
    multi_processor_count=132,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    regs_per_multiprocessor=65536,
    warp_size=32,
    shared_memory_per_block=49152,
    shared_memory_per_block_optin=232448,
    shared_memory_per_multiprocessor=233472,
    L2_cache_size=50 << 20,
    clock_rate=1_980_000,
    memory_clock_rate=2_619_000,
    memory_bus_width=5120,
    is_integrated=False,
    is_multi_gpu_board=False,
    gcnArchName="Simulated GPU",
    uuid="00000000-0000-0000-0000-000000000000",
    pci_bus_id=0,
    pci_device_id=0,
    pci_domain_id=0,
)


def properties(device: torch.device | str | int | None = None) -> Any:
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    if index:
        raise AssertionError("Invalid device id")  # As torch does.
    return PROPERTIES


def no_op() -> Callable[..., None]:
    """A new function each time: dynamo refuses one object under two of torch's names."""
    return lambda *args, **kwargs: None


def for_cuda() -> dict[str, Any]:
    """Members of `torch.cuda`. `get_device_name` asks for the properties, and the statistics are 0 as they are."""
    idle = "init ipc_collect reset_peak_memory_stats reset_accumulated_memory_stats set_per_process_memory_fraction"
    return {
        "get_device_properties": properties,
        "get_device_capability": lambda device=None: (properties(device).major, properties(device).minor),
        "mem_get_info": lambda device=None: (properties(device).total_memory,) * 2,
        "memory_summary": lambda device=None, abbreviated=False: "The simulated device keeps no memory statistics.\n",
        "can_device_access_peer": lambda device, peer_device: False,
        "initial_seed": lambda: torch.initial_seed(),  # The device draws the CPU's numbers.
        "get_rng_state_all": lambda: [torch.get_rng_state()],
        "set_rng_state_all": lambda new_states: torch.set_rng_state(*new_states),
        **{name: no_op() for name in idle.split()},
    }


def for_accelerator() -> dict[str, Any]:
    """Those members of `torch.accelerator` that this torch has."""
    members: dict[str, Any] = {
        "get_memory_info": lambda device_index=None: (properties(device_index).total_memory,) * 2,
        "device_index": lambda device: nullcontext(),
        "empty_cache": no_op(),
    }
    return {name: member for name, member in members.items() if hasattr(torch.accelerator, name)}
