"""The maintainer's page shows a family, a scenario and an adapter of one's own. Here they run, as they stand there."""

import re
from dataclasses import replace

from real_tool import tool
from vllm_patchset.index.client import Index
from vllm_patchset.runner.install import open_runner
from vllm_patchset.series.project import Project
from vllm_patchset.series.replay import replay


def test_the_examples(project, series_copy):
    page = (project.root / "docs/maintaining.md").read_text()
    examples = re.findall(r"```python\n# (tests/models/\w+/\w+\.py)\n(.*?)```", page, re.DOTALL)
    assert [path.split("/")[2] for path, _ in examples] == ["families", "scenarios", "adapters"]
    for path, source in examples:
        (series_copy / path).parent.mkdir(parents=True)
        (series_copy / path).write_text(source)
    pin = series_copy / "patches/0.36.0/pin.toml"
    pin.write_text(pin.read_text().replace("[checks]\n", re.search(r"```toml\n(\[checks\]\n.*?)```", page, re.S)[1]))

    out = tool(series_copy, "test", "--pin", "0.36.0", "--scenario", "llava-*", "--scenario", "*-long-*").out
    measured = re.findall(r"(?m)^(\S+) +\d+ +\d+$", out)
    assert measured == ["llava-1-image", "llava-4-images", "gemma3-long-prompt"]
    assert "model tests     9 passed" in out  # Each equals stock and transformers, and depends on its pictures.
    assert "our own Triton kernel" in " ".join(out.split())


NO_DRIVER = """
import runpy, sys, torch

asked = []
torch._C._cuda_getDeviceCount = torch._C._cuda_init = lambda: asked.append(True) or 0
runpy.run_module("modelcheck.jobs.measure")
from modelcheck.jobs.family_runs import prepare

assert prepare() and not asked and "vllm" not in sys.modules
"""


def test_on_a_gpu_nothing_asks_the_driver_before_the_families_are_forked(series_copy, pin):
    """CUDA does not survive a fork. This needs no GPU, and shows nothing of what the forks then do on one."""
    own = Project(series_copy)
    with open_runner(own, replay(own.pin(pin.version), Index()), None, Index()) as runner:
        run = replace(runner, device="cuda").run("Preparing", "prepare", {"stock": ["-c", NO_DRIVER]})["stock"]
        assert run.exit_code == 0, run.tail()
