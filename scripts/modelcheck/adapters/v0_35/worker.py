"""vLLM's GPU worker, without measuring memory or warming kernels up. It also serves on a real GPU."""

from vllm.config import set_current_vllm_config
from vllm.v1.worker.gpu_worker import Worker
from vllm.v1.worker.worker_base import CompilationTimes

from modelcheck.adapters.common import kv_cache_bytes
from modelcheck.device import hold_open


class SimulatedWorker(Worker):
    def init_device(self) -> None:
        hold_open()
        super().init_device()

    def determine_available_memory(self) -> int:
        with set_current_vllm_config(self.vllm_config):
            self.model_runner.profile_run()
        return kv_cache_bytes(self)

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(language_model=0.0, encoder=0.0)

    def shutdown(self) -> None:
        """Called at exit, when the simulated device has closed and there is nothing to free."""
