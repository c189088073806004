"""One contender's running server."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from vllm_patchset.bench.models import Model
from vllm_patchset.bench.servers import HOST, died, free_port, is_healthy, vllm_command, wait_for
from vllm_patchset.bench.suite.client import Traffic
from vllm_patchset.bench.suite.lineup import Contender
from vllm_patchset.bench.suite.workloads import MODEL
from vllm_patchset.runner.core import Runner
from vllm_patchset.system.processes import Child


@dataclass(frozen=True)
class Server:
    """Its methods raise `CheckFailed` if it dies or hangs."""

    runner: Runner
    contender: Contender
    child: Child
    port: int

    def wait_until_up(self) -> None:
        wait_for(self.runner, self.contender.name, self.child, self.child, "as it started", self._is_healthy)

    def _is_healthy(self) -> bool:
        return is_healthy(self.port)

    def send(self, bodies: Sequence[bytes], clients: int | None = 1, arrivals: Sequence[float] = ()) -> Traffic:
        traffic = Traffic(self.port, bodies, arrivals or [0] * len(bodies), clients)
        wait_for(self.runner, self.contender.name, self.child, self.child, "under load", traffic.is_over)
        if not self._is_healthy():
            raise died(self.contender.name, self.child, "under load")
        return traffic


@contextmanager
def starting(model: Model, contender: Contender, args: Sequence[str]) -> Iterator[Server]:
    """`args` come last, and win. Each contender compiles into a cache of its own, which its next start finds."""
    label, port = contender.name.replace(" ", "-"), free_port()
    cache = model.runner.scratch / "compiled" / label
    runner = model.runner.with_variables({"VLLM_CACHE_ROOT": os.fspath(cache), **contender.variables})
    command = [*vllm_command(runner), "serve", model.path, *model.server_args, *contender.args, *args]
    command += [f"--served-model-name={MODEL}", f"--host={HOST}", f"--port={port}"]
    name = "server" if label == contender.build else f"server-{label}"
    with runner.start(name, contender.build, command) as child:
        try:
            yield Server(runner, contender, child, port)
        finally:
            child.ask_to_stop()
