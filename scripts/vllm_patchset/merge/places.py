"""Checking that each hunk of a patch is at its own place after a merge, or that upstream has it at that very place.

A merge of text goes by lines that are alike, so it can take a copy of a branch for the branch itself.
"""

import ast
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from vllm_patchset.merge.counterparts import Counterparts
from vllm_patchset.merge.hunks import Hunk, difference
from vllm_patchset.merge.outline import Block, Node, walk
from vllm_patchset.merge.scopes import is_same_change, label


@dataclass(frozen=True)
class Placed:
    hunk: Hunk
    inside: Block
    """The clauses around it, the outermost first."""

    @property
    def where(self) -> str:
        return f"under {' > '.join(clause.quoted for clause in self.inside)}" if self.inside else "outside any block"

    def __str__(self) -> str:
        return f"{self.hunk.quoted} {self.where}" if self.inside else self.hunk.quoted


@dataclass
class Account:
    """What became of the hunks in one function."""

    adopted: list[Placed] = field(default_factory=list)
    """Upstream has these."""
    partly_adopted: list[Placed] = field(default_factory=list)
    missing: list[Placed] = field(default_factory=list)
    strays: list[Placed] = field(default_factory=list)
    """What the merge changed at a place where the patch changes no such thing."""
    reworded: list[tuple[Node, Node]] = field(default_factory=list)
    """The headers around a hunk that upstream has rewritten."""


def _addressed(node: ast.AST, address: str = "") -> Iterator[str]:
    """The labels of a statement, each with the keywords and dictionary keys that it stands under."""
    yield address + label(node)
    keys = dict(zip(node.values, node.keys, strict=True)) if isinstance(node, ast.Dict) else {}
    for child in ast.iter_child_nodes(node):
        key = keys.get(child) if isinstance(child, ast.expr) else None
        step = f"{child.arg}=" if isinstance(child, ast.keyword) else f"{ast.unparse(key)}:" if key else ""
        yield from _addressed(child, address + step)


def _labels(block: Block) -> Counter[str]:
    return Counter(each for node in walk(block) for each in (_addressed(node.syntax) if node.syntax else node.words))


def _is_beside_its_neighbours(hunk: Hunk, start: int, end: int, where: Counterparts) -> bool:
    """Whether upstream's statements from `start` to `end` are at the hunk's place."""
    if not where.nearest(hunk.start - 1, -1) < start <= end <= where.nearest(hunk.end, 1):
        return False
    is_first, is_last = hunk.start == 0, hunk.end == len(where.old)
    follows = start == 0 if is_first else where[hunk.start - 1] == start - 1
    precedes = end == len(where.new) if is_last else where[hunk.end] == end
    if not hunk.added:  # A statement that is gone may have been rewritten, so both neighbours must meet.
        return follows and precedes
    if hunk.added[0].continues:
        return follows
    if hunk.removed or not where.old:
        return follows or precedes
    return (follows and not is_first) or (precedes and not is_last)  # A block's end is also its copy's end.


def _is_adopted(hunk: Hunk, patched: Block, where: Counterparts) -> bool:
    base, upstream = where.old, where.new
    if any(upstream.count(node) > patched.count(node) for node in hunk.removed):
        return False
    if hunk.floats:
        return all(upstream.count(node) >= patched.count(node) for node in hunk.added)
    if not hunk.added and not all(where.gone[node.key] for node in hunk.removed):
        return False  # It has moved to another block.
    size = len(hunk.added)
    starts = [start for start in range(len(upstream) - size + 1) if upstream[start : start + size] == hunk.added]
    # Where upstream has fewer such statements than the patch, the one found may be an old one that has moved.
    scarce = {node for node in hunk.added if upstream.count(node) < patched.count(node)}
    others = [i for i, node in enumerate(base) if node in scarce and not hunk.start <= i < hunk.end]
    return any(
        _is_beside_its_neighbours(hunk, start, start + size, where)
        and all(where[i] is not None and where[i] not in range(start, start + size) for i in others)
        for start in starts
    )


def _is_at_its_place(hunk: Hunk, made: Hunk, where: Counterparts) -> bool:
    if hunk.floats:
        return (hunk.removed, hunk.added) == (made.removed, made.added)
    if hunk.removed:
        return [where[i] for i in range(hunk.start, hunk.end)] == list(range(made.start, made.end))
    return (
        not made.removed and hunk.added == made.added and _is_beside_its_neighbours(hunk, made.start, made.end, where)
    )


