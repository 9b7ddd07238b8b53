"""The state of a job that asks for several explanations, or sums over some variables."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from overmind.engines.board import ROUNDING, Claims
from overmind.engines.direct import QUICK_WORK
from overmind.engines.elimination.elimination import SUM_WORK, Elimination
from overmind.engines.model_cache import ModelCache
from overmind.engines.part_forest import PartForest
from overmind.engines.question import Standing
from overmind.engines.questions.best.state import BestState, explanation, with_parts
from overmind.engines.questions.ranking.leaders import Leaders, Ranking, Threshold
from overmind.engines.steps import Steps, at_once
from overmind.engines.tables import IMPOSSIBLE, is_allowed, score
from overmind.models.compiled import CompiledQuery
from overmind.models.graph import Ints
from overmind.models.model import Model
from overmind.models.parts import WHOLE, Part, contains, fits
from overmind.models.result import Result
from overmind.models.updates import Solution, Update, Updates, unpack_solution

_MOST_CHECKED = 20_000  # solutions whose values are remembered, since every report lists them again


class RankingState(BestState):
    """The engines for the best explanation help too: they find places to start, and they bound."""

    one_optimum = False

    def __init__(self, model: Model, query: CompiledQuery, cache: ModelCache) -> None:
        super().__init__(model, query, cache)
        self._leaders, self._rests = Leaders(query), Claims()
        self._listed: dict[tuple[Part, str], set[bytes]] = {}  # the explanations that each claim leaves out
        self._checked: dict[tuple[bytes, float, bool], bytes | None] = {}
        self._unlisted = PartForest(self._rests, self.new_tree)

    @cached_property
    def _summation(self) -> tuple[Elimination, Ints] | None:
        """It sums one explanation, if that is quick enough to do for a whole list."""
        return self.planner.summation(self.query, QUICK_WORK / SUM_WORK / self.query.top) if self.query.sums else None

    def direct_answer(self) -> Steps[None]:
        yield from super().direct_answer()
        yield self.planner.most_work
        self.merge(tuple(elite.packed for elite in self.board.pool))

    def merge(self, updates: Updates) -> Sequence[Update]:
        news, newcomers, last = super().merge(updates), len(self._checked), self._leaders.last
        for update in updates:
            if isinstance(update, Solution):
                self._enter(update.states, IMPOSSIBLE, exact=False)
            elif isinstance(update, Ranking):
                self._merge_ranking(update)
        if len(self._checked) > newcomers or any(isinstance(update, Ranking) for update in updates):
            self._withdraw_false_claims()
        if len(self._checked) > _MOST_CHECKED:
            self._checked.clear()
        self._unlisted.merge(updates)
        return [*news, Threshold(value=self._leaders.last)] if self._leaders.last > last else news

    def shared(self) -> Sequence[Update]:
        return [*super().shared(), Threshold(value=self._leaders.last)]

    def _merge_ranking(self, ranking: Ranking) -> None:
        if len(ranking.solutions) != len(ranking.values) or not fits(ranking.part, self.query.graph.sizes):
            return
        partial = set(ranking.partial_sums)
        keys = [
            self._enter(packed, value, exact=place not in partial)
            for place, (packed, value) in enumerate(zip(ranking.solutions, ranking.values, strict=True))
        ]
        if None not in keys and not partial and self._rests.enter(ranking.part, ranking.source, ranking.rest):
            self._listed[ranking.part, ranking.source] = set(filter(None, keys))

    def _enter(self, packed: bytes, claimed: float, *, exact: bool) -> bytes | None:
        """Returns the explanation's key, or None if it is not worth what is claimed as far as that is cheap to tell."""
        if (packed, claimed, exact) not in self._checked:
            self._checked[packed, claimed, exact] = self._score_and_enter(packed, claimed, exact)
        return self._checked[packed, claimed, exact]

    def _score_and_enter(self, packed: bytes, claimed: float, exact: bool) -> bytes | None:
        query = self.query
        solution = unpack_solution(packed, query.graph.sizes)
        if solution is None or not is_allowed(query.graph.sizes, query.live, solution):
            return None
        key = self._leaders.key_of(solution)
        known = self._leaders.find(key)
        if known is not None and known.exact and known.value >= claimed - ROUNDING and query.sums:
            return key
        if self._summation is not None:
            value = at_once(self._summation[0].evaluate(query.live, solution))
        else:
            value = max(score(query.graph, solution), claimed if query.sums else IMPOSSIBLE)
        self._leaders.enter(solution, value, exact=exact or not query.sums or self._summation is not None)
        return key if value >= claimed - ROUNDING else None

    def _withdraw_false_claims(self) -> None:
        """An explanation that a claim covers, and that scores above it, shows the claim to be false."""
        for part, source, rest in self._rests.listed():
            for key, leader in self._leaders.above(rest + ROUNDING):
                if key not in self._listed[part, source] and contains(part, leader.solution):
                    self._rests.withdraw(source, rest, leader.value)
                    break

    def checkpoint(self) -> Sequence[Update]:
        """A claim is saved with the leaders in its part. Those that it listed but that lead no more raise it."""
        claims = (self._leaders.ranking(rest, part, source) for part, source, rest in self._rests.listed())
        return [*super().checkpoint(), self._leaders.ranking(math.inf), *claims]

    @property
    def leader(self) -> Ints | None:
        return first.solution if (first := self._leaders.first) else None

    def standing(self) -> Standing:
        query, leaders = self.query, self._leaders
        unlisted = min(self._unlisted.bound, self.joint_bound + query.log10_terms, query.log10_most_mass)
        standing = self.judged(leaders.best, max(leaders.best, unlisted), proved=leaders.settled_by(unlisted))._replace(
            gap=unlisted - leaders.last,
            answer_measures=(self.board.best, leaders.best, leaders.last),
            bound_measures=(unlisted,),
        )
        standing = with_parts(standing, "ranking", self._unlisted, leaders.settled_by, leaders.last)
        helped = standing.demand and not self.board.closes(self.joint_bound)
        return standing._replace(demand={**standing.demand, "best": [WHOLE]}) if helped else standing

    def result(self, account: dict[str, Any]) -> Steps[Result]:
        query, settled = self.query, self.standing().settled
        listed = [leader for leader in self._leaders.listed if leader.value > query.encoding.floor]
        yield 200.0 * len(listed) * len(query.graph.sizes)
        explanations = [explanation(self.model, query, one.solution, one.value) for one in listed if query.top > 1]
        fields = {
            "explanations": tuple(explanations),
            "approximate": query.sums and not settled,
            "probability_is_lower_bound": not settled and not all(leader.exact for leader in listed),
        }
        return (yield from super().result(account | fields))
