"""Choosing between vLLM's compiled kernels and the stand-ins, and judging upstream's own check. No GPU is involved."""

import os
import subprocess
import sys

import pytest

from modelcheck.wire.messages import Count
from synccount import Site
from vllm_patchset.checks.budgets import check_budgets
from vllm_patchset.runner.measurements import Scenario
from vllm_patchset.series.budgets import Budgets

# As much of torch and vLLM as the attempt uses.
WORKING = {
    "torch.py": """
from types import SimpleNamespace as Space
bfloat16 = None
ones = zeros = lambda *size, **options: Space(all=lambda: Space(item=lambda: bool(launched)))
launched = []
def launch(result, given):
    launched.append(1)
ops = Space(_C=Space(silu_and_mul=launch))
""",
    "vllm/__init__.py": "",
    "vllm/vllm_flash_attn.py": "",
    "vllm/platforms/cuda.py": "import vllm._C",
    "vllm/_C.py": "",
    "vllm/platforms/__init__.py": """
class current_platform:
    is_cuda = lambda: True
    has_device_capability = lambda least: 90 >= least
""",
}
NO_CODE = "raise RuntimeError('CUDA error: no kernel image is available\\nCompile with TORCH_USE_CUDA_DSA')"
ASK = "from modelcheck.adapters import loading; print(loading.has_real_kernels(), loading.the_gpu())"


def write(folder, changed=None, old="", new=""):
    for path, text in WORKING.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text.replace(old, new) if path == changed else text)
    return str(folder)


def ask(stock, own, device="cuda"):
    variables = os.environ | {"MODELCHECK_DEVICE": device, "MODELCHECK_STOCK": stock, "PYTHONPATH": own}
    return subprocess.run([sys.executable, "-c", ASK], env=variables, capture_output=True, text=True, check=True).stdout


def test_kernels_that_work_are_used_on_a_gpu_alone(tmp_path):
    stock = write(tmp_path)
    assert ask(stock, stock).startswith("True")
    assert ask(stock, stock, "simulated").startswith("False the GPU is simulated")


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("vllm/_C.py", "", "raise ImportError('undefined symbol')", "(ImportError: undefined symbol)"),
        ("vllm/_C.py", "", "import os; os._exit(9)", "status 9"),
        ("vllm/vllm_flash_attn.py", "", "import _vllm_fa2_C", "_vllm_fa2_C"),
        ("vllm/platforms/__init__.py", "90", "75", "no bf16"),
        ("vllm/platforms/__init__.py", "True", "False", "does not choose its CUDA platform"),
        ("torch.py", "launched.append(1)", NO_CODE, "no kernel image is available)"),
        ("torch.py", "launched.append(1)", "pass", "did not write"),
    ],
)
def test_otherwise_the_report_says_why_not(tmp_path, file, old, new, cause):
    stock = write(tmp_path, file, old, new)
    answer = ask(stock, stock)
    assert answer.startswith("False")
    assert cause in answer


def test_a_patch_that_keeps_the_kernels_from_loading_gets_no_stand_ins(tmp_path):
    patched = write(tmp_path / "patched", "vllm/_C.py", "", "raise ImportError")
    assert ask(write(tmp_path / "stock"), patched).startswith("True")


@pytest.mark.parametrize(("on_stock", "patched", "passes"), [(0, 0, True), (2, 1, True), (0, 1, False), (1, 2, False)])
def test_upstreams_check_may_warn_no_more_than_on_stock(on_stock, patched, passes):
    counts = (Count((), flagged=(Site("vllm/m.py", 7, "forward", "sync", 1),) * each) for each in (on_stock, patched))
    problems = check_budgets([Scenario("one", *counts)], Budgets({}, frozenset()))
    assert "VLLM_GPU_SYNC_CHECK" in problems[0] if not passes else problems == []
