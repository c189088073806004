"""How large a patch may be. It is held in memory, where each line costs far more than its bytes."""

from collections.abc import Iterable
from dataclasses import dataclass

from vllm_patchset.system.errors import TooLarge

MAX_BYTES, MAX_LINES, MAX_DIFFS = 50_000_000, 1_000_000, 20_000


@dataclass(frozen=True)
class Size:
    bytes: int = 0
    """With what binary diffs unpack to."""
    lines: int = 0
    diffs: int = 0

    @classmethod
    def total(cls, sizes: Iterable["Size"]) -> "Size":
        every = list(sizes)
        return cls(
            sum(each.bytes for each in every), sum(each.lines for each in every), sum(each.diffs for each in every)
        )

    def require_allowed(self, what: object) -> None:
        if self.bytes > MAX_BYTES or self.lines > MAX_LINES or self.diffs > MAX_DIFFS:
            raise TooLarge(
                f"{what} is too large. A patch, and a whole series too, may have {MAX_BYTES / 1e6:.0f} MB, "
                f"{MAX_LINES:,} lines and the diffs of {MAX_DIFFS:,} files. Ship large data in a package of its own."
            )
