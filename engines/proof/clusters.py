"""Bounds from ever larger tables that are made to agree on all that they share. A search closes what is left."""

import math
from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from overmind.engines.contract import Prior, Setting
from overmind.engines.elimination.elimination import Elimination
from overmind.engines.elimination.order import Heuristic, Order, greedy_order
from overmind.engines.exercises import grid
from overmind.engines.local.searcher import contribute, grow_region
from overmind.engines.problem import Problem
from overmind.engines.proof.diffusion import ENTRY_WORK, Diffusion
from overmind.engines.proof.nested import NestedSearch
from overmind.engines.proof.prover import Prover
from overmind.engines.reduction.consistency import Separators, choose_in_turn
from overmind.engines.reduction.core import Core, simplify
from overmind.engines.reduction.pruning import propagate_zeros
from overmind.engines.reduction.shifting import Shifts
from overmind.engines.steps import Steps
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE, score
from overmind.engines.traits import Traits
from overmind.models.graph import Ints

_WIDTHS = (4.0, 8.0, 10.0, 12.0, 14.0, 16.0, 18.0)
_OTHER_WIDTHS = (14, 12, 14, 12, 16)  # for further instances
_SMALL_TABLES = 3  # entries for each link
_REDRAWN = 4  # of the widest that fit
_LINK_WORK = 6000.0  # to find the separators of one link
_FIRST_ROUNDS, _FEWEST_ROUNDS, _DROPPING_ROUNDS = 40, 20, 4
_FIRST_LOSS, _MOST_FIRST_LOSS = 0.1, 0.4  # of an entry in the first search: as a share of the gap, and in log10
_LOSS_GROWTH, _LAST_LOSS = 4.0, 100.0
_WORTH_GOING_ON = 0.3  # diffusion goes on if a search leaves less than this share of the gap
_TELLING, _MOST_TELLING_GAP = 0.1, 10.0  # a draw is searched if it beats the others by this share of the gap
_SEARCH_SHARE = 0.5  # of the work of diffusion, for each search
_CONVERGED = 0.05  # the share of the gap that the later half of the rounds has closed


