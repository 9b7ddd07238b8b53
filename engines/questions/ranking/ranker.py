"""What the engines that rank explanations have in common."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from overmind.engines.contract import Engine
from overmind.engines.elimination.elimination import SUM_WORK, Elimination
from overmind.engines.elimination.order_search import OrderSearch
from overmind.engines.exercises import cocktail_party
from overmind.engines.problem import Problem
from overmind.engines.questions.ranking.leaders import Leaders
from overmind.engines.questions.ranking.splitting import Splitter
from overmind.engines.reduction.restriction import restrict
from overmind.engines.steps import Steps
from overmind.engines.tables import link
from overmind.models.tasks import Task
from overmind.models.updates import Update

_WIDEST_SCORING = 40.0
_ORDERING_SHARE = 2.0  # of the work of one score, which will be worked out many times
_FEWEST_SCORES = 3  # that must fit the time left


class Ranker(Engine):
    kind = "ranking"

    def __init__(self, problem: Problem, task: Task) -> None:
        super().__init__(problem, task)
        self.leaders = Leaders(problem.query)
        self.splitter = Splitter(problem.query, problem.restricted, self.leaders)
        self.rest = math.inf
        """No explanation outside `leaders` scores above this."""

    @classmethod
    def exercises(cls) -> Iterator[Problem]:
        yield Problem(replace(cocktail_party(10), chosen=np.arange(10) < 4, top=2))

    def summary(self) -> Iterable[Update]:
        return [self.leaders.ranking(self.rest, self.part, self.label)]

    def scoring(self) -> Steps[Elimination | None]:
        """An elimination that sums one explanation, if one fits the memory and the time."""
        splitter, core = self.splitter, self.splitter.core
        live = ~splitter.asked[core.owners]
        live[core.links.state_start[:-1]] = True
        rest = restrict(core.graph, core.links, live)  # only its shape matters, so any states of the asked will do
        orders = OrderSearch(
            rest.graph, link(rest.graph), _WIDEST_SCORING, self.random, splitter.stages[rest.variables]
        )
        yield orders.step()
        while orders.complete and orders.work < min(_ORDERING_SHARE * orders.best.cost, self.work_left / 20):
            yield orders.step()
        if not orders.complete or 16 * orders.best.entries > self.memory_limit:
            return None
        scoring = splitter.elimination(rest.variables[orders.best.variables])
        return scoring if _FEWEST_SCORES * SUM_WORK * scoring.plan.work < self.work_left else None
