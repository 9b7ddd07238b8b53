"""Cost shifting by max-product linear programming (Globerson and Jaakkola 2007).

Value moves between each table and its variables so that no solution's score changes. After its
first update a table's remainder peaks at zero, so the bound is the sum of the variables' best
unary values, and a state whose unary value lies too far down can be in no optimum.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from overmind.engines.compiler import inner, kernel
from overmind.engines.reduction.core import Core
from overmind.engines.tables import IMPOSSIBLE, STEP_WORK, Links, advance, link
from overmind.models.graph import MAX_ARITY, FactorGraph, Flags, Floats, Ints, starts_of

_FIRST_ROUNDS = 5
_CONVERGED, _ROUGHLY_CONVERGED = 0.02, 0.1


class Dual(NamedTuple):
    """A solution of the dual problem. All that a search must restore on backtracking is in the one array `cells`.

    That has four sections. The first holds each state's unary value. The second holds each variable's greatest
    unary value. The third holds what is added to each table for each state of its variables. The last holds a one
    for each table that is settled: it has at most one free variable, to which it has given all its value.
    """

    cells: Floats
    maximum_start: int  # where the second section starts
    shift_start: Ints  # where the shifts in the third section start, by position in the graph's `scope`
    settled_start: int  # where the last section starts
    marginals: Floats  # scratch, laid out like one table's part of `cells`
    digits: Ints  # scratch: the states that select a row of one table, all zero between calls
    live_states: Ints  # scratch: how many states each variable of one table has left


@dataclass
class Shifts:
    """A dual solution for one core, and how far its ascent has come."""

    core: Core
    dual: Dual
    previous: Floats  # the cells before the last extrapolation
    bound: float = np.inf
    lowest: list[float] = field(default_factory=list)  # the least bound so far, after each round
    streak: int = 0  # rounds since the bound last rose

    @classmethod
    def none(cls, core: Core) -> "Shifts":
        states = len(core.origins)
        shift_start = starts_of(core.graph.sizes[core.graph.scope]) + states + core.count
        widest = int(np.diff(shift_start[core.graph.scope_start]).max())
        settled_start = int(shift_start[-1])
        digits, live_states = np.zeros((2, MAX_ARITY), np.int64)
        cells = np.zeros(settled_start + len(core.graph.table_start))
        dual = Dual(cells, states, shift_start, settled_start, np.empty(widest), digits, live_states)
        return cls(core, dual, cells.copy())

    def copy(self) -> "Shifts":
        dual = self.dual._replace(
            cells=self.dual.cells.copy(),
            marginals=self.dual.marginals.copy(),
            digits=self.dual.digits.copy(),
            live_states=self.dual.live_states.copy(),
        )
        return replace(self, dual=dual, previous=self.previous.copy(), lowest=self.lowest.copy())

    @property
    def unaries(self) -> Floats:
        return self.dual.cells[: self.dual.maximum_start]

    @property
    def dead(self) -> Flags:
        return np.isneginf(self.unaries)

    @property
    def round_work(self) -> float:
        return 3.0 * len(self.core.graph.values) + 20.0 * len(self.dual.cells) + 5000

    def has_converged(self, floor: float, *, roughly: bool) -> bool:
        """Whether the bound has reached `floor`, or the later half of the rounds has closed little of the gap."""
        if not self.lowest or (self.bound > IMPOSSIBLE and self.bound >= floor and len(self.lowest) < _FIRST_ROUNDS):
            return False
        gap, share = self.bound - floor, _ROUGHLY_CONVERGED if roughly else _CONVERGED
        return not (gap >= 0 and self.lowest[len(self.lowest) // 2] - self.lowest[-1] > share * gap)

    def step(self, floor: float) -> float:
        """Ascend for about a step's work, and return the work."""
        rounds = max(1, min(_FIRST_ROUNDS, int(STEP_WORK / self.round_work)))
        self.ascend(rounds, floor)
        return rounds * self.round_work

    def ascend(self, rounds: int, floor: float) -> None:
        """Update every table there and back `rounds` times, and kill states that cannot reach `floor`.

        Plain updates zigzag for thousands of sweeps on tables full of zeros. So each round first extrapolates
        along the last, with a momentum that grows until the bound rises (O'Donoghue and Candes 2015).
        """
        for _ in range(rounds):
            extrapolate(self.dual.cells, self.previous, self.streak / (self.streak + 3))
            bound = sweep(self.core.graph, self.core.links, self.dual, floor)
            self.streak = self.streak + 1 if bound <= self.bound else 0
            self.bound = bound
            self.lowest.append(min([bound, *self.lowest[-1:]]))
            if bound == IMPOSSIBLE:
                break

    def remainder(self) -> FactorGraph:
        """Return what is left in the tables. With `unaries` it adds up to the core."""
        return self.core.graph._replace(values=remaining_values(self.core.graph, self.dual))

    def shifted(self) -> Core:
        """The core with the same score for each solution, as the remainder and a unary table for each variable."""
        graph, own = self.remainder(), np.arange(self.core.count)
        graph = FactorGraph(
            graph.sizes,
            np.append(graph.scope_start, len(graph.scope) + 1 + own),
            np.append(graph.scope, own),
            np.append(graph.table_start, len(graph.values) + self.core.links.state_start[1:]),
            np.append(graph.values, self.unaries),
        )
        return replace(self.core, graph=graph, links=link(graph))


