"""Removing states that no optimum needs: arc consistency on zeros, and dead-end elimination."""

import numpy as np

from overmind.engines.compiler import inner, kernel
from overmind.engines.tables import IMPOSSIBLE, Links, advance
from overmind.models.graph import MAX_ARITY, FactorGraph, Flags, Ints

_MOST_RIVALS = 4  # per state: testing every pair would be quadratic in the number of states


@kernel
def propagate_zeros(graph: FactorGraph, links: Links, live: Flags) -> bool:
    """Clear the flag of each state that some table rules out. False if the problem has no solution."""
    factors = len(graph.scope_start) - 1
    queue, queued = np.empty(factors + 1, np.int64), np.zeros(factors, np.bool_)
    supported = np.zeros(len(live), np.bool_)
    digits, limits = np.zeros(MAX_ARITY, np.int64), np.empty(MAX_ARITY, np.int64)
    for factor in range(factors):
        queue[factor], queued[factor] = factor, True
    front, back = 0, factors
    while front != back:
        factor = queue[front]
        front = (front + 1) % len(queue)
        if not _mark_supports(graph, links, factor, live, supported, digits, limits):
            return False
        for variable in graph.scope[graph.scope_start[factor] : graph.scope_start[factor + 1]]:
            shrank = False
            for state in range(links.state_start[variable], links.state_start[variable + 1]):
                shrank |= live[state] and not supported[state]
                live[state], supported[state] = supported[state], False
            if shrank:
                for other in links.factor[links.start[variable] : links.start[variable + 1]]:
                    if not queued[other]:
                        queue[back], queued[other] = other, True
                        back = (back + 1) % len(queue)
        queued[factor] = False
    return True


@inner
def _mark_supports(
    graph: FactorGraph, links: Links, factor: int, live: Flags, supported: Flags, digits: Ints, limits: Ints
) -> bool:
    """Flag the states in a table's possible entries, and say whether it has any."""
    scope = graph.scope[graph.scope_start[factor] : graph.scope_start[factor + 1]]
    if len(scope) == 0:
        return bool(graph.values[graph.table_start[factor]] > IMPOSSIBLE)
    last = len(scope) - 1
    for axis in range(last):
        limits[axis] = graph.sizes[scope[axis]]
    last_start, last_size = links.state_start[scope[last]], graph.sizes[scope[last]]
    any_possible = False
    for row in range(graph.table_start[factor], graph.table_start[factor + 1], last_size):
        row_live, row_possible = True, False
        for axis in range(last):
            row_live &= live[links.state_start[scope[axis]] + digits[axis]]
        if row_live:
            values, last_live, last_supported = graph.values[row:], live[last_start:], supported[last_start:]
            for state in range(last_size):
                possible = last_live[state] & (values[state] > IMPOSSIBLE)
                last_supported[state] |= possible
                row_possible |= possible
        if row_possible:
            any_possible = True
            for axis in range(last):
                supported[links.state_start[scope[axis]] + digits[axis]] = True
        advance(digits, limits, last)
    return any_possible


@inner
def drop_dead_ends(graph: FactorGraph, links: Links, live: Flags) -> None:
    """Clear each state that another matches or beats in every context (Goldstein 1994)."""
    for variable in range(len(graph.sizes)):
        own = live[links.state_start[variable] : links.state_start[variable + 1]]
        for state in range(len(own)):
            for distance in range(1, min(len(own), _MOST_RIVALS + 1)):
                rival = (state + distance) % len(own)
                if own[state] and own[rival] and _dominates(graph, links, variable, rival, state):
                    own[state] = False


@inner
def _dominates(graph: FactorGraph, links: Links, variable: int, rival: int, state: int) -> bool:
    lead = 0.0
    for place in range(links.start[variable], links.start[variable + 1]):
        factor, step = links.factor[place], links.step[place]
        least = np.inf
        for start in range(graph.table_start[factor], graph.table_start[factor + 1], step * graph.sizes[variable]):
            for entry in range(start, start + step):
                if graph.values[entry + state * step] > IMPOSSIBLE:
                    least = min(least, graph.values[entry + rival * step] - graph.values[entry + state * step])
        if least == IMPOSSIBLE:
            return False
        lead += least
    return lead >= 0
