"""The tests' information from the particle filter's samples, where no circuit fits."""

from collections.abc import Iterator

import numpy as np
from pydantic import PositiveInt

from overmind.engines.exercises import with_faults
from overmind.engines.problem import Problem
from overmind.engines.questions.diagnosis.information import information
from overmind.engines.questions.posterior.filtering import Filtering
from overmind.engines.steps import Steps
from overmind.engines.sums.particles import States
from overmind.engines.sums.sampled_model import SampledModel
from overmind.models.graph import Flags, Floats, starts_of
from overmind.models.tasks import Task
from overmind.models.updates import Name, Update, pack_floats

_MOST_CELLS = 2**20  # of one run's particles by faults and outcomes


class SampledInformation(Update):
    """For each test, from all of one source's samples so far."""

    subject = ("source",)

    source: Name
    samples: PositiveInt
    information: bytes


class SampledDiagnoser(Filtering):
    """It also reports all that `particles` does. Its runs count by their particles."""

    name, kind = "information", "diagnosis"

    def __init__(self, problem: Problem, task: Task) -> None:
        super().__init__(problem, task)
        self._samples, self._counts = 0, np.zeros(())

    @classmethod
    def exercises(cls) -> Iterator[Problem]:
        yield from super().exercises()
        yield Problem(with_faults(8))

    def _inspect(self, model: SampledModel, core_states: States, weights: Floats) -> Steps[None]:
        query, sizes = self.problem.query, self.problem.graph.sizes
        if query.faults is None or query.tests is None or not query.tests.any():
            return
        outcomes = query.tests.repeat(sizes)
        count = min(len(weights), max(32, _MOST_CELLS // int(np.count_nonzero(query.faults | outcomes))))
        picked = self.generator.choice(len(weights), count, p=weights / weights.sum())
        particles = (yield from model.extended(core_states[:, picked], np.ones(count), self.random))[1]

        def holding(flags: Flags) -> Floats:
            places = np.flatnonzero(flags)
            owners = query.encoding.state_start.searchsorted(places, "right") - 1
            holds = model.states_of(particles, owners) == (places - query.encoding.state_start[owners])[:, None]
            return np.asarray(holds, np.float64)

        seen, faults = holding(outcomes), np.vstack([holding(query.faults), np.ones(count)])
        yield 100_000 + 0.2 * len(seen) * faults.size + 60.0 * len(seen) * len(faults)
        self._samples, self._counts = self._samples + count, self._counts + seen @ faults.T
        bits = []
        for own in np.split(self._counts / self._samples, starts_of(sizes[query.tests])[1:-1]):
            given = own[:, :-1] / np.maximum(own[:, -1:], 1e-300)
            bits.append(information(own[:, -1].copy(), own[:, :-1].sum(0), given.ravel()))
        self.publish(
            SampledInformation(source=self.source, samples=self._samples, information=pack_floats(np.array(bits)))
        )
