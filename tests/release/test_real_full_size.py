"""`full-size:` models on the real vLLM, with shrunken networks. No time is asserted."""

import json

from real_tool import tool
from vllm_patchset.index.client import Index
from vllm_patchset.runner.core import STOCK
from vllm_patchset.runner.install import open_runner
from vllm_patchset.series.replay import replay

COUNT = """
import pathlib, tempfile
from modelcheck.jobs.full_size import full_size_families, write
for name in full_size_families():
    with tempfile.TemporaryDirectory() as folder:
        print(name, write(name, pathlib.Path(folder), shrunk=False).parameters)
"""


def test_the_full_sizes_have_the_published_models_parameters(project):
    with open_runner(project, replay(project.pin("default"), Index()), None, Index()) as runner:
        run = runner.run("Counting", "full-sizes", {STOCK: ["-c", COUNT]})[STOCK]
    expected = {"gemma3 4300079472", "gemma4 7941100832", "qwen3-vl 4437815808"}
    assert expected <= set(run.log.read_text().splitlines()), run.tail()


def test_a_shrunken_model_is_served_from_both_builds(series_copy):
    options = ("--dataset=single", "--baseline=none", "--requests=1", "--rounds=2", "--device=cpu", "--pin=0.11.0")
    result = json.loads(tool(series_copy, "bench", "serve", "--model=full-size:qwen3-vl", "--json", *options).out)
    (single,) = result["workloads"]
    assert (single["compared_requests"], single["failures"], len(single["metrics"])) == (1, [], 12)
    assert all(stages["prefill"] > 0 for stages in single["stages"].values())
    assert (result["answers"]["verdict"], result["at_once"], result["full_size"]["shrunk"]) == ("same", 2, True)
