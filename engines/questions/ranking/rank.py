"""Ranking by one elimination of the whole problem."""

from collections.abc import Iterator

import numpy as np

from overmind.engines.contract import Prior
from overmind.engines.dividing import Division, dividing_when_asked
from overmind.engines.elimination.elimination import SUM_WORK
from overmind.engines.planning import affordable_elimination
from overmind.engines.questions.ranking.ranker import Ranker
from overmind.engines.steps import Steps
from overmind.engines.traits import Traits
from overmind.models.compiled import MAXIMISE, MAXIMISE_FIRST, SUM

_CHEAP_WORK = 1e8  # an exact order that costs more is weighed against a relaxed one


class Rank(Ranker):
    """It proves its list if an order fits, and otherwise does nothing."""

    name = "rank"
    proves = divides = foresees = True

    @staticmethod
    def prior(traits: Traits) -> Prior:
        return Prior(1.0, start_work=150.0 * traits.links, memory=3 * traits.size)

    def search(self) -> Iterator[float]:
        return dividing_when_asked(self, self._search(), self._division)

    def _division(self) -> Steps[Division]:
        """Only a variable that is maximised may be split, and those in most tables make the rest cheapest."""
        core = self.splitter.core
        yield 100.0 * core.count
        by_degree = np.argsort(-np.diff(core.links.start))
        return core, by_degree[self.splitter.stages[by_degree] == MAXIMISE].tolist()

    def _search(self) -> Iterator[float]:
        splitter, query = self.splitter, self.problem.query
        core, stages, asked = splitter.core, splitter.stages, splitter.asked
        summed, loose_stages = stages == SUM, (stages != MAXIMISE_FIRST).astype(np.int64)
        passes = (SUM_WORK if query.sums else 1) * (4 * query.top - 3)
        bounding = yield from affordable_elimination(self, core, stages, summed, passes=passes, arenas=2)
        scoring, due_work = None, self.due_work
        if query.sums and (bounding is None or due_work > _CHEAP_WORK):
            loose = yield from affordable_elimination(self, core, loose_stages, summed, passes=passes, arenas=2)
            if loose is not None and (bounding is None or self.due_work * asked.sum() ** 2 < due_work):
                order = loose.plan.variables
                bounding, scoring, due_work = loose, splitter.elimination(order[~asked[order]]), 0.0
        self.due_work = due_work if bounding else 0.0
        if bounding is None:
            return
        self.hold(min(self.memory_limit, 2 * bounding.memory + (scoring.memory if scoring else 0)))
        spare = self.memory_limit - 2 * bounding.memory
        for work, self.rest in splitter.split(bounding, scoring, np.zeros(core.count, np.int64), spare):
            self.due_work = max(self.due_work - work, self.due_work / 2)
            yield work
