"""The state of a job that asks for the one best explanation."""

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from overmind.engines.board import Board, Elite
from overmind.engines.direct import QUICK_WORK
from overmind.engines.local.crossover import cross
from overmind.engines.model_cache import ModelCache
from overmind.engines.part_forest import Closes, PartForest
from overmind.engines.part_tree import PartTree
from overmind.engines.question import Standing, State
from overmind.engines.steps import Steps
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE, Links, ceiling, is_allowed, link, score
from overmind.models.compiled import MAXIMISE, CompiledQuery, with_semantics
from overmind.models.graph import Ints
from overmind.models.knowledge.derivation import active_rules, needed_variables, unsupported_variables
from overmind.models.model import Model
from overmind.models.parts import WHOLE, Part
from overmind.models.result import Explanation, Result, UsedRule
from overmind.models.updates import (
    Bound,
    EliminationOrder,
    Exclusion,
    Solution,
    Update,
    Updates,
    pack_solution,
    unpack_solution,
)

_CHEAP_EVIDENCE_WORK = QUICK_WORK / 10
_WORK_PER_RULE = 8000.0
_MOST_RULES_TO_SUM = 10_000  # a knowledge base must be encoded again for sums


class BestState(State):
    """A part closes when its bound falls to the incumbent. The job's bound is the greatest of any part."""

    one_optimum = True

    def __init__(self, model: Model, query: CompiledQuery, cache: ModelCache) -> None:
        self.model, self.query, self._cache = model, query, cache
        self.planner = cache.planner(model, query.semantics)
        self.board = Board(query.graph, query.live)
        self.log10_evidence: float | None = None
        self._parts = PartForest(self.board.bounds, self.new_tree)
        self._order: EliminationOrder | None = None

    def new_tree(self) -> PartTree:
        """Splitting a summed variable would divide an explanation's probability among parts."""
        query = self.query
        return PartTree(query.live, query.encoding.state_start, query.stages == MAXIMISE, one_optimum=self.one_optimum)

    def direct_answer(self) -> Steps[None]:
        yield self.planner.most_work
        query = self.query
        is_whole_network = query.encoding.support is None and query.chosen is None
        if (optimum := self.planner.solve(query.graph, query.live, total=is_whole_network)) is not None:
            value, states = score(query.graph, optimum.solution), optimum.solution
            self.board.bounds.enter(WHOLE, "", value)
            self.log10_evidence = optimum.total
            if value > IMPOSSIBLE:
                self.board.pool = (Elite(value, states, Solution(states=pack_solution(states))),)

    def merge(self, updates: Updates) -> Sequence[Update]:
        if self.board.bound == math.inf:
            self.board.bounds.enter(WHOLE, "", ceiling(self.query.graph))
        news = self.board.merge(updates)
        self._parts.merge(updates)
        for update in updates:
            if isinstance(update, EliminationOrder):
                known = self._order or update
                self._order = min(update, known, key=lambda order: (order.cost, order.variables))
                news += [update] if self._order is update else []
        return [update for update in news if _concerns_all(update)]

    def combined(self, updates: Updates) -> Updates:
        """Slots improve the incumbent at the same time, in different places. Crossover adds their gains."""
        if not self.board.pool:
            return ()
        graph, (best, mix, packed) = self.query.graph, self.board.pool[0]
        descendants = (one for one in updates if isinstance(one, Solution) and not one.lineage)
        offered = [one.states for one in descendants if one.states != packed.states]
        for donor in (unpack_solution(states, graph.sizes) for states in offered):
            if donor is not None and is_allowed(graph.sizes, self.query.live, donor):
                best = max(best, score(graph, donor))
                cross(graph, self._links, mix := mix.copy(), donor)
        return (Solution(states=pack_solution(mix)),) if offered and score(graph, mix) > best + TOLERANCE else ()

    @cached_property
    def _links(self) -> Links:
        return link(self.query.graph)

    def shared(self) -> Sequence[Update]:
        return [*self.board.updates(parts=[WHOLE], bounds=False), *filter(None, [self._order])]

    def known_of(self, part: Part) -> Sequence[Update]:
        return self.board.updates(0, parts=[part], bounds=False)

    def checkpoint(self) -> Sequence[Update]:
        return [*self._parts.splits, *self.board.updates(most_solutions=1), *filter(None, [self._order])]

    @property
    def joint_bound(self) -> float:
        """No joint solution scores above this."""
        return max(self._parts.bound, self.board.best)

    @property
    def leader(self) -> Ints | None:
        return self.board.pool[0].states if self.board.pool else None

    def standing(self) -> Standing:
        board, bound = self.board, self.joint_bound
        standing = self.judged(board.best, bound, proved=board.closes(bound))
        return with_parts(standing, "best", self._parts, board.closes, board.best)

    def judged(self, best: float, bound: float, *, proved: bool) -> Standing:
        """The standing of the leader, with this score and bound, but for its demand."""
        encoding = self.query.encoding
        # In a knowledge base, the evidence is also impossible when the best complete world has probability zero.
        impossible = bound == IMPOSSIBLE or (
            bound <= encoding.floor and self.leader is not None and not self._unsupported()
        )
        return Standing(
            {},
            settled=proved or impossible,
            impossible=impossible,
            answered=best > encoding.floor,
            best=encoding.probability(best),
            bound=encoding.probability(bound),
            gap=bound - best,
            answer_measures=(best,),
            bound_measures=(bound,),
        )

    def result(self, account: dict[str, Any]) -> Steps[Result]:
        standing, leader = self.standing(), self.leader
        if self.query.encoding.support is not None:
            yield _WORK_PER_RULE * len(self.model.variables)
        if leader is not None and standing.best is not None:
            best = explanation(self.model, self.query, leader, standing.best)
            if (evidence := self.log10_evidence) is None:
                evidence = yield from self._cheap_evidence()
            return Result(
                status="optimal" if standing.settled else "feasible",
                log10_upper_bound=None if standing.bound is None else max(standing.bound, best.log10_probability),
                log10_evidence=evidence,
                posterior=None if evidence is None else 10 ** min(0.0, best.log10_probability - evidence),
                rules=self._rules_used(leader, best.assignment),
                **vars(best),
                **account,
            )
        account = account | {"log10_probability": None, "log10_upper_bound": standing.bound}
        if leader is not None and (unsupported := self._unsupported()):
            return Result(
                status="incomplete" if standing.settled else "unknown",
                assignment=self.model.named(leader[: self.query.encoding.named]),
                unsupported=self.model.named(leader, unsupported),
                rules=self._rules_used(leader, self.model.variables),
                **account,
            )
        return Result(status="impossible" if standing.impossible else "unknown", assignment=None, **account)

    def _rules_used(self, solution: Ints, assigned: Collection[str]) -> tuple[UsedRule, ...] | None:
        model, support = self.model, self.query.encoding.support
        if support is None or self.query.chosen is not None:
            return None
        rules, states, wanted = support.rules, solution.tolist(), set(assigned)
        return tuple(
            UsedRule(
                variable=model.variables[variable],
                state=model.states[variable][states[variable]],
                probability=float(f"{10 ** rules.value[rule]:.15g}"),
                given={
                    model.variables[other]: model.states[other][states[other]]
                    for other in rules.tail_variable[rules.tail_start[rule] : rules.tail_start[rule + 1]].tolist()
                },
            )
            for variable, rule in enumerate(active_rules(support, solution))
            if rule is not None and model.variables[variable] in wanted
        )

    def _unsupported(self) -> list[int]:
        support, leader = self.query.encoding.support, self.leader
        return [] if support is None or leader is None else unsupported_variables(support, leader)

    def _cheap_evidence(self) -> Steps[float | None]:
        query = self.query
        if query.encoding.support is not None:
            if query.semantics == "inferences" or self.model.entries > _MOST_RULES_TO_SUM:
                return None
            yield 0.0 if self._cache.has_planner("sums") else math.inf
            query = with_semantics(self.model, query, "sums")
        query, planner = query.evidence_alone(), self._cache.planner(self.model, query.semantics)
        yield planner.most_work
        if (summation := planner.summation(query, _CHEAP_EVIDENCE_WORK)) is None:
            return None
        elimination, solution = summation
        yield from elimination.run()
        return elimination.value(solution)


def _concerns_all(update: Update) -> bool:
    return not (isinstance(update, Bound) or (isinstance(update, Exclusion) and update.part))


def with_parts(standing: Standing, kind: str, parts: PartForest, closes: Closes, goal: float) -> Standing:
    """The standing with its demand for engines of this kind, and with how far their parts have come."""
    if standing.settled:
        return standing._replace(closed_share=1.0) if parts.is_split else standing
    own_parts, closed_share = parts.open_parts(closes)
    return standing._replace(
        demand={kind: [WHOLE]},
        own_parts=own_parts,
        closed_share=closed_share,
        engine_bounds=parts.bounds_by_engine,
        goal=goal,
    )


def explanation(model: Model, query: CompiledQuery, solution: Ints, value: float) -> Explanation:
    support = query.encoding.support
    if support is not None and support.partial:
        needed, surplus = needed_variables(support, solution, query.observed)
        return Explanation(log10_probability=value - surplus, assignment=model.named(solution, needed))
    chosen = None if query.chosen is None else query.chosen.nonzero()[0].tolist()
    return Explanation(log10_probability=value, assignment=model.named(solution[: query.encoding.named], chosen))
