"""Marginal MAP by branch and bound on weighted mini-buckets.

A node's bound comes with max-marginals, and every asked state that cannot reach the list is dropped. The smaller
problem is bounded again, with mini-buckets that hold more variables. Once an exact order is cheap, it ends the node.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from overmind.engines.contract import Prior
from overmind.engines.dividing import new_pieces
from overmind.engines.elimination.elimination import SUM_WORK, Elimination
from overmind.engines.elimination.order_search import OrderSearch
from overmind.engines.exercises import cocktail_party
from overmind.engines.problem import Problem
from overmind.engines.questions.ranking.frontier import Frontier, Node, sibling
from overmind.engines.questions.ranking.leaders import Ranking, Threshold
from overmind.engines.questions.ranking.ranker import Ranker
from overmind.engines.questions.ranking.splitting import Splitter, halves
from overmind.engines.reduction.core import Core
from overmind.engines.reduction.shifting import Shifts
from overmind.engines.steps import Steps
from overmind.engines.sums.minibuckets import Minibuckets
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE, is_allowed
from overmind.engines.traits import Traits
from overmind.models.graph import Floats, Ints
from overmind.models.parts import contains
from overmind.models.updates import unpack_solution

_WIDEST_ORDER = 200.0
_FIRST_LIMIT, _LIMIT_GROWTH = 2.0**8, 4.0
_NODE_SHARE = 0.1  # of the work so far, for one round of a node's mini-buckets
_HASTE = 2.0  # where slots are idle, tables grow this many times later
_MOST_ROUNDS = 6
_MOST_ORDERS, _ORDERING_SHARE = 32, 0.15  # for one node, and their share of the work so far
_FIRST_ORDERING = 3e7  # work that orders get beyond their share
_FIRST_SHIFTS, _MOST_SHIFTS, _SHIFTING_SHARE = 5, 40, 0.3  # rounds at the root, and their share of the work so far
_MOST_REMEMBERED = 500  # explanations that have been scored
_SCORING_SHARE = 0.2  # of the work so far, for exact sums of explanations that are only guesses
_WORTH_A_ROUND = 0.1  # a drop of the bound, as a share of the node's gap
_WORTH_BOUNDING_AGAIN = 0.1  # the share of the asked states that were dropped


class Pruning(Ranker):
    name = "prune"
    proves = divides = hands_over = True

    @staticmethod
    def prior(traits: Traits) -> Prior:
        return Prior(0.8, start_work=15.0 * traits.entries + 2000.0 * traits.links, memory=8 * traits.size)

    @classmethod
    def exercises(cls) -> Iterator[Problem]:
        yield from super().exercises()
        yield Problem(replace(cocktail_party(28), chosen=np.arange(28) < 22))

    def search(self) -> Iterator[float]:
        self._work = self._scoring_work = self._ordering_work = 0.0
        for work in self._search():
            self._work += work
            yield work

    def _search(self) -> Iterator[float]:
        root, excluded = self.splitter.core, self.problem.board.excluded.get(self.part) if self.part else None
        self._scoring, self._scored = (yield from self.scoring()), set[bytes]()
        if self._scoring is None:
            return
        live = ~excluded.states[root.origins] if excluded else np.ones(len(root.origins), np.bool_)
        closed, part = excluded.floor if excluded else IMPOSSIBLE, self.part
        frontier = Frontier(Node(math.inf, _FIRST_LIMIT, live, part))
        self._shifted, shifts = root, Shifts.none(root)
        while len(frontier) * len(root.origins) < self.memory_limit / 4:
            if part != self.part:
                frontier.keep(part := self.part)
            if not frontier or self.leaders.settled_by(frontier.bound):
                break
            self.rest = max(frontier.bound, closed)
            if self._should_divide and len(frontier) > 1:
                self._hand_over(frontier, closed)
            node = frontier.pop()
            yield from self._shift(shifts)
            yield from self._score_others()
            bound, children = yield from self._examine(node)
            closed = max(closed, self.leaders.last if children else bound)
            for child in children:
                frontier.push(child._replace(bound=min(node.bound, bound)))
        self.rest = max(closed, frontier.bound)

    def _shift(self, shifts: Shifts) -> Steps[None]:
        """Nodes start from the root's shifted costs. Where few variables are summed, that saves most rounds."""
        rounds = max(_FIRST_SHIFTS, 2 * len(shifts.lowest))
        due = not shifts.lowest or rounds * shifts.round_work < _SHIFTING_SHARE * self._work
        if due and rounds <= _MOST_SHIFTS and shifts.core.count:
            while len(shifts.lowest) < rounds and shifts.bound > IMPOSSIBLE:
                yield shifts.step(IMPOSSIBLE)
            self._shifted = shifts.shifted() if shifts.bound > IMPOSSIBLE else self._shifted

    @property
    def _should_divide(self) -> bool:
        """It has been asked to, and has no proposal pending."""
        return self.asked_to_divide and len(self.kept) <= len(self.part)

    def _hand_over(self, frontier: Frontier, closed: float) -> None:
        """Each piece gets its nodes' bound and their live states. It keeps the piece with the most nodes."""
        splits, pieces = frontier.divided(self.problem, self.part, self._pieces_wanted)
        for piece in splits:
            self.split(piece[-1][0], [piece[-1][1]], piece[:-1])
        for piece, nodes in pieces.items():
            rest = max([closed, *(node.bound for node in nodes)])
            self.publish(self.leaders.ranking(rest, piece, self.label), str(piece))
            if nodes:
                dead = np.zeros(len(self.problem.allowed), np.bool_)
                dead[self.splitter.core.origins] = ~np.logical_or.reduce([node.live for node in nodes])
                listed = [one.solution for one in self.leaders.listed if contains(piece, one.solution)]
                for solution in listed:  # whoever takes the piece must list these too
                    dead[self.splitter.core.model_state_start[:-1] + solution] = False
                self.exclude_from(piece, dead, max(closed, self.leaders.last))
        self.kept = max(pieces, key=lambda piece: (len(pieces[piece]), *(node.bound for node in pieces[piece][:1])))

    def _score_others(self) -> Steps[None]:
        """Other engines' best solutions raise the list, and so let more be dropped."""
        problem, ranking = self.problem, self.problem.latest(Ranking)
        if (threshold := problem.latest(Threshold)) is not None:
            self.leaders.threshold = max(self.leaders.threshold, threshold.value)
        offered = [elite.packed.states for elite in problem.board.pool[:1]] + list(ranking.solutions if ranking else ())
        for packed in offered:
            solution = unpack_solution(packed, problem.graph.sizes)
            if solution is not None and is_allowed(problem.graph.sizes, problem.allowed, solution):
                yield from self._try(solution)

    def _try(self, guess: Ints) -> Steps[None]:
        """One sum can take longer than a node. The search reaches an explanation that it needs in any case."""
        if self.leaders.last == IMPOSSIBLE or self._scoring_work < _SCORING_SHARE * self._work:
            yield from self._score(guess)

    def _score(self, solution: Ints) -> Steps[None]:
        if self._scoring is not None and (key := self.leaders.key_of(solution)) not in self._scored:
            self._scored = {key, *(self._scored if len(self._scored) < _MOST_REMEMBERED else ())}
            began = self._work
            yield from self.splitter.score(self._scoring, self.splitter.core.project(solution))
            self._scoring_work += self._work - began

    def _examine(self, parent: Node) -> Steps[tuple[float, list[Node]]]:
        """Returns a bound on the node's unlisted explanations, and its children."""
        root, leaders = self._shifted, self.leaders
        node = Splitter(self.problem.query, core := root.restricted(parent.live), leaders)
        orders = yield from self._orders(node, parent)
        clusters = Minibuckets(core.graph, core.links, orders.best.variables, parent.limit, int(node.asked.sum()))
        exact_work = 2 * SUM_WORK * orders.best.cost if orders.complete else math.inf
        fits = orders.complete and 32 * orders.best.entries < self.memory_limit
        if not node.asked.any() or core.constant == IMPOSSIBLE:
            yield from self._score(core.lift(np.zeros(core.count, np.int64)))
            return IMPOSSIBLE, []
        if fits and exact_work < 2 * _MOST_ROUNDS * clusters.round_work:
            return (yield from self._rank_exactly(node, node.elimination(orders.best.variables))), []
        self.hold(min(self.memory_limit, clusters.memory))
        bound, ceilings = yield from self._tighten(core, clusters)
        if leaders.settled_by(bound):
            return bound, []
        asked = node.asked[core.owners]
        dropped, live = asked & (ceilings < leaders.last - TOLERANCE), np.zeros(len(self.problem.allowed), np.bool_)
        if not np.logical_or.reduceat(~dropped, core.links.state_start[:-1]).all():
            return leaders.last, []
        live[core.model_state_start[:-1] + core.lift(np.zeros(core.count, np.int64))] = True
        live[core.origins] = ~dropped
        again = parent._replace(live=live[root.origins], order=core.variables[orders.best.variables])
        if self._should_grow(clusters):
            return bound, [again._replace(limit=_LIMIT_GROWTH * parent.limit)]
        if dropped.sum() > _WORTH_BOUNDING_AGAIN * (asked.sum() - node.asked.sum()):
            return bound, [again]
        states = _branching_states(node, clusters, np.where(dropped, IMPOSSIBLE, ceilings))
        children = [again]
        for state in core.origins[
            states[: self._pieces_wanted.bit_length() - 1 if self._should_divide else 1]
        ].tolist():
            children = [half for child in children for half in self._halves(child, state)]
        return bound, children

    def _orders(self, node: Splitter, parent: Node) -> Steps[OrderSearch]:
        """The parent's order competes with fresh ones. The cheaper an order, the tighter its mini-buckets as a rule."""
        core = node.core
        orders = OrderSearch(core.graph, core.links, _WIDEST_ORDER, self.random, node.stages)
        yield orders.step() + 10.0 * len(self._shifted.graph.values) + 300_000
        if parent.order is not None:
            places = np.zeros(len(self.problem.graph.sizes), np.int64)
            places[parent.order] = np.arange(len(parent.order))
            yield orders.adopt(places[core.variables])
        allowance = _FIRST_ORDERING + _ORDERING_SHARE * self._work - self._ordering_work
        while orders.attempts < _MOST_ORDERS and orders.work < allowance:
            yield orders.step()
        self._ordering_work += orders.work
        return orders

    def _halves(self, node: Node, state: int) -> list[Node]:
        """The node with a state of the model taken, and with it refused."""
        root = self.splitter.core
        variable = int(root.variables[root.owners[place := int(np.searchsorted(root.origins, state))]])
        taken = (*node.part, (variable, (state - int(root.model_state_start[variable]),)))
        sides = zip(halves(root, node.live, place), (taken, sibling(self.problem, taken)), strict=True)
        return [node._replace(live=live, part=part) for live, part in sides]

    @property
    def _pieces_wanted(self) -> int:
        return 2 * new_pieces(self.slots) if self.part else max(2, self.slots)

    def _should_grow(self, clusters: Minibuckets) -> bool:
        """Larger tables take turns with branching. Where slots are idle, branching comes sooner."""
        work = self._work / (_HASTE if self._should_divide else 1)
        affordable = _LIMIT_GROWTH * clusters.round_work < _NODE_SHARE * min(work, self.work_left)
        return affordable and not clusters.plan.exact and 2 * _LIMIT_GROWTH * clusters.memory < self.memory_limit

    def _rank_exactly(self, node: Splitter, elimination: Elimination) -> Steps[float]:
        self.hold(min(self.memory_limit, 2 * elimination.memory))
        rest = math.inf
        for work, rest in node.split(elimination, None, np.zeros(node.core.count, np.int64), self.memory_limit / 4):  # noqa: B007
            yield work
        return rest

    def _tighten(self, core: Core, clusters: Minibuckets) -> Steps[tuple[float, Floats]]:
        """The least bound of a few rounds: on the node, and on the explanations through each state."""
        clusters.start()
        bound, ceilings, rate = math.inf, np.full(len(clusters.elimination.unaries), math.inf), 1.0
        for number in range(_MOST_ROUNDS):
            value = yield from clusters.forward(rate)
            drop, bound = bound - value, min(bound, value)
            if not self.leaders.settled_by(bound):
                clusters.elimination.decode(solution := np.zeros(core.count, np.int64))
                yield from self._try(core.lift(solution))
            if self.leaders.settled_by(bound):
                break
            ceilings = np.minimum(ceilings, value + (yield from clusters.backward()))
            rate /= 1 + (drop < 0)
            if number > 1 and abs(drop) < _WORTH_A_ROUND * (bound - self.leaders.last):
                break
        return bound, ceilings


def _branching_states(node: Splitter, clusters: Minibuckets, ceilings: Floats) -> Ints:
    """The best state of each asked variable that has a choice. Those in most mini-buckets loosen the bound most."""
    core, plan = node.core, clusters.plan
    choices = np.add.reduceat((ceilings > IMPOSSIBLE).astype(np.int64), core.links.state_start[:-1])
    uses = np.bincount(plan.scope[: plan.scope_start[-1]], minlength=core.count)[plan.rank_of]
    variables = np.flatnonzero(node.asked & (choices > 1))
    best: Ints = np.lexsort((-ceilings, core.owners))[core.links.state_start[:-1]]
    return best[variables[np.argsort(-uses[variables], kind="stable")]]
