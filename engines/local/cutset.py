"""Large-neighbourhood search: freeze a cutset, and solve the low-width rest of a region exactly.

Gumbel noise on the unary terms (Papandreou and Yuille 2011) turns the exact solve into a sample,
so that cooling the noise anneals with moves of thousands of variables.
"""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from overmind.engines.compiler import inner
from overmind.engines.contract import Prior, Setting
from overmind.engines.elimination.elimination import Elimination
from overmind.engines.elimination.order import Heuristic, greedy_order
from overmind.engines.local.bandit import Bandit
from overmind.engines.local.crossover import cross
from overmind.engines.local.landscape import softened, typical_spread
from overmind.engines.local.searcher import LocalSearcher, contribute, grow_region
from overmind.engines.randomness import Random, gumbel
from overmind.engines.reduction.core import Core
from overmind.engines.steps import at_once
from overmind.engines.tables import TOLERANCE, Links, score
from overmind.engines.traits import Traits
from overmind.models.graph import FactorGraph, Floats, Ints

_CALL_WORK = 40_000.0


class Cutset(LocalSearcher):
    """Each trial adds noise to a region and lowers it to zero. When trials stop gaining, the search restarts."""

    name = "cutset"
    settings: ClassVar[Mapping[str, Setting]] = {
        "width": Setting(10, 3, 20, "log2 of the entries in the largest message"),
        "heat": Setting(0.16, 0, 10, "noise at the start of a trial, against a table's typical range"),
        "region": Setting(1500, 10, 1e6, "variables in a region"),
        "steps": Setting(20, 1, 1e4, "exact solves in a trial"),
        "penalty": Setting(3, 0.1, 1e6, "cost of a zero, against a table's typical range"),
        "patience": Setting(6, 0.1, 1e6, "fruitless covers of the model before a fresh start"),
    }

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.05 if traits.degree > 10 else 0.8 if traits.zero_share > 0.2 else 0.2
        return Prior(promise, start_work=1000.0 * traits.links + 10.0 * traits.entries, memory=3 * traits.size)

    def search_core(self, core: Core) -> Iterator[float]:
        self._spread = typical_spread(core)
        self._graph = softened(core.graph, self.parameters["penalty"] * self._spread)
        self.hold(2 * self._graph.values.nbytes)
        width, heat, region, steps = (self.parameters[name] for name in ("width", "heat", "region", "steps"))
        self._bandits = [
            Bandit((width, width + 2, width - 2), self.generator),
            Bandit((heat, heat / 2, 2 * heat), self.generator),
            Bandit((region, region / 10), self.generator),
            Bandit((steps / 4, steps, 3 * steps), self.generator),
        ]
        while not self.outdated(core):
            yield from self._improve(core, self.starting_point(core), of_incumbent=True)
            if core.count <= 2 * region:
                solution = self.random_solution(core)
                yield from self._improve(core, solution, of_incumbent=False)
                self.offer_start(solution, core)

    def _improve(self, core: Core, solution: Ints, *, of_incumbent: bool) -> Iterator[float]:
        """Improve `solution` in place until trials that cover the core a few times have brought nothing."""
        graph, links, fruitless = self._graph, core.links, 0.0
        while fruitless < self.parameters["patience"] * core.count and not self.outdated(core):
            width, heat, size, steps = (bandit.choose() for bandit in self._bandits)
            region, trial, work = grow_region(graph, links, int(size), self.random), solution.copy(), 0.0
            for step in range(int(steps) + 1):
                temperature = heat * self._spread * max(0.0, 1 - step / (0.8 * steps))
                step_work, _ = solve_region(graph, links, trial, region, width, temperature, self.random)
                work += step_work
                if not self.problem.board.pool:
                    self.offer(trial, core)
                yield step_work
            if of_incumbent and (incumbent := self.incumbent(core)) is not None:
                cross(graph, links, solution, incumbent)
            before = score(graph, solution)
            cross(graph, links, solution, trial)
            contribute(self, core, solution)
            gain = score(graph, solution) - before
            fruitless = 0.0 if gain > TOLERANCE else fruitless + len(region)
            for bandit in self._bandits:
                bandit.update(min(gain, self._spread) if of_incumbent else 0.0, work)


def solve_region(
    graph: FactorGraph,
    links: Links,
    solution: Ints,
    region: Ints,
    width: float,
    temperature: float,
    random: Random,
) -> tuple[float, int]:
    """Improve `solution` on as much of a region as fits in messages of 2**width entries.

    Returns the work, and how many variables were free.
    """
    heuristic = Heuristic(float(width), fill_weight=0.0, noise=1.0, freeze=True)
    order = greedy_order(graph, links, region, heuristic, random)
    elimination = Elimination(graph, links, order.variables[: order.eliminated]).load(solution)
    if temperature:
        add_noise(elimination.unaries, temperature, random)
    at_once(elimination.solve(solution))
    return 2 * order.work + 1.5 * elimination.plan.work + _CALL_WORK, order.eliminated


@inner
def add_noise(values: Floats, temperature: float, random: Random) -> None:
    for index in range(len(values)):
        values[index] += temperature * gumbel(random)
