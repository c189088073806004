"""Two cases with made-up times. It notes in $TURNS who was timed, and with $FAULT the patched side breaks."""

import json
import os
import sys
from pathlib import Path

import vllm

from modelcheck.wire.messages import CaseName, Costs, MicroCases, PreparedCase
from modelcheck.wire.protocol import dumps

is_patched = "patchset" in vllm.__version__
for line in sys.stdin:
    method, *arguments = json.loads(line)
    if method == "describe":
        cases = tuple(CaseName(name, "small", "float32") for name in ("quick", "slow"))
        reply = dumps(MicroCases("none", "none", None, cases))
    elif method == "prepare":
        assert not (is_patched and os.environ.get("FAULT")), "broken case"
        seconds = [0.5, 4][arguments[0]] if is_patched else 2
        reply = dumps(PreparedCase(Costs(1 if is_patched else 9, 0, 0, None), ("floor",)))
    else:
        with Path(os.environ["TURNS"]).open("a") as turns:
            turns.write("f" if arguments[0] else "ab"[is_patched])
        reply = 0.25 if arguments[0] else seconds
    print(reply, flush=True)
