"""The open nodes of a best-first search, and their division into parts."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from overmind.engines.problem import Problem
from overmind.models.graph import Flags, Ints
from overmind.models.parts import MAX_DEPTH, Part, restricted_to

_MOST_SPLITS = 64  # in one division; a long chain of closed branches must not flood the consumer


class Node(NamedTuple):
    bound: float
    limit: float  # of its mini-buckets
    live: Flags  # by state of the root's core
    part: Part  # the branches that lead to it
    order: Ints | None = None  # its parent's, in the model's variables


class Partition(NamedTuple):
    splits: list[Part]
    """Each is a piece, and so names the split of the part just above it. Parents come first."""
    pieces: dict[Part, list[Node]]


class Frontier:
    """Of nodes with equal bounds, the newest comes first."""

    def __init__(self, root: Node) -> None:
        self._heap, self._numbers = [(-root.bound, 0, root)], itertools.count(1)

    def __len__(self) -> int:
        return len(self._heap)

    @property
    def bound(self) -> float:
        return -self._heap[0][0] if self._heap else -math.inf

    def push(self, node: Node) -> None:
        heapq.heappush(self._heap, (-node.bound, -next(self._numbers), node))

    def pop(self) -> Node:
        return heapq.heappop(self._heap)[2]

    def keep(self, part: Part) -> None:
        self._heap = sorted(entry for entry in self._heap if entry[2].part[: len(part)] == part)

    def divided(self, problem: Problem, part: Part, wanted: int) -> Partition:
        """Follow the branches down from `part`, until so many pieces have open nodes. Some pieces may have none."""
        partition = Partition([], {part: [node for _, _, node in self._heap]})
        pieces = partition.pieces
        while sum(map(bool, pieces.values())) < wanted and len(partition.splits) < _MOST_SPLITS:
            fullest = max(pieces, key=lambda piece: len(pieces[piece]))
            if len(pieces[fullest]) < 2 or len(fullest) == MAX_DEPTH:
                break
            nodes, depth = pieces.pop(fullest), len(fullest)
            partition.splits.append(one := nodes[0].part[: depth + 1])
            for piece in one, sibling(problem, one):
                pieces[piece] = [node for node in nodes if node.part[depth] == piece[depth]]
        return partition


def sibling(problem: Problem, piece: Part) -> Part:
    """The rest of the part that lies just above a piece."""
    (variable, states), start = piece[-1], problem.query.encoding.state_start
    live = restricted_to(piece[:-1], problem.allowed, start)[start[variable] : start[variable + 1]]
    return *piece[:-1], (variable, tuple(state for state in np.flatnonzero(live).tolist() if state not in states))
