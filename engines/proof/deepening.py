"""Budgets for a search that proves ever lower bounds, each pass costing a few times the last."""

import math

from overmind.engines.tables import STEP_WORK

_GROWTH = 2.5  # of the work from one pass to the next
_OVERHEAD = STEP_WORK / 5  # added to the work of a pass, so that those of a few nodes seem alike
_MARGIN = 20.0  # on the forecast by the root, which runs low near the end
_SPAN = 12.0  # a forecast goes by the passes over which the work has grown this much


class Deepening:
    """A budget is how far below the first bound a pass looks."""

    def __init__(self, gap: float) -> None:
        self.budget = self._increment = min(gap, 10.0) / 16
        self._passes = [(0.0, _OVERHEAD)]

    @property
    def last_work(self) -> float:
        return self._passes[-1][1]

    def deepen(self, reached: float, work: float) -> None:
        """After a pass that took `work` to show that every solution loses at least `reached`."""
        growth, reached = (work + _OVERHEAD) / self.last_work, max(self.budget, reached)
        self._increment *= min(2.0, max(0.5, (_GROWTH - 1) / max(growth - 1, 0.1)))
        self._passes.append((reached, work + _OVERHEAD))
        self.budget = reached + self._increment

    def forecast(self, budget: float) -> float:
        """The work of a pass with this budget, if work goes on growing by a factor for each unit of budget.

        Growth slackens in the end. So a far budget goes by a factor for each unit of its root, with a margin.
        """
        reached, work = self._passes[-1]
        earlier = next((one for one in reversed(self._passes) if _SPAN * one[1] <= work), None)
        if earlier is None:
            return math.inf
        steady, slackening = (
            math.log(work / earlier[1]) * (scale(budget) - scale(reached)) / (scale(reached) - scale(earlier[0]))
            for scale in (float, lambda own: math.sqrt(max(0.0, own)))
        )
        return work * math.exp(min(100.0, steady, slackening + math.log(_MARGIN)))
