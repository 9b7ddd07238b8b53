"""The characteristics of a model that performance models read. They cost one pass over its tables."""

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

    @classmethod
    def of(cls, graph: FactorGraph) -> "Traits":
        zeros = np.count_nonzero(graph.values == -np.inf)
        entries = len(graph.values)
        return cls(len(graph.sizes), int(graph.sizes.sum()), len(graph.scope), entries, zeros / max(entries, 1))

    @property
    def degree(self) -> float:
        """Tables per variable."""
        return self.links / self.variables

    @property
    def size(self) -> float:
        """Bytes in one copy of the model."""
        return 8.0 * (self.entries + 4 * self.links + self.states)
