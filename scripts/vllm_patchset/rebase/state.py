"""A rebase's progress. It is kept on disk while a person resolves a conflict."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import BadInput
from vllm_patchset.system.storage import write_whole

Status = Literal["clean", "reformatted", "upstreamed", "conflict"]
_FORMAT = 1


@dataclass
class Outcome:
    name: str
    status: Status
    detail: str = ""
    settled: Literal["resolved", "skipped"] | None = None
    """What a person did about a conflict."""


@dataclass
class State:
    source: str
    onto: str
    checkout: str
    head: str
    """The last patch that was carried."""
    new_pin: str | None
    """The text of the `pin.toml` to write at the end, if one is to be written."""
    keep_going: bool = False
    without: list[str] = field(default_factory=list)
    """Patches that are known to be no longer needed. They are dropped as `upstreamed`."""
    patches: list[Outcome] = field(default_factory=list)
    stopped: bool = False
    dropped: list[str] = field(default_factory=list)
    """What upstream already has of the patch at which it stopped."""
    has_own_work: bool = False
    """Whether the commits hold a person's work, which the old pin lacks."""
    laid_out: str | None = None
    """The tree of the files as they were handed over at the conflict."""
    is_carried: bool = False
    """Whether the checkout has every patch, and only the pin is left to write."""
    unexported: str = ""
    """A mark of the work in the old pin's checkout that the person chose to leave behind."""
    written: str | None = None
    """The new pin's folder, once it exists."""

    @property
    def conflicts(self) -> list[Outcome]:
        return [patch for patch in self.patches if patch.status == "conflict" and not patch.settled]

    def as_json(self) -> dict[str, Any]:
        patches = list(map(asdict, self.patches))
        return {
            "from": self.source,
            "onto": self.onto,
            "checkout": self.checkout,
            "pin": self.written,
            "patches": patches,
        }


def state_path(project: Project) -> Path:
    return project.work / "rebase.json"


def save(project: Project, state: State) -> None:
    write_whole(state_path(project), json.dumps({"format": _FORMAT, **asdict(state)}, indent=2).encode())


def load(project: Project) -> State:
    path = state_path(project)
    if not path.exists():
        raise BadInput("No rebase is in progress. Start one with `vllm-patchset rebase --onto TARGET`.")
    try:
        data = json.loads(path.read_bytes())
        del data["format"]
        data["checkout"] = str(project.work / Path(data["checkout"]).name)  # The project may have been moved.
        return State(**data | {"patches": [Outcome(**patch) for patch in data["patches"]]})
    except (ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{path} is damaged ({error}). Remove it and start the rebase again.") from None
