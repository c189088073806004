"""The result of a count."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["sync", "pageable", "overwritten", "unawaited", "unknown"]


class UnknownOperationError(RuntimeError):
    """The simulated device met an operation that its table does not cover, so there is no count."""

    def __init__(self, message: str, operations: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.operations = tuple(dict.fromkeys(operations))


class Place(NamedTuple):
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Site:
    file: str
    line: int
    function: str
    op: str
    count: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line} in {self.function}: {self.count} x {self.op}"


class SyncLog:
    def __init__(self, device: str, torch_version: str) -> None:
        self.device = device
        """The back end: "simulated" or "cuda"."""
        self.torch = torch_version
        self.operations: list[str] = []
        """The name of each kernel and copy, in order. Only the simulated device fills it."""
        self._events: defaultdict[Kind, Counter[tuple[Place, str]]] = defaultdict(Counter)

    def add(self, kind: Kind, place: Place, op: str, count: int) -> None:
        self._events[kind][place, op] += count

    def _sites(self, kind: Kind) -> list[Site]:
        return [Site(*place, op, count) for (place, op), count in self._events[kind].items()]

    def require_known(self) -> None:
        if unknown := self._sites("unknown"):
            raise UnknownOperationError(
                f"Cannot count on the simulated device (torch {self.torch}): there is no rule for\n"
                + "".join(f"  {site}\n" for site in unknown)
                + "Count on a GPU, or say what the operation costs with Device.declare() or Device.kernel().",
                (site.op for site in unknown),
            )

    @property
    def sites(self) -> list[Site]:
        """Where the host waited for the device, in order of first occurrence."""
        self.require_known()
        return self._sites("sync")

    @property
    def count(self) -> int:
        return sum(site.count for site in self.sites)

    @property
    def pageable(self) -> list[Site]:
        """Non-blocking copies from or to memory that is not pinned, or not dense.

        They can stall, but are not in `count`. CUDA copies a pinned tensor with gaps, such as a slice of
        columns, through a pageable buffer.
        """
        return self._sites("pageable")

    @property
    def overwritten(self) -> list[Site]:
        """Non-blocking uploads whose pinned source changed before a wait had covered them: a race on a GPU.

        Only the simulated device finds these.
        """
        return self._sites("overwritten")

    @property
    def unawaited(self) -> list[Site]:
        """Reads of a non-blocking download before any wait for it: on a GPU they may see stale values.

        Only the simulated device finds these, and not those made through a numpy view.
        """
        return self._sites("unawaited")

    def __repr__(self) -> str:
        total = sum(site.count for site in self._sites("sync"))
        lines = [f"{total} sync{'s' * (total != 1)} ({self.device}, torch {self.torch})"]
        lines += [f"  {site}" for site in self._sites("sync")]
        others: tuple[Kind, ...] = ("pageable", "overwritten", "unawaited", "unknown")
        return "\n".join(lines + [f"  {kind}: {site}" for kind in others for site in self._sites(kind)])
