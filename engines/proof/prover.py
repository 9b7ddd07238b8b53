"""What the engines that prove the best explanation have in common."""

from collections.abc import Generator, Iterable, Iterator

from overmind.engines.contract import STEP_WORK, CoreEngine
from overmind.engines.dividing import Division, dividing_when_asked, slicing_variables
from overmind.engines.reduction.core import Core
from overmind.engines.reduction.shifting import Shifts
from overmind.engines.steps import Steps
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE

_FIRST_ROUNDS = 5
_CONVERGED = 0.02  # share of the gap that the later half of the rounds has closed


class Prover(CoreEngine):
    proves = True

    def tighten(self, core: Core) -> Generator[float, None, Shifts]:
        """Carry the job's cost shifting on until it stops paying, and share the result."""
        shared = self.problem.shifts
        shifts = shared.copy() if shared is not None and shared.core is core else Shifts.none(core)
        rounds = max(1, min(5, int(STEP_WORK / shifts.round_work)))
        while True:
            shifts.ascend(rounds, self.best_score() - TOLERANCE)
            self.prove(shifts.bound)
            if shifts.bound > IMPOSSIBLE:
                self.exclude(core, shifts.dead)
            yield rounds * shifts.round_work
            gap = shifts.bound - self.best_score()
            stalled = not shifts.recent_drop > _CONVERGED * gap
            if not gap > TOLERANCE or (len(shifts.lowest) >= _FIRST_ROUNDS and stalled) or self.outdated(core):
                break
        self.problem.share_shifts(shifts)
        return shifts


class SlicingProver(Prover):
    """It divides its part by a few variables, and each piece starts afresh."""

    divides = True

    def search(self) -> Iterator[float]:
        return dividing_when_asked(self, super().search(), self._division)

    def _division(self) -> Steps[Division]:
        return (core := self.problem.core()), (yield from self.dividing_variables(core)) if core.count else ()

    def dividing_variables(self, core: Core) -> Steps[Iterable[int]]:
        """The best first. By default those that make the rest cheapest to eliminate."""
        return slicing_variables(self, core)
