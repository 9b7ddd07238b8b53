"""Partition crossover (Tinos, Whitley and Chicano 2015): the best mix of two solutions, cluster by cluster."""

import numpy as np

from overmind.engines.compiler import kernel
from overmind.engines.tables import Links, entry_at
from overmind.models.graph import FactorGraph, Ints


@kernel
def cross(graph: FactorGraph, links: Links, solution: Ints, donor: Ints) -> None:
    """Copy into `solution` each connected cluster of differences on which `donor` is no worse."""
    reached = np.zeros(len(solution), np.bool_)
    counted = np.zeros(len(graph.scope_start) - 1, np.bool_)
    cluster = np.empty(len(solution), np.int64)
    for seed in range(len(solution)):
        if reached[seed] or solution[seed] == donor[seed]:
            continue
        cluster[0], reached[seed] = seed, True
        size, expanded, own, offered = 1, 0, 0.0, 0.0
        while expanded < size:
            for factor in links.factor[links.start[cluster[expanded]] : links.start[cluster[expanded] + 1]]:
                if not counted[factor]:
                    counted[factor] = True
                    own += graph.values[entry_at(graph, factor, solution)]
                    offered += graph.values[entry_at(graph, factor, donor)]
                    for variable in graph.scope[graph.scope_start[factor] : graph.scope_start[factor + 1]]:
                        if not reached[variable] and solution[variable] != donor[variable]:
                            cluster[size], reached[variable] = variable, True
                            size += 1
            expanded += 1
        if offered >= own:
            for variable in cluster[:size]:
                solution[variable] = donor[variable]
