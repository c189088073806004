"""A pin's series applied to upstream, in memory."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vllm_patchset.index.client import Index
from vllm_patchset.series.choice import chosen_patches, unmet_prerequisites
from vllm_patchset.series.dependence import in_the_way, lacking
from vllm_patchset.series.folder import read_member, read_names, unlisted
from vllm_patchset.series.patchfile.apply import apply_patch
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.git import Repository
from vllm_patchset.system.tree import Changes, Tree
from vllm_patchset.upstream.pin import Pin
from vllm_patchset.upstream.source import UPSTREAM_REF, upstream_repository


@dataclass(frozen=True)
class Step:
    patch: Patch
    changes: Changes


@dataclass(frozen=True)
class Replay:
    pin: Pin
    upstream: Repository
    steps: tuple[Step, ...]
    tree: Tree
    """Upstream with every patch applied."""

    def start(self, length: int) -> "Replay":
        """The same with only the first `length` patches."""
        tree = Tree(self.upstream, UPSTREAM_REF)
        for step in self.steps[:length]:
            tree.update(step.changes)
        return Replay(self.pin, self.upstream, self.steps[:length], tree)


def _absent(pin: Pin, present: Sequence[Patch]) -> list[Patch]:
    """The folder's other patches, listed or not."""
    found, names = [], {patch.name for patch in present}
    for path in (*(pin.folder / name for name in read_names(pin.folder)), *unlisted(pin.folder)):
        with suppress(BadInput):
            found += [] if path.name in names else [read_member(path)]
    return found


def why_not(pin: Pin, patches: Sequence[Patch], position: int, upstream: Tree) -> str | None:
    """For a patch that does not apply, the others that are the cause, and the remedy."""
    patch, earlier = patches[position], patches[:position]
    if names := lacking(patch, earlier, _absent(pin, [*earlier, patch]), upstream):
        remedy = "Keep that, or leave out both" if pin.left_out & {*names} else "List that before it in `series`"
        return f"{patch.name} needs {', '.join(names)}. {remedy}; `Requires: {Path(names[-1]).stem}` in it says so."
    if names := in_the_way(patch, earlier, upstream):
        return f"{', '.join(names)} is in the way of {patch.name}. Take one out, or make the later again on the other."
    return None


def _applied(pin: Pin, patches: list[Patch], upstream: Repository) -> Replay:
    if unmet := list(unmet_prerequisites(patches)):
        raise BadInput("\n".join(unmet))
    stock, steps = Tree(upstream, UPSTREAM_REF), list[Step]()
    tree = stock.copy()
    for patch in patches:
        try:
            steps.append(Step(patch, apply_patch(patch, tree)))
        except CheckFailed as error:
            remedy = why_not(pin, patches, len(steps), stock) or (
                f"Make the patch again on top of vLLM {pin.version} and the patches before it, "
                f"or take it out of {pin.folder / 'series'}."
            )
            raise CheckFailed(f"{error}\nNothing was changed. {remedy}") from None
    return Replay(pin, upstream, tuple(steps), tree)


def replay_on(pin: Pin, upstream: Repository) -> Replay:
    """The series on another copy of upstream than the pinned one."""
    return _applied(pin, chosen_patches(pin), upstream)


def replay(pin: Pin, index: Index) -> Replay:
    return _applied(pin, chosen_patches(pin), upstream_repository(pin, index))
