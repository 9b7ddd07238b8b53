"""Tabu search (Glover 1989): always make the best move that does not undo a recent one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from overmind.engines.compiler import inner
from overmind.engines.contract import STEP_WORK, Prior
from overmind.engines.local.landscape import SearchState, move, new_search_state, softened, typical_spread
from overmind.engines.local.searcher import LocalSearcher, contribute, grow_region
from overmind.engines.randomness import Random, below
from overmind.engines.reduction.core import Core
from overmind.engines.scalars import new_scalars
from overmind.engines.tables import Links
from overmind.engines.traits import Traits
from overmind.models.graph import FactorGraph, Ints

_MOST_VARIABLES = 1000  # each move scans its whole region


class _Progress:
    """How far a walk has come. Gains are measured from the score at its start."""

    moves: int
    moves_at_best: int
    gain: float
    best_gain: float


class _Walk(NamedTuple):
    """One run of tabu search, which changes only the variables of its region."""

    region: Ints
    tenure: int  # a state that was left is tabu for between one and two times this many moves
    tabu_until: Ints  # by state: the last move at which it is tabu
    best: Ints
    progress: _Progress


class Tabu(LocalSearcher):
    """Each walk starts from the incumbent with a random share of its states redrawn, and has its own tenure."""

    name = "tabu"

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.6 if traits.degree > 10 else 0.05
        return Prior(promise, start_work=200.0 * traits.links + 10.0 * traits.entries, memory=2 * traits.size)

    def search_core(self, core: Core) -> Iterator[float]:
        graph = softened(core.graph, typical_spread(core))
        self.hold(2 * graph.values.nbytes)
        while not self.outdated(core):
            region = grow_region(graph, core.links, _MOST_VARIABLES, self.random)
            start = self.starting_point(core)
            share = min(1.0, 2.0 ** self.generator.uniform(-4, 1))
            perturbed = region[: int(share * len(region))]
            start[perturbed] = self.generator.integers(graph.sizes[perturbed])
            search_state = new_search_state(graph, core.links, start)
            tenure = 2 + int(len(region) * 2.0 ** self.generator.uniform(-6, -2))
            walk = _Walk(region, tenure, np.zeros(len(core.origins), np.int64), start, new_scalars(_Progress))
            patience = 100 + 2 * len(region)
            while walk.progress.moves < walk.progress.moves_at_best + patience:
                yield walk_on(graph, core.links, search_state, walk, patience, self.random)
            if len(perturbed) == core.count:
                self.offer_start(walk.best, core)
            contribute(self, core, walk.best)
            yield 20.0 * len(graph.scope) + 30_000


@inner
def walk_on(
    graph: FactorGraph, links: Links, search_state: SearchState, walk: _Walk, patience: int, random: Random
) -> float:
    """Move for one step's work, or until `patience` moves have found no better solution. Returns the work."""
    work, fields, progress = 0, search_state.fields, walk.progress
    while work < STEP_WORK and progress.moves < progress.moves_at_best + patience:
        now = progress.moves = progress.moves + 1
        aspiration = progress.best_gain - progress.gain + 1e-9  # a tabu move is allowed if it gains more
        chosen, chosen_state, chosen_gain, ties = -1, 0, -np.inf, 0
        for variable in walk.region:
            first = links.state_start[variable]
            present = first + search_state.solution[variable]
            for state in range(first, links.state_start[variable + 1]):
                gain = fields[np.uint64(state)] - fields[np.uint64(present)]
                if gain >= chosen_gain and state != present and (walk.tabu_until[state] < now or gain > aspiration):
                    ties = ties + 1 if gain == chosen_gain else 1
                    if ties == 1 or below(random, ties) == 0:
                        chosen, chosen_state, chosen_gain = variable, state - first, gain
            work += 2 + 2 * graph.sizes[variable]
        if chosen >= 0:
            left = links.state_start[chosen] + search_state.solution[chosen]
            walk.tabu_until[left] = now + walk.tenure + below(random, walk.tenure)
            work += move(graph, links, search_state, chosen, chosen_state)
            progress.gain += chosen_gain
            if chosen_gain > aspiration:
                progress.best_gain, progress.moves_at_best = progress.gain, now
                for variable in walk.region:
                    walk.best[variable] = search_state.solution[variable]
    return float(work)
