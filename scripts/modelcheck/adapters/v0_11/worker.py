"""vLLM's GPU worker, without the parts that ask the driver about memory. It also serves on a real GPU."""

import torch
from vllm.v1.worker.gpu_model_runner import GPUModelRunner
from vllm.v1.worker.gpu_worker import Worker, init_worker_distributed_environment

from modelcheck.adapters.common import kv_cache_bytes
from modelcheck.device import hold_open


class SimulatedWorker(Worker):
    def init_device(self) -> None:
        hold_open()
        self.device = torch.device("cuda", 0)
        init_worker_distributed_environment(
            self.vllm_config, self.rank, self.distributed_init_method, self.local_rank, "gloo"
        )
        self.model_runner = GPUModelRunner(self.vllm_config, self.device)

    def determine_available_memory(self) -> int:
        self.model_runner.profile_run()
        return kv_cache_bytes(self)
