"""Depth-first branch and bound: dives for solutions, passes that prove ever lower bounds, and a last that proves."""

import math
from collections.abc import Iterator

import numpy as np

from overmind.engines.contract import Prior
from overmind.engines.dividing import new_pieces, split_part
from overmind.engines.problem import Problem
from overmind.engines.proof.deepening import Deepening
from overmind.engines.proof.nested import Level, NestedSearch
from overmind.engines.proof.prover import Prover
from overmind.engines.reduction.core import Core
from overmind.engines.reduction.shifting import Shifts
from overmind.engines.steps import Steps
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE
from overmind.engines.traits import Traits
from overmind.models.graph import Floats
from overmind.models.parts import MAX_DEPTH, Part
from overmind.models.updates import Bound

_DIVING_SHARE = 0.08  # of the work allowed to a complete pass
_PATIENCE = 8.0  # a pass starts again once it has taken this many times its expected work
_LEAP = 25.0  # the last pass starts once it should take at most this many times the one before
_LEAST_PART = 2e6  # work: a part that ends sooner is not worth the messages of a split
_PIECES = 2  # that a part hands over at once; deeper levels hold too little
_OVERRUN = 3.0
_OVERESTIMATE = 10.0  # forecasts from the first few passes run high


class Branch(Prover):
    """Asked to divide, it hands over the untried states at the top of its stack, and goes on below them."""

    name = "branch"
    divides = hands_over = foresees = uneven = True
    _deepening: Deepening | None = None
    _top = math.inf  # the bound from which the deepening's budgets count
    _least_forecast = 0.0  # since a last pass has been given up
    _ended = False

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.3 if traits.variables < 3000 or traits.zero_share > 0.1 else 0.05
        return Prior(promise, start_work=8.0 * traits.entries + 200.0 * traits.links, memory=8 * traits.size)

    def search_core(self, core: Core) -> Iterator[float]:
        allowance = 0.0
        while not self.outdated(core) and not self._ended:
            shifts = yield from self.tighten(core)
            if shifts.bound <= self.best_score() + TOLERANCE or self.outdated(core):
                return
            allowance = max(allowance, 100 * shifts.round_work)
            if self.best_score() > IMPOSSIBLE and (self.part or self._worth_dividing()):
                yield from self._pass(shifts, IMPOSSIBLE, math.inf)
                continue
            yield from self._pass(shifts.copy(), IMPOSSIBLE, _DIVING_SHARE * allowance)
            if self.best_score() == IMPOSSIBLE:
                allowance *= 2
            elif not self._ended:
                allowance = yield from self._deepen(shifts, allowance)

    def _deepen(self, shifts: Shifts, allowance: float) -> Steps[float]:
        """Run the next pass. Returns the allowance for the one after it."""
        gap = shifts.bound - self.best_score()
        if self._deepening is None or self._deepening.budget > 2 * (self._top - self.best_score()):
            self._deepening, self._top, self._least_forecast = Deepening(gap), shifts.bound, 0.0
        deepening, target = self._deepening, self._top - self._deepening.budget
        if (forecast := self._forecast()) < _LEAP * deepening.last_work:
            target, allowance = IMPOSSIBLE, max(allowance, _PATIENCE * forecast)
        if (work := (yield from self._pass(shifts, target, allowance))) is None:
            if target == IMPOSSIBLE and not self.outdated(shifts.core):
                self._least_forecast = _OVERRUN * allowance
            return 3 * allowance
        deepening.deepen(0.0, work)
        return max(allowance, _PATIENCE * work)

    def _forecast(self) -> float:
        """The work of a last pass."""
        forecast = self._deepening.forecast(self._top - self.best_score()) if self._deepening else math.inf
        return max(forecast, self._least_forecast)

    def _worth_dividing(self) -> bool:
        """Its pieces lower no bound until they close, so it divides only a proof that should end in time."""
        return self.asked_to_divide and self._forecast() < _OVERESTIMATE * self.work_left * self.slots

    def _pass(self, shifts: Shifts, target: float, allowance: float) -> Steps[float | None]:
        """Look for solutions that reach `target`. Returns the work, or None if the pass was given up."""
        search = NestedSearch(shifts, self.problem.whole.shared(_failure_weights), self.incumbent)
        path, pinned = list[int](), 0  # the states that lead to `kept`, and how many of them the consumer has granted
        while path or (search.work < allowance and not self.outdated(shifts.core)):
            if allowance < math.inf and self._worth_dividing():
                if target > IMPOSSIBLE:
                    break
                allowance = math.inf
            if pinned < len(path) and self.part == self.kept:
                if [level.origin for level in search.levels[: len(path)]] != path:  # it has left the piece behind
                    return self._exhausted(target, search.work)
                search.pin(pinned := len(path))
            elif pinned == len(path) and self.asked_to_divide and allowance == math.inf and search.work > _LEAST_PART:
                path += self._hand_over(search.levels[pinned:])
            if search.memory > self.memory_limit:
                self._ended = True
                break
            self.hold(search.memory)
            if found := (yield from search.advance(max(target, self.best_score() + TOLERANCE))):
                self.offer(*found)
            self._foresee(search.work, is_last=target == IMPOSSIBLE)
            if search.exhausted:
                return self._exhausted(target, search.work)
        return None

    def _exhausted(self, target: float, work: float) -> float:
        self.prove(max(target, self.best_score()))
        self._ended = target <= self.best_score() + TOLERANCE
        return float(work)

    def _foresee(self, work: float, *, is_last: bool) -> None:
        """A last pass that has overrun its forecast should take a few times as long again."""
        forecast = 0.0 if self._forecast() == math.inf else self._forecast()
        self.due_work = max(forecast - work, _OVERRUN * work) if forecast and is_last else forecast

    def _hand_over(self, levels: list[Level]) -> list[int]:
        """Propose a piece for the other states of each of the first levels. Returns the states that it keeps."""
        part = self.part
        wanted = _PIECES if part else new_pieces(self.slots)
        count = min(wanted, MAX_DEPTH - len(part), len(levels) // 2) if self.problem.inherits else 0
        for level in levels[:count]:
            part, others = split_part(self, level.core, part, level.variable, [[level.state]], one_optimum=True)
            self._describe(others, level)
        if count:
            self._describe(part, levels[count])
            self.kept = part
        return [level.origin for level in levels[:count]]

    def _describe(self, piece: Part, level: Level) -> None:
        """Pass on what is known at a level, so that the piece's search starts from there."""
        known = self.problem.board.excluded.get(self.problem.part)
        self.exclude_from(piece, level.dead() | known.states if known else level.dead(), self.cutoff())
        self.publish(Bound(part=piece, source=self.label, value=max(level.bound, self.cutoff())), str(piece))


def _failure_weights(problem: Problem) -> Floats:
    """For each of the model's variables. They outlast a core, and serve every part."""
    return np.ones(len(problem.graph.sizes))
