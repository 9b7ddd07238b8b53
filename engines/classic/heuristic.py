"""A* with the shared-cost heuristic, and best-first search by cost so far (Williams, section 5.2.1).

Both are anytime because they complete their latest partial solution, from the incumbent and greedily.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from overmind.engines.classic.frontier import NODE_BYTES, Frontier
from overmind.engines.classic.rule_tree import RuleTree, expand_rules, new_rule_tree
from overmind.engines.classic.support import derive, write_support
from overmind.engines.classic.variable_tree import complete_greedily, expand_variables, new_variable_tree, share_costs
from overmind.engines.contract import Engine, Prior
from overmind.engines.reduction.core import Core
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE
from overmind.engines.traits import Traits
from overmind.models.encoding import Support
from overmind.models.graph import FactorGraph, Ints

_FIRST_NODES = 2**12
_NODES_IN_AN_INTERVAL = 1e5


def _promise(traits: Traits, levels_per_doubling: float) -> float:
    """Appendix B.4: s expansions reach about log_d(s) levels, which matter by their share of all levels."""
    levels = levels_per_doubling * math.log(_NODES_IN_AN_INTERVAL, max(2.0, traits.states / traits.variables))
    return 0.02 * min(1.0, levels / traits.variables)


def _start_work(traits: Traits, entry_work: float) -> float:
    """Its first result is its last, so this includes filling a first frontier."""
    return entry_work * traits.entries + 200.0 * traits.links + min(3e7, 1e5 * traits.variables)


class _HeuristicSearch(Engine):
    proves = True

    def _parents_first(self, core: Core) -> Ints:
        parents = self.problem.query.encoding.parents
        return np.arange(core.count) if parents is None else np.argsort(np.argsort(list(parents))[core.variables])

    def _search_variables(self, core: Core, graph: FactorGraph, order: Ints) -> Iterator[float]:
        tree, ceiling = new_variable_tree(graph, order)

        def expand(frontier: Frontier, cutoff: float, room: int) -> float:
            work, depth = expand_variables(tree, frontier, cutoff, room)
            if (mix := self.incumbent(core)) is not None:
                mix[order[:depth]] = tree.solution[order[:depth]]
                self.offer(mix, core)
            complete_greedily(tree, depth)
            self.offer(tree.solution, core)
            return work + 20.0 * len(graph.scope) + 30_000

        yield from self._best_first(expand, ceiling, IMPOSSIBLE, int(graph.sizes.max()))

    def _best_first(
        self, expand: Callable[[Frontier, float, int], float], ceiling: float, outside: float, branching: int
    ) -> Iterator[float]:
        """Search until a proof or the memory cap. No solution `outside` the tree scores above that."""
        frontier = Frontier.with_root(_FIRST_NODES + 2 * branching)
        while ceiling - frontier.least_loss > self.best_score() + TOLERANCE:
            self.prove(max(ceiling - frontier.least_loss, outside))
            if frontier.counts.nodes + branching >= len(frontier.heap):
                if 3 * NODE_BYTES * len(frontier.heap) > self.memory_limit:
                    return
                self.hold(2 * NODE_BYTES * len(frontier.heap))
                frontier = frontier.doubled()
            yield expand(frontier, ceiling - self.best_score() - TOLERANCE, len(frontier.heap) - branching)
        self.prove(max(self.best_score(), outside))


class AStar(_HeuristicSearch):
    """It assigns variables from the leaves to the roots."""

    name = "astar"

    @staticmethod
    def prior(traits: Traits) -> Prior:
        return Prior(_promise(traits, 2), start_work=_start_work(traits, 30.0), memory=4 * traits.size)

    def search(self) -> Iterator[float]:
        core = self.problem.restricted
        if not self.solved_outright(core):
            order, values = self._parents_first(core)[::-1].copy(), core.graph.values.copy()
            share_costs(core.graph, core.links, np.argsort(order), order, values)
            yield from self._search_variables(core, core.graph._replace(values=values), order)


class BestFirst(_HeuristicSearch):
    """It assigns variables from the roots down. In a knowledge base it first tries complete worlds, rule by rule."""

    name = "bestfirst"
    reads_rules = True

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = _promise(traits, 1 / (1.01 - traits.zero_share))  # extreme tables make the search go deep
        return Prior(promise, start_work=_start_work(traits, 10.0), memory=3 * traits.size)

    def search(self) -> Iterator[float]:
        support = self.problem.query.encoding.support
        if support is not None and self.problem.query.semantics == "worlds":
            yield from self._search_rules(support)
            if self.best_score() > self._best_incomplete(support):
                return
        core = self.problem.restricted
        if not self.solved_outright(core):
            yield from self._search_variables(core, core.graph, self._parents_first(core))

    def _best_incomplete(self, support: Support) -> float:
        weights = self.problem.query.weights
        return support.unsupported + (0.0 if weights is None else float(np.maximum(weights, 0).sum()))

    def _search_rules(self, support: Support) -> Iterator[float]:
        tree, ceiling = new_rule_tree(self.problem.query, support.rules)

        def expand(frontier: Frontier, cutoff: float, room: int) -> float:
            work, assigned = expand_rules(tree, frontier, cutoff, room)
            self.offer(self._world(support, tree, complete=assigned == len(tree.chosen)))
            return work + 30_000

        if ceiling > IMPOSSIBLE:
            yield from self._best_first(expand, ceiling, self._best_incomplete(support), branching=2)

    def _world(self, support: Support, tree: RuleTree, *, complete: bool) -> Ints:
        """Complete the latest node's states with those of the incumbent, or else with the first that are allowed."""
        pool, state_start = self.problem.board.pool, self.problem.query.encoding.state_start[:-1]
        allowed = np.flatnonzero(self.problem.allowed)
        world: Ints = pool[0].states.copy() if pool else allowed[np.searchsorted(allowed, state_start)] - state_start
        assigned = np.flatnonzero(tree.chosen >= 0)
        world[assigned] = support.rules.state[tree.chosen[assigned]]
        if not complete:
            derive(support, world, tree.chosen, tree.position)
        write_support(support, tree.chosen, tree.position, world)
        return world
