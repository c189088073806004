"""Checking a merge against the syntax tree. A merge that is clean as text can still be wrong."""

import difflib
from collections import Counter
from dataclasses import dataclass

from vllm_patchset.rebase.scopes import Scope, Scopes, changed, new_name, scopes_of
from vllm_patchset.rebase.textual import Sides, undefined_names


@dataclass(frozen=True)
class Objection:
    function: str
    why: str
    is_gone: bool = False


def _get(scopes: Scopes, name: str | None) -> Scope:
    return scopes.get(name or "", Scope())


def _delta(before: Scope, after: Scope) -> Counter[str]:
    """How many of each label came, or (negative) went."""
    delta = after.labels.copy()
    delta.subtract(before.labels)
    return delta


def _is_same_change(base: Scope, patched: Scope, upstream: Scope, merged: Scope) -> bool:
    """Whether the merge did what the patch does, but for any part that upstream has done itself."""
    if merged == upstream:
        return _already_has(base, patched, upstream)
    missing, upstreams = _delta(base, patched), _delta(base, upstream)
    missing.subtract(_delta(upstream, merged))
    return all(min(upstreams[label], 0) <= count <= max(upstreams[label], 0) for label, count in missing.items())


def _occurrences(block: list[str], lines: list[str]) -> int:
    return sum(lines[start : start + len(block)] == block for start in range(len(lines)))


def _already_has(base: Scope, patched: Scope, upstream: Scope) -> bool:
    """Whether each edit is there beside one of its own neighbours, whatever else changed around it."""
    if patched == upstream:
        return True
    edits = difflib.SequenceMatcher(None, base.lines, patched.lines, autojunk=False).get_opcodes()
    for tag, old_start, old_end, start, end in edits:
        before, after = max(start - 1, 0), end + 1
        # A line that was only removed may have been rewritten instead, so both neighbours must meet.
        blocks = (
            [patched.lines[before:after]]
            if tag == "delete"
            else [patched.lines[before:end], patched.lines[start:after]]
        )
        present = any(_occurrences(block, upstream.lines) > _occurrences(block, base.lines) for block in blocks)
        lingering = any(
            upstream.lines.count(line) > patched.lines.count(line) for line in base.lines[old_start:old_end]
        )
        if tag != "equal" and (lingering or not present):
            return False
    return base.lines != patched.lines


def is_upstreamed(sides: Sides) -> bool:
    """Whether upstream has every change of the patch, each in its own function."""
    base, patched, upstream = map(scopes_of, (sides.base, sides.patched, sides.upstream))
    names = changed(base, patched)
    return bool(names) and all(
        _already_has(_get(base, name), _get(patched, name), _get(upstream, new_name(name, base, upstream)))
        for name in names
    )


def gone(sides: Sides) -> list[Objection]:
    """The functions that the patch changes and upstream no longer has."""
    base, patched, upstream = map(scopes_of, (sides.base, sides.patched, sides.upstream))
    names = (name for name in changed(base, patched) if name in patched and not new_name(name, base, upstream))
    return [Objection(name, "is gone from this file", is_gone=True) for name in names]


def objections(sides: Sides, result: bytes) -> list[Objection]:
    """Why `result` is not upstream with the patch's changes in the patch's functions. Empty if it is."""
    if missing := gone(sides):
        return missing
    base, patched, upstream, merged = map(scopes_of, (sides.base, sides.patched, sides.upstream, result))
    targets = {name: new_name(name, base, upstream) for name in changed(base, patched)}
    strays = ", ".join(name for name in changed(upstream, merged) if name not in targets.values())
    if strays:
        return [Objection(", ".join(targets), f"the merge would put its change into {strays}")]
    found = []
    for name, target in targets.items():
        old, own, new, outcome = _get(base, name), _get(patched, name), _get(upstream, target), _get(merged, target)
        if not _is_same_change(old, own, new, outcome):
            found.append(Objection(name, "the merge would lose or alter its change"))
        elif stale := (old.names - new.names) & outcome.names:
            found.append(Objection(name, f"its change uses `{min(stale)}`, which upstream no longer uses there"))
    if not found and (unbound := undefined_names(result)):
        unbound -= undefined_names(sides.upstream) | undefined_names(sides.patched)
        for name in sorted(unbound):
            users = ", ".join(scope for scope in merged if name in merged[scope].names) or ", ".join(targets)
            found.append(Objection(users, f"`{name}` would be undefined"))
    return found
