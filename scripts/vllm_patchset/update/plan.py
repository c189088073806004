"""What an update will write. Nothing is written until all of it is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from vllm_patchset.series.origin import Snapshot, recorded
from vllm_patchset.system.files import read_text, read_utf8
from vllm_patchset.system.tree import File


@dataclass
class Plan:
    root: Path
    base: Snapshot
    """The tool's files as the repository took them."""
    new: Mapping[str, File]
    """The installed tool's."""
    replacing: Sequence[str] = ()
    """Globs for the patches and files whose edits the team gives up."""
    writes: dict[str, bytes | None] = field(default_factory=dict)
    changes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    offers: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    matched: set[str] = field(default_factory=set)
    """The globs from the command line that have named something."""

    def theirs(self, path: str) -> bytes | None:
        """The team's file."""
        return read_utf8(self.root / path) if (self.root / path).is_file() else None

    def planned_text(self, path: str) -> str:
        """What the file will hold, as far as that is known by now."""
        return data.decode() if (data := self.writes.get(path)) else read_text(self.root / path)

    def is_unedited(self, path: str) -> bool:
        return (data := self.theirs(path)) is not None and recorded(path, data) == self.base.get(path)

    def is_revised(self, path: str) -> bool:
        """Whether the tool has changed, added or dropped the file since."""
        return (recorded(path, self.new[path].data) if path in self.new else None) != self.base.get(path)

    def is_named(self, path: str, globs: Sequence[str]) -> bool:
        """By its path, or a patch also by its name, with or without `.patch`."""
        names = (path, Path(path).name, Path(path).stem) if path.endswith(".patch") else (path,)
        self.matched |= (found := {glob for glob in globs if any(fnmatchcase(name, glob) for name in names)})
        return bool(found)

    def write(self, path: str, data: bytes | None, how: str = "updated") -> None:
        if data != (old := self.theirs(path)):
            self.writes[path] = data
            self.changes.append(f"{'removed' if data is None else 'added' if old is None else how}: {path}")

    def conflict(self, path: str, why: str, remedy: str = "") -> None:
        remedy = remedy or f"To give up your edits, pass `--replace {path}`."
        self.conflicts.append(f"{path}: {why}. {remedy}")
