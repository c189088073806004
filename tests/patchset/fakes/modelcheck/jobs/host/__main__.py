"""One model with made-up times. The patched side refuses what $FAULT names, and stock the long input."""

import os
import time

import vllm

from modelcheck.jobs.worker import serve
from modelcheck.wire.messages import HOST_STAGES, HostInput, HostModel, HostModels, HostSample

is_patched = "patchset" in vllm.__version__


class Bench:
    def describe(self):
        if os.environ.get("STALLS"):
            time.sleep(30)
        return HostModels("none", None, "none", ("real-size:tiny",), ("tiny", "small"))

    def open(self, model, options, with_peer):
        refusal = "no such processor" if is_patched and os.environ.get("FAULT") == model else None
        return HostModel(options["dtype"], ("small JPEG", "large JPEG", "long MP4"), None, refusal=refusal)

    def prepare(self, name):
        refused = name == (os.environ.get("FAULT") if is_patched else "long MP4")
        return HostInput(300, "too long" if refused else None, "it answers 400" if "large" in name else None)

    def run(self):
        stages = dict.fromkeys(HOST_STAGES, 0.0) | {"decode": 1.0, "processor": 1.0 if is_patched else 7.0}
        return HostSample(stages, 300 if is_patched else 1200, 0 if is_patched else 1200, None)

    def time_floor(self):
        return 1.0

    def time_peer(self):
        return 4.0

    def peak_bytes(self, is_floor):
        return 5 if is_floor else 10


serve(Bench)
