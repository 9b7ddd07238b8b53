"""The search for a good elimination order, which serves direct answers, proofs, bounds and sums alike.

It starts with greedy orders under varied heuristics. It then anneals the best one as a contraction tree, in
coolings of growing length. On pedigrees that saves a factor of a thousand or more.
"""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from overmind.engines.elimination.order import NO_STAGES, Heuristic, Order, greedy_order
from overmind.engines.elimination.tree import Tree, annealed, order_of_tree, tree_of_order, words_in_a_set
from overmind.engines.randomness import Random
from overmind.engines.tables import Links
from overmind.models.graph import FactorGraph, Ints

_FILL_WEIGHTS = (4.0, 1.0, 16.0, 0.3)  # tried in turn, since which gives the best order depends on the model
_LEAST_EFFORT, _EFFORT_PER_LINK = 1e7, 100.0
_GREEDY_ATTEMPTS = 3
_HOT, _COLD = (1.2, 0.7, 1.5, 0.3), 0.1  # sparse models need the hotter starts, and dense ones lose their order in them
_FIRST_SWEEPS, _SWEEP_GROWTH = 40, 1.6
_TELLING_GAIN, _PATIENCE = 0.8, 5.0
_MOST_TREE_WORDS = 200_000  # a larger tree takes too long to anneal


class OrderSearch:
    """It orders the variables that have a choice, and keeps the cheapest order and the cheapest tree.

    A tree's table entry counts as `entry_cost` multiplications. An order with stages is only ever greedy.
    """

    best: Order

    def __init__(
        self,
        graph: FactorGraph,
        links: Links,
        width: float,
        random: Random,
        stages: Ints = NO_STAGES,
        *,
        effort: float | None = None,
        anneals: bool = True,
        entry_cost: float = 1.0,
    ) -> None:
        self._graph, self._links, self._random, self._entry_cost = graph, links, random, entry_cost
        self._members = np.flatnonzero(graph.sizes > 1)
        effort = effort or _LEAST_EFFORT + _EFFORT_PER_LINK * len(graph.scope)
        staged = len(stages) > 0 and stages.min() < stages.max()
        self._heuristic = Heuristic(width, effort=effort, stages=stages[self._members] if staged else NO_STAGES)
        self._anneals = anneals and not staged
        self._steps: Iterator[float] | None = None
        self._tree: Tree | None = None
        self._tree_cost = math.inf
        self.attempts = 0
        """The orders tried so far."""
        self.work = self._work_at_gain = 0.0

    @property
    def complete(self) -> bool:
        """Whether the best order eliminates every variable within the width."""
        return self.best.eliminated == len(self._members)

    @property
    def stalled(self) -> bool:
        """Whether annealing has long brought nothing."""
        return self._tree is not None and self.work > _PATIENCE * self._work_at_gain

    @property
    def tree(self) -> Tree:
        return self._tree or tree_of_order(self._graph, self._links, self.best.variables)

    def step(self) -> float:
        """Search on for a short while, and return the work. After the first step there is an order."""
        if self._steps is None and self.attempts >= _GREEDY_ATTEMPTS and self._can_anneal():
            self._steps = self._coolings()
        work = next(self._steps) if self._steps else self._try_greedily()
        self.work += work
        return work

    def adopt(self, places: Ints) -> float:
        """Try the order that gives each variable this place, and return the work."""
        self.work += (work := self._follow(places))
        return work

    def _follow(self, places: Ints) -> float:
        """Stages force an order on the greedy search, which then works out its cost."""
        return self._try(self._heuristic._replace(fill_weight=0.0, stages=places[self._members]))

    def _can_anneal(self) -> bool:
        graph = self._graph
        return (
            self._anneals
            and self.complete
            and 0 < len(graph.scope_start) * words_in_a_set(graph.sizes) < _MOST_TREE_WORDS
        )

    def _try_greedily(self) -> float:
        fill_weight = _FILL_WEIGHTS[self.attempts % len(_FILL_WEIGHTS)]
        noise = fill_weight * min(1.5, 0.1 + self.attempts / 4)
        return self._try(self._heuristic._replace(fill_weight=fill_weight, noise=noise))

    def _try(self, heuristic: Heuristic) -> float:
        order = greedy_order(self._graph, self._links, self._members, heuristic, self._random)
        if not self.attempts or (-order.eliminated, order.cost) < (-self.best.eliminated, self.best.cost):
            if not self.attempts or order.cost < _TELLING_GAIN * self.best.cost:
                self._work_at_gain = self.work
            self.best = order
        self.attempts += 1
        return 2.5 * order.work

    def _coolings(self) -> Iterator[float]:
        for cooling in count():
            temperatures = np.geomspace(_HOT[cooling % len(_HOT)], _COLD, int(_FIRST_SWEEPS * _SWEEP_GROWTH**cooling))
            tree = yield from annealed(self.tree, self._entry_cost, temperatures, self._random)
            if (cost := tree.cost(self._entry_cost)) < self._tree_cost:
                self._tree, self._tree_cost = tree, cost
            yield self._follow(order_of_tree(tree))
