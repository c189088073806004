"""Which of a series' changes reach the wheel, and which rule out repacking it."""

from pathlib import PurePosixPath
from zipfile import ZipFile

from vllm_patchset.errors import BadInput
from vllm_patchset.replay import Replay
from vllm_patchset.tree import SYMLINK, File

VERSION_FILE = "vllm/_version.py"
_COMPILED = {".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hip", ".hpp", ".pyx", ".rs", ".so"}
# Anything not listed here may feed the build, so a change to it is refused rather than left out.
_NEVER_BUILT = {".buildkite", ".github", "benchmarks", "docker", "docs", "examples", "tests"}


def _is_inert(path: PurePosixPath) -> bool:
    return path.parts[0] in _NEVER_BUILT or (path.parts[0] != "vllm" and path.suffix == ".md")


def _objection(path: str, before: File | None, after: File | None, shipped: bytes | None) -> str | None:
    if PurePosixPath(path).suffix in _COMPILED or not path.startswith("vllm/"):
        return "is compiled code or steers the build"
    if path == VERSION_FILE:
        return "is written by the build"
    if after and after.mode == SYMLINK:
        return "is a symlink, which a wheel cannot hold"
    if before and shipped is None:
        return "is not in the official wheel"
    if shipped != (before and before.data):
        return "differs between the sdist and the official wheel"
    return None


def shipped_changes(series: Replay, official: ZipFile) -> dict[str, File | None]:
    """The members to replace, add or (None) remove. Changes to tests, docs and the like are left out."""
    members = set(official.namelist())
    changes, problems = {}, []
    for path, after in series.tree.changes().items():
        if _is_inert(PurePosixPath(path)):
            continue
        shipped = official.read(path) if path in members else None
        if objection := _objection(path, series.tree.original(path), after, shipped):
            patches = ", ".join(step.patch.name for step in series.steps if path in step.changes)
            problems.append(f"  {path} {objection} (changed by {patches})")
        changes[path] = after
    if problems:
        raise BadInput(
            "The series changes files that cannot be swapped into the official wheel:\n"
            + "\n".join(problems)
            + "\nThat takes a build from source, which this release cannot make. Take the change out of the series."
        )
    return changes
