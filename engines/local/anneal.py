"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi 1983) with incremental moves."""

from collections.abc import Generator, Iterator, Mapping
from typing import ClassVar

import numpy as np

from overmind.engines.chance import Random, uniform
from overmind.engines.compiler import inner
from overmind.engines.contract import STEP_WORK, Prior
from overmind.engines.local.landscape import Walker, move, new_walker, softened, typical_spread
from overmind.engines.local.searcher import LocalSearcher
from overmind.engines.reduction.core import Core
from overmind.engines.tables import IMPOSSIBLE, Links, score
from overmind.engines.traits import Traits
from overmind.models.graph import FactorGraph, Floats, Ints

_PROPOSAL_WORK = 4
_FIRST_SWEEPS = 16
# Quantiles of the exponential distribution: a move is taken if it loses less than one of them, times the heat.
_TOLERATED_LOSSES = -np.log((np.arange(4096) + 0.5) / 4096)


class Anneal(LocalSearcher):
    """Coolings of growing length, from scratch and from the incumbent, at temperatures fitted to the model."""

    name = "anneal"
    defaults: ClassVar[Mapping[str, float]] = {"hot": 0.3, "cold": 0.01, "growth": 2.0, "reheats": 0.5}

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.6 if traits.zero_share < 0.2 else 0.05
        return Prior(promise, start_work=1000.0 * traits.links, memory=2 * traits.size)

    def search_core(self, core: Core) -> Iterator[float]:
        spread = typical_spread(core)
        penalty = spread
        graph = softened(core.graph, penalty)
        self.hold(2 * graph.values.nbytes)
        hot, cold = yield from self._fit_temperatures(core, graph, spread)
        sweeps = float(_FIRST_SWEEPS)
        while not self.outdated(core):
            solution = yield from self._cool(core, graph, self.random_solution(core), hot, cold, sweeps)
            self.offer_start(solution, core)
            self.contribute(core, solution)
            if score(core.graph, solution) == IMPOSSIBLE and penalty < 100 * spread:
                penalty *= 1.5
                graph = softened(core.graph, penalty)
            for _ in range(4 if self.parameters["reheats"] else 0):
                warm = cold + (hot - cold) * self.generator.uniform(0.2, 0.7)
                length = sweeps * self.parameters["reheats"] / 4
                self.contribute(
                    core, (yield from self._cool(core, graph, self.starting_point(core), warm, cold, length))
                )
            sweeps *= self.parameters["growth"]

    def _fit_temperatures(
        self, core: Core, graph: FactorGraph, spread: float
    ) -> Generator[float, None, tuple[float, float]]:
        """Cool once, fast, and note where the share of moves that lose crosses `hot` and `cold`."""
        walker = new_walker(graph, core.links, self.random_solution(core))
        sweeps = 1 + 1000 // core.count
        temperature = hot = 3 * spread
        for _ in range(100):
            work, losing_moves = sweep(graph, core.links, walker, np.full(sweeps, temperature), self.random)
            yield work
            share = 2 * losing_moves / (sweeps * core.count)
            if share > self.parameters["hot"]:
                hot = temperature
            elif share < self.parameters["cold"]:
                break
            temperature *= 0.8
        yield sweep(graph, core.links, walker, np.zeros(3), self.random)[0]
        self.contribute(core, walker.solution)
        return hot * 0.9, temperature

    def _cool(
        self, core: Core, graph: FactorGraph, start: Ints, hot: float, cold: float, sweeps: float
    ) -> Generator[float, None, Ints]:
        walker = new_walker(graph, core.links, start)
        progress, sweep_work = 0.0, 30.0 * core.count
        while progress < 1 and not self.outdated(core):
            # A cooling that cannot end before the deadline is worth nothing, so hurry it.
            pace = max(1 / sweeps, (1 - progress) * sweep_work / (0.8 * self.work_left + 1))
            count = max(1, int(min(STEP_WORK / sweep_work, (1 - progress) / pace + 1)))
            temperatures = hot + (cold - hot) * np.minimum(1, progress + pace * np.arange(count))
            work, _ = sweep(graph, core.links, walker, temperatures, self.random)
            progress, sweep_work = progress + pace * count, work / count
            self.due_work = max(0.0, 1 - progress) / pace * sweep_work
            yield work
        yield sweep(graph, core.links, walker, np.array([cold / 2, 0, 0, 0]), self.random)[0]
        return walker.solution


@inner
def sweep(graph: FactorGraph, links: Links, walker: Walker, temperatures: Floats, random: Random) -> tuple[float, int]:
    """Propose a move for every variable at each temperature. Returns the work, and how many moves lost."""
    work = losing_moves = 0
    for temperature in temperatures:
        for variable in range(len(graph.sizes)):
            size, present = graph.sizes[variable], walker.solution[variable]
            # The whole part of one draw picks the state, and its fraction the tolerance.
            draw = int(uniform(random) * ((size - 1) * len(_TOLERATED_LOSSES)))
            state = draw >> 12
            state += state >= present
            first = links.state_start[variable]
            loss = walker.fields[np.uint64(first + present)] - walker.fields[np.uint64(first + state)]
            if loss <= temperature * _TOLERATED_LOSSES[draw & 4095]:
                work += move(graph, links, walker, variable, state)
                losing_moves += loss > 1e-9
        work += _PROPOSAL_WORK * len(graph.sizes)
    return float(work), losing_moves
