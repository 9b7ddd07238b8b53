"""Simulated annealing (Kirkpatrick, Gelatt and Vecchi 1983) with incremental moves."""

from collections.abc import Generator, Iterator, Mapping
from typing import ClassVar

import numpy as np

from overmind.engines.contract import STEP_WORK, Prior, Setting
from overmind.engines.local.landscape import SearchState, new_search_state, softened, typical_spread
from overmind.engines.local.metropolis import mark_independent, sweep, sweep_hubs
from overmind.engines.local.searcher import LocalSearcher, contribute
from overmind.engines.reduction.core import Core
from overmind.engines.tables import IMPOSSIBLE, score
from overmind.engines.traits import Traits
from overmind.models.graph import Floats, Ints

_REHEATS = 4
_FEW_HUBS = 0.25  # of the variables
_LONGEST_SWEEPS_PER_VARIABLE = 30  # past this, more coolings beat longer ones


class Anneal(LocalSearcher):
    """It runs ever longer coolings, from random starts and from the incumbent, at temperatures that fit the model."""

    name = "anneal"
    settings: ClassVar[Mapping[str, Setting]] = {
        "hot": Setting(0.3, 0.001, 1, "share of proposals taken at the start of a cooling"),
        "cold": Setting(0.01, 1e-6, 1, "share of proposals taken at its end"),
        "sweeps": Setting(32, 1, 1e9, "sweeps in the first cooling", (1000, 8000, 3000, 12000, 300, 5000)),
        "growth": Setting(2.0, 1, 100, "how much longer each cooling is than the last"),
        "reheating": Setting(0.5, 0, 100, "work on the incumbent, against work from scratch", (2.0, 0.25)),
    }

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.7 if traits.zero_share < 0.2 else 0.05
        return Prior(promise, start_work=500.0 * traits.links + 10.0 * traits.entries, memory=2 * traits.size)

    def search_core(self, core: Core) -> Iterator[float]:
        penalty = spread = typical_spread(core)
        self._core, self._graph = core, softened(core.graph, penalty)
        self.hold(2 * self._graph.values.nbytes)
        self._find_hubs()
        if not self.problem.board.pool:
            search_state = new_search_state(self._graph, core.links, self.random_solution(core))
            work, _ = sweep(self._graph, core.links, search_state, np.zeros(4), self.random)
            self.offer(search_state.solution, core)
            yield work
        hot, cold = yield from self._fit_temperatures(spread)
        sweeps, reheating = self.parameters["sweeps"], self.parameters["reheating"]
        while not self.outdated(core):
            solution = yield from self._cool(self.random_solution(core), hot, cold, sweeps)
            self.offer_start(solution, core)
            contribute(self, core, solution)
            if score(core.graph, solution) == IMPOSSIBLE and penalty < 100 * spread:
                penalty *= 1.5
                self._graph = softened(core.graph, penalty)
            for _ in range(_REHEATS if reheating else 0):
                warm = cold + (hot - cold) * self.generator.uniform(0.1, 0.5)
                solution = yield from self._cool(self.starting_point(core), warm, cold, sweeps * reheating / _REHEATS)
                contribute(self, core, solution)
            sweeps = min(sweeps * self.parameters["growth"], _LONGEST_SWEEPS_PER_VARIABLE * len(self._movers))

    def _find_hubs(self) -> None:
        """Where a few variables separate all the others from each other, only those few are annealed."""
        core, follows = self._core, np.zeros(self._core.count, np.bool_)
        degrees = np.diff(core.links.start)
        mark_independent(core.graph, core.links, np.argsort(degrees), follows)
        hubs = np.flatnonzero(~follows)
        # A hub's move looks at every follower, so it should touch a fair part of them.
        if 0 < len(hubs) <= _FEW_HUBS * core.count <= 4 * degrees[hubs].mean():
            self._movers, self._followers = hubs, np.flatnonzero(follows)
        else:
            self._movers, self._followers = np.arange(core.count), hubs[:0]

    def _sweep(self, search_state: SearchState, temperatures: Floats) -> tuple[float, int]:
        graph, links = self._graph, self._core.links
        if len(self._followers):
            return sweep_hubs(graph, links, search_state, temperatures, self.random, self._movers, self._followers)
        return sweep(graph, links, search_state, temperatures, self.random)

    def _fit_temperatures(self, spread: float) -> Generator[float, None, tuple[float, float]]:
        """Cool once, fast, and note where the share of moves taken crosses `hot` and `cold`."""
        core, movers = self._core, len(self._movers)
        search_state = new_search_state(self._graph, core.links, self.random_solution(core))
        sweeps = 1 + (100 if len(self._followers) else 1000) // movers
        temperature = hot = 2 * spread * float(np.diff(core.links.start)[self._movers].mean()) ** 0.5
        for _ in range(100):
            work, losing_moves = self._sweep(search_state, np.full(sweeps, temperature))
            yield work
            share = 2 * losing_moves / (sweeps * movers)  # in equilibrium, as many moves gain as lose
            if share > self.parameters["hot"]:
                hot = temperature
            elif share < self.parameters["cold"]:
                break
            temperature *= 0.75
        yield from self._quench(search_state, 0.0)
        contribute(self, core, search_state.solution)
        return hot * 0.87, temperature

    def _cool(self, start: Ints, hot: float, cold: float, sweeps: float) -> Generator[float, None, Ints]:
        """Lower the temperature linearly from `hot` to `cold` over `sweeps` sweeps, and return the last solution."""
        core = self._core
        search_state = new_search_state(self._graph, core.links, start)
        progress, sweep_work = 0.0, 30.0 * len(core.graph.scope)
        while progress < 1 and not self.outdated(core):
            # A cooling that cannot end before the deadline is worth nothing, so hurry it.
            pace = max(1 / sweeps, (1 - progress) * sweep_work / (0.8 * self.work_left + 1) if progress else 0)
            count = max(1, int(min(STEP_WORK / sweep_work, (1 - progress) / pace + 1)))
            work, _ = self._sweep(search_state, hot + (cold - hot) * np.minimum(1, progress + pace * np.arange(count)))
            progress, sweep_work = progress + pace * count, work / count
            self.due_work = max(0.0, 1 - progress) / pace * sweep_work
            yield work
        yield from self._quench(search_state, cold / 2)
        return search_state.solution

    def _quench(self, search_state: SearchState, temperature: float) -> Iterator[float]:
        """Sweep once at a low temperature and then at zero, which takes only moves that lose nothing."""
        yield self._sweep(search_state, np.array([temperature, 0]))[0]
        yield sweep(self._graph, self._core.links, search_state, np.zeros(2), self.random)[0]
