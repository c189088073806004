"""The tracer pauses inside the simulated GPU. That must hide none of a patch's code, and move no sync's site."""

import json
from types import SimpleNamespace

from real_tool import run
from vllm_patchset.index.client import Index
from vllm_patchset.runner.libraries import link_libraries
from vllm_patchset.runner.trace import read_trace
from vllm_patchset.system import cache
from vllm_patchset.upstream.environment import interpreter

SUBJECT = """\
import torch, synccount

@torch.library.custom_op("subject::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2  # Runs.

class Weight(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, kinds, args=(), kwargs=None):
        return super().__torch_function__(function, kinds, args, kwargs)  # Runs.

def step():
    twice(torch.ones(2, device="cuda")).sum().item()
    torch.neg(torch.ones(2).as_subclass(Weight))
    return None  # Runs.

with synccount.open_device("simulated"), synccount.count_syncs() as log:
    step()
print(*(f"{site.file}:{site.line}" for site in log.sites))
"""


def test_custom_operators_and_subclasses_are_still_followed(project, tmp_path):
    link_libraries(tmp_path)
    (subject := tmp_path / "subject.py").write_text(SUBJECT)
    job = {"protocol": 1, "spans": {str(subject): [[1, 100]]}, "out": str(tmp_path / "trace")}
    (tmp_path / "job.json").write_text(json.dumps(job))
    python = (interpreter(project.pin(), Index()), "-E", "-X", f"pycache_prefix={cache.root() / 'bytecode'}")
    printed = run(*python, "-m", "modelcheck.probes.tracer", "job.json", "-m", "subject", folder=tmp_path).out
    assert printed.split() == [f"{subject}:13"]
    trace = read_trace(SimpleNamespace(scratch=tmp_path, in_source=str))[str(subject)]
    marked = {number for number, line in enumerate(SUBJECT.splitlines(), 1) if line.endswith("# Runs.")}
    assert marked <= {position.line for position in trace.positions}
