"""The parts of a job that asks for a maximum, and their bounds.

Each prover has its own tree, since the splits that suit one method can be of no use to another.
"""

import math
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import NamedTuple

from overmind.engines.board import Claims
from overmind.engines.part_tree import PartTree
from overmind.models.parts import WHOLE, Part
from overmind.models.updates import Split, Update

Closes = Callable[[float], bool]
"""Whether a part with this bound is closed."""


class OpenParts(NamedTuple):
    by_engine: dict[str, list[Part]]
    """The leaves that lie in no closed part, the hardest first."""
    closed_share: float | None
    """Of the tree that is furthest on. The children of a part have equal shares of it. None if nothing is split."""


class PartForest:
    """Any one tree bounds the job. A claim on a part counts in every tree that has the part."""

    def __init__(self, claims: Claims, new_tree: Callable[[], PartTree]) -> None:
        self._claims, self._new_tree = claims, new_tree
        self._trees: dict[str, _BoundedTree] = {}

    @property
    def splits(self) -> list[Split]:
        return [split for bounded in self._trees.values() for split in bounded.tree.splits]

    @property
    def is_split(self) -> bool:
        return bool(self._trees)

    @property
    def bound(self) -> float:
        return min([self._claims.least(WHOLE), *(tree.of_children(WHOLE) for tree in self._trees.values())])

    @property
    def bounds_by_engine(self) -> dict[str, float]:
        """The bound on the whole job that each engine has reached, by itself or through its pieces."""
        own = dict(self._claims.by_part.get(WHOLE, {}))
        return own | {name: min(own.get(name, math.inf), tree.of_children(WHOLE)) for name, tree in self._trees.items()}

    def merge(self, updates: Iterable[Update]) -> None:
        """Take in the splits among these, and the claims that have changed."""
        changed = self._claims.take_changed()
        for split in (update for update in updates if isinstance(update, Split)):
            bounded = self._trees.get(split.source) or _BoundedTree(self._new_tree(), self._claims)
            if pieces := bounded.tree.divide(split):
                self._trees[split.source] = bounded
                changed.update(pieces)
        for bounded in self._trees.values():
            bounded.refresh(changed)

    def open_parts(self, closes: Closes) -> OpenParts:
        found = {name: tree.open_leaves(closes) for name, tree in self._trees.items()}
        closed = max((round(1 - share, 12) + 0.0 for _, share in found.values()), default=None)
        return OpenParts({name: leaves for name, (leaves, _) in found.items()}, closed)


class _BoundedTree:
    """A part's bound is the lesser of its own and the greatest of its children's. Only what has changed is redone."""

    def __init__(self, tree: PartTree, claims: Claims) -> None:
        self.tree, self._claims = tree, claims
        self._bounds: dict[Part, float] = {}

    def of_children(self, part: Part) -> float:
        return max((self._bounds.get(child, math.inf) for child in self.tree.children[part]), default=math.inf)

    def refresh(self, changed: Iterable[Part]) -> None:
        for part in changed:
            while part in self.tree.children:
                if (bound := min(self._claims.least(part), self.of_children(part))) == self._bounds.get(part, math.inf):
                    break
                self._bounds[part], part = bound, part[:-1]

    def open_leaves(self, closes: Closes) -> tuple[list[Part], float]:
        """Also returns their share of the whole."""
        leaves, open_share, pending = list[tuple[float, Part]](), 0.0, [(WHOLE, math.inf, 1.0)]
        while pending:
            part, inherited, share = pending.pop()
            if closes(bound := min(inherited, self._bounds.get(part, math.inf))):
                continue
            if children := self.tree.children[part]:
                pending += [(child, bound, share / len(children)) for child in reversed(children)]
            else:
                leaves.append((bound, part))
                open_share += share
        leaves.sort(key=itemgetter(0), reverse=True)
        return [part for _, part in leaves], open_share
