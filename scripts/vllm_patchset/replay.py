"""A pin's series applied to upstream, in memory."""

from dataclasses import dataclass

from vllm_patchset.errors import CheckFailed
from vllm_patchset.git import Repository
from vllm_patchset.index import Index
from vllm_patchset.patchfile.apply import apply_patch
from vllm_patchset.patchfile.reader import Patch
from vllm_patchset.pin import Pin
from vllm_patchset.series import read_series
from vllm_patchset.tree import Changes, Tree
from vllm_patchset.upstream import UPSTREAM_REF, upstream_repository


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


def replay(pin: Pin, index: Index) -> Replay:
    patches = read_series(pin.folder)
    upstream = upstream_repository(pin, index)
    tree = Tree(upstream, UPSTREAM_REF)
    try:
        steps = tuple(Step(patch, apply_patch(patch, tree)) for patch in patches)
    except CheckFailed as error:
        raise CheckFailed(
            f"{error}\nNothing was changed. Make the patch again on top of vLLM {pin.version} and the patches "
            f"before it, or take it out of {pin.folder / 'series'}."
        ) from None
    return Replay(pin, upstream, steps, tree)
