"""The parts of a job that asks for a maximum, and their bounds.

Each prover has its own tree, since the splits that suit one method can be of no use to another.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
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
        return min([self._claims.least(WHOLE), *(tree.root.bound_of_children for tree in self._trees.values())])

    @property
    def bounds_by_engine(self) -> dict[str, float]:
        """The bound on the whole job that each engine has reached, by itself or through its pieces."""
        own = dict(self._claims.by_part.get(WHOLE, {}))
        return own | {
            name: min(own.get(name, math.inf), tree.root.bound_of_children) for name, tree in self._trees.items()
        }

    def merge(self, updates: Iterable[Update]) -> None:
        """Take in the splits among these, and the claims that have changed."""
        changed = self._claims.take_changed()
        for split in (update for update in updates if isinstance(update, Split)):
            bounded = self._trees.get(split.source) or _BoundedTree(self._new_tree(), self._claims)
            if pieces := bounded.divide(split):
                self._trees[split.source] = bounded
                changed.update(pieces)
        for bounded in self._trees.values():
            bounded.refresh(changed)

    def open_parts(self, closes: Closes) -> OpenParts:
        found = {name: tree.open_leaves(closes) for name, tree in self._trees.items()}
        closed = max((round(1 - share, 12) + 0.0 for _, share in found.values()), default=None)
        return OpenParts({name: leaves for name, (leaves, _) in found.items()}, closed)


@dataclass(slots=True, eq=False)
class _Node:
    part: Part
    parent: "_Node | None"
    share: float
    bound: float = math.inf
    children: "tuple[_Node, ...]" = ()

    @property
    def bound_of_children(self) -> float:
        return max((child.bound for child in self.children), default=math.inf)


class _BoundedTree:
    """A part's bound is the lesser of its own and the greatest of its children's. Only what has changed is redone."""

    def __init__(self, tree: PartTree, claims: Claims) -> None:
        self.tree, self._claims = tree, claims
        self.root = _Node(WHOLE, None, 1.0)
        self._nodes = {WHOLE: self.root}
        self._open: tuple[float, list[Part], float] | None = None  # the least open bound, the leaves, and their share

    def divide(self, split: Split) -> tuple[Part, ...]:
        if pieces := self.tree.divide(split):
            node, self._open = self._nodes[split.part], None
            node.children = tuple(_Node(piece, node, node.share / len(pieces)) for piece in pieces)
            self._nodes.update(zip(pieces, node.children, strict=True))
        return pieces

    def refresh(self, changed: Iterable[Part]) -> None:
        for node in map(self._nodes.get, changed):
            while node and (bound := min(self._claims.least(node.part), node.bound_of_children)) != node.bound:
                if bound > node.bound or (self._open and bound < self._open[0]):
                    self._open = None
                node.bound, node = bound, node.parent

    def open_leaves(self, closes: Closes) -> tuple[list[Part], float]:
        """Also returns their share of the whole. They are listed again only when one may have closed."""
        if self._open is None or closes(self._open[0]):
            leaves, pending = list[tuple[float, _Node]](), [(math.inf, self.root)]
            while pending:
                inherited, node = pending.pop()
                if closes(bound := min(inherited, node.bound)):
                    continue
                for child in node.children[::-1]:
                    pending.append((bound, child))
                if not node.children:
                    leaves.append((bound, node))
            leaves.sort(key=itemgetter(0), reverse=True)
            least = leaves[-1][0] if leaves else math.inf
            self._open = least, [node.part for _, node in leaves], sum(node.share for _, node in leaves)
        return self._open[1:]
