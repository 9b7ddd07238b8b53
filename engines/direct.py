"""Answering at once: exact elimination along an order that is found once for a model."""

import math
from functools import cached_property

import numpy as np

from overmind.engines.chance import random_state
from overmind.engines.compiler import inner
from overmind.engines.elimination.execute import decode, load, new_arena, run_steps
from overmind.engines.elimination.order import Order, Rule, greedy_order
from overmind.engines.elimination.plan import Plan, make_plan
from overmind.engines.tables import Links, ceiling, link
from overmind.engines.traits import Traits
from overmind.models.graph import FactorGraph, Flags, Floats, Ints

QUICK_WORK = 5e6
"""Engines take about this long to be dispatched and to simplify a problem."""

_WIDEST = 26.0
_MOST_LINKS = 10_000
_ORDERS_TRIED = 8


class Planner:
    """What is worth keeping about a model from one query to the next."""

    def __init__(self, graph: FactorGraph) -> None:
        self.graph = graph
        self._random = random_state(0)
        self._orders_tried = 0
        self._order: Order | None = None
        if len(graph.scope) <= _MOST_LINKS and len(graph.values) <= QUICK_WORK / 5:
            self._links = link(graph)
            self._try_an_order()

    @cached_property
    def traits(self) -> Traits:
        return Traits.of(self.graph)

    @cached_property
    def ceiling(self) -> float:
        return ceiling(self.graph)

    @property
    def always_quick(self) -> bool:
        """Whether `solve` answers under any evidence."""
        if self._order is None:
            return False
        variables = self._order.variables
        return make_plan(self.graph, self._links, variables, len(variables), math.inf).work <= QUICK_WORK

    def solve(self, allowed: Flags) -> Ints | None:
        """An optimum under the evidence, or None if that would not be quick. It may score minus infinity."""
        if self._order is None:
            return None
        graph, links = self.graph, self._links
        solution, free = np.zeros((2, len(graph.sizes)), np.int64)
        count = apply_evidence(graph, links, self._order.variables, allowed, solution, free)
        plan = make_plan(graph, links, free[:count], count, math.inf)
        if plan.work > QUICK_WORK:
            return None
        arena = new_arena(plan)
        load(graph, links, plan, solution, arena)
        forbid_states(links, plan, allowed, arena)
        run_steps(plan, arena, np.zeros(2, np.int64), math.inf)
        decode(plan, arena, solution)
        # A model that is asked again and again earns a better order.
        if self._orders_tried < _ORDERS_TRIED and self._order.cost > 10 * self._order.work:
            self._try_an_order()
        return solution

    def _try_an_order(self) -> None:
        fill_weight = (4.0, 0.5)[self._orders_tried % 2]
        rule = Rule(_WIDEST, fill_weight=fill_weight, noise=0.3 * self._orders_tried, effort=QUICK_WORK / 4)
        members = np.flatnonzero(self.graph.sizes > 1)
        order = greedy_order(self.graph, self._links, members, rule, self._random)
        self._orders_tried += 1
        if order.eliminated == len(members) and (self._order is None or order.cost < self._order.cost):
            self._order = order


@inner
def apply_evidence(graph: FactorGraph, links: Links, order: Ints, allowed: Flags, solution: Ints, free: Ints) -> int:
    """Give each variable an allowed state, list in order those that have a choice, and count them."""
    count = 0
    for variable in order:
        choices = 0
        for state in range(graph.sizes[variable]):
            if allowed[links.state_start[variable] + state]:
                solution[variable] = state
                choices += 1
        free[count] = variable
        count += choices > 1
    return count


@inner
def forbid_states(links: Links, plan: Plan, allowed: Flags, arena: Floats) -> None:
    for rank in range(len(plan.variables)):
        for state in range(plan.sizes[rank]):
            if not allowed[links.state_start[plan.variables[rank]] + state]:
                arena[plan.offset[rank] + state] = -np.inf
