"""Which servers are compared, and which of them are up at the same time."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from modelcheck.wire.bench_messages import Card, FullSize
from vllm_patchset.bench.datasets import API_SERVERS, ENCODER_GRAPHS, RUST
from vllm_patchset.bench.machine import GIB
from vllm_patchset.runner.core import STOCK, Runner

_KV_CACHE_BYTES = 6 * GIB
_WORKING_BYTES = 7 * GIB
"""An allowance for a server's CUDA context, activations and graphs."""
_HOST_BYTES = 10 * GIB
"""The same for its processes and their caches of media."""
# Given the KV cache's size, vLLM does not measure memory, which the other servers would disturb. It still refuses to
# start unless the share that it may use is free.
SHARING = (f"--kv-cache-memory-bytes={_KV_CACHE_BYTES}", "--gpu-memory-utilization=0.05")


@dataclass(frozen=True)
class Contender:
    name: str
    build: str
    args: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    front_ends: int = 1
    is_optional: bool = False
    """Whether the comparison goes on without it."""


@dataclass(frozen=True)
class Sitting:
    """Servers that are up together, and take turns. A round's number decides its requests."""

    contenders: tuple[Contender, ...]
    rounds: tuple[int, ...]


def pair(against: str) -> tuple[Contender, Contender]:
    return Contender(STOCK, STOCK), Contender("stock again" if against == STOCK else against, against)


def _has_encoder_graphs(package: Path) -> bool:
    return any(b"cudagraph_mm_encoder" in file.read_bytes() for file in package.glob("config/compilation.py"))


def baselines(runner: Runner, names: Sequence[str], cores: int) -> tuple[list[Contender], list[str]]:
    """Stock with each of these options on, and a sentence for each that cannot be had."""
    package, count = runner.folders[STOCK] / "vllm", min(4, max(2, cores // 4))
    graphs = ('--compilation-config={"cudagraph_mm_encoder": true}',)
    known = {
        ENCODER_GRAPHS: Contender("stock with encoder graphs", STOCK, graphs, is_optional=True),
        API_SERVERS: Contender(
            f"stock with {count} API servers", STOCK, (f"--api-server-count={count}",), {}, count, is_optional=True
        ),
        RUST: Contender("stock with the Rust front end", STOCK, (), {"VLLM_USE_RUST_FRONTEND": "1"}, is_optional=True),
    }
    obstacles = {}
    if not runner.is_native:
        obstacles[ENCODER_GRAPHS] = "they need a GPU and vLLM's compiled kernels"
    if not _has_encoder_graphs(package):
        obstacles[ENCODER_GRAPHS] = "this release has none"
    if not (package / "vllm-rs").exists():
        obstacles[RUST] = "this build has none"
    return (
        [known[name] for name in names if name not in obstacles],
        [f"{known[name].name}: {obstacles[name]}" for name in names if name in obstacles],
    )


def free_host_bytes() -> int:
    """A container's limit counts too."""
    available = re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    limit = file.read_text().strip() if (file := Path("/sys/fs/cgroup/memory.max")).exists() else ""
    return min([1024 * int(available[0]), *([int(limit)] if limit.isdigit() else [])])


def room(card: Card | None, full_size: FullSize | None, host_bytes: int) -> int:
    """How many servers can be up at once. What another model needs of a GPU is not known, so it gets all."""
    if card is None:
        return 2
    if full_size is None:
        return 1
    each = 2 * full_size.parameters + _KV_CACHE_BYTES + _WORKING_BYTES
    return max(1, min(card.free_bytes // each, host_bytes // _HOST_BYTES))


def sittings(contenders: Sequence[Contender], at_once: int, rounds: int) -> list[Sitting]:
    """All are compared with the second, so it stays up and runs beside each, and shares any drift of the machine.

    With room for only one, the first two start anew for each round, and the others come between those rounds.
    """
    first, second, *others = contenders
    every = tuple(range(1, rounds + 1))
    if at_once == 1:
        alternating = [Sitting((each,), (number,)) for number in every for each in (first, second)]
        return [*alternating[:2], *(Sitting((each,), every) for each in others), *alternating[2:]]
    found = [Sitting((first, second, *others[: at_once - 2]), every)]
    for at in range(at_once - 2, len(others), at_once - 1):
        later = tuple(number + rounds * len(found) for number in every)
        found.append(Sitting((*others[at : at + at_once - 1], second), later))
    return found
