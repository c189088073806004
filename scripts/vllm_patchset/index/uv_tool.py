"""The one place that runs uv, on the user's index."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from vllm_patchset.index.client import Index
from vllm_patchset.index.settings import Network
from vllm_patchset.system import cache
from vllm_patchset.system.errors import MachineError
from vllm_patchset.system.redaction import redact

OLDEST_PYTHON = "3.11"
# Of the user's uv settings these two stay out: they would change what is resolved or where it goes.
_IGNORED = ("UV_PYTHON", "UV_SYSTEM_PYTHON")


def uv_binary() -> str:
    import uv  # Imported here, so that a run from a plain tree needs no uv.

    return uv.find_uv_bin()


def _run(args: Sequence[str | Path], stdin: str, variables: Mapping[str, str], files: Sequence[int] = ()) -> str:
    variables = {name: value for name, value in variables.items() if name not in _IGNORED}
    command = [uv_binary(), "--quiet", "--color=never", *args]
    # Run in the cache, so that no project around the working folder configures more of uv than its network.
    done = subprocess.run(
        command, cwd=cache.path(""), env=variables, pass_fds=files, input=stdin, capture_output=True, text=True
    )
    if done.returncode:
        raise MachineError(f"uv {args[0]} {args[1]} failed:\n{redact(done.stderr.strip())}")
    return done.stdout


def _advice(complaint: str, network: Network) -> Iterator[str]:
    """uv knows the settings only as they were handed to it, so it cannot name the user's."""
    from vllm_patchset.index.certificates import rejected_advice, untrusted_advice

    if "invalid peer certificate" in complaint:
        yield untrusted_advice(network)
    elif "received fatal alert" in complaint:
        yield rejected_advice(network)
    yield network.describe()
    yield from (f"The proxy is {proxy}." for proxy in dict.fromkeys(network.proxies.values()))


def _run_on(index: Index, network: Network, args: Sequence[str | Path], stdin: str, *, prefer_main: bool) -> str:
    from vllm_patchset.index.uv_handover import handed_over  # Imported here, because a warm cache needs none of it.

    # A mirror may be silent for minutes while it fetches one of torch's CUDA libraries.
    timeout = index.timeout() if os.environ.get("VLLM_PATCHSET_TIMEOUT") else 300
    with handed_over(network, prefer_main=prefer_main) as (variables, files):
        try:
            return _run(args, stdin, {"UV_HTTP_TIMEOUT": f"{timeout:.0f}"} | variables, files)
        except MachineError as error:
            raise MachineError("\n".join([str(error), *_advice(str(error), network)])) from None


def _exactly(requirements: str) -> str:
    """`torch==2.8.0` would also match an extra index's 2.8.0+cpu, and `===` does not."""
    return re.sub(r"(?m)^([\w.-]+ *)==(?= *[\w.!]+(?:[\s;]|$))", r"\1===", requirements)


def _install_by_hash(index: Index, args: Sequence[str | Path], stdin: str) -> str:
    """The hashes decide, so any order is safe. A lock may have been made with the extra indexes or without them."""
    network = index.reachable(by_hash=True)
    try:
        return _run_on(index, network, args, stdin, prefer_main=True)
    except MachineError as error:
        if not (network.beside_main and re.search("Hash mismatch|No solution found", str(error))):
            raise
    return _run_on(index, network, args, _exactly(stdin), prefer_main=False)


def _choose(index: Index, args: Sequence[str | Path], stdin: str) -> str:
    network = index.reachable(by_hash=False)
    if not network.beside_main or network.chosen_strategy:
        return _run_on(index, network, args, stdin, prefer_main=False)
    from vllm_patchset.index.precedence import require_first_index

    if args[1] == "install" and stdin:
        options = (word for word in map(str, args) if word.startswith(("--python=", "--only-binary=")))
        stdin = _exactly(_choose(index, ("pip", "compile", "-", *options), _exactly(stdin)))
    printed = _run_on(index, network, args, stdin, prefer_main=False)
    require_first_index(network, index.timeout(), printed)
    return printed


def run_uv(index: Index, *args: str | Path, stdin: str = "") -> str:
    if "--offline" in args:
        return _run(args, stdin, os.environ)
    if args[0] == "venv":
        return _run_on(index, index.network, args, stdin, prefer_main=True)
    return (_install_by_hash if "--require-hashes" in args else _choose)(index, args, stdin)
