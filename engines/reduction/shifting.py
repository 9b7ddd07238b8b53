"""Cost shifting by max-product linear programming (Globerson and Jaakkola 2007).

Value moves between each table and its variables so that no solution's score changes. After its
first update a table's remainder peaks at zero, so the bound is the sum of the variables' best
unary values, and a state whose unary value lies too far down can be in no optimum.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from overmind.engines.compiler import inner, kernel
from overmind.engines.reduction.core import Core
from overmind.engines.tables import IMPOSSIBLE, Links, advance
from overmind.models.graph import MAX_ARITY, FactorGraph, Flags, Floats, Ints, starts_of


class Dual(NamedTuple):
    """`cells` holds each state's unary value, then each variable's best, then what each table has given."""

    cells: Floats
    top_start: int
    given_start: Ints  # by position in the graph's `scope`
    marginals: Floats  # scratch, laid out like one table's part of `cells`
    counters: Ints  # scratch


@dataclass
class Shifts:
    """A dual solution for one core, and how far its ascent has come."""

    core: Core
    dual: Dual
    bound: float = np.inf
    sweeps: int = 0
    last_drop: float = np.inf

    @classmethod
    def none(cls, core: Core) -> "Shifts":
        states = len(core.origins)
        given_start = starts_of(core.graph.sizes[core.graph.scope]) + states + core.count
        widest = int(np.diff(given_start[core.graph.scope_start]).max())
        counters = np.zeros(2 * MAX_ARITY, np.int64)
        return cls(core, Dual(np.zeros(given_start[-1]), states, given_start, np.empty(widest), counters))

    def copy(self) -> "Shifts":
        cells, top_start, given_start, marginals, counters = self.dual
        return replace(self, dual=Dual(cells.copy(), top_start, given_start, marginals.copy(), counters.copy()))

    @property
    def unaries(self) -> Floats:
        return self.dual.cells[: self.dual.top_start]

    @property
    def dead(self) -> Flags:
        return self.unaries == IMPOSSIBLE

    @property
    def sweep_work(self) -> float:
        return 1.0 * len(self.core.graph.values) + 10.0 * len(self.dual.cells)

    def ascend(self, sweeps: int, floor: float) -> None:
        """Update every table `sweeps` times, and kill states that cannot reach `floor`."""
        before = self.bound
        self.bound = sweep(self.core.graph, self.core.links, self.dual, self.bound, floor, sweeps)
        self.last_drop = (before - self.bound) / sweeps
        self.sweeps += sweeps

    def remainder(self) -> FactorGraph:
        """What is left in the tables. With `unaries` it adds up to the core."""
        return self.core.graph._replace(values=remaining_values(self.core.graph, self.dual))


@inner
def sweep(graph: FactorGraph, links: Links, dual: Dual, bound: float, floor: float, sweeps: int) -> float:
    factors = len(graph.scope_start) - 1
    for number in range(sweeps):
        for place in range(1, factors):
            factor = factors - place if number % 2 else place
            bound = shift_table(graph, links, dual, factor, bound, floor)
            if bound == IMPOSSIBLE:
                return bound
        bound = graph.values[0]
        for top in dual.cells[dual.top_start : dual.top_start + len(graph.sizes)]:
            bound += top
    return bound


@inner
def shift_table(graph: FactorGraph, links: Links, dual: Dual, factor: int, bound: float, floor: float) -> float:
    """Share a table's max-marginals equally among its free variables.

    Returns the new bound, or minus infinity if nothing reaches `floor`; the dual is then left half updated.
    """
    cells, first, end = dual.cells, graph.scope_start[factor], graph.scope_start[factor + 1]
    base, free = dual.given_start[first], 0
    for position in range(first, end):
        variable, given = graph.scope[position], dual.given_start[position]
        unaries, live = cells[links.state_start[variable] :], 0
        bound -= cells[dual.top_start + variable]
        # Until the second loop, `given` holds what the state has from all other tables.
        for state in range(graph.sizes[variable]):
            cells[given + state] = unaries[state] - cells[given + state]
            dual.marginals[given - base + state] = IMPOSSIBLE
            live += unaries[state] > IMPOSSIBLE
        dual.counters[MAX_ARITY + position - first] = live
        free += live > 1
    peak = _max_marginals(graph, dual, factor)
    if peak == IMPOSSIBLE or bound + peak < floor:
        return IMPOSSIBLE
    for position in range(first, end):
        variable, given = graph.scope[position], dual.given_start[position]
        unaries = cells[links.state_start[variable] :]
        share = 1 / (end - first) if free == 0 else (dual.counters[MAX_ARITY + position - first] > 1) / free
        for state in range(graph.sizes[variable]):
            marginal = dual.marginals[given - base + state]
            if marginal == IMPOSSIBLE or bound + marginal < floor:
                unaries[state], cells[given + state] = IMPOSSIBLE, 0.0
            else:
                unaries[state] = marginal * share
                cells[given + state] = unaries[state] - cells[given + state]
        cells[dual.top_start + variable] = peak * share
    return bound + peak


@inner
def _max_marginals(graph: FactorGraph, dual: Dual, factor: int) -> float:
    """Of a table plus what its variables bring to it. Returns the greatest."""
    first, last = graph.scope_start[factor], graph.scope_start[factor + 1] - 1
    base, size = dual.given_start[first], graph.sizes[graph.scope[last]]
    brought, marginals, digits = dual.cells[base:], dual.marginals, dual.counters
    last_brought, last_marginals = (
        dual.cells[dual.given_start[last] :],
        marginals[dual.given_start[last] - base :],
    )
    peak = IMPOSSIBLE
    for row in range(graph.table_start[factor], graph.table_start[factor + 1], size):
        lead = 0.0
        for position in range(first, last):
            lead += brought[dual.given_start[position] - base + digits[position - first]]
        if lead > IMPOSSIBLE:
            values, row_peak = graph.values[row:], IMPOSSIBLE
            for state in range(size):
                total = lead + values[state] + last_brought[state]
                last_marginals[state] = total if total > last_marginals[state] else last_marginals[state]
                row_peak = total if total > row_peak else row_peak
            for position in range(first, last):
                place = dual.given_start[position] - base + digits[position - first]
                marginals[place] = row_peak if row_peak > marginals[place] else marginals[place]
            peak = row_peak if row_peak > peak else peak
        for position in range(last - 1, first - 1, -1):
            digits[position - first] += 1
            if digits[position - first] < graph.sizes[graph.scope[position]]:
                break
            digits[position - first] = 0
    return peak


@kernel
def remaining_values(graph: FactorGraph, dual: Dual) -> Floats:
    values = np.empty(len(graph.values), np.float64)
    digits, limits = np.zeros(MAX_ARITY, np.int64), np.empty(MAX_ARITY, np.int64)
    for factor in range(len(graph.scope_start) - 1):
        first, arity = graph.scope_start[factor], graph.scope_start[factor + 1] - graph.scope_start[factor]
        for axis in range(arity):
            limits[axis] = graph.sizes[graph.scope[first + axis]]
        for entry in range(graph.table_start[factor], graph.table_start[factor + 1]):
            values[entry] = graph.values[entry]
            for axis in range(arity):
                values[entry] -= dual.cells[dual.given_start[first + axis] + digits[axis]]
            advance(digits, limits, arity)
    return values
