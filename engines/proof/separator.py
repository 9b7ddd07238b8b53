"""Branch and bound on a separator: where few variables cut all others apart, only those few are enumerated.

It is for dense models of pairwise tables. A node holds, for every state of every later variable, the most that the
state can still score with the separator. A branch adds one vector, and the bound is the sum of each variable's best.
Scores are whole numbers, rounded up, because integer sums vectorise and floating ones do not.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overmind.engines.compiler import inner
from overmind.engines.contract import STEP_WORK, Prior
from overmind.engines.elimination.elimination import Elimination
from overmind.engines.local.metropolis import mark_independent
from overmind.engines.proof.prover import SlicingProver
from overmind.engines.reduction.core import Core
from overmind.engines.scalars import new_scalars
from overmind.engines.steps import Steps, at_once
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE
from overmind.engines.traits import Traits
from overmind.models.graph import Floats, Ints

Units = NDArray[np.int32]

_MOST_BITS = 48.0  # of the separator's states: bounds prune only its last few variables
_MOST_CELLS = 2**22
_RANGE = 2.0**30
_LANES = 16


class _Position:
    depth: int
    done: float  # the share of the tree that has been searched
    found: bool


class _Search(NamedTuple):
    """A vector has a row for each state and a column for each variable. The hub of depth d is `hubs[d]`."""

    losses: Units  # by depth and state: the vector that the choice adds, which is never positive
    vectors: Units  # by depth
    maxima: Units  # scratch, by column
    sizes: Ints  # by depth
    state: Ints  # by depth: the one being searched
    shares: Floats  # by depth: the share of the tree that lies below one choice
    position: _Position


class Separator(SlicingProver):
    name = "separator"
    foresees = True

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.8 if traits.degree > 10 else 0.005  # it finds out at once if a model does not suit it
        return Prior(promise, start_work=1000.0 * traits.links + 10.0 * traits.entries, memory=4 * traits.size)

    def dividing_variables(self, core: Core) -> Steps[Iterable[int]]:
        yield 100.0 * len(core.graph.scope)
        return map(int, _separator(core)[0])

    def search_core(self, simplified: Core) -> Iterator[float]:
        core = simplified if _is_pairwise(simplified) else self.problem.restricted  # elimination makes wider tables
        graph, (hubs, followers) = core.graph, _separator(core)
        yield 100.0 * len(graph.scope)
        cells = (len(hubs) + 1) * int(graph.sizes.max()) ** 2 * (core.count + _LANES)
        too_large = np.log2(graph.sizes[hubs]).sum() > _MOST_BITS or cells > min(self.memory_limit / 32, _MOST_CELLS)
        if too_large or not _is_pairwise(core):
            while not self.outdated(simplified):  # a smaller core may suit
                yield self.wait()
            return
        self.hold(32 * cells)
        finite = np.where(graph.values > IMPOSSIBLE, graph.values, np.inf)
        worst = float(np.minimum.reduceat(finite, graph.table_start[:-1]).sum()) - 0.5  # below any possible solution
        search, bound, unit = _new_search(core, hubs, max(worst, self.best_score()))
        yield 200.0 * len(graph.values) + 500_000
        work, position = 0.0, search.position
        while position.depth >= 0 and len(hubs):
            floor = (max(worst, self.best_score()) + TOLERANCE - bound) / unit
            work += (step := descend(search, math.ceil(max(floor, -2 * _RANGE))))
            if position.found:
                step += self._complete(core, hubs, search.state, followers)
            self.due_work = work * (1 / max(position.done, search.shares[-1]) - 1)
            yield step
        if not len(hubs):
            self._complete(core, hubs, search.state, followers)
        self.prove(self.best_score())

    def _complete(self, core: Core, hubs: Ints, states: Ints, followers: Ints) -> float:
        """Offer the hubs' states with each follower's best, which rounding may have hidden. Returns the work."""
        solution = np.zeros(core.count, np.int64)
        solution[hubs] = states
        elimination = Elimination(core.graph, core.links, followers).load(solution)
        at_once(elimination.solve(solution))
        self.offer(solution, core)
        return 1.5 * elimination.plan.work + 40_000


def _is_pairwise(core: Core) -> bool:
    return bool(np.diff(core.graph.scope_start).max() <= 2)


def _separator(core: Core) -> tuple[Ints, Ints]:
    """The hubs, those of the widest tables first, and the followers, which share no table."""
    graph, follows, degrees = core.graph, np.zeros(core.count, np.bool_), np.diff(core.links.start)
    mark_independent(graph, core.links, np.argsort(degrees), follows)
    finite = np.where(graph.values > IMPOSSIBLE, graph.values, np.nan)
    ranges = np.nan_to_num(
        np.fmax.reduceat(finite, graph.table_start[:-1]) - np.fmin.reduceat(finite, graph.table_start[:-1])
    )
    weights = np.bincount(graph.scope, ranges.repeat(np.diff(graph.scope_start)), core.count)
    hubs = np.flatnonzero(~follows)
    return hubs[np.argsort(-weights[hubs])], np.flatnonzero(follows)


def _new_search(core: Core, hubs: Ints, least: float) -> tuple[_Search, float, float]:
    """For solutions that score at least `least`. Also returns the score of a vector of zeros, and that of one unit."""
    graph, states, columns = core.graph, int(core.graph.sizes.max()), -(-core.count // _LANES) * _LANES
    lengths, arities = np.diff(graph.table_start), np.diff(graph.scope_start)
    peaks = np.maximum.reduceat(graph.values, graph.table_start[:-1])
    # An entry this far down rules a solution out, and a lower one would only coarsen the unit.
    values = np.maximum(graph.values - peaks.repeat(lengths), min(0.0, least - peaks.sum()) - 1)
    depth_of = np.full(core.count, len(hubs))
    depth_of[hubs] = np.arange(len(hubs))
    table = np.arange(len(lengths)).repeat(lengths)[lengths[0] :]
    ends = graph.scope[graph.scope_start[table]], graph.scope[graph.scope_start[table + 1] - 1]
    values, of_pair = values[lengths[0] :], arities[table] == 2
    own = np.divmod(np.arange(lengths[0], len(graph.values)) - graph.table_start[table], graph.sizes[ends[1]])
    swap = of_pair & (depth_of[ends[0]] > depth_of[ends[1]])
    hub, other, hub_state, other_state = (np.where(swap, *pair) for pair in (ends[::-1], ends, own[::-1], own))
    pairs, start = np.zeros((len(hubs), states, states, columns)), np.zeros((states, columns))
    np.add.at(
        pairs, (depth_of[hub[of_pair]], hub_state[of_pair], other_state[of_pair], other[of_pair]), values[of_pair]
    )
    np.add.at(start, (other_state[~of_pair], other[~of_pair]), values[~of_pair])
    exists = np.arange(states)[:, None] < np.append(graph.sizes, np.ones(columns - core.count))
    most = pairs.max(axis=1, where=exists[:, hubs].T[:, :, None, None], initial=IMPOSSIBLE)
    start, losses = start + most.sum(axis=0), np.minimum(0, pairs - most[:, None])
    greatest = start.max(axis=0, where=exists, initial=IMPOSSIBLE)
    start = np.where(exists, start - greatest, 0)
    unit = max(1e-12, -float(start.min(axis=0).sum() + losses.min(axis=(1, 2)).sum())) / (_RANGE - 1)
    losses, vectors = np.ceil(losses / unit) * exists, np.zeros((len(hubs) + 1, states, columns), np.int32)
    vectors[0] = np.where(exists, np.ceil(start / unit), -_RANGE)
    losses[np.arange(len(hubs)), :, :, hubs] = -_RANGE * (1 - np.eye(states)) * exists[:, hubs].T[:, None]
    sizes = graph.sizes[hubs]
    search = _Search(
        losses.astype(np.int32),
        vectors,
        np.empty(columns, np.int32),
        sizes,
        np.full(len(hubs), -1),
        np.cumprod(1 / sizes, dtype=np.float64),
        new_scalars(_Position),
    )
    return search, float(peaks.sum() + greatest.sum()), unit


@inner
def descend(search: _Search, floor: int) -> float:
    """Search on for about a step's work, or until all hubs have states whose bound reaches `floor`."""
    position, maxima, (states, columns) = search.position, search.maxima, search.vectors.shape[1:]
    depth, work, node_work = position.depth, 0.0, 5 + states * columns / 20
    position.found = False
    while depth >= 0 and work < STEP_WORK:
        state = search.state[depth] = search.state[depth] + 1
        if state == search.sizes[depth]:
            search.state[depth] = -1
            depth -= 1
            continue
        for row in range(states):
            above, below, loss = (
                search.vectors[depth, row],
                search.vectors[depth + 1, row],
                search.losses[depth, state, row],
            )
            for column in range(columns):
                value = below[column] = np.int32(above[column] + loss[column])
                maxima[column] = value if row == 0 or value > maxima[column] else maxima[column]
        bound = np.int32(0)
        for column in range(columns):
            bound = np.int32(bound + maxima[column])
        work += node_work
        if bound >= floor and depth + 1 < len(search.sizes):
            depth += 1
            continue
        position.done += search.shares[depth]
        if bound >= floor:
            position.found = True
            break
    position.depth = depth
    return work
