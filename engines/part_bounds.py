"""The bounds of a tree's parts, for a question that asks for a maximum."""

import math
from collections.abc import Callable
from operator import itemgetter

from overmind.engines.board import Claims
from overmind.engines.part_tree import PartTree
from overmind.models.parts import WHOLE, Part


class PartBounds:
    """A part's bound is the lesser of its own and the greatest of its children's. Only what has changed is redone."""

    def __init__(self, tree: PartTree, claims: Claims) -> None:
        self._tree, self._claims = tree, claims
        self._bounds: dict[Part, float] = {}
        self._splits_seen = 0
        self._dividers: set[str] = set()

    @property
    def of_whole(self) -> float:
        return self._bounds.get(WHOLE, math.inf)

    @property
    def by_engine(self) -> dict[str, float]:
        """The bound on the whole job that each engine has reached. One that divides also has that of the pieces."""
        own = dict(self._claims.by_part.get(WHOLE, {}))
        return own | {engine: min(own.get(engine, math.inf), self._of_children(WHOLE)) for engine in self._dividers}

    def refresh(self) -> None:
        """Take in the claims and splits that have come since the last call."""
        children, splits = self._tree.children, self._tree.splits[self._splits_seen :]
        self._splits_seen += len(splits)
        self._dividers.update(split.source for split in splits)
        for part in (*self._claims.take_changed(), *(child for split in splits for child in children[split.part])):
            while part in children:
                bound = min(self._claims.least(part), self._of_children(part))
                if bound == self._bounds.get(part, math.inf):
                    break
                self._bounds[part], part = bound, part[:-1]

    def open_leaves(self, closes: Callable[[float], bool]) -> tuple[list[Part], float | None]:
        """The leaves that lie in no closed part, the hardest first, and the closed share as `PartTree` gives it."""
        leaves, open_share, pending = list[tuple[float, Part]](), 0.0, [(WHOLE, math.inf, 1.0)]
        while pending:
            part, inherited, share = pending.pop()
            if closes(bound := min(inherited, self._bounds.get(part, math.inf))):
                continue
            if children := self._tree.children[part]:
                pending += [(child, bound, share / len(children)) for child in reversed(children)]
            else:
                leaves.append((bound, part))
                open_share += share
        leaves.sort(key=itemgetter(0), reverse=True)
        return [part for _, part in leaves], round(1 - open_share, 12) + 0.0 if self._tree.splits else None

    def _of_children(self, part: Part) -> float:
        return max((self._bounds.get(child, math.inf) for child in self._tree.children[part]), default=math.inf)
