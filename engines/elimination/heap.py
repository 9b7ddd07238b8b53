"""A binary min-heap of the numbers 0 to n - 1 whose keys can change."""

from typing import NamedTuple

import numpy as np

from overmind.engines.compiler import inner, kernel
from overmind.models.graph import Floats, Ints


class Heap(NamedTuple):
    """`items[0]` has the least key."""

    items: Ints
    keys: Floats  # beside `items`
    place: Ints  # of each item in `items`


@kernel
def new_heap(count: int) -> Heap:
    """A heap of all the items, each with an infinite key."""
    heap = Heap(np.empty(count, np.int64), np.empty(count, np.float64), np.empty(count, np.int64))
    for item in range(count):
        heap.items[item] = heap.place[item] = item
        heap.keys[item] = np.inf
    return heap


@inner
def set_key(heap: Heap, item: int, key: float) -> None:
    items, keys, place = heap
    hole = place[item]
    while True:
        other = (hole - 1) >> 1
        if hole == 0 or keys[other] <= key:
            other = 2 * hole + 1
            if other + 1 < len(items) and keys[other + 1] < keys[other]:
                other += 1
            if other >= len(items) or keys[other] >= key:
                break
        items[hole], keys[hole] = items[other], keys[other]
        place[items[hole]] = hole
        hole = other
    items[hole], keys[hole], place[item] = item, key, hole
