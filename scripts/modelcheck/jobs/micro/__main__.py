"""The methods that the tool calls on each build."""

import torch

from modelcheck.adapters import adapter
from modelcheck.adapters.micro_cases import OWN, Calls
from modelcheck.device import DEVICE, ON_GPU
from modelcheck.jobs.micro import costs
from modelcheck.jobs.worker import keep_freed_memory, processor_name, serve, take_one_core
from modelcheck.wire.messages import CaseName, MicroCases, PreparedCase


class Bench:
    def __init__(self) -> None:
        cases = adapter().micro_cases()
        self._cases = [(case, dtype) for case in cases for dtype in ("float32", "bfloat16")]
        self._calls: Calls = {}
        if not ON_GPU:
            take_one_core()
            keep_freed_memory()
        self._inference = torch.inference_mode()
        self._inference.__enter__()  # For the rest of the process, but not for the imports above.

    def describe(self) -> MicroCases:
        cases = tuple(CaseName(case.function, case.input, dtype) for case, dtype in self._cases)
        hardware = torch.cuda.get_device_name() if ON_GPU else processor_name()
        return MicroCases(hardware, str(torch.__version__), costs.queued_seconds(), cases)

    def prepare(self, number: int) -> PreparedCase:
        case, dtype = self._cases[number]

        def calls_on(device: str) -> Calls:
            return case.prepare(torch.device(device), getattr(torch, dtype))

        self._calls = calls_on(DEVICE)
        for call in self._calls.values():  # Warm up.
            call()
        own = self._calls[OWN]
        found = costs.on_gpu(own) if ON_GPU else costs.on_cpu(own, lambda: calls_on("cuda")[OWN])
        return PreparedCase(found, tuple(name for name in self._calls if name != OWN))

    def time(self, name: str, times: int) -> float:
        return costs.seconds(self._calls[name], times)


if __name__ == "__main__":
    serve(Bench)
