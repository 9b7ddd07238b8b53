"""Exact bucket elimination: Williams's barrier method (appendix A)."""

from collections.abc import Iterator

import numpy as np

from overmind.engines.contract import Prior
from overmind.engines.planning import affordable_elimination
from overmind.engines.proof.prover import SlicingProver
from overmind.engines.reduction.core import Core
from overmind.engines.tables import score
from overmind.engines.traits import Traits


class Barrier(SlicingProver):
    """It plans first, and computes only if the plan fits its memory and the time left."""

    name = "barrier"
    foresees = True

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.5 if traits.links < 10_000 else 0.05
        return Prior(promise, start_work=150.0 * traits.links + 10.0 * traits.entries, memory=2 * traits.size)

    def search_core(self, core: Core) -> Iterator[float]:
        elimination = yield from affordable_elimination(self, core, abandon=lambda: self.outdated(core))
        if elimination is None:
            while not self.outdated(core):  # a smaller core may fit
                yield self.wait()
            return
        solution = np.zeros(core.count, np.int64)
        self.hold(elimination.memory)
        yield from self.counting_down(elimination.load(solution).solve(solution), elimination.plan.work)
        self.offer(solution, core)
        self.prove(score(core.graph, solution))
