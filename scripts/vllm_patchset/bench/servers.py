"""One run of `bench serve`: `vllm serve` on loopback, driven by `vllm bench serve`."""

import http.client
import json
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vllm_patchset.bench.metrics import Request, ServerRun
from vllm_patchset.runner.core import STOCK, Runner
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.processes import Child, latest_line, log_tail
from vllm_patchset.system.progress import step

HOST = "127.0.0.1"
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Workload:
    model: str
    dataset: str
    requests: int
    rate: float
    server_args: Sequence[str] = ()
    client_args: Sequence[str] = ()


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def is_healthy(port: int) -> bool:
    connection = http.client.HTTPConnection(HOST, port, timeout=10)  # It goes past any proxy.
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


def died(build: str, server: Child, when: str) -> CheckFailed:
    return CheckFailed(f"The {build} server died {when}, so there is no result.\n{log_tail(server.log)}")


def wait_for(runner: Runner, build: str, server: Child, watched: Child, when: str, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + runner.time_limit
    while not done():
        if server.process.poll() is not None:
            raise died(build, server, when)
        if time.monotonic() > deadline:
            raise runner.out_of_time(f"The run of the {build} server", watched)
        time.sleep(_POLL_SECONDS)


def _requests(text: str) -> tuple[float, tuple[Request, ...]]:
    data = json.loads(text)
    columns = (data[key] for key in ("input_lens", "output_lens", "ttfts", "itls", "errors"))
    return data["duration"], tuple(
        # The client takes a stream that breaks off before its first token for a success.
        Request(prompt, tokens, ttft, tuple(gaps), error.strip() or ("" if tokens and ttft else "no token came back"))
        for prompt, tokens, ttft, gaps, error in zip(*columns, strict=True)
    )


def vllm_command(runner: Runner) -> tuple[str, str]:
    return "-m", "vllm.entrypoints.cli.main" if runner.is_native else "modelcheck.jobs.serve"


def run_once(runner: Runner, build: str, workload: Workload, number: int, title: str) -> ServerRun:
    """Start a server, send the workload and stop the server. The client is always stock's."""
    vllm = vllm_command(runner)
    port, result = free_port(), runner.scratch / f"result-{number}.json"
    address = (f"--host={HOST}", f"--port={port}")
    serve = [*vllm, "serve", workload.model, *workload.server_args, *address]
    drive = [
        *(*vllm, "bench", "serve", "--backend=openai-chat", "--endpoint=/v1/chat/completions", "--seed=0"),
        *(f"--model={workload.model}", f"--num-prompts={workload.requests}", f"--request-rate={workload.rate}"),
        "--ready-check-timeout-sec=10",  # One request to warm the server up, which is not measured.
        "--temperature=0",  # Releases differ in their default, and both builds must write the same answers.
        *workload.client_args,
        *(*address, "--save-result", "--save-detailed", f"--result-filename={result}"),
    ]
    with runner.start(f"server-{number}", build, serve) as server:
        try:
            with step(f"{title}: starting the {build} server", lambda: latest_line(server.log)):
                wait_for(runner, build, server, server, "as it started", lambda: is_healthy(port))
            with (
                runner.start(f"client-{number}", STOCK, drive) as client,
                step(f"{title}: sending {workload.requests} requests", lambda: latest_line(client.log)),
            ):
                wait_for(runner, build, server, client, "under load", lambda: client.process.poll() is not None)
            if not is_healthy(port):
                raise died(build, server, "under load")
        finally:
            server.ask_to_stop()
    if client.process.returncode or not result.exists():
        raise CheckFailed(f"`vllm bench serve` failed on the {build} server.\n{log_tail(client.log)}")
    return ServerRun(*_requests(result.read_text()))
