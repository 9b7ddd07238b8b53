"""Every kind of question against enumeration, through the agents: answered at once, and by named engines."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from overmind import KnowledgeBase
from overmind.lab.simulation import Simulation
from tests.samples import (
    dense_network,
    log10,
    random_evidence,
    random_knowledge,
    random_network,
    random_noisy_max,
    weight_of,
)

seeds = st.integers(0, 2**32)
every_model = pytest.mark.parametrize("make", [random_network, random_knowledge, random_noisy_max])


def close(value):
    return pytest.approx(value, abs=1e-5)


def posed(make, seed, **options):
    sample, random = make(seed), np.random.default_rng(seed)
    return sample, random_evidence(sample.model, random, **options), random


def some_of(names, random):
    return [str(name) for name in random.permutation(names)[: random.integers(1, len(names) + 1)]]


def check_clash(sample, evidence, result):
    assert result.status == "impossible"
    assert result.clash_is_minimal
    clash = {name: evidence[name] for name in result.clash}
    assert not any(sample.weighted(clash).values())
    for name in clash:
        assert any(sample.weighted({other: clash[other] for other in clash if other != name}).values())


@pytest.mark.parametrize("engines", [(), ("branch",), ("andor",), ("astar",), ("bestfirst",)], ids=str)
@given(seeds)
def test_best_explanation_of_a_network(engines, seed):
    sample, evidence, _ = posed(random_network, seed)
    result, worlds = Simulation().solve(sample.model, evidence, engines=engines), sample.weighted(evidence)
    if not any(worlds.values()):
        return check_clash(sample, evidence, result)
    assert result.status == "optimal"
    assert result.log10_probability == close(log10(max(worlds.values()))) == result.log10_upper_bound
    assert log10(worlds[tuple(result.assignment.values())]) == close(result.log10_probability)
    assert result.posterior == close(max(worlds.values()) / sum(worlds.values()))
    return None


@pytest.mark.parametrize(
    ("engine", "kernel"),
    [
        ("branch", "proof.nested.descend"),
        ("andor", "proof.andor.explore"),
        ("minibucket", "proof.minibucket.Minibucket.exploit"),
        ("barrier", "proof.barrier.score"),
        ("astar", "classic.heuristic.expand_variables"),
        ("bestfirst", "classic.heuristic.expand_variables"),
    ],
)
def test_a_provers_own_search_agrees_with_enumeration(engine, kernel, calls_of):
    calls, searched = calls_of(f"overmind.engines.{kernel}"), 0
    for seed in range(80):
        sample, evidence, _ = posed(dense_network, seed, share=0.05)
        result, best = (
            Simulation().solve(sample.model, evidence, engines=[engine]),
            max(sample.weighted(evidence).values()),
        )
        assert result.status == ("optimal" if best else "impossible")
        assert not best or result.log10_probability == close(log10(best)) == result.log10_upper_bound
        searched += bool(calls)
        calls.clear()
    assert searched >= 20


@pytest.mark.parametrize("engines", [(), ("branch",), ("andor",), ("astar",), ("bestfirst",)], ids=str)
@given(seeds)
def test_best_world_of_a_knowledge_base(engines, seed):
    sample, evidence, _ = posed(random_knowledge, seed)
    result = Simulation().solve(sample.model, evidence, engines=engines)
    fewest = min(sample.rank(world)[0] for world in sample.all_worlds() if weight_of(evidence, world))
    worlds = sample.weighted(evidence)
    if fewest:
        assert (result.status, result.log10_probability) == ("incomplete", None)
        assert len(result.unsupported) == fewest == sample.rank(result.assignment)[0]
        assert weight_of(evidence, result.assignment)
    elif any(worlds.values()):
        assert result.status == "optimal"
        assert result.log10_probability == close(log10(max(worlds.values())))
        assert log10(worlds[tuple(result.assignment.values())]) == close(result.log10_probability)
    else:
        check_clash(sample, evidence, result)


@given(seeds)
def test_genetic_ranks_worlds_by_incompleteness(seed):
    sample, evidence, _ = posed(random_knowledge, seed)
    result = Simulation().solve(sample.model, evidence, engines=["genetic"], time=0.01)
    if result.assignment is not None:
        unsupported, probability = sample.rank(result.assignment)
        assert len(result.unsupported or ()) >= unsupported
        assert result.log10_probability is None or 10**result.log10_probability <= 1.001 * probability * weight_of(
            evidence, result.assignment
        )
    acyclic = len(sample.model.encoding().support.arrow_tails) == 0
    if acyclic and any(worlds := sample.weighted(evidence).values()):
        assert result.log10_probability == close(log10(max(worlds)))


@pytest.mark.parametrize("engines", [(), ("branch",), ("bestfirst",)], ids=str)
@given(seeds)
def test_best_inference(engines, seed):
    sample, evidence, _ = posed(random_knowledge, seed)
    result = Simulation().solve(sample.model, evidence, engines=engines, partial=True)

    def value(world):
        unsupported, probability = sample.rank(world)
        return probability * weight_of(evidence, world) * (not unsupported)

    best = max(map(value, sample.all_worlds(partial=True)))
    assert result.status == ("optimal" if best else "impossible")
    if best:
        assert result.log10_probability == close(log10(best)) == log10(value(result.assignment))


@every_model
@pytest.mark.parametrize("summing", [False, True], ids=["top", "over"])
@given(seeds)
def test_rankings(make, summing, seed):
    sample, evidence, random = posed(make, seed)
    names = sample.model.variables
    over, top = some_of(names, random) if summing else [], int(random.choice([1, 2, 5, 40]))
    result = Simulation().solve(sample.model, evidence, over=over, top=top)
    asked = [name for name in names if name in over or not over]
    totals = sample.marginal(evidence, asked)
    wanted = sorted(filter(None, totals.values()), reverse=True)[:top]
    if not wanted:
        assert result.status in ("impossible", "incomplete")
        return
    assert (result.status, result.approximate) == ("optimal", False)
    listed = result.explanations or [result]
    assert [one.log10_probability for one in listed] == close([*map(log10, wanted)])
    assert [log10(totals[tuple(one.assignment.values())]) for one in listed] == close([*map(log10, wanted)])
    assert len({tuple(one.assignment.values()) for one in listed}) == len(listed)


@pytest.mark.parametrize("make", [random_network, random_noisy_max, dense_network])
@pytest.mark.parametrize("engines", [(), ("marginals",)], ids=str)
@given(seeds)
def test_exact_posteriors(make, engines, seed):
    sample, evidence, random = posed(make, seed)
    targets = some_of(sample.model.variables, random) if seed % 2 else []
    result = Simulation().solve(sample.model, evidence, kind="posterior", targets=targets, engines=engines)
    total = sum(sample.weighted(evidence).values())
    if not total:
        return check_clash(sample, evidence, result)
    assert result.exact
    assert result.log10_evidence == close(log10(total))
    assert set(result.posteriors) == set(targets or sample.model.variables)
    for name, row in result.posteriors.items():
        totals = sample.marginal(evidence, [name])
        assert row == close({state: totals.get((state,), 0) / total for state in row})
    return None


@pytest.mark.parametrize("make", [random_network, random_knowledge])
@given(seeds)
def test_cases(make, seed):
    sample, random = make(seed), np.random.default_rng(seed)
    cases = [random_evidence(sample.model, random, likelihoods=False) for _ in range(5)]
    result = Simulation().solve(sample.model, kind="cases", cases=cases)
    for case, explanation in zip(cases, result.explanations, strict=True):
        best = max(sample.weighted(case).values(), default=0)
        assert (explanation.log10_probability if explanation else -np.inf) == close(log10(best))


@given(seeds)
def test_a_network_and_its_knowledge_base_agree(seed):
    sample, evidence, _ = posed(random_network, seed)
    one, other = (Simulation().solve(m, evidence) for m in (sample.model, KnowledgeBase.from_network(sample.model)))
    assert one.status == other.status
    assert (one.log10_probability or 0) == close(other.log10_probability or 0)


def test_pruning_by_minibuckets_agrees_with_enumeration(calls_of, monkeypatch):
    """The mini-buckets are kept tiny, and no exact order counts as cheap, so that the bounds do all the work."""
    for constant, value in {"_FIRST_LIMIT": 8.0, "_NODE_SHARE": 0, "SUM_WORK": 1e9}.items():
        monkeypatch.setattr(f"overmind.engines.questions.ranking.pruning.{constant}", value)
    branchings = calls_of("overmind.engines.questions.ranking.pruning.halves")
    for seed in range(60):
        sample, evidence, random = posed(dense_network, seed, share=0.05)
        over, top = some_of(sample.model.variables, random), int(random.choice([1, 1, 3]))
        result = Simulation().solve(sample.model, evidence, over=over, top=top, engines=["prune"])
        wanted = sorted(filter(None, sample.marginal(evidence, over).values()), reverse=True)[:top]
        assert result.status == ("optimal" if wanted else "impossible")
        if wanted:
            assert [one.log10_probability for one in result.explanations or [result]] == close([*map(log10, wanted)])
            assert all(step.log10_upper_bound >= log10(wanted[0]) - 1e-5 for step in result.bounds)
    assert len(branchings) > 100
