"""Which other patches one depends on or collides with, found by applying it with and without them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from vllm_patchset.series.choice import with_prerequisites
from vllm_patchset.series.patchfile.apply import apply_patch
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.system.errors import PatchsetError
from vllm_patchset.system.tree import Tree


def _sharing_a_file(patch: Patch, others: Sequence[Patch]) -> list[Patch]:
    return [each for each in others if each.paths & patch.paths]


def _applies(patch: Patch, earlier: Sequence[Patch], upstream: Tree) -> bool:
    """After as many of the earlier ones as apply."""
    tree = upstream.copy()
    for each in earlier:
        with suppress(PatchsetError):
            tree.update(apply_patch(each, tree.copy()))
    with suppress(PatchsetError):
        apply_patch(patch, tree)
        return True
    return False


def _without(patch: Patch, series: Sequence[Patch]) -> list[Patch]:
    return [each for each in series if each is not patch]


def lacking(patch: Patch, earlier: Sequence[Patch], absent: Sequence[Patch], upstream: Tree) -> list[str]:
    """Those of the `absent` patches without which it does not apply."""
    near = _sharing_a_file(patch, absent)
    for first, last in ((near, []), ([], near), (absent, []), ([], absent)):
        if near and _applies(patch, series := [*first, *earlier, *last], upstream):
            return [each.name for each in near if not _applies(patch, _without(each, series), upstream)]
    return []


def in_the_way(patch: Patch, earlier: Sequence[Patch], upstream: Tree) -> list[str]:
    """Those of the `earlier` patches without which it applies."""
    return [each.name for each in _sharing_a_file(patch, earlier) if _applies(patch, _without(each, earlier), upstream)]


def undeclared(patches: Sequence[Patch], upstream: Tree) -> Iterator[tuple[Patch, str]]:
    """In a series that applies, each patch that needs more than its `Requires:` brings, with one that it needs."""
    for position, patch in enumerate(patches):
        declared, earlier = with_prerequisites([patch.name], patches), patches[:position]
        brought, others = ([each for each in earlier if (each.name in declared) == side] for side in (True, False))
        if (near := _sharing_a_file(patch, others)) and not _applies(patch, brought, upstream):
            needed = (each for each in reversed(near) if not _applies(patch, _without(each, earlier), upstream))
            yield patch, next(needed, near[-1]).name
