"""Importing a diff that was made against stock vLLM, or against a part of the series.

There its line numbers say exactly which code it means. A merge then follows that code, where a search for its lines
could find a twin, or nothing.
"""

import textwrap
from contextlib import suppress

from vllm_patchset.checkout.history import entries
from vllm_patchset.checkout.importing import Draft, applied
from vllm_patchset.rebase.pick import Picked, Picker
from vllm_patchset.rebase.textual import Sides, merge_text
from vllm_patchset.series.patchfile.locating import as_stated
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.system.errors import CheckFailed, PatchsetError
from vllm_patchset.system.tree import Changes, Commit, Tree, write_commits

_ORIGINAL_REF = "refs/patchset/original"


def _made_against(patch: Patch, tree: Tree) -> Changes | None:
    with suppress(PatchsetError):
        return applied(patch, tree, as_stated)
    return None


def _versions(patch: Patch, draft: Draft) -> list[str]:
    """The commits that made each version of the patch's files, the newest first."""
    paths = {path for diff in patch.diffs for path in (diff.old, diff.new) if path}
    request = "\n".join((draft.head, "--", *paths, "")).encode(errors="surrogateescape")
    return draft.repository.run("rev-list", "--stdin", stdin=request).decode().split()


def _only_shifted(patch: Patch, base: Tree, changes: Changes, onto: Tree) -> Changes | None:
    """The patch as it applies to `onto`, if a merge of the texts puts it at the same places."""
    try:
        direct = applied(patch, onto)
    except PatchsetError:
        return None
    for path, file in changes.items():
        old, now, result = base.get(path), onto.get(path), direct.get(path)
        if old == now:
            agrees = result == file
        elif old and file and now and result:
            agrees = merge_text(Sides(old.data, file.data, now.data)) == (result.data, True)
        else:
            agrees = False
        if not agrees:
            return None
    return direct


def _conflict(patch: Patch, draft: Draft, picked: Picked, base: str) -> CheckFailed:
    later = set(_versions(patch, draft))
    start = draft.repository.text("merge-base", base, draft.head)
    names = [entry.names[-1] for entry in entries(draft.repository, start, draft.head) if entry.id in later]
    return CheckFailed(
        f"{patch.diffs[0].where}: the patch does not apply: it was made without {', '.join(names)}, and conflicts with "
        "the series, which is called upstream here:\n"
        + textwrap.indent("\n".join((*picked.conflicts, *picked.notes)), "  ")
        + "\nNothing was imported. If it is another revision of a patch in the series, take that one out first. "
        "Otherwise make the change in the checkout, and export."
    )


def merged(patch: Patch, draft: Draft) -> Changes | None:
    """What `patch` comes to on the draft. None if it was made against the draft itself, or against nothing known."""
    if _made_against(patch, draft.tree):
        return None
    # The patch before it in a mailbox is known as its author had it, too.
    for base in (*draft.originals[-1:], *_versions(patch, draft)[1:]):
        if changes := _made_against(patch, tree := Tree(draft.repository, base)):
            break
    else:
        return None
    draft.originals.append(write_commits(draft.repository, _ORIGINAL_REF, [Commit(b"", changes)], base))
    if direct := _only_shifted(patch, tree, changes, draft.tree):
        return direct
    picked = Picker(draft.repository, base, draft.head).pick(draft.originals[-1], draft.head)
    if picked.conflicts:
        raise _conflict(patch, draft, picked, base)
    if not picked.changes:
        raise CheckFailed(f"{patch.diffs[0].where}: the patch does not apply: it is already applied in the series.")
    draft.warnings += [f"{patch.diffs[0].where}: merged onto the series: {note}" for note in picked.notes]
    return picked.changes
