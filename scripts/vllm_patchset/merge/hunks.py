"""What differs between two versions of one block."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from vllm_patchset.merge.outline import Block, Node, likeness

_LEAST_LIKENESS = 0.5


@dataclass(frozen=True)
class Hunk:
    start: int
    """Its position in the old block."""
    removed: Block
    added: Block

    @property
    def end(self) -> int:
        return self.start + len(self.removed)

    @property
    def floats(self) -> bool:
        return all(node.floats for node in (*self.removed, *self.added))

    @property
    def quoted(self) -> str:
        nodes = self.added or self.removed
        text = nodes[0].quoted if len(nodes) == 1 else f"{nodes[0].quoted} to {nodes[-1].quoted}"
        return text if self.added else f"the removal of {text}"


@dataclass
class Difference:
    hunks: list[Hunk] = field(default_factory=list)
    clauses: dict[int, Node] = field(default_factory=dict)
    """The clauses that stay but change, in header or body: by old position, what each becomes."""


def _split(start: int, removed: Block, added: Block) -> Iterator[Hunk]:
    """Hunks are as small as can be, since upstream may have taken one line and not the next."""
    if Hunk(start, removed, added).floats:
        yield from (Hunk(start + offset, (node,), ()) for offset, node in enumerate(removed))
        yield from (Hunk(start, (), (node,)) for node in added)
    elif len(removed) == len(added):
        pairs = enumerate(zip(removed, added, strict=True))
        yield from (Hunk(start + offset, (old,), (new,)) for offset, (old, new) in pairs if old != new)
    else:
        yield Hunk(start, removed, added)


def _same_clause(old: Block, new: Block) -> tuple[int, int] | None:
    """The positions of the two clauses that are most surely one."""
    scores = {
        (i, j): (one.key == other.key, likeness(one.inner_words, other.inner_words))
        for i, one in enumerate(old)
        for j, other in enumerate(new)
        if one.body and other.body
    }
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and (scores[best] >= (False, _LEAST_LIKENESS) or len(old) == len(new) == 1) else None


def _replace(found: Difference, start: int, old: Block, new: Block) -> None:
    while pair := _same_clause(old, new):
        i, j = pair
        _replace(found, start, old[:i], new[:j])
        found.clauses[start + i] = new[j]
        start, old, new = start + i + 1, old[i + 1 :], new[j + 1 :]
    found.hunks += _split(start, old, new)


def _common_start(old: Block, new: Block) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((position for position, (one, other) in pairs if one != other), min(len(old), len(new)))


def difference(old: Block, new: Block) -> Difference:
    # The ends go first: among equal statements, difflib would pair the first of one side with the second of the other.
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    found = Difference()
    for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            _replace(found, head + start, old[start:end], new[new_start:new_end])
    return found
