"""Names that the patch and upstream both came to define in one file, so that one definition would hide the other."""

from collections.abc import Iterator

from vllm_patchset.merge.scopes import MODULE, Scope, Scopes, new_name


def _defines(scopes: Scopes, scope: str | None, name: str) -> bool:
    return name in scopes.get(scope or "", Scope()).defined


def _home(scopes: Scopes, user: str, name: str) -> str | None:
    """The scope whose definition of `name` the code in `user` gets. A method does not see its class's names."""
    scope = user
    while scope:
        if _defines(scopes, scope, name) and (scope == user or not scopes[scope].is_class):
            return scope
        scope = scope.rpartition(".")[0]
    return MODULE if _defines(scopes, MODULE, name) else None


def _is_same_import(one: Scope, other: Scope, name: str) -> bool:
    """To import one thing twice is harmless."""
    origins = {origin for each, origin in one.bindings | other.bindings if each == name}
    return len(origins) == 1 and "" not in origins


def _defined_by_both(base: Scope, patched: Scope, upstream: Scope, merged: Scope) -> Iterator[str]:
    for name in sorted((patched.defined - base.defined) & upstream.defined):
        is_added = any(each == name for each, _ in merged.bindings - upstream.bindings)
        if is_added and not _is_same_import(merged, upstream, name):
            yield f"upstream now defines `{name}` too, and one definition would shadow the other"
    for key in sorted(merged.repeated_keys - upstream.repeated_keys - patched.repeated_keys):
        yield f"upstream now has `{key}` too, and one would shadow the other"


def clashes(base: Scopes, patched: Scopes, upstream: Scopes, merged: Scopes) -> Iterator[tuple[str, str]]:
    """Each as the patch's function and what is wrong."""
    for scope, own in patched.items():
        old = base.get(scope, Scope())
        is_changed = own != old or own.bindings != old.bindings
        if not (target := is_changed and new_name(scope, base, upstream)) or target not in merged:
            continue
        yield from ((scope, why) for why in _defined_by_both(old, own, upstream.get(target, Scope()), merged[target]))
        for name in sorted(own.defined - old.defined):
            if _defines(upstream, target, name):
                continue
            # The patch may mean to shadow a name, but only for the code that it knew.
            knew = {new_name(user, base, upstream) for user in base if name in base[user].names}
            for user in upstream:
                is_new_user = name in upstream[user].names and user not in knew
                if is_new_user and user in merged and _home(merged, user, name) == target:
                    yield scope, f"its `{name}` would shadow the one that upstream now uses in {user}"
        for name in sorted(own.names - old.names):
            meant, found = _home(patched, scope, name), _home(merged, target, name)
            if not meant or not found or _defines(base, meant, name) or found == new_name(meant, base, upstream):
                continue
            if not _is_same_import(patched[meant], merged[found], name):
                yield scope, f"its `{name}` would be shadowed by the one that upstream now defines in {found}"
