"""Which of a series' changes reach the wheel, and which rule out repacking it."""

from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

from vllm_patchset.series.replay import Replay
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.tree import SYMLINK, File, Tree
from vllm_patchset.wheel.build_inputs import is_inert
from vllm_patchset.wheel.overlay.program.stamps import VERSION_FILE

_COMPILED = {".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hip", ".hpp", ".pyx", ".rs", ".so"}


def _objection(path: str, before: File | None, after: File | None, shipped: File | None) -> str | None:
    if PurePosixPath(path).suffix in _COMPILED or not path.startswith("vllm/"):
        return "is compiled code or steers the build"
    if path == VERSION_FILE:
        return "is written by the build"
    if after and after.mode == SYMLINK:
        return "is a symlink, which a wheel cannot hold"
    if before and shipped is None:
        return None if path.endswith(".md") else "is not in the official wheel"
    if (shipped and shipped.data) != (before and before.data):
        return "differs between the sdist and the official wheel"
    return None


def source_objections(tree: Tree, paths: list[str], shipped: Callable[[str], File | None]) -> dict[str, str]:
    """Those of the paths whose change in `tree` needs a build from source, each with the reason."""
    changed = (path for path in paths if tree.get(path) != tree.original(path) and not is_inert(path, tree))
    return {
        path: why for path in changed if (why := _objection(path, tree.original(path), tree.get(path), shipped(path)))
    }


def built_changes(series: Replay) -> dict[str, File | None]:
    """What the series changes, leaving out tests, docs and the like."""
    return {path: file for path, file in series.tree.changes().items() if not is_inert(path, series.tree)}


def _listed(series: Replay, path: str, objection: str) -> str:
    patches = ", ".join(step.patch.name for step in series.steps if path in step.changes)
    return f"  {path} {objection} (changed by {patches})"


def _misbuilt(path: str, wanted: File | None, found: bytes | None) -> str | None:
    if found == (wanted and wanted.data):
        return None
    if found is None:  # Sources and notes may stay out.
        return None if PurePosixPath(path).suffix in (*_COMPILED, ".md") else "is left out of the wheel"
    return "is put back by the build" if wanted is None else "is overwritten by the build"


def require_as_patched(series: Replay, read: Callable[[str], bytes | None], paths: Iterable[str]) -> None:
    """A build may copy fetched or generated files over the source's. `read` gives what it has made of a path."""
    objections = {path: _misbuilt(path, series.tree.get(path), read(path)) for path in paths}
    if problems := [_listed(series, path, objection) for path, objection in objections.items() if objection]:
        raise CheckFailed(
            "The wheel would not have the series' files:\n"
            + "\n".join(problems)
            + "\nPatch the step of vLLM's build that makes or packs such a file, or take the change out of the series."
        )


def packaged_changes(series: Replay) -> list[str]:
    return [path for path in built_changes(series) if path.startswith("vllm/")]


def swappable_changes(series: Replay, shipped: Callable[[str], File | None]) -> dict[str, File | None]:
    """The same, checked to be files that the official build ships just as the source has them."""
    changes = built_changes(series)
    objections = source_objections(series.tree, list(changes), shipped)
    if problems := [_listed(series, path, objection) for path, objection in objections.items()]:
        raise BadInput(
            "The series changes files that cannot be swapped into the official wheel:\n"
            + "\n".join(problems)
            + "\nBuild with --from-source, or take the change out of the series."
        )
    # A note that the official wheel lacks stays out.
    return {path: file for path, file in changes.items() if shipped(path) or not series.tree.original(path)}