class Clusters(Prover):
    name = "clusters"
    randomised = True
    settings: ClassVar[Mapping[str, Setting]] = {
        "width": Setting(_WIDTHS[0], _WIDTHS[0], _WIDTHS[-1], "log2 of the entries in its first tables", _OTHER_WIDTHS),
    }
    _widest = _WIDTHS[-1]  # that has not failed to fit
    _reach = 0.0  # the width after the widest so far
    _lowest = math.inf  # of the bounds of its draws on the present core
    _proved = False
    _width = 0.0  # the latest: a smaller core need not repeat the narrow rounds

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.02 if traits.degree > 10 else 0.1 if traits.zero_share > 0.1 else 0.4
        if traits.entries < _SMALL_TABLES * traits.links:  # many fit one cluster, and so its cycles do
            promise *= 2.5
        return Prior(promise, start_work=30.0 * traits.entries + 3000.0 * traits.links, memory=8 * traits.size)

    @classmethod
    def exercises(cls) -> Iterator[Problem]:
        yield from super().exercises()
        yield Problem(grid(8))

    def search_core(self, core: Core) -> Iterator[float]:
        """Larger tables are made of the last ones, while that pays. Which cycles they close is partly luck.

        So then it starts again from the core, with another draw.
        """
        self._width, base, self._lowest = max(self._width, self.parameters["width"]), core, math.inf
        while not self.outdated(core):
            heuristic = Heuristic(self._width, noise=0.5 * (self._width > 8))
            order = greedy_order(base.graph, base.links, np.arange(base.count), heuristic, self.random)
            yield 2.5 * order.work
            drawn = yield from self._draw(core, base, order)
            if self._proved or self._widest < _WIDTHS[1]:
                return
            if not self.outdated(core):
                wider = [width for width in _WIDTHS if self._width < width <= self._widest]
                self._reach = max(self._reach, *wider[:1], self._width)
                self._width, base = (wider[0], drawn) if wider and drawn else (self._any_width(), core)

    def _any_width(self) -> float:
        """One of the widest within reach. The narrower are cheaper, and so are drawn more often."""
        widths = np.array([width for width in _WIDTHS if width <= min(self._reach, self._widest)][-_REDRAWN:])
        return float(self.generator.choice(widths, p=2 ** (-widths / 2) / np.sum(2 ** (-widths / 2))))

    def _draw(self, core: Core, base: Core, order: Order) -> Steps[Core | None]:
        """Tighten and search the clusters that this order leaves. Returns them if they are worth building on."""
        elimination = Elimination(base.graph, base.links, order.variables, eliminated=order.eliminated)
        if not self._fits(8 * elimination.memory, 0.0):
            return None
        if not order.eliminated and base is not core:
            return base
        clusters = base.after(elimination)
        yield elimination.plan.work + 20.0 * len(clusters.graph.values)
        if self._is_solved(core, clusters):
            self._claim(clusters.constant)
            return None
        separators = Separators.of(clusters.graph, clusters.links)
        yield _LINK_WORK * len(clusters.graph.scope)
        memory = clusters.memory + 48 * len(clusters.graph.values) + 4 * int(separators.map_start[-1])
        if not self._fits(memory, 2 * _FEWEST_ROUNDS * ENTRY_WORK * separators.map_start[-1]):
            return None
        self.hold(memory)
        diffusion = Diffusion(clusters, separators)
        work = yield from self._tighten(diffusion)
        best, before = self.best_score(), self._lowest
        self._lowest = min(before, diffusion.bound)
        if self._proved or before - diffusion.bound < _TELLING * min(before - best, _MOST_TELLING_GAP):
            return None
        while not self._proved:
            gap = diffusion.bound - self.best_score()
            yield from self._search(core, diffusion, _SEARCH_SHARE * work)
            if self._proved or not diffusion.bound - self.best_score() < _WORTH_GOING_ON * gap:
                break
            work += yield from self._tighten(diffusion)
        return diffusion.core()

    def _fits(self, memory: float, work: float) -> bool:
        """If tables of the present width do not, no later ones are as wide."""
        if not (fits := memory <= self.memory_limit and work <= self.work_left):
            self._widest = max((width for width in _WIDTHS if width < self._width), default=0.0)
        return fits

    def _tighten(self, diffusion: Diffusion) -> Steps[float]:
        """Returns the work. A poor incumbent makes any progress seem small, so the first rounds always run."""
        lowest, work = diffusion.lowest, 0.0
        while not self._proved:
            gap = diffusion.bound - self.best_score()
            if len(lowest) >= _FIRST_ROUNDS and not lowest[len(lowest) // 2] - lowest[-1] > _CONVERGED * gap:
                break
            yield from diffusion.round()
            work += diffusion.round_work
            self._claim(diffusion.bound)
            if not self._proved and len(lowest) % _DROPPING_ROUNDS == 1:
                yield from diffusion.drop(self.best_score() - TOLERANCE)
        return work

    def _search(self, core: Core, diffusion: Diffusion, allowance: float) -> Steps[None]:
        """Branching closes the few long cycles that are left. The best entries come first, to find solutions."""
        yield from self._read_off(core, diffusion)
        most_loss = min(_FIRST_LOSS * (diffusion.bound - self.best_score()), _MOST_FIRST_LOSS)
        while not self._proved:
            most_loss = min(most_loss, diffusion.bound - self.best_score()) + TOLERANCE
            if not (yield from self._exhausts(core, diffusion.core(most_loss), allowance)):
                return
            self._claim(diffusion.bound - most_loss)
            most_loss = _LOSS_GROWTH * most_loss if most_loss < _LAST_LOSS else math.inf

    def _exhausts(self, core: Core, clusters: Core, allowance: float) -> Steps[bool]:
        """Offer what beats the incumbent in these tables. Returns whether nothing more does."""
        rest = simplify(clusters, np.ones(len(clusters.origins), np.bool_), dead_ends=False)
        yield 15.0 * len(clusters.graph.values) + 100.0 * len(clusters.graph.scope) + 300_000
        if self._is_solved(core, rest):
            return True
        shifts = Shifts.none(rest)
        yield shifts.step(self.best_score() + TOLERANCE)
        allowance /= max(1.0, len(rest.graph.scope) / len(rest.graph.scope_start) / 3)  # wide tables are slow to shift
        search = NestedSearch(shifts, np.ones(len(self.problem.graph.sizes)), self.incumbent)
        best, last = IMPOSSIBLE, None
        while not search.exhausted and search.work < allowance and self.memory + search.memory < self.memory_limit:
            if found := (yield from search.advance(max(best, self.best_score()) + TOLERANCE)):
                best, last = score(found[1].graph, found[0]), found
        if last is not None:  # a dive finds hundreds, and each would take longer to offer than to find
            self._contribute(core, last[1], last[0])
        return search.exhausted

    def _read_off(self, core: Core, diffusion: Diffusion) -> Steps[None]:
        """Offer the solution that the tables point to, and rule out what cannot beat the incumbent."""
        clusters = diffusion.core()
        graph, solution = clusters.graph, np.zeros(clusters.count, np.int64)
        choose_in_turn(graph, clusters.links, grow_region(graph, clusters.links, clusters.count, self.random), solution)
        self._contribute(core, clusters, solution)
        self._claim(diffusion.bound)
        live, most_loss = np.ones(len(clusters.origins), np.bool_), diffusion.bound - self.best_score() + TOLERANCE
        if not self._proved and propagate_zeros(diffusion.core(most_loss).graph, clusters.links, live):
            self.exclude(clusters, ~live)
        yield 30.0 * len(graph.values) + 300.0 * len(core.graph.scope) + 100_000

    def _is_solved(self, core: Core, smaller: Core) -> bool:
        """Whether nothing is left to search. The one solution is then offered."""
        if solved := not smaller.count or smaller.constant == IMPOSSIBLE:
            self._contribute(core, smaller, np.zeros(smaller.count, np.int64))
        return solved

    def _contribute(self, core: Core, smaller: Core, solution: Ints) -> None:
        found = core.project(smaller.lift(solution))
        self.offer_start(found, core)
        contribute(self, core, found)

    def _claim(self, bound: float) -> None:
        """Dropped entries may have taken the incumbent and its ties, so no bound lies below it."""
        self.prove(max(bound, self.best_score()))
        self._proved |= bound <= self.best_score() + TOLERANCE
