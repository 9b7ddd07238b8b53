"""A tree of a job's parts. Its leaves always partition the space, but for dominated states."""

import math
from collections.abc import Callable, Iterable
from itertools import chain
from typing import TypeVar

import numpy as np

from overmind.models.graph import Flags, Ints
from overmind.models.parts import MAX_DEPTH, WHOLE, Part, restricted_to
from overmind.models.updates import Split, Update

Value = TypeVar("Value")

MAX_PARTS = 16384


class PartTree:
    """The first split of a leaf stands. So the tree depends on the order of proposals, but no answer does.

    A split may leave out dominated states only if the job asks for `one_optimum`.
    """

    def __init__(self, live: Flags, state_start: Ints, splittable: Flags, *, one_optimum: bool = False) -> None:
        self._one_optimum = one_optimum
        self._live, self._state_start, self._splittable = live, state_start, splittable
        self.children: dict[Part, tuple[Part, ...]] = {WHOLE: ()}
        """Of every part in the tree, parents first."""
        self.splits: list[Split] = []
        """Those that were accepted, in an order that builds the tree again."""

    def merge(self, updates: Iterable[Update]) -> None:
        for update in updates:
            if isinstance(update, Split):
                self.divide(update)

    def divide(self, split: Split) -> tuple[Part, ...]:
        """Returns the new parts, or none if the split is refused."""
        if children := self._divided(split):
            self.children |= {split.part: children, **dict.fromkeys(children, ())}
            self.splits.append(split)
        return children

    def fold(self, value_of: Callable[[Part, list[Value]], Value]) -> dict[Part, Value]:
        """A value for every part, from the part itself and the values of its children."""
        values: dict[Part, Value] = {}
        for part, children in reversed(self.children.items()):
            values[part] = value_of(part, [values[child] for child in children])
        return values

    def open_leaves(self, is_closed: Callable[[Part], bool]) -> list[Part]:
        """The leaves that are not closed and lie in no closed part."""
        leaves, pending = [], [WHOLE]
        while pending:
            if not is_closed(part := pending.pop()):
                pending += reversed(self.children[part])
                leaves += [] if self.children[part] else [part]
        return leaves

    def closed_share(self, open_leaves: Iterable[Part]) -> float | None:
        """The children of a part have equal shares of it. None if nothing has been split."""
        shares = (math.prod(1 / len(self.children[leaf[:depth]]) for depth in range(len(leaf))) for leaf in open_leaves)
        return round(1 - math.fsum(shares), 12) + 0.0 if self.splits else None

    def _divided(self, split: Split) -> tuple[Part, ...]:
        """The children that a split would make, or none if it does not divide a leaf."""
        part, variable = split.part, split.variable
        if self.children.get(part) != () or variable >= len(self._splittable) or not self._splittable[variable]:
            return ()
        if len(part) == MAX_DEPTH or len(self.children) + len(split.groups) >= MAX_PARTS:
            return ()
        live = restricted_to(part, self._live, self._state_start)
        states = set(np.flatnonzero(live[self._state_start[variable] : self._state_start[variable + 1]]).tolist())
        named = [*chain(*split.groups), *split.dominated]
        if split.dominated and not self._one_optimum:
            return ()
        if not (all(split.groups) and len(set(named)) == len(named) and set(named) < states):
            return ()
        groups = (*split.groups, states.difference(named))
        return tuple((*part, (variable, tuple(sorted(group)))) for group in groups)
