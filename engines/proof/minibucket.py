"""Mini-bucket elimination on the cost-shifted problem, with ever larger tables."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from overmind.engines.contract import STEP_WORK, Prior
from overmind.engines.elimination.elimination import Elimination
from overmind.engines.elimination.plan import Plan
from overmind.engines.proof.prover import SlicingProver
from overmind.engines.reduction.core import Core
from overmind.engines.reduction.shifting import Shifts
from overmind.engines.shared_orders import SharedOrderSearch
from overmind.engines.steps import Steps
from overmind.engines.tables import TOLERANCE
from overmind.engines.traits import Traits
from overmind.models.graph import Floats, Ints

_FIRST_LIMIT = 2.0**8
_LIMIT_GROWTH, _LEAST_GROWTH = 8.0, 2.0
_SPARE = 0.7  # tables do not grow quite in step with their limit
_ROUND_WORK = 3.0  # as a multiple of the work of its tables
_WIDEST_ORDER = 100.0
_ORDERING_SHARE = 0.5  # of the next round's tables: on pedigrees an annealed order is worth several rounds
_EARLY_ORDERING, _EXACT_SHARE = 4e7, 0.01
_MOST_DRAWS = 3
_DRAWING_SHARE = 0.2  # of the work left, for one draw


class _Round(NamedTuple):
    reached: float
    shifts: Shifts
    order: Ints
    limit: float


class Relaxation(NamedTuple):
    """A mini-bucket plan that has been run."""

    plan: Plan
    arena: Floats
    bound: float


class Minibucket(SlicingProver):
    """Each round gives a bound and a solution. The round that splits no bucket is exact."""

    name = "minibucket"
    by_default = False  # `andor` builds the same tables, and searches on them too
    foresees = True

    @staticmethod
    def prior(traits: Traits) -> Prior:
        return Prior(0.03, start_work=20.0 * traits.entries + 1000.0 * traits.links, memory=4 * traits.size)

    def search_core(self, core: Core) -> Iterator[float]:
        orders, spent = SharedOrderSearch(self, core, _WIDEST_ORDER), 0.0
        for work in self._rounds(core, orders):
            spent += work
            # A search that has overrun its forecast should take as long again, and more.
            expected = self.proof_work(orders.best.cost) if orders.attempts and orders.complete else 0.0
            self.due_work = expected and max(expected, _ROUND_WORK * spent)
            yield work

    def _rounds(self, core: Core, orders: SharedOrderSearch) -> Iterator[float]:
        """The tables grow while they fit. How tight the largest are is much a matter of luck, so a few are drawn."""
        limit, expected_work, draws = _FIRST_LIMIT, 0.0, 0
        relaxation, tightest, reached = None, None, math.inf
        while draws <= _MOST_DRAWS:
            shifts = yield from self.tighten(core)
            if self.outdated(core) or shifts.bound <= self.best_score() + TOLERANCE:
                return
            while not orders.attempts or (orders.work < _ordering_work(orders, expected_work) and not orders.stalled):
                yield orders.step()
            order = (yield from orders.alternative()) if draws else orders.best.variables
            elimination = Elimination(shifts.remainder(), core.links, order, limit=limit)
            if elimination.memory > self.table_memory() or (work := elimination.plan.work) > self.work_left:
                break
            relaxation = None  # frees the last round's tables before the next are made
            relaxation = yield from self._relax(core, shifts, elimination)
            if elimination.plan.exact:
                return
            if (outcome := (yield from self.exploit(core, relaxation, max(STEP_WORK, 2 * work)))) is None:
                return
            reached = outcome
            if tightest is None or reached <= tightest.reached:
                tightest = _Round(reached, shifts, order, limit)
            room = min(self.table_memory() / elimination.memory, self.work_left / work / _ROUND_WORK)
            if not draws and (growth := min(_LIMIT_GROWTH, _SPARE * room)) >= _LEAST_GROWTH:
                limit, expected_work = limit * growth, work * growth
            else:
                draws += 1 if _DRAWING_SHARE * self.work_left > _ROUND_WORK * work else _MOST_DRAWS + 1
        if tightest is None or relaxation is None:
            return
        if tightest.reached < reached and _DRAWING_SHARE * self.work_left > relaxation.plan.work:
            relaxation = None
            elimination = Elimination(tightest.shifts.remainder(), core.links, tightest.order, limit=tightest.limit)
            relaxation = yield from self._relax(core, tightest.shifts, elimination)
        yield from self.exploit(core, relaxation, np.inf)

    def _relax(self, core: Core, shifts: Shifts, elimination: Elimination) -> Steps[Relaxation]:
        solution = np.zeros(core.count, np.int64)
        self.hold(elimination.memory)
        by_rank = np.argsort(elimination.plan.rank_of[core.owners], kind="stable")
        elimination.load(solution).unaries[:] += shifts.unaries[by_rank]
        yield from elimination.solve(solution)
        self.prove(bound := elimination.value(solution))
        self.offer_start(solution, core)
        return Relaxation(elimination.plan, elimination.arena, bound)

    @staticmethod
    def proof_work(elimination_cost: float) -> float:
        """The work until a proof that is to be expected, with an order of this cost."""
        return 2 * elimination_cost

    def table_memory(self) -> float:
        return self.memory_limit

    def exploit(self, core: Core, relaxation: Relaxation, allowance: float) -> Steps[float | None]:
        """Use a relaxation for about `allowance`. Returns the bound that it reached, or None if the search is over."""
        yield 0.0
        return relaxation.bound


def _ordering_work(orders: SharedOrderSearch, table_work: float) -> float:
    """After the first round, the order is worth a share of the next tables, and a little of an exact elimination."""
    return table_work and max(_ORDERING_SHARE * table_work, min(_EARLY_ORDERING, _EXACT_SHARE * orders.best.cost))
