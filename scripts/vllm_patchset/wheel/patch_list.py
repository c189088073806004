"""The patches that a wheel names."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass

from vllm_patchset.series.replay import Replay
from vllm_patchset.system.tree import File
from vllm_patchset.wheel.contents import built_changes


@dataclass(frozen=True)
class NamedPatch:
    name: str
    subject: str
    sha256: str
    """Of the lines that it removes and adds. Its message, its line numbers and how it was saved do not count."""


def _edit(before: File | None, after: File | None) -> list[object]:
    old, new = (file.data.decode("latin-1").split("\n") if file else [] for file in (before, after))
    # Counted, since no two diff programs agree on which lines are the same.
    lines = [sorted((Counter(one) - Counter(other)).items()) for one, other in ((old, new), (new, old))]
    return [before and before.mode, after and after.mode, lines]


def named_patches(series: Replay) -> tuple[NamedPatch, ...]:
    """In order, and without those that change only tests, docs and the like."""
    named, files, reaching = [], dict[str, File | None](), built_changes(series)
    for step in series.steps:
        built = sorted(path for path in step.changes if path in reaching)
        edits = [[path, _edit(files.get(path, series.tree.original(path)), step.changes[path])] for path in built]
        if edits:
            digest = hashlib.sha256(json.dumps(edits).encode()).hexdigest()
            named.append(NamedPatch(step.patch.name, step.patch.subject, digest))
        files |= step.changes
    return tuple(named)
