"""A search tree, and its open nodes in a heap by their loss."""

from typing import NamedTuple

import numpy as np

from overmind.engines.compiler import inner
from overmind.models.graph import Floats, Ints

NODE_BYTES = 48

_DEEPER_FIRST = 1e-12


class Frontier(NamedTuple):
    """Node 0 is the root."""

    parent: Ints
    choice: Ints
    depth: Ints
    loss: Floats
    heap: Ints
    keys: Floats  # beside `heap`; never above the node's loss
    counts: Ints  # of nodes, and of open nodes

    @classmethod
    def with_root(cls, room: int) -> "Frontier":
        parent, choice, depth, heap = np.zeros((4, room), np.int64)
        return cls(parent, choice, depth, np.zeros(room), heap, np.zeros(room), np.ones(2, np.int64))

    def doubled(self) -> "Frontier":
        def longer(array: np.ndarray) -> np.ndarray:
            return np.concatenate([array, np.empty_like(array)])

        parent, choice, depth, loss, heap, keys = map(longer, self[:-1])
        return Frontier(parent, choice, depth, loss, heap, keys, self.counts)

    @property
    def least_loss(self) -> float:
        return float(self.keys[0]) if self.counts[1] else np.inf


@inner
def push(frontier: Frontier, parent: int, choice: int, loss: float) -> None:
    node, hole = frontier.counts[0], frontier.counts[1]
    frontier.counts[0], frontier.counts[1] = node + 1, hole + 1
    frontier.parent[node], frontier.choice[node], frontier.loss[node] = parent, choice, loss
    frontier.depth[node] = frontier.depth[parent] + 1
    key = loss - _DEEPER_FIRST * frontier.depth[node]
    while hole > 0 and frontier.keys[(hole - 1) >> 1] > key:
        above = (hole - 1) >> 1
        frontier.heap[hole], frontier.keys[hole], hole = frontier.heap[above], frontier.keys[above], above
    frontier.heap[hole], frontier.keys[hole] = node, key


@inner
def pop(frontier: Frontier) -> int:
    heap, keys = frontier.heap, frontier.keys
    top, last, hole = heap[0], frontier.counts[1] - 1, 0
    frontier.counts[1] = last
    while 2 * hole + 1 < last:
        below = 2 * hole + 1
        if below + 1 < last and keys[below + 1] < keys[below]:
            below += 1
        if keys[below] >= keys[last]:
            break
        heap[hole], keys[hole], hole = heap[below], keys[below], below
    heap[hole], keys[hole] = heap[last], keys[last]
    return int(top)
