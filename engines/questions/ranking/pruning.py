"""Marginal MAP by branch and bound on weighted mini-buckets.

A node's bound comes with max-marginals, and every asked state that cannot reach the list is dropped. The smaller
problem is bounded again, with mini-buckets that hold more variables. Once an exact order is cheap, it ends the node.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from overmind.engines.contract import Prior
from overmind.engines.dividing import dividing_when_asked
from overmind.engines.elimination.elimination import SUM_WORK, Elimination
from overmind.engines.elimination.order_search import OrderSearch
from overmind.engines.exercises import cocktail_party
from overmind.engines.problem import Problem
from overmind.engines.questions.ranking.leaders import Ranking, Threshold
from overmind.engines.questions.ranking.ranker import Ranker
from overmind.engines.questions.ranking.splitting import Splitter, halves
from overmind.engines.steps import Steps
from overmind.engines.sums.minibuckets import Minibuckets
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE, is_allowed
from overmind.engines.traits import Traits
from overmind.models.graph import Flags, Floats, Ints
from overmind.models.updates import unpack_solution

_WIDEST_ORDER = 200.0
_FIRST_LIMIT, _LIMIT_GROWTH = 2.0**8, 8.0
_NODE_SHARE = 0.25  # of the work so far, for one round of a node's mini-buckets
_MOST_ROUNDS = 8
_WORTH_A_ROUND = 0.1  # a drop of the bound, as a share of the node's gap
_WORTH_BOUNDING_AGAIN = 0.1  # the share of the asked states that were dropped


class Pruning(Ranker):
    name = "prune"
    proves = divides = True

    @staticmethod
    def prior(traits: Traits) -> Prior:
        return Prior(0.8, start_work=30.0 * traits.entries + 2000.0 * traits.links, memory=8 * traits.size)

    @classmethod
    def exercises(cls) -> Iterator[Problem]:
        yield from super().exercises()
        yield Problem(replace(cocktail_party(28), chosen=np.arange(28) < 22))

    def search(self) -> Iterator[float]:
        self._work = 0.0
        for work in dividing_when_asked(self, self._search(), self.division):
            self._work += work
            yield work

    def _search(self) -> Iterator[float]:
        root, numbers, closed = self.splitter.core, itertools.count(), IMPOSSIBLE
        self._scoring, self._scored = (yield from self.scoring()), set[bytes]()
        if self._scoring is None:
            return
        nodes = [(-math.inf, 0, _FIRST_LIMIT, np.ones(len(root.origins), np.bool_))]
        while (
            nodes
            and not self.leaders.settled_by(-nodes[0][0])
            and len(nodes) * len(root.origins) < self.memory_limit / 4
        ):
            negated, _, limit, live = heapq.heappop(nodes)
            self.rest = max(-negated, closed)
            yield from self._score_others()
            bound, limit, children = yield from self._examine(live, limit)
            closed = max(closed, self.leaders.last if children else bound)
            for child in children:
                heapq.heappush(nodes, (max(negated, -bound), -next(numbers), limit, child))
        self.rest = max(closed, -nodes[0][0] if nodes else IMPOSSIBLE)

    def _score_others(self) -> Steps[None]:
        """Other engines' best solutions raise the list, and so let more be dropped."""
        problem, ranking = self.problem, self.problem.latest(Ranking)
        if (threshold := problem.latest(Threshold)) is not None:
            self.leaders.threshold = max(self.leaders.threshold, threshold.value)
        offered = [elite.packed.states for elite in problem.board.pool[:1]] + list(ranking.solutions if ranking else ())
        for packed in offered:
            solution = None if packed in self._scored else unpack_solution(packed, problem.graph.sizes)
            if solution is not None and is_allowed(problem.graph.sizes, problem.allowed, solution):
                self._scored.add(packed)
                yield from self._score(solution)

    def _score(self, solution: Ints) -> Steps[None]:
        if self._scoring is not None and self.leaders.find(self.leaders.key_of(solution)) is None:
            yield from self.splitter.score(self._scoring, self.splitter.core.project(solution))

    def _examine(self, live: Flags, limit: float) -> Steps[tuple[float, float, list[Flags]]]:
        """Returns a bound on the node's unlisted explanations, a limit for its children's mini-buckets, and those."""
        root, leaders = self.splitter.core, self.leaders
        node = Splitter(self.problem.query, core := root.restricted(live), leaders)
        orders = OrderSearch(core.graph, core.links, _WIDEST_ORDER, self.random, node.stages)
        yield orders.step() + 10.0 * len(root.graph.values) + 300_000
        clusters = Minibuckets(core.graph, core.links, orders.best.variables, limit, int(node.asked.sum()))
        exact_work = 2 * SUM_WORK * orders.best.cost if orders.complete else math.inf
        fits = orders.complete and 32 * orders.best.entries < self.memory_limit
        if not node.asked.any() or core.constant == IMPOSSIBLE:
            yield from self._score(core.lift(np.zeros(core.count, np.int64)))
            return IMPOSSIBLE, limit, []
        if fits and exact_work < 2 * _MOST_ROUNDS * clusters.round_work:
            return (yield from self._rank_exactly(node, node.elimination(orders.best.variables))), limit, []
        self.hold(min(self.memory_limit, clusters.memory))
        bound, ceilings = yield from self._tighten(clusters)
        if bound > IMPOSSIBLE:
            clusters.elimination.decode(solution := np.zeros(core.count, np.int64))
            yield from self._score(core.lift(solution))
        if leaders.settled_by(bound):
            return bound, limit, []
        asked = node.asked[core.owners]
        dropped, live = asked & (ceilings < leaders.last - TOLERANCE), np.zeros(len(self.problem.allowed), np.bool_)
        if not np.logical_or.reduceat(~dropped, core.links.state_start[:-1]).all():
            return leaders.last, limit, []
        live[core.model_state_start[:-1] + core.lift(solution)] = True
        live[core.origins] = ~dropped
        affordable = _LIMIT_GROWTH * clusters.round_work < _NODE_SHARE * min(self._work, self.work_left)
        if affordable and not clusters.plan.exact and 2 * _LIMIT_GROWTH * clusters.memory < self.memory_limit:
            return bound, _LIMIT_GROWTH * limit, [live[root.origins]]
        if dropped.sum() > _WORTH_BOUNDING_AGAIN * (asked.sum() - node.asked.sum()):
            return bound, limit, [live[root.origins]]
        state = _branching_state(node, clusters, np.where(dropped, IMPOSSIBLE, ceilings))
        return (
            bound,
            limit,
            [*halves(root, live[root.origins], int(np.searchsorted(root.origins, core.origins[state])))],
        )

    def _rank_exactly(self, node: Splitter, elimination: Elimination) -> Steps[float]:
        self.hold(min(self.memory_limit, 2 * elimination.memory))
        rest = math.inf
        for work, rest in node.split(elimination, None, np.zeros(node.core.count, np.int64), self.memory_limit / 4):  # noqa: B007
            yield work
        return rest

    def _tighten(self, clusters: Minibuckets) -> Steps[tuple[float, Floats]]:
        """The least bound of a few rounds: on the node, and on the explanations through each state."""
        clusters.start()
        bound, ceilings, rate = math.inf, np.full(len(clusters.elimination.unaries), math.inf), 1.0
        for number in range(_MOST_ROUNDS):
            value = yield from clusters.forward(rate)
            drop, bound = bound - value, min(bound, value)
            if self.leaders.settled_by(bound):
                break
            ceilings = np.minimum(ceilings, value + (yield from clusters.backward()))
            rate /= 1 + (drop < 0)
            if number > 1 and abs(drop) < _WORTH_A_ROUND * (bound - self.leaders.last):
                break
        return bound, ceilings


def _branching_state(node: Splitter, clusters: Minibuckets, ceilings: Floats) -> int:
    """The best state of the asked variable that is in most mini-buckets, since fixing it loosens the bound least."""
    core, plan = node.core, clusters.plan
    choices = np.add.reduceat((ceilings > IMPOSSIBLE).astype(np.int64), core.links.state_start[:-1])
    uses = np.bincount(plan.scope[: plan.scope_start[-1]], minlength=core.count)[plan.rank_of]
    variable = int(np.where(node.asked & (choices > 1), uses, -1).argmax())
    first, end = core.links.state_start[variable : variable + 2]
    return int(first + ceilings[first:end].argmax())
