"""Models that are too large to enumerate, or to be answered at once."""

import math
from itertools import combinations

import numpy as np
import pytest

from overmind import KnowledgeBuilder, Network, NetworkBuilder
from overmind.engines.contract import Engine
from overmind.engines.registry import installed_engines
from overmind.lab.simulation import Simulation
from overmind.models.generator import Recipe, generate, sample_evidence
from overmind.models.graph import build_graph
from tests.samples import hard_network, probability_of, williams_figure_2_2

FINDERS = [name for name, engine in installed_engines().items() if engine.kind == "best" and engine.by_default]

# These need others' solutions, eliminate so small a model outright, and take only tables of pairs.
SEARCHERS = [name for name in [*FINDERS, "minibucket"] if name not in ("recombine", "clusters", "separator")]


@pytest.mark.parametrize("engines", [(), *((name,) for name in SEARCHERS)], ids=str)
def test_williams_figure_2_2(engines, monkeypatch):
    """Simplification alone would solve it, so it is left out."""
    monkeypatch.setattr("overmind.engines.problem.simplify", lambda core, live, dead_ends: core.restricted(live))
    monkeypatch.setattr(Engine, "solved_outright", lambda _, core: core.count < 5 and pytest.fail("no search is left"))
    result = Simulation().solve(williams_figure_2_2(), engines=engines, time=0.05)
    assert 10**result.log10_probability == pytest.approx(0.21168)
    assert [*result.engine_seconds] == [*engines]


@pytest.mark.parametrize("seed", range(8))
def test_cooperating_engines_agree_with_elimination_and_every_bound_holds(seed):
    model = generate(Recipe(variables=55, arcs=2.6, zeros=0.2 * (seed % 3), seed=seed))
    evidence = sample_evidence(model, 4, seed)
    optimum = Simulation().solve(model, evidence, engines=["barrier"]).log10_probability
    result = Simulation(3).solve(model, evidence, engines=[name for name in FINDERS if name != "barrier"], seed=seed)
    assert result.status == "optimal"
    assert result.log10_probability == pytest.approx(optimum) == probability_of(model, result.assignment)
    assert all(step.log10_upper_bound >= optimum - 1e-6 for step in result.bounds)


@pytest.mark.parametrize("seed", range(6))
def test_andor_is_exact_where_weak_tables_make_it_lean_on_its_cache(seed, monkeypatch):
    monkeypatch.setattr("overmind.engines.proof.minibucket._FIRST_LIMIT", 8.0)
    monkeypatch.setattr("overmind.engines.proof.minibucket._LIMIT_GROWTH", 1.0)
    monkeypatch.setattr("overmind.engines.problem.simplify", lambda core, live, dead_ends: core.restricted(live))
    random, band = np.random.default_rng(seed), [pair for pair in combinations(range(32), 2) if pair[1] - pair[0] < 6]
    tables = [10 ** (random.normal() * (2 * np.eye(2) - 1) + 0.2 * random.normal(size=(2, 2))) for _ in band]
    graph = build_graph([2] * 32, band, tables)
    model = Network([f"V{n}" for n in range(32)], [["a", "b"]] * 32, graph, directed=False)
    exact, searched = (Simulation().solve(model, engines=[name]) for name in ("barrier", "andor"))
    assert (searched.status, searched.log10_probability) == ("optimal", pytest.approx(exact.log10_probability))


def torus(side, states, zeros, seed):
    """A spin glass whose rows and columns wrap round, so that some of its cycles fit no small cluster."""
    random, cells = np.random.default_rng(seed), np.arange(side * side).reshape(side, side)
    pairs = [pair for axis in (0, 1) for pair in zip(cells.flat, np.roll(cells, 1, axis).flat, strict=True)]
    shape = (states, states)
    tables = [10 ** (random.normal() * (2 * np.eye(states) - 1) + 0.1 * random.normal(size=shape)) for _ in pairs]
    graph = build_graph([states] * cells.size, pairs, [table * (random.random(shape) >= zeros) for table in tables])
    return Network([f"V{n}" for n in cells.flat], [[*"abc"[:states]]] * cells.size, graph, directed=False)


@pytest.mark.parametrize(("side", "states", "zeros"), [(9, 2, 0), (9, 2, 0.03), (6, 3, 0), (6, 3, 0.25)])
def test_clusters_that_stay_small_are_searched_to_the_optimum(side, states, zeros, calls_of, monkeypatch):
    monkeypatch.setattr("overmind.engines.proof.clusters._WIDTHS", (4.0, 5.0, 6.0))
    monkeypatch.setattr("overmind.engines.proof.clusters.Clusters._widest", 6.0)
    monkeypatch.setattr("overmind.engines.proof.clusters._FIRST_ROUNDS", 4)
    monkeypatch.setattr("overmind.engines.proof.clusters._CONVERGED", 1.0)
    monkeypatch.setattr("overmind.engines.proof.clusters._SEARCH_SHARE", 100.0)
    searches = calls_of("overmind.engines.proof.clusters.NestedSearch")
    for seed in range(8):
        model = torus(side, states, zeros, seed)
        exact, found = (Simulation().solve(model, engines=[name], time=100) for name in ("barrier", "clusters"))
        assert (found.status, found.log10_probability) == (exact.status, pytest.approx(exact.log10_probability))
        assert all(step.log10_upper_bound >= (exact.log10_probability or -math.inf) - 1e-6 for step in found.bounds)
    assert len(searches) >= 4


def test_elimination_is_not_run_where_it_would_not_fit():
    result = Simulation().solve(hard_network(), engines=["barrier"], memory=64)
    assert (result.status, result.ended_by) == ("unknown", "exhausted")


