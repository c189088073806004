"""Giving a diff the base that a three-way merge needs.

If it was made against stock vLLM or a part of the series, its line numbers say exactly which code it means. A merge
then follows that code, where a search for its lines could find a twin, or nothing.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from vllm_patchset.importing.draft import Draft
from vllm_patchset.importing.encoding import require_valid_lines
from vllm_patchset.importing.offer import Merge, edits_of
from vllm_patchset.importing.rebuilding import has_rival, rebuilt
from vllm_patchset.merge.pick import Picked, Picker, Unmerged
from vllm_patchset.merge.textual import Sides, merge_text
from vllm_patchset.series.patchfile.apply import apply_patch
from vllm_patchset.series.patchfile.locating import Locate, as_stated, from_outside
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.system.errors import BadInput, CheckFailed, PatchsetError
from vllm_patchset.system.tree import Changes, Commit, File, Tree, write_commits

_ORIGINAL_REF = "refs/patchset/original"


def _applied(patch: Patch, tree: Tree, locate: Locate) -> Changes:
    """What the patch changes in `tree`, which stays as it is."""
    made = apply_patch(patch, tree.copy(), locate)
    return {path: file for path, file in made.items() if file != tree.get(path)}


def _tried(patch: Patch, tree: Tree, locate: Locate) -> Changes | None:
    with suppress(PatchsetError):
        return _applied(patch, tree, locate)
    return None


def _earlier_versions(patch: Patch, draft: Draft) -> list[str]:
    """The patches before it in a mailbox as their author had them, then each older version of its files."""
    request = "\n".join((draft.job.head, "--", *patch.paths, "")).encode(errors="surrogateescape")
    versions = draft.repository.run("rev-list", "--stdin", stdin=request).decode().split()
    return [*reversed(draft.job.originals), *versions[1:]]


def _only_shifted(patch: Patch, base: Tree, changes: Changes, onto: Tree) -> Changes | None:
    """The patch as it applies to `onto`, if a merge of the texts puts it at the same places."""
    if not (direct := _tried(patch, onto, from_outside)):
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


def _parts(patch: Patch) -> Iterator[Patch]:
    """One for each file. The diffs that rename or copy it, or change it again, stay with it."""
    groups: list[tuple[set[str], list[int]]] = []
    for number, diff in enumerate(patch.diffs):
        paths, numbers = set(diff.paths), [number]
        for group in [group for group in groups if group[0] & paths]:
            groups.remove(group)
            paths, numbers = paths | group[0], numbers + group[1]
        groups.append((paths, numbers))
    return (replace(patch, diffs=tuple(patch.diffs[number] for number in sorted(numbers))) for _, numbers in groups)


@dataclass
class _Fit:
    """The patch as a change to files that may differ from the series'."""

    bases: dict[str, File | None] = field(default_factory=dict)
    changes: dict[str, File | None] = field(default_factory=dict)
    direct: dict[str, File | None] = field(default_factory=dict)
    """The changes that need no merge."""
    failures: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """Why the parts that were given a base do not apply as they are."""

    def take(self, part: Patch, base: Tree, changes: Changes, onto: Tree) -> None:
        require_valid_lines(part, base, changes)
        self.bases |= {path: base.get(path) for path in changes}
        self.changes |= changes
        self.direct |= changes if base is onto else _only_shifted(part, base, changes, onto) or {}


def _fit_part(fit: _Fit, part: Patch, draft: Draft, tree_of: Callable[[str], Tree]) -> None:
    onto = draft.tree
    if (changes := _tried(part, onto, as_stated)) is not None:
        return fit.take(part, onto, changes, onto)
    earlier = _earlier_versions(part, draft)
    for base in map(tree_of, earlier):
        if changes := _tried(part, base, as_stated):
            return fit.take(part, base, changes, onto)
    try:
        changes = _applied(part, onto, from_outside)
    except CheckFailed as error:
        problem = str(error)
    else:
        return fit.take(part, onto, changes, onto)
    if not has_rival(part, onto):
        fit.errors[part.diffs[0].path] = problem
        for base in map(tree_of, earlier):
            if changes := _tried(part, base, from_outside):
                return fit.take(part, base, changes, onto)
        if found := rebuilt(part, onto):
            path, base = part.diffs[0].path, onto.copy()
            base.update({path: found.base})
            fit.doubts |= {path: found.doubt} if found.doubt else {}
            return fit.take(part, base, {path: found.patched}, onto)
    fit.failures |= dict.fromkeys(part.paths, problem)
    return None


def _fit(patch: Patch, draft: Draft) -> tuple[_Fit, str | None]:
    """With the commit that the whole patch was made against, if it is an earlier one."""
    fit, tree_of = _Fit(), functools.cache(functools.partial(Tree, draft.repository))
    if (changes := _tried(patch, draft.tree, as_stated)) is not None:
        fit.take(patch, draft.tree, changes, draft.tree)
        return fit, None
    for commit in _earlier_versions(patch, draft):
        if changes := _tried(patch, tree_of(commit), as_stated):
            fit.take(patch, tree_of(commit), changes, draft.tree)
            return fit, commit
    for part in _parts(patch):
        _fit_part(fit, part, draft, tree_of)
    return fit, None


def merged(patch: Patch, draft: Draft) -> Merge:
    """What `patch` comes to on the draft. A file in which it has no sure place is a conflict too."""
    (fit, base), repository, head = _fit(patch, draft), draft.repository, draft.job.head
    where = patch.diffs[0].where
    if not fit.changes and not fit.failures:
        raise BadInput(f"{where}: this patch changes nothing.")
    picked, commit = Picked(dict(fit.direct)), ""
    if fit.failures or fit.direct != fit.changes:
        base = base or write_commits(repository, _ORIGINAL_REF, [Commit(b"", fit.bases)], head)
        commit = write_commits(repository, _ORIGINAL_REF, [Commit(b"", fit.changes)], base)
    if fit.direct.keys() != fit.changes.keys():
        picked = Picker(repository, base or head, head).pick(commit, head)
    picked.conflicts += [f"{path}: {why}" for path, why in fit.errors.items() if path in picked.unmerged]
    for path in fit.doubts.keys() & picked.changes.keys():
        picked.conflicts.append(f"{path}: {fit.doubts[path]}")
        stages = (fit.bases[path], draft.tree.get(path), fit.changes[path])
        picked.unmerged[path] = Unmerged(stages, picked.changes.pop(path))
    for path, problem in sorted(fit.failures.items()):
        picked.conflicts.append(f"{path}: {problem}")
        picked.unmerged[path] = Unmerged((file := draft.tree.get(path), file, file), file)
    already = next((each for each in fit.errors.values() if "already applied" in each), "")
    already = already or f"{where}: the patch does not apply: it is already applied in the series."
    return Merge(picked, edits_of(patch), commit, base or head, already)
