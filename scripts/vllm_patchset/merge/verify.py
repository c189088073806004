"""Checking a merge against the syntax tree. A merge that is clean as text can still be wrong."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from vllm_patchset.merge.outline import outline_of_text, walk
from vllm_patchset.merge.places import Account, account_for
from vllm_patchset.merge.scopes import MODULE, Scope, Scopes, changed, is_same_change, new_name, scopes_of
from vllm_patchset.merge.shadowing import clashes
from vllm_patchset.merge.textual import Sides, undefined_names

_LOST = "the merge would lose or alter its change"


@dataclass(frozen=True)
class Objection:
    function: str
    why: str
    is_gone: bool = False


@dataclass(frozen=True)
class Remark:
    """Something that a person should know about a merge that is right."""

    function: str
    text: str
    is_drop: bool = True


Accounts = dict[str, Account]
"""By function."""


def _get(scopes: Scopes, name: str | None) -> Scope:
    return scopes.get(name or "", Scope())


def _target(name: str, base: Scopes, patched: Scopes, upstream: Scopes) -> str | None:
    """Upstream's name for a scope. If the patch itself renames it, the old and the new name are two scopes."""
    target = new_name(name, base, upstream)
    return name if name not in patched and target in patched else target


def _versions(sides: Sides, result: bytes) -> Iterator[tuple[str, tuple[Scope, Scope, Scope, Scope]]]:
    """Each scope that the patch changes or adds a definition to: in the base, the patch, upstream and the result."""
    base, patched, upstream, merged = map(scopes_of, (sides.base, sides.patched, sides.upstream, result))
    for name in {**base, **patched}:
        old, own = _get(base, name), _get(patched, name)
        if old != own or old.outline != own.outline:
            target = _target(name, base, patched, upstream)
            yield name, (old, own, _get(upstream, target), _get(merged, target))


def python_accounts(sides: Sides, result: bytes) -> Accounts:
    return {
        name: account_for(*(scope.outline for scope in scopes), is_definition=name != MODULE)
        for name, scopes in _versions(sides, result)
    }


def text_accounts(sides: Sides, result: bytes) -> Accounts:
    return {"": account_for(*map(outline_of_text, (sides.base, sides.patched, sides.upstream, result)))}


def _has_the_comments(base: Scope, patched: Scope, merged: Scope) -> bool:
    """Where the patch changes only comments, they are all that there is to go by."""
    added, removed = patched.labels - base.labels, base.labels - patched.labels
    return base.lines != patched.lines or (added <= merged.labels - base.labels and not removed & merged.labels)


def is_upstreamed(sides: Sides) -> bool:
    """Whether upstream has every change of the patch, each at its own place."""
    versions = [scopes for _, scopes in _versions(sides, sides.upstream)]
    return (
        bool(versions)
        and not gone(sides)
        and all(_has_the_comments(old, own, new) for old, own, new, _ in versions)
        and not any(account.missing for account in python_accounts(sides, sides.upstream).values())
    )


def gone(sides: Sides) -> list[Objection]:
    """The functions that the patch changes and upstream no longer has."""
    base, patched, upstream = map(scopes_of, (sides.base, sides.patched, sides.upstream))
    names = (name for name in changed(base, patched) if name in patched and not new_name(name, base, upstream))
    return [Objection(name, "is gone from this file", is_gone=True) for name in names]


def _misplaced(account: Account) -> str:
    if not account.strays:
        return f"the merge would lose {account.missing[0]}: it is not sure that upstream has it at that very place"
    stray = account.strays[0]
    if not account.missing:
        return f"the merge would add a change of its own: {stray}"
    own = next((each for each in account.missing if each.hunk.added == stray.hunk.added), account.missing[0])
    if own.where == stray.where:
        return f"upstream has copied, moved or rewritten the code around {own}, so its place is in doubt"
    return f"the merge would put {own.hunk.quoted} {stray.where}, but the patch has it {own.where}"


