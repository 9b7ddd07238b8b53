"""Exact bucket elimination: Williams's barrier method (appendix A)."""

import math
from collections.abc import Iterator

import numpy as np

from overmind.engines.contract import CoreEngine, Prior
from overmind.engines.elimination.execute import decode, load, new_arena
from overmind.engines.elimination.plan import make_plan
from overmind.engines.proof.orders import OrderSearch, run_plan
from overmind.engines.reduction.core import Core
from overmind.engines.tables import score
from overmind.engines.traits import Traits

_ORDERING_SHARE = 0.1  # of the elimination's work, spent on looking for a cheaper order
_WITHIN_REACH = 2.0**8  # a better order can save about this much


class Barrier(CoreEngine):
    """It plans first, and computes only if the plan fits its memory and the time left."""

    name = "barrier"
    proves = foresees = True

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.5 if traits.links < 10_000 else 0.05
        return Prior(promise, start_work=150.0 * traits.links, memory=2 * traits.size)

    def search_core(self, core: Core) -> Iterator[float]:
        most_entries = self.memory_limit / 8
        orders = OrderSearch(core, math.log2(max(2.0, most_entries * _WITHIN_REACH)), self.random)
        while True:
            yield orders.attempt()
            if self.outdated(core):
                return
            order = orders.best
            complete = order.eliminated == core.count
            if complete and order.entries <= most_entries and 2 * order.cost <= self.work_left:
                self.due_work = 2 * order.cost
                if orders.work >= _ORDERING_SHARE * order.cost or orders.attempts >= 200:
                    plan = make_plan(core.graph, core.links, order.variables, core.count, math.inf)
                    if plan.offset[-1] <= most_entries:
                        break
                    order = order._replace(entries=float(plan.offset[-1]))
                    orders.best = order
            elif orders.attempts >= (8 if complete and order.cost < _WITHIN_REACH * most_entries else 1):
                yield from self._wait_for_a_smaller_core(core)
                return
        arena, solution = new_arena(plan), np.zeros(core.count, np.int64)
        self.hold(arena.nbytes)
        load(core.graph, core.links, plan, solution, arena)
        yield from run_plan(self, plan, arena)
        decode(plan, arena, solution)
        self.offer(solution, core)
        self.prove(score(core.graph, solution))

    def _wait_for_a_smaller_core(self, core: Core) -> Iterator[float]:
        while not self.outdated(core):
            yield self.wait()
