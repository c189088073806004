"""Times `fast_pos_embed_interpolate`, stock beside patched, on the CPU at the real size.

    .venv/bin/python benchmarks/pos_embed.py

It takes both versions from the default pin's series, then runs itself in that pin's environment.
"""

import ast
import functools
import json
import statistics
import subprocess
import sys
import time
import types
from typing import Any

FILE = "vllm/model_executor/models/qwen3_vl.py"
METHOD, TAPS = "fast_pos_embed_interpolate", "_bilinear_taps"
ROUNDS = 15
GRIDS = {
    "1 image, 32x32": [[1, 32, 32]],
    "1 image, 64x64": [[1, 64, 64]],
    "16 mixed images": [[1, 16 + 4 * index, 64 - 2 * index] for index in range(16)],
    "video, 16x32x32": [[16, 32, 32]],
}


def load(source: str) -> dict[str, Any]:
    """The method and its helper, without importing vLLM."""
    import numpy as np
    import torch

    names = {"np": np, "torch": torch, "F": torch.nn.functional, "lru_cache": functools.lru_cache}
    names["is_pin_memory_available"] = lambda: False
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef) and node.name in (METHOD, TAPS):
            exec(ast.unparse(node), names)
    return names


def ratios(stock: dict[str, Any], patched: dict[str, Any], tower: object, grids: object, cold: bool) -> list[float]:
    def seconds(names: dict[str, Any]) -> float:
        start = time.perf_counter()
        names[METHOD](tower, grids)
        return time.perf_counter() - start

    found = []
    for _ in range(ROUNDS + 1):
        if cold:
            patched[TAPS].cache_clear()
        found.append(seconds(stock) / seconds(patched))
    return found[1:]


def measure(sources: list[str]) -> None:
    import torch

    torch.set_num_threads(1)
    stock, patched = map(load, sources)
    print(f"CPU, 1 thread, torch {torch.__version__}; stock's time over patched, median (quartiles) of {ROUNDS} pairs")
    for dtype in (torch.float32, torch.bfloat16):
        table = torch.nn.Embedding(48 * 48, 1024, dtype=dtype)
        tower = types.SimpleNamespace(
            num_grid_per_side=48, spatial_merge_size=2, pos_embed=table, device=torch.device("cpu"), dtype=dtype
        )
        for name, grids in GRIDS.items():
            with torch.inference_mode():
                runs = [statistics.quantiles(ratios(stock, patched, tower, grids, cold)) for cold in (False, True)]
            seen, new = (f"{median:5.1f} ({low:.1f} to {high:.1f})" for low, median, high in runs)
            print(f"{dtype!s:15} {name:16} size seen before {seen:22} new size {new}")


def main() -> None:
    from vllm_patchset.environment import interpreter
    from vllm_patchset.index import Index
    from vllm_patchset.project import Project
    from vllm_patchset.replay import replay

    series = replay(Project.find(None).pin(), Index())
    sources = [file.data.decode() for file in (series.tree.original(FILE), series.tree.get(FILE)) if file]
    command = [interpreter(series.pin, Index()), __file__, "--inside"]
    subprocess.run(command, input=json.dumps(sources), text=True, check=True)


if __name__ == "__main__":
    measure(json.load(sys.stdin)) if "--inside" in sys.argv else main()
