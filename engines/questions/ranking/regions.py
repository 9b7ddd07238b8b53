"""Ranking where no order fits, by exact searches around a frozen cutset."""

from collections.abc import Iterator

import numpy as np

from overmind.engines.contract import Prior
from overmind.engines.elimination.order import Heuristic, greedy_order
from overmind.engines.questions.ranking.ranker import Ranker
from overmind.engines.traits import Traits
from overmind.models.graph import Ints

_REGION_WIDTH = 12.0


class Regions(Ranker):
    """Freezes a cutset at a good solution and ranks the rest exactly, again and again. It proves nothing."""

    name = "regions"
    randomised = True

    @staticmethod
    def prior(traits: Traits) -> Prior:
        return Prior(0.6, start_work=2000.0 * traits.links + 40.0 * traits.entries, memory=3 * traits.size + 2**24)

    def search(self) -> Iterator[float]:
        splitter, core = self.splitter, self.splitter.core
        scoring = yield from self.scoring()
        while True:
            heuristic = Heuristic(_REGION_WIDTH, fill_weight=0.0, noise=1.0, freeze=True, stages=splitter.stages)
            order = greedy_order(core.graph, core.links, np.arange(core.count), heuristic, self.random)
            bounding = splitter.elimination(order.variables[: order.eliminated])
            if (spare := self.memory_limit - 2 * bounding.memory) < 0:
                return
            self.hold(min(self.memory_limit, 2 * bounding.memory + (scoring.memory if scoring else 0)))
            yield 2 * order.work + 100_000
            for work, _ in splitter.split(bounding, scoring, self._start(), spare):
                yield work
            if order.eliminated == core.count:
                return

    def _start(self) -> Ints:
        known = [elite.states for elite in self.problem.board.pool[:1]]
        known += [leader.solution for leader in self.leaders.listed[:3]]
        if not known:
            return self.generator.integers(self.splitter.core.graph.sizes)
        return self.splitter.core.project(known[self.generator.integers(len(known))])
