"""Counts GPU-CPU synchronizations in torch code, by source line, with or without a GPU.

    with synccount.count_syncs() as log:
        torch.ones(4, device="cuda").sum().item()
    log.count  # 1

Importing this package does not import torch; opening a device does.
"""

from synccount.device import Device, NoGPUError, count_syncs, open_device
from synccount.log import Site, SyncLog, UnknownOperationError

__all__ = ["Device", "NoGPUError", "Site", "SyncLog", "UnknownOperationError", "count_syncs", "open_device"]
