"""Mini-bucket elimination on the cost-shifted problem, with ever larger tables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from overmind.engines.contract import STEP_WORK, Prior
from overmind.engines.elimination.plan import Plan
from overmind.engines.proof.prover import SlicingProver
from overmind.engines.reduction.core import Core
from overmind.engines.reduction.shifting import Shifts
from overmind.engines.shared_orders import SharedOrderSearch
from overmind.engines.steps import Steps
from overmind.engines.sums.minibuckets import Minibuckets
from overmind.engines.tables import TOLERANCE
from overmind.engines.traits import Traits
from overmind.models.graph import Floats

_FIRST_LIMIT = 2.0**8
_LIMIT_GROWTH, _LEAST_GROWTH = 4.0, 2.0
_SPARE = 0.7  # tables do not grow quite in step with their limit
_ROUND_WORK = 3.0  # as a multiple of the work of its tables
_WIDEST_ORDER = 100.0
_ORDERING_SHARE = 0.5  # of the next round's tables: on pedigrees an annealed order is worth several rounds
_EARLY_ORDERING, _EXACT_SHARE = 8e7, 0.1
_WORTH_A_ROUND = 0.04  # a drop of the bound, as a share of the gap
_MOST_ROUNDS = 8
_SEARCH_SHARE = 0.5  # of the work of the tables; a unit of search takes several times as long
_FAR_FROM_EXACT = 30.0  # as a multiple of the tables' work; any nearer, larger tables pay better than shifting


class Relaxation(NamedTuple):
    """A mini-bucket plan that has been run."""

    plan: Plan
    arena: Floats
    bound: float


class Minibucket(SlicingProver):
    """Each round gives a bound and a solution. The round that splits no bucket is exact."""

    name = "minibucket"
    by_default = False  # `andor` builds the same tables, and searches on them too
    foresees = uneven = True

    @staticmethod
    def prior(traits: Traits) -> Prior:
        return Prior(0.03, start_work=20.0 * traits.entries + 1000.0 * traits.links, memory=4 * traits.size)

    def search_core(self, core: Core) -> Iterator[float]:
        orders, spent = SharedOrderSearch(self, core, _WIDEST_ORDER), 0.0
        for work in self._rounds(core, orders):
            spent += work
            # A search that has overrun its forecast should take as long again, and more.
            if orders.attempts:
                cost = orders.best.cost if orders.complete else 2.0**_WIDEST_ORDER
                self.due_work = max(self.proof_work(cost), _ROUND_WORK * spent)
            yield work

    def _rounds(self, core: Core, orders: SharedOrderSearch) -> Iterator[float]:
        limit, expected_work = _FIRST_LIMIT, 0.0
        relaxation = None
        while True:
            shifts = yield from self.tighten(core)
            if self.outdated(core) or shifts.bound <= self.best_score() + TOLERANCE:
                return
            while not orders.attempts or (orders.work < _ordering_work(orders, expected_work) and not orders.stalled):
                yield orders.step()
            buckets = Minibuckets(shifts.remainder(), core.links, orders.best.variables, limit, maximised=core.count)
            memory, plan = buckets.elimination.memory, buckets.plan
            if memory > self.table_memory() or plan.work > self.work_left:
                break
            relaxation = None  # frees the last round's tables before the next are made
            fits = orders.complete and 8 * orders.best.entries < self.table_memory()
            far = not fits or orders.best.cost > _FAR_FROM_EXACT * plan.work
            relaxation, work = yield from self._relax(core, shifts, buckets, shifting=far and bool(expected_work))
            if plan.exact or (
                yield from self.exploit(core, relaxation, max(STEP_WORK, _SEARCH_SHARE * (plan.work + work)))
            ):
                return
            room = min(self.table_memory() / memory, self.work_left / plan.work / _ROUND_WORK)
            if (growth := min(_LIMIT_GROWTH, _SPARE * room)) < _LEAST_GROWTH:
                break
            limit, expected_work = limit * growth, plan.work * growth
        if relaxation is not None:
            yield from self.exploit(core, relaxation, np.inf)

    def _relax(
        self, core: Core, shifts: Shifts, buckets: Minibuckets, *, shifting: bool
    ) -> Steps[tuple[Relaxation, float]]:
        """Run the tables, and go on shifting costs between mini-buckets while that pays. Also returns the work."""
        elimination, solution, work = buckets.elimination, np.zeros(core.count, np.int64), buckets.plan.work
        shifting &= buckets.memory <= self.table_memory()
        self.hold(buckets.memory if shifting else elimination.memory)
        by_rank = np.argsort(elimination.plan.rank_of[core.owners], kind="stable")
        elimination.load(solution).unaries[:] += shifts.unaries[by_rank]
        yield from elimination.run()
        bound, drop = elimination.value(solution), np.inf
        for number in range(1 + _MOST_ROUNDS * shifting):
            if number:
                yield from buckets.backward()
                drop = bound - (bound := (yield from buckets.forward()))
                work += buckets.round_work
            self.prove(bound)
            elimination.decode(solution)
            self.offer_start(solution, core)
            gap = bound - self.best_score()
            if not TOLERANCE < gap < drop / _WORTH_A_ROUND or _ROUND_WORK * buckets.round_work > self.work_left:
                break
        buckets.forget_beliefs()
        return Relaxation(elimination.plan, elimination.arena, bound), work

    @staticmethod
    def proof_work(elimination_cost: float) -> float:
        """The work until a proof that is to be expected, with an order of this cost."""
        return 2 * elimination_cost

    def table_memory(self) -> float:
        return self.memory_limit

    def exploit(self, core: Core, relaxation: Relaxation, allowance: float) -> Steps[bool]:
        """Use a relaxation for about `allowance` before a stronger one is built. True if that ends the search."""
        yield 0.0
        return False


def _ordering_work(orders: SharedOrderSearch, table_work: float) -> float:
    """After the first round, the order is worth a share of the next tables, and a little of an exact elimination."""
    return table_work and max(_ORDERING_SHARE * table_work, min(_EARLY_ORDERING, _EXACT_SHARE * orders.best.cost))
