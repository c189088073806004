"""Finding a block's statements again in upstream's version of it, which may have copied, moved or rewritten them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from vllm_patchset.merge.outline import Block, Node, likeness

_LEAST_LIKENESS = 0.5
_FARTHEST_NEIGHBOUR = 20
_SENSE = re.compile(r"\bnot\b|!| [<>]")
_VALUE = re.compile(r"""(?<=['"])\w+(?=['"])|\b[A-Z][A-Z0-9_]+\b|\b(?:\d+|True|False)\b""")
_FILLER = {"if", "elif", "for", "in", "while", "with", "as", "is", "and", "or", "self"}
Evidence = tuple[float, ...]


def _terms(node: Node) -> set[str]:
    return {word.lower() for word in node.words} - _FILLER


def _conditions(node: Node) -> set[str]:
    return {each.strip("(): {") for each in re.split(r" and | or | && | \|\| ", node.key.partition(" ")[2])}


def _is_reworded(old: Node, new: Node) -> bool:
    """Whether a header still selects the same case. `kind == "image"` and `kind == "video"` do not."""
    if old.key.partition(" ")[0] != new.key.partition(" ")[0]:
        return False
    if _conditions(old) < _conditions(new) or _conditions(new) < _conditions(old):
        return True
    before, after = _terms(old), _terms(new)
    if not before & after or _SENSE.findall(old.key) != _SENSE.findall(new.key):
        return False
    keeps_values = all(value.lower() in after for value in _VALUE.findall(old.key))
    return keeps_values and (after < before or 2 * len(before & after) > len(before))


def _clear_winner(candidates: Collection[int], evidence: Callable[[int], Evidence]) -> int | None:
    """The candidate that is ahead of each other one in some respect, and behind in none."""
    if len(candidates) < 2:
        return next(iter(candidates), None)
    scores = {candidate: evidence(candidate) for candidate in candidates}
    best = tuple(map(max, zip(*scores.values(), strict=True)))
    winners = [candidate for candidate, score in scores.items() if score == best]
    return winners[0] if len(winners) == 1 else None


def _chain(block: Block, position: int) -> int:
    """Where the `if`, loop or `try` that a clause belongs to begins."""
    while position and block[position].continues:
        position -= 1
    return position


@dataclass
class Counterparts:
    """Maps a position in `old` to one in `new`, or to None if the statement is gone or there is doubt."""

    old: Block
    new: Block
    gone: Counter[str]
    """The keys that the whole function has lost. A header that has only moved is not taken to be rewritten."""
    aliases: Mapping[int, str]
    """What the patch makes of a statement, which upstream may have made of it too."""
    _found: dict[int, int | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._old_keys, self._new_keys = ([node.key for node in block] for block in (self.old, self.new))
        self._came = Counter(self._new_keys) - Counter(self._old_keys)
        self._is_unchanged = self.old == self.new

    def __getitem__(self, position: int) -> int | None:
        if position not in self._found:
            self._found[position] = position if self._is_unchanged else self._find(position)
        return self._found[position]

    def _shared_neighbours(self, i: int, j: int, step: int) -> int:
        for distance in range(1, _FARTHEST_NEIGHBOUR):
            before, after = i + step * distance, j + step * distance
            in_old, in_new = 0 <= before < len(self.old), 0 <= after < len(self.new)
            if not (in_old and in_new and self._old_keys[before] == self._new_keys[after]):
                return distance if not (in_old or in_new) else distance - 1  # The block's end is a neighbour too.
        return _FARTHEST_NEIGHBOUR

    def _evidence(self, i: int, j: int) -> Evidence:
        old, new = self.old[i], self.new[j]
        own = len(_terms(old) & _terms(new)) if old.body else likeness(old.words, new.words)
        inner = likeness(old.inner_words, new.inner_words)
        return own, inner, self._shared_neighbours(i, j, -1), self._shared_neighbours(i, j, 1)

    def _is_same(self, i: int, j: int) -> bool:
        return self._old_keys[i] == self._new_keys[j]

    def _is_rewritten(self, i: int, j: int) -> bool:
        old, new = self.old[i], self.new[j]
        if not (self.gone[old.key] and self._came[new.key]) or bool(old.body) != bool(new.body):
            return False
        if self.aliases.get(i) == new.key:
            return True
        if old.body:
            return _is_reworded(old, new) and likeness(old.inner_words, new.inner_words) >= _LEAST_LIKENESS
        return not old.floats and likeness(old.words, new.words) >= _LEAST_LIKENESS

    def _match(self, i: int, fits: Callable[[int, int], bool]) -> int | None:
        candidates = [j for j in range(len(self.new)) if fits(i, j)]
        if (j := _clear_winner(candidates, lambda other: self._evidence(i, other))) is None:
            return None
        rivals = [rival for rival in range(len(self.old)) if fits(rival, j)]
        return j if _clear_winner(rivals, lambda rival: self._evidence(rival, j)) == i else None

    def _follow_owners(self, i: int) -> int | None:
        """One `else` or `except` is like any other. It is known by the clauses that it follows."""
        owners = (self[owner] for owner in range(_chain(self.old, i), i))
        chains = {_chain(self.new, owner) for owner in owners if owner is not None}
        members = [j for j, node in enumerate(self.new) if node.continues and chains == {_chain(self.new, j)}]
        fitting = [j for j in members if self._is_same(i, j)] or [j for j in members if self._is_rewritten(i, j)]
        return fitting[0] if len(fitting) == 1 else None

    def _find(self, position: int) -> int | None:
        node = self.old[position]
        if node.continues and not node.text.startswith("elif"):
            return self._follow_owners(position)
        same = self._match(position, self._is_same)
        return self._match(position, self._is_rewritten) if same is None else same

    def nearest(self, position: int, step: int) -> int:
        """Where the first statement that can be found again lies, looking from `position` in one direction."""
        while 0 <= position < len(self.old):
            if (found := self[position]) is not None:
                return found
            position += step
        return -1 if step < 0 else len(self.new)
