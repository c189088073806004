"""Two questions. The patched build misbehaves as $FAULT says."""

import os
import sys
from pathlib import Path

import vllm

from modelcheck.wire.bench_messages import AccuracyJob, ScoredAnswer, Scores
from modelcheck.wire.protocol import dumps, loads

job = loads(AccuracyJob, Path(sys.argv[1]).read_text())
fault = os.environ.get("FAULT") if "patchset" in vllm.__version__ else None
assert fault != "dies", "out of memory"
assert job.task != "unknown", "no such task"
is_right = fault != "drifts"
answers = (
    ScoredAnswer("art", 0, "Who?", "A", "A", {"acc": 1.0}),
    ScoredAnswer("art", 1, "When?", "B", "Well, " * 99 + ("B" if is_right else "C"), {"acc": float(is_right)}),
)
scores = {job.task: {"acc": (1 + is_right) / 2}}
Path(sys.argv[2]).write_text(dumps(Scores("0.4", scores, answers[: 1 if fault == "skips" else 2])))
