"""A model with one sync that the patches remove, and a video that never runs. $FAULT breaks the start or a request."""

import os
import sys
from pathlib import Path

import vllm

from modelcheck.wire.messages import Count, Examined, ExamineJob, Finding, Measured
from modelcheck.wire.protocol import dumps, loads
from synccount import Site

job, is_patched = loads(ExamineJob, Path(sys.argv[1]).read_text()), "patchset" in vllm.__version__
fault = os.environ.get("FAULT")
if fault == ("patched start" if is_patched else "stock start"):
    sys.exit("RuntimeError: Cannot find any model weights")
sites = () if is_patched else (Site("vllm/tower.py", 7, "forward", "item", 3),)
counts, failures = {"1-image": Count(sites)}, {"1-video": "ImportError: pip install av"}
if fault == ("patched request" if is_patched else "stock request"):
    counts, failures = {}, {"1-image": "TypeError: broken"} | failures
found = tuple(Finding("1-image", site.file, site.line, "n = x.item()", ("layer",), False) for site in sites)
stand_ins = (f"{len(job.images)} pictures, dummy {job.dummy_weights}, {job.options}",)
measured = Measured("simulated", "none", "steps.", stand_ins, counts, failures=failures)
Path(sys.argv[2]).write_text(dumps(Examined(measured, found)))