def misplacements(accounts: Accounts) -> list[Objection]:
    """For a merge with conflicts. There a stray beside a missing hunk may only be the part of it that merged."""
    found = []
    for name, account in accounts.items():
        edits = [(each.hunk.removed, each.hunk.added) for each in account.missing]
        places = {each.where for each in account.missing}
        strays = [
            each for each in account.strays if (each.hunk.removed, each.hunk.added) in edits or each.where not in places
        ]
        if strays:
            found.append(Objection(name, _misplaced(replace(account, strays=strays))))
    return found


def place_objections(accounts: Accounts) -> list[Objection]:
    return [
        Objection(name, _misplaced(account)) for name, account in accounts.items() if account.missing or account.strays
    ]


def in_other_functions(sides: Sides, result: bytes) -> list[Objection]:
    base, patched, upstream, merged = map(scopes_of, (sides.base, sides.patched, sides.upstream, result))
    targets = {name: _target(name, base, patched, upstream) for name in changed(base, patched)}
    strays = ", ".join(name for name in changed(upstream, merged) if name not in targets.values())
    return [Objection(", ".join(targets), f"the merge would put its change into {strays}")] if strays else []


def shadows(sides: Sides, result: bytes) -> list[Objection]:
    scopes = map(scopes_of, (sides.base, sides.patched, sides.upstream, result))
    return [Objection(function, why) for function, why in clashes(*scopes)]


def _altered(sides: Sides, result: bytes) -> Iterator[Objection]:
    for name, (old, own, new, outcome) in _versions(sides, result):
        if not is_same_change(old.labels, own.labels, new.labels, outcome.labels):
            yield Objection(name, _LOST)
        elif stale := (old.names - new.names) & outcome.names:
            yield Objection(name, f"its change uses `{min(stale)}`, which upstream no longer uses there")


def _undefined(sides: Sides, result: bytes) -> Iterator[Objection]:
    if unbound := undefined_names(result):
        base, patched, merged = map(scopes_of, (sides.base, sides.patched, result))
        for name in sorted(unbound - undefined_names(sides.upstream) - undefined_names(sides.patched)):
            users = [scope for scope in merged if name in merged[scope].names] or changed(base, patched)
            yield Objection(", ".join(users), f"`{name}` would be undefined")


def objections(sides: Sides, result: bytes) -> list[Objection]:
    """Why `result` is not upstream with each of the patch's changes at its own place. Empty if it is."""
    return (
        gone(sides)
        or in_other_functions(sides, result)
        or shadows(sides, result)
        or list(_altered(sides, result))
        or place_objections(python_accounts(sides, result))
        or list(_undefined(sides, result))
    )


def remarks(accounts: Accounts) -> Iterator[Remark]:
    for name, account in accounts.items():
        for placed in account.adopted:
            yield Remark(name, f"dropped {placed}, which upstream already has")
        for placed in account.partly_adopted:
            yield Remark(name, f"dropped a part of {placed}, which upstream already has")
        for old, new in account.reworded:
            yield Remark(name, f"`{old.text.strip()}` is now `{new.text.strip()}`", is_drop=False)


def python_remarks(sides: Sides, result: bytes) -> Iterator[Remark]:
    yield from remarks(python_accounts(sides, result))
    for name, (old, own, new, outcome) in _versions(sides, result):
        wanted, made = own.labels + new.labels, outcome.labels + old.labels
        if any(each.startswith("#") for each in (wanted - made) + (made - wanted)):
            yield Remark(name, "dropped a change to a comment, where upstream already has the same change")


def unseen(accounts: Accounts, sides: Sides, disputed: set[bytes]) -> Iterator[Objection]:
    """The hunks that are neither in a merge with conflicts nor among the `disputed` lines between its markers."""
    base, patched = sides.base.splitlines(), sides.patched.splitlines()
    for name, account in accounts.items():
        for placed in account.missing:
            versions = ((base, placed.hunk.removed), (patched, placed.hunk.added))
            lines = {text[number - 1] for text, block in versions for node in walk(block) for number in node.lines}
            if lines.isdisjoint(disputed):
                yield Objection(name, f"the merge loses {placed}; make that change by hand")
