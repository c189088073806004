"""`python -m modelcheck.jobs.machine OUT.json`: the card, the driver and the versions behind the figures."""

import os
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import torch

from modelcheck.device import ON_GPU
from modelcheck.jobs.full_size import full_size_families
from modelcheck.jobs.worker import processor_name
from modelcheck.wire.bench_messages import Card, Machine
from modelcheck.wire.protocol import dumps

_LIBRARIES = ("torch", "triton", "transformers", "flashinfer-python", "pillow", "opencv-python-headless", "av")


def _driver() -> str:
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.split()[0]
    except (OSError, subprocess.SubprocessError, IndexError):
        module = Path("/proc/driver/nvidia/version")  # A container may have the driver without its programs.
        return module.read_text().partition("\n")[0] if module.exists() else "unknown"


def _card() -> Card:
    capability = ".".join(map(str, torch.cuda.get_device_capability()))
    return Card(
        torch.cuda.get_device_name(), capability, _driver(), str(torch.version.cuda), *torch.cuda.mem_get_info()
    )


def describe() -> Machine:
    versions = {"Python": platform.python_version()}
    versions |= {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
    cores = len(os.sched_getaffinity(0))
    return Machine(_card() if ON_GPU else None, processor_name(), cores, versions, tuple(full_size_families()))


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(dumps(describe()))
