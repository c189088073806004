"""Judging what the simulation and a GPU did in the same cases. It needs no torch."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

NO_RULE = "no rule for "


@dataclass(frozen=True)
class Trial:
    statement: str
    mode: str
    simulated: int | str
    """The syncs, or why there is no count."""
    cuda: int | str
    waited: bool | None = None
    """Whether the host waited for the GPU's earlier work. None where a copy from pageable memory may do either."""

    @property
    def is_counted(self) -> bool:
        return isinstance(self.simulated, int) and isinstance(self.cuda, int)

    @property
    def agrees(self) -> bool:
        """A case that raises confirms nothing, even if it raises on both."""
        return self.is_counted and self.simulated == self.cuda and self.waited in (None, bool(self.simulated))

    def __str__(self) -> str:
        waited = {True: ", and the host waited", False: ", and the host did not wait", None: ""}[self.waited]
        return f"{self.statement}\n    {self.mode} mode: simulated {self.simulated}, cuda {self.cuda}{waited}"


@dataclass(frozen=True)
class Calibration:
    torch: str
    gpu: str
    rows: Sequence[Trial]
    samples: Sequence[Trial]
    """Of torch's operator database."""

    @property
    def compared(self) -> list[Trial]:
        """The table claims to count every row, but not every operator: where it raises, it gives no wrong count."""
        return [trial for trial in self.samples if trial.is_counted]

    @property
    def disagreements(self) -> list[Trial]:
        return [trial for trial in (*self.rows, *self.compared) if not trial.agrees]

    @property
    def holds(self) -> bool:
        return bool(self.rows and self.compared) and not self.disagreements

    def as_json(self) -> dict[str, Any]:
        return {
            "torch": self.torch,
            "gpu": self.gpu,
            "rows": len(self.rows),
            "samples": len(self.samples),
            "compared": len(self.compared),
            "disagreements": [asdict(trial) for trial in self.disagreements],
            "not_compared": [asdict(trial) for trial in self.samples if not trial.is_counted],
        }

    def __str__(self) -> str:
        rows, samples = (sum(trial.agrees for trial in each) for each in (self.rows, self.samples))
        without_rule = sum(str(trial.simulated).startswith(NO_RULE) for trial in self.samples)
        raising = len(self.samples) - len(self.compared) - without_rule
        return "\n".join(
            [
                *map(str, self.disagreements),
                f"{rows} of {len(self.rows)} rows agree ({self.gpu}, torch {self.torch})",
                f"{samples} of {len(self.compared)} samples of torch's operators agree. Not compared: "
                f"{without_rule} that have no rule, and {raising} that raise",
            ]
        )
