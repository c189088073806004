"""Finding who caused a conflict. A merge calls its other side upstream, but that holds some patches and lacks some."""

import re
from collections.abc import Mapping, Sequence

from vllm_patchset.checkout.history import Entry, changes_of, entries
from vllm_patchset.merge.pick import Picked, Picker
from vllm_patchset.system.tree import Commit, Tree, write_commits

_TRIAL_REF = "refs/patchset/trial"


def conflicts_in(picked: Picked, path: str) -> list[str]:
    return [line for line in picked.conflicts if line.startswith((f"{path}:", f"{path},"))]


def said_of(line: str, who: str) -> str:
    """A line of a merge with `who` in upstream's place. Code and paths keep that word."""
    return re.sub(r"`[^`]*`|(?<= )upstream(?=[ ']|$)", lambda match: who if match[0] == "upstream" else match[0], line)


def _name(entry: Entry) -> str:
    return entry.names[-1] if entry.names else f"your commit `{entry.message.subject}`"


def name_obstacles(picker: Picker, commit: str, start: str, head: str, picked: Picked) -> None:
    """Reword each conflict that begins with one of the patches from `start` to `head`, so that it names that patch."""
    repository, unexplained = picker.repository, set(picked.unmerged)
    for entry in reversed(entries(repository, start, head) if unexplained else []):
        if suspected := unexplained & changes_of(repository, entry.id).keys():
            earlier = picker.pick(commit, f"{entry.id}^")
            for path in suspected - earlier.unmerged.keys():
                unexplained.remove(path)
                for line in conflicts_in(picked, path):
                    named = said_of(line, _name(entry))
                    named = named if named != line else f"{line} ({_name(entry)} is in the way)"
                    picked.conflicts[picked.conflicts.index(line)] = named


def _undone(picker: Picker, patch: Entry, head: str) -> str:
    """`head` without as much of `patch` as can be taken back."""
    repository, before = picker.repository, Tree(picker.repository, f"{patch.id}^")
    undoing = Commit(b"", {path: before.get(path) for path in changes_of(repository, patch.id)})
    picked = picker.pick(write_commits(repository, _TRIAL_REF, [undoing], patch.id), head)
    return write_commits(repository, _TRIAL_REF, [Commit(b"", picked.changes)], head)


def name_missing(picker: Picker, patch: Entry, absent: Sequence[Entry], why: Mapping[str, str], picked: Picked) -> None:
    """Reword each conflict that the old release has too, once one of the `absent` patches is taken out of its series.

    `why` says by name what became of those.
    """
    repository = picker.repository
    at_home = Picker(repository, picker.old_upstream, picker.old_upstream)
    old, new = Tree(repository, picker.old_upstream), Tree(repository, picker.new_upstream)
    unexplained = {before: path for before, path in picked.paths.items() if path in picked.unmerged}
    head = f"{patch.id}^"
    for other in reversed(absent):
        # A new module matters to a patch that only imports it.
        if not unexplained or all(
            old.get(path) and path not in unexplained for path in changes_of(repository, other.id)
        ):
            continue
        head = _undone(at_home, other, repository.text("rev-parse", head))
        trial = at_home.pick(patch.id, head)
        for before in sorted(unexplained.keys() & trial.unmerged.keys()):
            path = unexplained.pop(before)
            explained = {line.replace(before, path, 1) for line in conflicts_in(trial, before)}
            is_upstreams_too = old.get(before) != new.get(path)
            for line in conflicts_in(picked, path):
                if line in explained or not is_upstreams_too:
                    picked.conflicts.remove(line)
            picked.conflicts.append(f"{path}: its change needs {_name(other)}, which {why[_name(other)]}")
