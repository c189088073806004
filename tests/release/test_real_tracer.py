"""The tracer in the simulated GPU, where that of 3.11 pauses. It must hide no patched code, and move no sync's site."""

from types import SimpleNamespace

import pytest

from modelcheck.wire.messages import TracerJob
from modelcheck.wire.protocol import dumps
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
AS_ON_3_11 = """
import runpy, sys
from modelcheck.probes import tracer
from modelcheck.probes.tracer import settrace

def follow(frame, watched, follow=settrace._follow):
    frame.f_trace = follow(frame, watched)
    frame.f_trace_opcodes = True  # From 3.13, this counts only once the frame has its function.
    return frame.f_trace

sys._getframe().f_trace_opcodes = True  # 3.12 reports no opcodes unless a frame has asked before tracing starts.
tracer.start, settrace._follow = settrace.start, follow
runpy.run_module(tracer.__name__, run_name="__main__")
"""


@pytest.mark.parametrize("start", [("-m", "modelcheck.probes.tracer"), ("-c", AS_ON_3_11)], ids=["own", "3.11's"])
def test_custom_operators_and_subclasses_are_still_followed(project, tmp_path, start):
    link_libraries(tmp_path)
    (subject := tmp_path / "subject.py").write_text(SUBJECT)
    (tmp_path / "job.json").write_text(dumps(TracerJob({str(subject): [[1, 100]]}, str(tmp_path / "trace"))))
    python = (interpreter(project.pin(), Index()), "-E", "-X", f"pycache_prefix={cache.bytecode()}")
    printed = run(*python, *start, "job.json", "-m", "subject", folder=tmp_path).out
    assert printed.split() == [f"{subject}:13"]
    trace = read_trace(SimpleNamespace(scratch=tmp_path, in_source=str))[str(subject)]
    marked = {number for number, line in enumerate(SUBJECT.splitlines(), 1) if line.endswith("# Runs.")}
    assert marked <= {position.line for position in trace.positions}
