"""Bounds from ever larger tables that are made to agree on all that they share. On grids they close the gap."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import ClassVar

import numpy as np

from overmind.engines.contract import STEP_WORK, Prior, Setting
from overmind.engines.elimination.elimination import Elimination
from overmind.engines.elimination.order import Heuristic, Order, greedy_order
from overmind.engines.exercises import grid
from overmind.engines.local.searcher import contribute, grow_region
from overmind.engines.problem import Problem
from overmind.engines.proof.prover import Prover
from overmind.engines.reduction.consistency import Separators, choose_in_turn, diffuse, drop_entries, entry_maps
from overmind.engines.reduction.core import Core
from overmind.engines.reduction.pruning import propagate_zeros
from overmind.engines.reduction.shifting import extrapolate
from overmind.engines.steps import Steps
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE, ceiling
from overmind.engines.traits import Traits
from overmind.models.graph import FactorGraph

_WIDTHS = (4.0, 8.0, 10.0, 12.0, 14.0, 16.0, 18.0)
_REDRAWN = 4  # of the widest that fit
_ENTRY_WORK, _LINK_WORK = 1.5, 6000.0  # to diffuse through one entry, and to find the separators of one link
_FIRST_ROUNDS, _FEWEST_ROUNDS = 6, 20
_CONVERGED = 0.08  # the share of the gap that the later half of the rounds has closed


class Clusters(Prover):
    name = "clusters"
    randomised = True
    settings: ClassVar[Mapping[str, Setting]] = {
        "width": Setting(_WIDTHS[0], _WIDTHS[0], _WIDTHS[-1], "log2 of the entries in its first tables", (14, 12, 16)),
    }
    _widest = _WIDTHS[-1]  # that has not failed to fit
    _grown = False
    _width = 0.0  # the latest: a smaller core need not repeat the narrow rounds

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.02 if traits.degree > 10 else 0.1 if traits.zero_share > 0.1 else 0.4
        return Prior(promise, start_work=30.0 * traits.entries + 3000.0 * traits.links, memory=8 * traits.size)

    @classmethod
    def exercises(cls) -> Iterator[Problem]:
        yield from super().exercises()
        yield Problem(grid(8))

    def search_core(self, core: Core) -> Iterator[float]:
        """The tables grow while they fit. Which cycles they close is partly luck, so then more are drawn."""
        self._width = max(self._width, self.parameters["width"])
        while not self.outdated(core):
            order = greedy_order(
                core.graph,
                core.links,
                np.arange(core.count),
                Heuristic(self._width, noise=0.5 * (self._width > 8)),
                self.random,
            )
            yield 2.5 * order.work
            proved = yield from self._draw(core, order)
            if proved or (proved is None and self._width <= _WIDTHS[1]):
                return
            if proved is None:
                self._widest = max(width for width in _WIDTHS if width < self._width)
            if not self.outdated(core):
                self._grown |= self._width >= self._widest
                fitting = [width for width in _WIDTHS if width <= self._widest]
                wider = min((width for width in fitting if width > self._width), default=self._widest)
                self._width = float(self.generator.choice(fitting[-_REDRAWN:])) if self._grown else wider

    def _draw(self, core: Core, order: Order) -> Steps[bool | None]:
        """Returns whether the clusters that this order leaves bring a proof, or None if they do not fit."""
        elimination = Elimination(core.graph, core.links, order.variables, eliminated=order.eliminated)
        if 8 * elimination.memory > self.memory_limit:
            return None
        clusters = core.after(elimination)
        yield elimination.plan.work + 20.0 * len(clusters.graph.values)
        if self.solved_outright(clusters):
            return True
        separators = Separators.of(clusters.graph, clusters.links)
        yield _LINK_WORK * len(clusters.graph.scope)
        memory = clusters.memory + 24 * len(clusters.graph.values) + 4 * int(separators.map_start[-1])
        if memory > self.memory_limit or 2 * _FEWEST_ROUNDS * _ENTRY_WORK * separators.map_start[-1] > self.work_left:
            return None
        self.hold(memory)
        return (yield from self._tighten_clusters(core, clusters, separators))

    def _tighten_clusters(self, core: Core, clusters: Core, separators: Separators) -> Steps[bool]:
        """Returns whether the bound has met the incumbent. Rounds gain momentum as those of `Shifts` do."""
        graph, maps = (
            clusters.graph._replace(values=clusters.graph.values.copy()),
            entry_maps(clusters.graph, separators),
        )
        scratch = np.empty(int((np.diff(separators.start) * separators.entries).max(initial=0)))
        sweep_work, count = _ENTRY_WORK * len(maps) + 30.0 * len(separators.tables), len(separators.entries)
        cuts = np.linspace(0, count, 2 + int(sweep_work / STEP_WORK)).astype(np.int64).tolist()
        stretches = [(a, b, 1) for a, b in pairwise(cuts)]
        stretches += [(b - 1, a - 1, -1) for a, b, _ in reversed(stretches)]
        previous, lowest, bound, streak = graph.values.copy(), list[float](), math.inf, 0
        while True:
            extrapolate(graph.values, previous, streak / (streak + 3))
            for stretch in stretches:
                diffuse(graph, separators, maps, scratch, *stretch)
                yield 2 * sweep_work / len(stretches) + 5000
            before, bound = bound, ceiling(graph)
            streak = streak + 1 if bound <= before else 0
            lowest.append(min([bound, *lowest[-1:]]))
            self.prove(max(bound, self.best_score()))  # dropped entries may have taken the incumbent's ties
            gap = lowest[-1] - self.best_score()
            stalled = len(lowest) >= _FIRST_ROUNDS and not lowest[len(lowest) // 2] - lowest[-1] > _CONVERGED * gap
            if bound > IMPOSSIBLE and (stalled or len(lowest) % _FIRST_ROUNDS == 0):
                yield from self._read_off(core, clusters, graph, bound)
            if lowest[-1] <= self.best_score() + TOLERANCE:
                return True
            if stalled:
                return False
            yield 3.0 * len(graph.values)

    def _read_off(self, core: Core, clusters: Core, graph: FactorGraph, bound: float) -> Steps[None]:
        """Offer the solution that the tables point to, and rule out what cannot beat the incumbent."""
        solution, order = (
            np.zeros(clusters.count, np.int64),
            grow_region(graph, clusters.links, clusters.count, self.random),
        )
        choose_in_turn(graph._replace(values=graph.values.copy()), clusters.links, order, solution)
        found = core.project(clusters.lift(solution))
        self.offer_start(found, core)
        contribute(self, core, found)
        drop_entries(graph, bound - self.best_score() + TOLERANCE)
        live = np.ones(len(clusters.origins), np.bool_)
        if propagate_zeros(graph, clusters.links, live):
            self.exclude(clusters, ~live)
        yield 30.0 * len(graph.values) + 300.0 * len(core.graph.scope) + 100_000
