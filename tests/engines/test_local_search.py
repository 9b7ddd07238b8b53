"""Floors on the quality of each local search, against proven optima. Time is that of the fake clock."""

from functools import cache
from statistics import fmean

import numpy as np
import pytest

from overmind.engines.contract import Engine, Prior
from overmind.engines.registry import installed_engines
from overmind.lab.simulation import Simulation
from overmind.models.generator import Recipe, generate
from tests.samples import probability_of

MODELS = [generate(Recipe(variables=60, arcs=3, seed=seed, zeros=0.1 * (seed == 4))) for seed in range(1, 5)]
SEEDS = range(3)


@cache
def optimum(model):
    result = Simulation().solve(model, None, engines=["andor"], time=60)
    assert result.status == "optimal"
    return result


def shortfall(model, engines, seconds, seed, **options):
    """Return how far a job ends below the optimum, in log10, and check that the last of its engines ran."""
    result = Simulation(**options).solve(model, None, engines=engines, time=seconds, seed=seed)
    assert result.status != "optimal", "simplification must leave something to search"
    assert result.status == "feasible"
    assert result.engine_seconds[engines[-1]] > 0
    gap = optimum(model).log10_probability - result.log10_probability
    assert gap > -1e-9
    return gap


@pytest.mark.parametrize(
    ("engine", "seconds", "most"),
    [
        ("anneal", 0.03, 0.22),
        ("reinforce", 0.01, 0.15),
        ("tabu", 0.05, 0.3),
        ("cutset", 0.1, 0.55),
        ("genetic", 0.03, 4.2),
        ("genetic:population=400", 0.03, 5.3),  # this many converge in time only if selection favours the fit
        ("hyss", 0.05, 2.2),
    ],
)
def test_a_local_search_comes_near_the_optimum(engine, seconds, most):
    gaps = [shortfall(model, [engine], seconds, seed) for model in MODELS for seed in SEEDS]
    assert fmean(gaps) < most


@pytest.mark.parametrize("model", MODELS, ids=range(len(MODELS)))
def test_recombination_finds_the_optimum_that_two_parents_hold_between_them(model):
    assignment = optimum(model).assignment
    best = np.array([own.index(assignment[name]) for name, own in zip(model.variables, model.states, strict=True)])

    class Parents(Engine):
        """It offers two copies of the optimum, each with other variables changed, as far as zeros allow."""

        name = "parents"

        @staticmethod
        def prior(traits):
            return Prior(1.0, 1e3, 2**20)

        def search(self):
            for number in range(2):
                parent = best.copy()
                for variable in range(number, len(best), 6):
                    parent[variable] = (best[variable] + 1) % model.sizes[variable]
                    if probability_of(model, model.named(parent)) == -np.inf:
                        parent[variable] = best[variable]
                self.offer(parent, lineage=1 + number)
            yield 1e3

    library = {**installed_engines(), "parents": Parents}
    assert shortfall(model, ["parents"], 0.05, 0, library=library) > 1
    assert shortfall(model, ["parents", "recombine"], 0.05, 0, library=library) < 1e-6
