"""Keeping vLLM, transformers and upstream's tests on this machine."""

import functools
import os
import sys
from typing import Any

# Left alone, vLLM posts usage statistics, probes cloud metadata and opens a socket toward a public address.
VARIABLES = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
_LOOPBACK = (None, "", "127.0.0.1", "::1", "localhost")


def refuse_other_hosts(event: str, args: tuple[Any, ...]) -> None:
    """An audit hook. It sees Python's sockets, not those that compiled code opens."""
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in _LOOPBACK:
        raise RuntimeError(f"The model tests run offline, and something tried to reach {host!r}.")


@functools.cache
def go_offline() -> None:
    """MODELCHECK_HUB is set only when the user names a model or a data set on the hub."""
    os.environ.update(VARIABLES)
    if not os.environ.get("MODELCHECK_HUB"):
        os.environ["HF_HUB_OFFLINE"] = "1"
        sys.addaudithook(refuse_other_hosts)
