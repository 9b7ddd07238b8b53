"""What the engines that prove the best explanation have in common."""

from collections.abc import Generator, Iterable, Iterator

from overmind.engines.contract import CoreEngine
from overmind.engines.dividing import Division, dividing_when_asked, slicing_variables
from overmind.engines.reduction.core import Core
from overmind.engines.reduction.shifting import Shifts
from overmind.engines.steps import Steps
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE


class Prover(CoreEngine):
    proves = True

    def tighten(self, core: Core) -> Generator[float, None, Shifts]:
        """Carry the job's cost shifting on until it stops paying, and share the result."""
        shared = self.problem.shifts
        shifts = shared.copy() if shared is not None and shared.core is core else Shifts.none(core)
        while True:
            work = shifts.step(self.best_score() - TOLERANCE)
            self.prove(shifts.bound)
            if shifts.bound > IMPOSSIBLE:
                self.exclude(core, shifts.dead)
            yield work
            if shifts.has_converged(self.best_score() + TOLERANCE, roughly=bool(self.part)) or self.outdated(core):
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