@inner
def extrapolate(cells: Floats, previous: Floats, momentum: float) -> None:
    for cell in range(len(cells)):
        present = cells[cell]
        if present > IMPOSSIBLE:
            cells[cell] += momentum * (present - previous[cell])
        previous[cell] = present


@inner
def sweep(graph: FactorGraph, links: Links, dual: Dual, floor: float) -> float:
    """Update every table in order and then in reverse. Returns the bound."""
    factors, bound = len(graph.scope_start) - 1, 0.0
    for back in range(2):
        for place in range(1, factors):
            # Until every table has been updated, `bound` bounds nothing and must kill no state.
            factor, known_floor = (factors - place, floor) if back else (place, IMPOSSIBLE)
            bound = shift_table(graph, links, dual, factor, bound, known_floor)
            if bound == IMPOSSIBLE:
                return bound
        bound = graph.values[0]
        for maximum in dual.cells[dual.maximum_start : dual.maximum_start + len(graph.sizes)]:
            bound += maximum
    return bound


@inner
def shift_table(graph: FactorGraph, links: Links, dual: Dual, factor: int, bound: float, floor: float) -> float:
    """Share a table's max-marginals equally among its free variables, and, if they are two, let each take what is left.

    That handshake (Tourani et al. 2018) keeps a variable's preferences from being diluted over its tables.
    Returns the new bound, or minus infinity if nothing reaches `floor`; the dual is then left half updated.
    """
    cells, first, end = dual.cells, graph.scope_start[factor], graph.scope_start[factor + 1]
    base, live_states, free = dual.shift_start[first], dual.live_states, 0
    for position in range(first, end):
        variable, shifts = graph.scope[position], cells[dual.shift_start[position] :]
        unaries, live = cells[links.state_start[variable] :], 0
        bound -= cells[dual.maximum_start + variable]
        for state in range(graph.sizes[variable]):
            shifts[state] += unaries[state]
            live += unaries[state] > IMPOSSIBLE
        live_states[position - first] = live
        free += live > 1
    peak = _max_marginals(graph, dual, factor)
    if peak == IMPOSSIBLE or bound + peak < floor:
        return IMPOSSIBLE
    for position in range(first, end):
        variable, shifts = graph.scope[position], cells[dual.shift_start[position] :]
        unaries, marginals = cells[links.state_start[variable] :], dual.marginals[dual.shift_start[position] - base :]
        share = 1 / (end - first) if free == 0 else (live_states[position - first] > 1) / free
        for state in range(graph.sizes[variable]):
            if marginals[state] == IMPOSSIBLE or bound + marginals[state] < floor:
                unaries[state] = shifts[state] = IMPOSSIBLE
            else:
                unaries[state] = marginals[state] * share
                shifts[state] -= unaries[state]
        cells[dual.maximum_start + variable] = peak * share
    for position in range(first, end):
        if free == 2 and live_states[position - first] > 1:
            _max_marginals(graph, dual, factor)
            unaries, shifts = cells[links.state_start[graph.scope[position]] :], cells[dual.shift_start[position] :]
            for state in range(graph.sizes[graph.scope[position]]):
                left = dual.marginals[dual.shift_start[position] - base + state]
                if left > IMPOSSIBLE:
                    unaries[state] += left
                    shifts[state] -= left
    for cell in range(base, dual.shift_start[end]):
        cells[cell] = 0.0 if cells[cell] == IMPOSSIBLE else cells[cell]
    cells[dual.settled_start + factor] = free <= 1
    return bound + peak


@inner
def _max_marginals(graph: FactorGraph, dual: Dual, factor: int) -> float:
    """Write the max-marginals of a table with its shifts added to `dual.marginals`. Returns the greatest."""
    first, last = graph.scope_start[factor], graph.scope_start[factor + 1] - 1
    base, size = dual.shift_start[first], graph.sizes[graph.scope[last]]
    shifts, marginals, digits = dual.cells[base:], dual.marginals, dual.digits
    last_shifts, last_marginals = (
        dual.cells[dual.shift_start[last] :],
        marginals[dual.shift_start[last] - base :],
    )
    for place in range(dual.shift_start[last + 1] - base):
        marginals[place] = IMPOSSIBLE
    peak = IMPOSSIBLE
    for row in range(graph.table_start[factor], graph.table_start[factor + 1], size):
        lead = 0.0
        for position in range(first, last):
            lead += shifts[dual.shift_start[position] - base + digits[position - first]]
        if lead > IMPOSSIBLE:
            values, row_peak = graph.values[row:], IMPOSSIBLE
            for state in range(size):
                total = lead + values[state] + last_shifts[state]
                last_marginals[state] = total if total > last_marginals[state] else last_marginals[state]
                row_peak = total if total > row_peak else row_peak
            for position in range(first, last):
                place = dual.shift_start[position] - base + digits[position - first]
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
                values[entry] += dual.cells[dual.shift_start[first + axis] + digits[axis]]
            advance(digits, limits, arity)
    return values
