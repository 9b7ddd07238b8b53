"""A plan that mixes sums and maxima, to be run again and again under different restrictions."""

import math
from collections.abc import Generator
from itertools import pairwise
from typing import TypeVar

import numpy as np

from overmind.engines.compiler import inner
from overmind.engines.elimination.execute import decode, forbid_states, load, new_arena, run_steps
from overmind.engines.elimination.plan import FIRST, MESSAGE, STEP_FIELDS, TARGET, Plan, make_plan
from overmind.engines.elimination.summation import run_back, run_sums
from overmind.engines.tables import IMPOSSIBLE, STEP_WORK, Links, entry_at
from overmind.models.graph import FactorGraph, Flags, Floats, Ints

Value = TypeVar("Value")
Steps = Generator[float, None, Value]
"""Yields its work as it goes, and then returns a value."""

SUM_WORK = 4.0
"""What a sum costs, against a maximum."""

_CALL_WORK = 20_000.0


class Calculation:
    """Eliminates `variables` in order: by a sum where `summed` says so, and by a maximum elsewhere."""

    def __init__(
        self, graph: FactorGraph, links: Links, variables: Ints, summed: Flags, limit: float = math.inf
    ) -> None:
        self._graph, self._links = graph, links
        self.plan = plan = make_plan(graph, links, variables, len(variables), limit)
        self._arena: Floats | None = None
        summing = summed[variables]
        if not plan.exact:  # one mini-bucket of a variable sums and the others maximise, which bounds from above
            steps = plan.steps.reshape(-1, STEP_FIELDS)
            ranks = plan.scope[plan.scope_start[plan.bucket[steps[:, FIRST]]]]
            firsts = (steps[:, TARGET] == steps[:, MESSAGE]) & (steps[:, FIRST] == plan.bucket_start[ranks])
            summing = summing[ranks] & firsts
        changes = [0, *(np.flatnonzero(summing[1:] != summing[:-1]) + 1).tolist(), len(summing)]
        self._runs = [(first, end, bool(summing[first])) for first, end in pairwise(changes) if first < end]

    @property
    def memory(self) -> int:
        """With the pass back down."""
        return 16 * int(self.plan.offset[-1])

    @property
    def last_run(self) -> Ints:
        """The variables at the end of the order that are all summed, or all maximised."""
        return self.plan.variables[self._runs[-1][0] if self._runs else 0 :]

    def value(self, live: Flags, solution: Ints) -> Steps[float]:
        """On the live states, with the variables outside the plan as in `solution`."""
        plan, cursor = self.plan, np.zeros(2, np.int64)
        arena = self._arena = new_arena(plan) if self._arena is None else self._arena
        load(self._graph, self._links, plan, solution, arena)
        forbid_states(self._links, plan, live, arena)
        yield _CALL_WORK + 3.0 * len(self._graph.values)
        for _, end, summing in self._runs:
            while cursor[0] < end * STEP_FIELDS:
                yield (run_sums if summing else run_steps)(plan, arena, cursor, end * STEP_FIELDS, STEP_WORK)
        return planned_value(self._graph, plan, arena, solution)

    def decode(self, solution: Ints) -> None:
        """After `value`: give the planned variables their best states."""
        assert self._arena is not None
        decode(self.plan, self._arena, solution)

    def marginals(self, by_state: Floats) -> Steps[None]:
        """After a `value` that was possible: write the beliefs of `run_back` for the states of `last_run`."""
        if not self._runs:
            return
        assert self._arena is not None
        plan, (first, end, summing) = self.plan, self._runs[-1]
        beliefs, cursor = np.full(len(self._arena), 0.0 if summing else IMPOSSIBLE), np.array([end * STEP_FIELDS, 0])
        beliefs[plan.offset[plan.leftover]] = float(summing)
        while cursor[0] > first * STEP_FIELDS:
            yield run_back(plan, self._arena, beliefs, summing, cursor, first * STEP_FIELDS, STEP_WORK)
        shifts = self._links.state_start[plan.variables[first:]] - plan.offset[first:end]
        entries = np.arange(plan.offset[first], plan.offset[end])
        by_state[entries + shifts.repeat(plan.sizes[first:])] = beliefs[entries]


def at_once(steps: Steps[Value]) -> Value:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            value: Value = stop.value
            return value


@inner
def planned_value(graph: FactorGraph, plan: Plan, arena: Floats, solution: Ints) -> float:
    """Of a whole plan that has been run: its constants, and the tables that it does not touch."""
    total = 0.0
    for table in plan.leftover:
        total += arena[plan.offset[table]]
    for factor in range(len(graph.scope_start) - 1):
        untouched = True
        for variable in graph.scope[graph.scope_start[factor] : graph.scope_start[factor + 1]]:
            untouched &= plan.rank_of[variable] < 0
        if untouched:
            total += graph.values[entry_at(graph, factor, solution)]
    return total
