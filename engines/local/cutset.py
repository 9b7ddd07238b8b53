"""Large-neighbourhood search: freeze a cutset, and solve the low-width rest of a region exactly.

Gumbel noise on the unary terms (Papandreou and Yuille 2011) turns the exact solve into a sample,
so that cooling the noise anneals with moves of thousands of variables.
"""

import math
from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np

from overmind.engines.chance import Random, gumbel
from overmind.engines.compiler import inner
from overmind.engines.contract import Prior
from overmind.engines.elimination.execute import decode, load, new_arena, run_steps
from overmind.engines.elimination.order import Rule, greedy_order
from overmind.engines.elimination.plan import make_plan
from overmind.engines.local.landscape import softened, typical_spread
from overmind.engines.local.searcher import LocalSearcher, grow_region
from overmind.engines.reduction.core import Core
from overmind.engines.tables import Links
from overmind.engines.traits import Traits
from overmind.models.graph import FactorGraph, Floats, Ints

_CALL_WORK = 40_000.0


class Cutset(LocalSearcher):
    name = "cutset"
    defaults: ClassVar[Mapping[str, float]] = {
        "width": 8,
        "heat": 0.3,
        "region": 1500,
        "steps": 10,
        "penalty": 10,
    }

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.6 if traits.degree < 10 else 0.05
        return Prior(promise, start_work=1000.0 * traits.links, memory=3 * traits.size)

    def search_core(self, core: Core) -> Iterator[float]:
        spread = typical_spread(core)
        graph = softened(core.graph, self.parameters["penalty"] * spread)
        self.hold(2 * graph.values.nbytes)
        solution = self.starting_point(core)
        while not self.outdated(core):
            region = grow_region(graph, core.links, int(self.parameters["region"]), self.random)
            heat = spread * self.parameters["heat"] * 2 ** self.generator.uniform(-1, 1)
            steps = int(self.parameters["steps"])
            for step in range(steps):
                temperature = heat * max(0.0, 1 - step / (0.8 * steps))
                yield solve_region(
                    graph, core.links, solution, region, self.parameters["width"], temperature, self.random
                )[0]
            solution = self.contribute(core, solution)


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
    rule = Rule(float(width), fill_weight=0.0, noise=1.0, freeze=True)
    order = greedy_order(graph, links, region, rule, random)
    plan = make_plan(graph, links, order.variables[: order.eliminated], order.eliminated, math.inf)
    arena = new_arena(plan)
    load(graph, links, plan, solution, arena)
    if temperature:
        add_noise(arena[: plan.offset[order.eliminated]], temperature, random)
    run_steps(plan, arena, np.zeros(2, np.int64), math.inf)
    decode(plan, arena, solution)
    return 2 * order.work + 1.5 * plan.work + _CALL_WORK, order.eliminated


@inner
def add_noise(values: Floats, temperature: float, random: Random) -> None:
    for index in range(len(values)):
        values[index] += temperature * gumbel(random)