def test_a_noisy_max_node_with_50_parents():
    priors, strengths = np.linspace(0.01, 0.05, 50), np.linspace(0.9, 0.3, 50)
    builder, parents = NetworkBuilder(), [f"Cause{n}" for n in range(50)]
    for name, prior in zip(parents, priors, strict=True):
        builder.variable(name, ["yes", "no"]).table(name, [prior, 1 - prior])
    causes = [[[strength, 1 - strength], [0, 1]] for strength in strengths]
    model = builder.variable("Effect", ["yes", "no"]).noisy_max("Effect", causes, [0.001, 0.999], parents).build()
    alone = np.prod(1 - priors) * priors / (1 - priors) * (1 - 0.999 * (1 - strengths))
    best, posterior = (Simulation().solve(model, {"Effect": "yes"}, kind=kind) for kind in ("best", "posterior"))
    assert model.entries < 1000
    assert (best.status, 10**best.log10_probability) == ("optimal", pytest.approx(alone.max()))
    assert [name for name in parents if best.assignment[name] == "yes"] == [parents[alone.argmax()]]
    assert 10**posterior.log10_evidence == pytest.approx(1 - 0.999 * np.prod(1 - priors * strengths))


def test_a_rule_with_a_long_tail_stays_sparse():
    builder, names = KnowledgeBuilder(), [f"V{n}" for n in range(80)]
    for name in names:
        builder.variable(name, ["on", "off"]).rule(name, "on", 0.4).rule(name, "off", 0.6)
    base = builder.variable("All", ["on"]).rule("All", "on", 0.5, dict.fromkeys(names, "on")).build()
    assert len(base.encoding().graph.values) < 10_000
    assert Simulation().solve(base).log10_probability == pytest.approx(80 * math.log10(0.4) + math.log10(0.5))


def test_a_ranking_that_cannot_be_proved_is_still_true():
    model = hard_network()
    result = Simulation(2).solve(model, top=5, time=0.3)
    values = [one.log10_probability for one in result.explanations]
    assert result.status == "feasible"
    assert values == pytest.approx([probability_of(model, one.assignment) for one in result.explanations])
    assert values == sorted(values, reverse=True)
    assert len({tuple(one.assignment.values()) for one in result.explanations}) == 5


def test_marginal_map_that_does_not_fit_is_labelled_approximate():
    model = hard_network()
    result = Simulation(2).solve(model, over=model.variables[-60:], time=0.3)
    assert (result.status, result.approximate, len(result.assignment)) == ("feasible", True, 60)
    assert result.log10_probability < result.log10_upper_bound


def test_engines_find_a_minimal_clash_in_a_wide_model():
    model = generate(Recipe(variables=150, arcs=3, zeros=0.6))
    evidence = dict.fromkeys(model.variables[::2], "s0")
    result = Simulation().solve(model, evidence, time=60)
    assert (result.status, result.clash_is_minimal) == ("impossible", True)
    for dropped in (None, *result.clash):
        rest = Simulation().solve(model, {name: "s0" for name in result.clash if name != dropped}, gap=1e9)
        assert (rest.status == "impossible") == (dropped is None)


def test_a_model_that_only_its_zeros_make_quick_is_answered_at_once():
    """Each pair of causes has an effect, so the causes form a clique. Half their states cannot occur."""
    random, causes, builder = np.random.default_rng(0), [f"c{n}" for n in range(12)], NetworkBuilder()
    for cause in causes:
        builder.variable(cause, [*"abcd"]).table(cause, [0, 0.6, 0, 0.4])
    for pair in combinations(causes, 2):
        builder.variable("".join(pair), [*"yn"]).table("".join(pair), random.dirichlet([1, 1], 16), pair)
    model, evidence = builder.build(), {"c0c1": "y", "c3c7": "n"}
    result = Simulation().solve(model, evidence)
    assert result.engine_seconds == {}
    assert result.log10_probability == pytest.approx(
        Simulation().solve(model, evidence, engines=["branch"]).log10_probability
    )
    assert Simulation().solve(model, {"c0c1": "y", "c5": "a"}).clash == ("c5",)


def test_a_huge_model_has_an_answer_before_it_is_simplified(monkeypatch):
    model = generate(Recipe(variables=4000, arcs=2.5))
    evidence = sample_evidence(model, 50, 0)
    monkeypatch.delattr("overmind.engines.problem.simplify")
    result = Simulation().solve(model, evidence, gap=1e300)
    assert evidence.items() <= result.assignment.items()
    assert result.log10_probability == pytest.approx(probability_of(model, result.assignment))


def test_a_hopeless_query_does_not_keep_a_later_easy_one_from_a_direct_answer():
    """The first query leaves a wide grid free. The second leaves more variables free, but only lone ones."""
    builder, random = NetworkBuilder(), np.random.default_rng(0)
    grid = {(row, column): f"g{row}.{column}" for row in range(15) for column in range(15)}
    for (row, column), name in grid.items():
        parents = [grid[place] for place in ((row - 1, column), (row, column - 1)) if place in grid]
        builder.variable(name, [*"ab"])
        builder.table(name, random.dirichlet([1, 1], 2 ** len(parents)), parents)
    lone = [f"lone{n}" for n in range(300)]
    for name in lone:
        builder.variable(name, [*"ab"]).table(name, [0.4, 0.6])
    service, model = Simulation(), builder.build()
    assert service.solve(model, dict.fromkeys(lone, "a"), time=0.01).engine_seconds
    easy = service.solve(model, dict.fromkeys(grid.values(), "a"))
    assert (easy.status, easy.engine_seconds) == ("optimal", {})