def _as_header(node: Node) -> Block:
    return (replace(node, body=()),)


@dataclass
class _Audit:
    gone: Counter[str]
    account: Account = field(default_factory=Account)

    def _weigh(self, own: Placed, made: Hunk) -> None:
        """`made` is at the place of `own`. Where upstream changed the same statement, the two differ."""
        hunk = own.hunk
        if made.removed == hunk.removed:
            if made.added != hunk.added:
                self.account.missing.append(own)
            return
        base, patched, upstream, merged = map(_labels, (hunk.removed, hunk.added, made.removed, made.added))
        if made.added == made.removed or not is_same_change(base, patched, upstream, merged):
            self.account.missing.append(own)
        elif patched + upstream != merged + base:
            self.account.partly_adopted.append(own)

    def headers(self, base: Node, patched: Node, upstream: Node, merged: Node, inside: Block) -> None:
        own = Placed(Hunk(0, _as_header(base), _as_header(patched)), inside)
        made = Hunk(0, _as_header(upstream), _as_header(merged))
        if base.text != patched.text and upstream.text != patched.text:
            self._weigh(own, made)
        elif merged.text != upstream.text:
            self.account.strays.append(Placed(made, inside))
        elif base.text != patched.text:
            self.account.adopted.append(own)

    def blocks(self, base: Block, patched: Block, upstream: Block, merged: Block, inside: Block = ()) -> None:
        own, made = difference(base, patched), difference(upstream, merged)
        aliases = {hunk.start: hunk.added[0].key for hunk in own.hunks if len(hunk.removed) == len(hunk.added)}
        where = Counterparts(base, upstream, self.gone, aliases | {i: node.key for i, node in own.clauses.items()})
        is_whole = upstream == patched and upstream == merged
        for i, clause in own.clauses.items():
            if is_whole:
                theirs = result = clause
            elif (j := where[i]) is not None:
                theirs, result = upstream[j], made.clauses.pop(j, upstream[j])
            else:
                self.account.missing += _hunks_in(base[i], clause, inside)
                continue
            if theirs.key not in (base[i].key, clause.key):
                self.account.reworded.append((base[i], theirs))
            self.headers(base[i], clause, theirs, result, inside)
            self.blocks(base[i].body, clause.body, theirs.body, result.body, (*inside, base[i]))
        for hunk in own.hunks:
            twin = next((each for each in made.hunks if _is_at_its_place(hunk, each, where)), None)
            # An import that both add does no harm, and a definition that both add is reported as such.
            if not (twin and hunk.floats) and (is_whole or _is_adopted(hunk, patched, where)):
                self.account.adopted.append(Placed(hunk, inside))
            elif twin:
                made.hunks.remove(twin)
                self._weigh(Placed(hunk, inside), twin)
            else:
                self.account.missing.append(Placed(hunk, inside))
        self.account.strays += (Placed(hunk, inside) for hunk in made.hunks)
        for j, clause in made.clauses.items():
            self.account.strays += _hunks_in(upstream[j], clause, inside)


def _hunks_in(old: Node, new: Node, inside: Block) -> Iterator[Placed]:
    if old.text != new.text:
        yield Placed(Hunk(0, _as_header(old), _as_header(new)), inside)
    found = difference(old.body, new.body)
    yield from (Placed(hunk, (*inside, old)) for hunk in found.hunks)
    for position, clause in found.clauses.items():
        yield from _hunks_in(old.body[position], clause, (*inside, old))


def account_for(base: Block, patched: Block, upstream: Block, merged: Block, *, is_definition: bool = False) -> Account:
    """With `is_definition`, each block holds the definitions of one name."""
    audit = _Audit(Counter(node.key for node in walk(base)) - Counter(node.key for node in walk(upstream)))
    if is_definition and len(base) == len(patched) == len(upstream) == len(merged) == 1:
        # It is known by its name, whatever became of its signature.
        audit.headers(base[0], patched[0], upstream[0], merged[0], ())
        audit.blocks(base[0].body, patched[0].body, upstream[0].body, merged[0].body)
    else:
        audit.blocks(base, patched, upstream, merged)
        if is_definition and not (base and patched):  # The account of its class or module names it.
            audit.account.adopted.clear()
    return audit.account
