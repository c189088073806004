"""Telling that an offer is another revision of a patch in the series.

A merge cannot take one: it would keep whatever the new revision has taken back.
"""

from collections.abc import Iterator

from vllm_patchset.importing.draft import Draft
from vllm_patchset.importing.offer import Edits, Merge, Offer, edits_of
from vllm_patchset.series.folder import free_name, read_names
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import CheckFailed
from vllm_patchset.system.tree import Tree
from vllm_patchset.wheel.build_inputs import is_never_read

_Lines = set[tuple[str, bool, bytes]]


def _lines(edits: Edits, tree: Tree) -> _Lines:
    """Tests and docs count only if they are all there is, since an import may have left them out."""
    paths = [path for path in edits if not is_never_read(path, tree)] or edits
    return {(path, *edit) for path in paths for edit in edits[path]}


def _is_bundled(patch: Patch) -> bool:
    bundled = Project.bundled()
    return any(patch.name in read_names(bundled.patches / version) for version in bundled.versions())


def _is_surely_it(offer: Offer, patch: Patch) -> bool:
    """It is the same pull request, has a bundled patch's name, or has the same subject and the same date or name."""
    new, old = offer.message, patch.message
    request, is_request, _ = offer.source.partition(" (at ")
    if is_request and old.upstream_status.startswith(f"Backport {request} (at "):
        return True
    is_named_alike = not offer.commit and free_name(offer.stem, set()) == patch.name
    if is_named_alike and _is_bundled(patch):
        return True
    return bool(new.author) and new.subject == old.subject and (new.date == old.date or is_named_alike)


def _revised(offer: Offer, merge: Merge, draft: Draft) -> Iterator[tuple[Patch, _Lines, _Lines]]:
    offered = _lines(merge.edits, draft.tree)
    for patch in (step.patch for step in draft.series.steps):
        is_sure = _is_surely_it(offer, patch)
        is_alike = offer.message.subject == patch.subject or free_name(offer.stem, set()) == patch.name
        is_same_commit = offer.commit and offer.source in patch.message.body
        if (is_sure or is_alike) and not is_same_commit:
            own = _lines(edits_of(patch), draft.tree)
            # A follow-up may have its predecessor's name, but does not make one of its changes again.
            if is_sure or any(line.strip(b" \t()[]{},:") for _, _, line in own & offered):
                yield patch, own, offered


def require_no_revision(offer: Offer, merge: Merge, draft: Draft) -> None:
    """One that only adds to the series' revision is let through, with a warning."""
    for patch, own, offered in _revised(offer, merge, draft):
        is_clean = not merge.picked.conflicts
        if is_clean and not merge.picked.changes and own <= offered:
            return
        if not is_clean and own == offered:  # It is the same change, and only its place is in doubt.
            return
        finding = f"{offer.title}: this is another revision of {patch.name}, which the series has"
        if _is_bundled(patch):
            remedy = "It came with the tool: upgrade that, and `vllm-patchset update` takes its newest revision."
        elif is_clean and own < offered:
            draft.job.warnings.append(f"{finding}. What it adds to that becomes a patch of its own.")
            continue
        else:
            remedy = (
                f"To replace it, take it out of {draft.pin.folder / 'series'}, remove its file, and import this again. "
                "If this is a change of its own, give it another name and subject."
            )
        paths = sorted({path for path, _, _ in own ^ offered} or merge.edits)
        raise CheckFailed(f"{finding}. They differ in {', '.join(paths)}.\nNothing was imported. {remedy}")
