"""Sending chat requests to a server on loopback. Replies are only stamped as they come, and parsed afterwards."""

import http.client
import itertools
import json
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from vllm_patchset.bench.metrics import Request
from vllm_patchset.bench.servers import HOST

_DATA, _DONE = b"data:", b"[DONE]"
_ERROR_LENGTH = 300
_PATIENCE_SECONDS = 1


@dataclass
class Reply:
    status: int | None = None
    lines: list[tuple[float, bytes]] = field(default_factory=list)
    """Each with the seconds since the request began to be sent."""
    broke_off: str = ""

    def chunks(self) -> list[tuple[float, dict[str, Any]]]:
        """Raises `ValueError` with the cause unless the answer came whole."""
        if self.broke_off:
            raise ValueError(self.broke_off)
        if self.status != http.HTTPStatus.OK:
            raise ValueError(f"{self.status}: {b''.join(line for _, line in self.lines).decode(errors='replace')}")
        events = [(at, line.removeprefix(_DATA).strip()) for at, line in self.lines if line.startswith(_DATA)]
        chunks = [(at, json.loads(data)) for at, data in events if data != _DONE]
        for _, chunk in chunks:
            if "error" in chunk:
                raise ValueError(json.dumps(chunk["error"]))
        if not (chunks and events[-1][1] == _DONE and chunks[-1][1].get("usage")):
            raise ValueError("the answer broke off")
        return chunks

    def as_request(self) -> Request:
        try:
            chunks = self.chunks()
        except ValueError as error:
            return Request(0, 0, 0, (), " ".join(str(error).split())[:_ERROR_LENGTH])
        times, usage = [at for at, chunk in chunks if any(map(_has_tokens, chunk["choices"]))], chunks[-1][1]["usage"]
        if not (times and usage["completion_tokens"]):
            return Request(0, 0, 0, (), "no token came back")
        gaps = tuple(later - earlier for earlier, later in itertools.pairwise(times))
        return Request(usage["prompt_tokens"], usage["completion_tokens"], times[0], gaps)


def _has_tokens(choice: dict[str, Any]) -> bool:
    """A server may send the chunk that only names the role before it has any token."""
    delta = choice.get("delta") or {}
    return any(value for key, value in delta.items() if key != "role") or not delta.get("role")


def _send(port: int, body: bytes, reply: Reply) -> None:
    began = time.perf_counter()
    try:
        with closing(http.client.HTTPConnection(HOST, port)) as connection:  # It goes past any proxy.
            connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                reply.status = response.status
                for line in response:
                    reply.lines.append((time.perf_counter() - began, line))
    except (OSError, http.client.HTTPException) as error:
        reply.broke_off = f"the connection broke: {error!r}"


class Traffic:
    """Requests under way. Its threads are daemons, so that a server that hangs cannot keep the tool from ending."""

    def __init__(self, port: int, bodies: Sequence[bytes], arrivals: Sequence[float], clients: int | None) -> None:
        self.replies = [Reply() for _ in bodies]
        self.seconds = 0.0
        """From the first request to the end of the last answer."""
        self._port, self._lock = port, threading.Lock()
        self._waiting = zip(arrivals, bodies, self.replies, strict=True)
        self._threads = [threading.Thread(target=self._client, daemon=True) for _ in range(clients or len(bodies))]
        self._began = time.perf_counter()
        for thread in self._threads:
            thread.start()

    def _client(self) -> None:
        while True:
            with self._lock:
                if (taken := next(self._waiting, None)) is None:
                    return
            due, body, reply = taken
            time.sleep(max(0, self._began + due - time.perf_counter()))
            _send(self._port, body, reply)
            with self._lock:
                self.seconds = time.perf_counter() - self._began

    def is_over(self) -> bool:
        """It waits a moment for that."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        return not any(thread.is_alive() for thread in self._threads)
