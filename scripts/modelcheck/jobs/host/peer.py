"""vLLM's Rust front end, as another implementation to time the same requests on."""

import http.client
import json
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

_HOST, _START_SECONDS = "127.0.0.1", 120


class PeerFailed(RuntimeError):
    """It does not exist in this build, does not start on this model, or refuses this request."""


class RustFrontEnd:
    """`vllm-rs render`, asked to leave the tensors out of its reply. So it pays for no serialisation or staging."""

    def __init__(self, package: Path, model: str, dtype: str, log: Path) -> None:
        if not (program := package / "vllm-rs").exists():
            raise PeerFailed("this build has no Rust front end")
        with socket.create_server((_HOST, 0)) as probe:
            self._port = probe.getsockname()[1]
        command = [str(program), "render", model, f"--host={_HOST}", f"--port={self._port}", f"--dtype={dtype}"]
        with log.open("wb") as stream:
            try:
                self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream)
            except OSError as error:
                raise PeerFailed(f"it does not start: {error}") from None
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_up():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.close()
                last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
                raise PeerFailed(f"it does not start: {last_line.replace(model, '').partition(';')[0].strip()[-200:]}")
            time.sleep(0.05)

    def _is_up(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((_HOST, self._port)) == 0

    def _cpu_seconds(self) -> float:
        return time.clock_gettime(~self._process.pid << 3 | 2)  # What clock_getcpuclockid(3) gives on Linux.

    def seconds(self, messages: list[dict[str, Any]]) -> float:
        """The CPU time of all its threads."""
        body = json.dumps({"messages": messages, "return_mm_kwargs": False, "max_tokens": 1})
        connection, start = http.client.HTTPConnection(_HOST, self._port, timeout=600), self._cpu_seconds()
        try:
            connection.request("POST", "/v1/chat/completions/render", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        except (OSError, http.client.HTTPException) as error:
            raise PeerFailed(f"it broke off: {error}") from None
        finally:
            connection.close()
        if response.status != 200:
            raise PeerFailed(f"it answers {response.status}: {text[:200]}")
        return self._cpu_seconds() - start

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
