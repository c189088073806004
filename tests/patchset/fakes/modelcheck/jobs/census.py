"""The tiny family with its real count, one request that fails, and a family that never starts. $FAULT breaks it."""

import os
import sys
from pathlib import Path

import vllm

from modelcheck.jobs import counting
from modelcheck.scenarios import SCENARIOS
from modelcheck.wire.messages import Census, CensusJob, CensusRow, Examined, Excuse, Finding, Measured
from modelcheck.wire.names import matches
from modelcheck.wire.protocol import dumps, loads

count = counting.count(SCENARIOS[0])
measured = Measured("simulated", "none", "steps.", ("all",), {"1-image": count}, failures={"2-images": "KeyError: 2"})
found = tuple(Finding("1-image", site.file, site.line, "x.tolist()", (), False) for site in count.sites)
rows = {
    "tiny": CensusRow("TinyModel", Examined(measured, found, (Excuse("1-image", "vllm/model.py", 1, 0),))),
    "huge": CensusRow("HugeModel", None, "ImportError: timm"),
}
if os.environ.get("FAULT") and "patchset" in vllm.__version__:
    rows["tiny"] = CensusRow("TinyModel", None, "TypeError: broken")
globs = loads(CensusJob, Path(sys.argv[1]).read_text()).families
Path(sys.argv[2]).write_text(dumps(Census({name: row for name, row in rows.items() if matches(name, globs)})))
