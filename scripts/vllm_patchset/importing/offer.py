"""What an import works through: one offer for each patch to be."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from vllm_patchset.merge.pick import Picked
from vllm_patchset.series.patchfile.message import Message
from vllm_patchset.series.patchfile.reader import Patch
from vllm_patchset.system.tree import parents

Edits = Mapping[str, frozenset[tuple[bool, bytes]]]
"""By path, the lines that a change adds (True) and removes."""


@dataclass(frozen=True)
class Offer:
    """A commit or a diff. It is plain data, which can wait on disk while a person resolves a conflict."""

    argument: int
    """Which of the command's inputs it comes from."""
    title: str
    """What errors call it."""
    message: Message
    source: str
    """The file's name or the commit's address, as the message may cite it."""
    stem: str
    """What to name its file after."""
    remarks: str = ""
    commit: str = ""
    """For a backport, its change as a commit on a parentless one."""
    hint: str = ""
    """Why git may be unable to read that commit's files."""
    file: str = ""
    number: int = 0
    """For a diff, its position in that file."""


@dataclass(frozen=True)
class Merge:
    """What an offer comes to on the series."""

    picked: Picked
    edits: Edits
    commit: str = ""
    """The change on what it was made against, if a three-way merge was needed."""
    base: str = ""
    already: str = ""
    """What to say if the series has all of it. Empty if it has no change to offer."""


def is_excluded(path: str, globs: Iterable[str]) -> bool:
    """A glob stands for a file, or for a folder with all that is in it. As in git, `*` also matches a slash."""
    plain = [glob.removeprefix("./").rstrip("/") for glob in globs]
    return any(each == glob or fnmatchcase(each, glob) for each in (path, *parents(path)) for glob in plain)


def edited_lines(old: Iterable[bytes], new: Iterable[bytes]) -> frozenset[tuple[bool, bytes]]:
    before, after = (Counter(line.rstrip() for line in side if line.strip()) for side in (old, new))
    return frozenset({*((True, line) for line in after - before), *((False, line) for line in before - after)})


def edits_of(patch: Patch) -> Edits:
    sides: dict[str, tuple[list[bytes], list[bytes]]] = {}
    for diff in patch.diffs:
        old, new = sides.setdefault(diff.path, ([], []))
        for hunk in diff.hunks:
            old += hunk.old
            new += hunk.new
    return {path: edited_lines(*each) for path, each in sides.items()}
