"""A front end with made-up rates. The family `text` takes no pictures."""

import vllm

from modelcheck.jobs.worker import serve
from modelcheck.wire.messages import LoadMachine, LoadSample


class Bench:
    def describe(self):
        return LoadMachine("none", 2, ("tiny", "text"))

    def open(self, model, options):
        return not model.endswith(":text")

    def run(self, clients, seconds):
        return LoadSample(clients * (30 if "patchset" in vllm.__version__ else 10), 5)


serve(Bench)
