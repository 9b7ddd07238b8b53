"""Looking things up in a factor graph: which tables hold a variable, and what a solution scores."""

import math
from typing import NamedTuple

import numpy as np

from overmind.engines.compiler import inner, kernel
from overmind.models.graph import FactorGraph, Flags, Ints

IMPOSSIBLE = -math.inf

TOLERANCE = 1e-7
"""Scores closer than this, in log10, are equal: an answer this near its bound is proved."""

STEP_WORK = 500_000.0
"""How much an engine does between yields. One unit of work is about a nanosecond on a fast core."""


class Links(NamedTuple):
    """A graph seen from its variables. Variable v has the links `start[v]:start[v + 1]`."""

    start: Ints
    factor: Ints
    step: Ints  # how far the factor's entry moves when the variable's state rises by one
    stride: Ints  # the same, by position in the graph's `scope`
    state_start: Ints  # where a variable's states begin in an array over all states


@kernel
def filled(count: int, value: int) -> Ints:
    array = np.empty(count, np.int64)
    for index in range(count):
        array[index] = value
    return array


@kernel
def with_room(array: Ints, length: int) -> Ints:
    """The array itself if it has this length, or else a longer copy."""
    if length <= len(array):
        return array
    longer = np.empty(2 * length, np.int64)
    for index in range(len(array)):
        longer[index] = array[index]
    return longer


@kernel
def link(graph: FactorGraph) -> Links:
    count = len(graph.sizes)
    start, state_start = np.zeros(count + 1, np.int64), np.zeros(count + 1, np.int64)
    for variable in graph.scope:
        start[variable + 1] += 1
    cursor = np.empty(count, np.int64)
    for variable in range(count):
        cursor[variable] = start[variable]
        start[variable + 1] += start[variable]
        state_start[variable + 1] = state_start[variable] + graph.sizes[variable]
    total = len(graph.scope)
    factors, steps, strides = np.empty(total, np.int64), np.empty(total, np.int64), np.empty(total, np.int64)
    for factor in range(len(graph.scope_start) - 1):
        stride = 1
        for position in range(graph.scope_start[factor + 1] - 1, graph.scope_start[factor] - 1, -1):
            variable = graph.scope[position]
            factors[cursor[variable]] = factor
            steps[cursor[variable]] = strides[position] = stride
            cursor[variable] += 1
            stride *= graph.sizes[variable]
    return Links(start, factors, steps, strides, state_start)


@inner
def entry_at(graph: FactorGraph, factor: int, solution: Ints) -> int:
    """The place in `graph.values` that a solution selects in one table."""
    index = 0
    for position in range(graph.scope_start[factor], graph.scope_start[factor + 1]):
        variable = graph.scope[position]
        index = index * graph.sizes[variable] + solution[variable]
    return int(graph.table_start[factor] + index)


@inner
def score(graph: FactorGraph, solution: Ints) -> float:
    total = 0.0
    for factor in range(len(graph.scope_start) - 1):
        total += graph.values[entry_at(graph, factor, solution)]
    return total


@inner
def is_allowed(sizes: Ints, allowed: Flags, solution: Ints) -> bool:
    first_state = 0
    for variable in range(len(sizes)):
        if not allowed[first_state + solution[variable]]:
            return False
        first_state += sizes[variable]
    return True


@inner
def ceiling(graph: FactorGraph) -> float:
    """The sum of every table's greatest entry: a bound that needs no search."""
    total = 0.0
    for factor in range(len(graph.table_start) - 1):
        greatest = IMPOSSIBLE
        for value in graph.values[graph.table_start[factor] : graph.table_start[factor + 1]]:
            greatest = max(greatest, value)
        total += greatest
    return total


@inner
def advance(digits: Ints, limits: Ints, length: int) -> int:
    """Count up by one, last digit fastest. Returns the digit that rose, or -1 on wrapping round to zero."""
    for place in range(length - 1, -1, -1):
        digits[place] += 1
        if digits[place] < limits[place]:
            return place
        digits[place] = 0
    return -1
