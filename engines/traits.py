"""The characteristics of a model that performance models read. They cost one pass over its tables."""

import math
from dataclasses import dataclass

import numpy as np

from overmind.models.graph import FactorGraph


@dataclass(frozen=True)
class Traits:
    variables: int
    states: int
    links: int  # the sum of the tables' arities
    entries: int
    zero_share: float
    elimination_cost: float = math.inf  # entries in the buckets of an exact elimination, if an order is known

    @classmethod
    def of(cls, graph: FactorGraph, elimination_cost: float = math.inf) -> "Traits":
        zeros = np.count_nonzero(graph.values == -np.inf)
        entries = len(graph.values)
        counts = len(graph.sizes), int(graph.sizes.sum()), len(graph.scope), entries
        return cls(*counts, zeros / max(entries, 1), elimination_cost)

    @property
    def degree(self) -> float:
        """Tables per variable."""
        return self.links / self.variables

    @property
    def size(self) -> float:
        """Bytes in one copy of the model."""
        return 8.0 * (self.entries + 4 * self.links + self.states)
