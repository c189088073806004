"""Whether vLLM's compiled kernels work on this machine's GPU. If they do, an adapter leaves them alone."""

import functools
import os
import subprocess
import sys

from modelcheck.device import ON_GPU

_MOST_SECONDS = 300
# A library may load, and still have no code for this GPU. Only a launch shows that.
_TRY = """
import torch
import vllm.platforms.cuda
import vllm.vllm_flash_attn
from vllm.platforms import current_platform

if not current_platform.is_cuda():
    raise SystemExit("vLLM does not choose its CUDA platform")
if not current_platform.has_device_capability(80):
    raise SystemExit("this GPU has no bf16")
given = torch.ones(1, 16, dtype=torch.bfloat16, device="cuda")
result = torch.zeros(1, 8, dtype=torch.bfloat16, device="cuda")
torch.ops._C.silu_and_mul(result, given)
if not result.all().item():
    raise SystemExit("a kernel did not write its result")
"""


@functools.cache
def _obstacle() -> str:
    """Empty if there is none.

    Another process tries, since a fork of one that has used CUDA cannot use it. It tries stock for both builds:
    they then run alike, and a patch that keeps the kernels from loading fails and gets no stand-ins.
    """
    stock = {"PYTHONPATH": os.environ["MODELCHECK_STOCK"]} if "MODELCHECK_STOCK" in os.environ else {}
    done = subprocess.run(
        [sys.executable, "-c", _TRY], env=os.environ | stock, capture_output=True, text=True, timeout=_MOST_SECONDS
    )
    if done.returncode == 0:
        return ""
    print(done.stderr, file=sys.stderr)
    lines = done.stderr.strip().splitlines() or [f"the attempt ended with status {done.returncode}"]
    # CUDA's errors end with lines of advice.
    return next((line for line in reversed(lines) if line.partition(":")[0].endswith("Error")), lines[-1])


def has_real_kernels() -> bool:
    return ON_GPU and not _obstacle()


def the_gpu() -> str:
    """The first of the stand-ins that a report lists, where the kernels are among them."""
    if not ON_GPU:
        return "the GPU is simulated, and there is one"
    return f"there is one GPU, on which vLLM's compiled kernels do not work ({_obstacle() or 'they were not wanted'})"
