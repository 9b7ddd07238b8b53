"""Jobs that are split at random, on a network that loses, repeats and reorders, against enumeration."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from overmind.engines.board import Claims
from overmind.engines.part_forest import PartForest
from overmind.engines.part_tree import PartTree
from overmind.engines.problem import Problem
from overmind.engines.proof.andor import AndOr
from overmind.engines.questions.best.question import BestQuestion
from overmind.engines.registry import installed_engines
from overmind.lab.simulation import Simulation
from overmind.models.generator import Recipe, generate
from overmind.models.graph import starts_of
from overmind.models.parts import contains, restricted_to
from overmind.models.query import Query
from overmind.models.tasks import Task
from overmind.models.updates import Bound, Exclusion, Solution, Split, pack_solution, unpack_flags
from tests.samples import dense_network, log10, random_evidence

seeds = st.integers(0, 2**32)


def splitting(name, parts):
    """The engine, but it first splits its part at random, mostly. It notes in `parts` each part that it searches."""
    engine = installed_engines()[name]

    def search(self):
        problem, start = self.problem, self.problem.query.encoding.state_start
        free = np.flatnonzero((np.add.reduceat(problem.allowed + 0, start[:-1]) > 1) & problem.query.asked)
        splits = len(free) and len(problem.part) < 3 and (not problem.part or self.generator.random() < 0.7)
        if splits and self.generator.random() < 0.5:  # in its own way, as if slots were idle
            twin = engine(problem, Task(engine=name, divide=True, memory=self.memory_limit))
            for _ in twin.search():
                if twin.splits or twin.waiting:
                    break
            if proposed := [update for update in twin.collect() if isinstance(update, Split)]:
                self.splits += proposed
                return
        if splits:
            variable = int(self.generator.choice(free))
            states = np.flatnonzero(problem.allowed[start[variable] : start[variable + 1]])
            self.split(variable, [[int(self.generator.choice(states))]])
            if not problem.part or self.generator.random() < 0.7:  # else it goes on, and races with its children
                return
        parts.add(problem.part)
        yield 2e7
        yield from engine.search(self)

    return type(name, (engine,), {"search": search})


def handing_over(name, parts):
    """The engine, always asked to divide, and slow enough to hear the reply. It notes each piece that it keeps."""
    engine = installed_engines()[name]

    def search(self):
        self.asked_to_divide = True
        for _ in engine.search(self):
            yield self.generator.exponential(2e6)
            self.asked_to_divide = True
            if self.part != self.problem.part:
                parts.add(self.part)

    return type(name, (engine,), {"search": search, "_worth_dividing": lambda self: True})


@pytest.fixture
def searching_all(monkeypatch):
    """Every subtree counts as large, and no node of a ranking is solved outright."""
    for name, value in {
        "proof.descent._LARGE_SUBTREE": 0,
        "proof.descent._LEAST_LARGE": 0,
        "proof.branch._LEAST_PART": 0,
        "questions.ranking.pruning.SUM_WORK": 1e9,
        "questions.ranking.pruning._FIRST_LIMIT": 4.0,
        "questions.ranking.pruning._NODE_SHARE": 0,
    }.items():
        monkeypatch.setattr(f"overmind.engines.{name}", value)


def answer(seed, names, **query):
    sample, parts = dense_network(seed), set()
    evidence = random_evidence(sample.model, np.random.default_rng(seed), share=0.1)
    result = despite_faults(sample.model, evidence, seed, [splitting(name, parts) for name in names], **query)
    assert any(parts) or result.status == "impossible"
    return sample, evidence, result


def despite_faults(model, evidence, seed, engines, **query):
    """On three slots and more, with a host and a consumer that die and engines that are evicted."""
    random, names = np.random.default_rng(seed), [engine.name for engine in engines]
    library = {**installed_engines(), **dict(zip(names, engines, strict=True))}
    service = Simulation(3, library=library, seed=seed, embedded=seed % 3 == 0)
    service.loss, service.repetition, service.jitter = 0.1, 0.2, 0.003
    call = service.submit(model, evidence, engines=names, time=300, seed=seed, **query)
    for fault in random.permutation(4):
        service.run_until(call.reply.done, random.exponential(0.1))
        if fault == 0:
            service.kill(service.producer)
            service.add_producer(2)
        elif fault == 1:
            service.kill(service.consumer)
            service.consumer = service.add_consumer()
        elif fault == 2:
            service.drop_link(service.consumer, 0.3)
        service.evict()
    return service.result(call)


@pytest.mark.parametrize(
    "names",
    [["branch"], ["andor", "barrier"], ["astar", "bestfirst", "minibucket"], ["separator", "clusters"]],
    ids=str,
)
@settings(max_examples=25)
@given(seeds)
def test_the_best_explanation(names, seed):
    sample, evidence, result = answer(seed, names)
    best = max(sample.weighted(evidence).values())
    assert result.status == ("optimal" if best else "impossible")
    if best:
        assert result.log10_probability == pytest.approx(log10(best), abs=1e-5)
        assert all(step.log10_upper_bound >= log10(best) - 1e-5 for step in result.bounds)


@pytest.mark.parametrize("name", ["rank", "prune"])
@pytest.mark.parametrize("over", [(), ("V0", "V1", "V5", "V7", "V8")], ids=["top", "over"])
@settings(max_examples=25)
@given(seeds)
def test_rankings(name, over, seed):
    sample, evidence, result = answer(seed, [name], over=over, top=4)
    wanted = sorted(filter(None, sample.marginal(evidence, over or sample.model.variables).values()))[::-1][:4]
    assert result.status == ("optimal" if wanted else "impossible")
    assert [one.log10_probability for one in result.explanations] == pytest.approx([*map(log10, wanted)], abs=1e-5)


@pytest.mark.usefixtures("searching_all")
@pytest.mark.parametrize("over", [(), ("V0", "V1", "V5", "V7", "V8")], ids=["top", "over"])
def test_a_ranking_that_hands_over_its_nodes(over, caplog):
    kept = set()
    for seed in range(settings.default.max_examples // 4):
        sample = dense_network(seed)
        result = despite_faults(sample.model, {}, seed, [handing_over("prune", kept)], over=over, top=4)
        wanted = sorted(filter(None, sample.marginal({}, over or sample.model.variables).values()))[::-1][:4]
        assert result.status == "optimal"
        assert [one.log10_probability for one in result.explanations] == pytest.approx([*map(log10, wanted)], abs=1e-5)
    assert len(kept) >= 5
    assert "withdrawn" not in caplog.text


@pytest.mark.usefixtures("searching_all")
def test_a_search_that_hands_over_its_stack(caplog):
    """Simplification would solve any model that can be enumerated, so the truth is that of another prover."""
    kept = set()
    for seed in range(settings.default.max_examples // 4):
        model = generate(Recipe(variables=52, arcs=3, seed=seed, zeros=0.2 * (seed % 2)))
        best = Simulation().solve(model, engines=["andor"], time=100)
        result = despite_faults(model, {}, seed, [handing_over("branch", kept)])
        assert (best.status, result.status) == ("optimal", "optimal")
        assert result.log10_probability == pytest.approx(best.log10_probability, abs=1e-5)
        assert all(step.log10_upper_bound >= best.log10_probability - 1e-5 for step in result.bounds)
    assert len(kept) >= 5
    assert "withdrawn" not in caplog.text


@pytest.mark.usefixtures("searching_all")
def test_all_that_a_search_says_of_its_pieces_is_true():
    """It starts with a poor incumbent, so most pieces hold better solutions."""
    checked = 0
    for seed in range(12):
        model = generate(Recipe(variables=50, arcs=3, seed=seed))
        query, updates = BestQuestion().compile(model, Query()), []
        (problem := Problem(query)).merge([Solution(states=pack_solution(problem.guess))])
        engine = handing_over("branch", set())(problem, Task(engine="branch", memory=2**30))
        for _ in engine.search():
            updates += problem.merge(engine.collect())
            engine.part = engine.kept

        def best(live):
            exact = AndOr(own := Problem(replace(query, allowed=live)), Task(engine="andor", memory=2**30))  # noqa: B023
            list(exact.search())
            own.merge(exact.collect())
            assert own.board.closes(own.board.bound)
            return own.board.best

        for update in updates:
            if isinstance(update, Bound | Exclusion) and update.part:
                live, checked = restricted_to(update.part, query.live, query.encoding.state_start), checked + 1
                if isinstance(update, Bound):
                    assert best(live) <= update.value + 1e-6
                else:
                    assert best(live) <= max(update.floor, best(live & ~unpack_flags(update.states, len(live)))) + 1e-6
    assert checked >= 40


@settings(max_examples=40)
@given(seeds)
def test_posteriors(seed):
    sample, evidence, result = answer(seed, ["marginals"], kind="posterior")
    total = sum(sample.weighted(evidence).values())
    assert result.status == ("exact" if total else "impossible")
    if total:
        assert result.log10_evidence == pytest.approx(log10(total))
        for name in ("V0", "V4", "V9"):
            masses = sample.marginal(evidence, [name])
            assert result.posteriors[name] == pytest.approx({key[0]: mass / total for key, mass in masses.items()})


@given(seeds)
def test_the_leaves_partition_the_space_whatever_is_proposed(seed):
    random, sizes = np.random.default_rng(seed), np.array([3, 2, 4, 2])
    tree = PartTree(np.ones(sizes.sum(), bool), starts_of(sizes), np.array([True, True, True, False]))
    for _ in range(60):
        part = [*tree.children][random.integers(len(tree.children))]
        groups = [random.integers(4, size=random.integers(3)).tolist() for _ in range(random.integers(1, 3))]
        tree.merge([Split(part=part, variable=random.integers(5), groups=groups)])
    leaves = tree.open_leaves(lambda part: False)
    assert all(variable < 3 for leaf in leaves for variable, _ in leaf)
    assert all(any(contains(leaf, solution) for solution in product(*map(range, sizes))) for leaf in leaves)
    assert {sum(contains(leaf, solution) for leaf in leaves) for solution in product(*map(range, sizes))} == {1}


def test_dominated_states_are_left_out_only_where_one_optimum_is_asked_for():
    split = Split(variable=0, groups=[[0]], dominated=[2])
    for one_optimum, pieces in (True, (((0, (0,)),), ((0, (1,)),))), (False, ()):
        tree = PartTree(np.ones(3, bool), starts_of([3]), np.array([True]), one_optimum=one_optimum)
        assert tree.divide(split) == pieces


@given(seeds)
def test_a_forest_keeps_the_bounds_and_open_parts_that_it_would_work_out_afresh(seed):
    random, sizes, claims = np.random.default_rng(seed), np.array([3, 2, 4, 2]), Claims()

    def new_tree():
        return PartTree(np.ones(sizes.sum(), bool), starts_of(sizes), np.ones(4, bool))

    forest, trees, goal = PartForest(claims, new_tree), {"a": new_tree(), "b": new_tree()}, 0.0
    for step in range(60):
        tree = trees[name := str(random.choice(list(trees)))]
        part, goal = [*tree.children][random.integers(len(tree.children))], goal + 0.004
        split = Split(part=part, variable=random.integers(4), groups=[[random.integers(2)]], source=name)
        if random.random() < 0.5:
            tree.divide(split)
            forest.merge([split])
        else:
            claims.withdraw("a", 0, 0) if step == 50 else claims.enter(part, name, random.random() + (not part))
            forest.merge([])
        found = forest.open_parts(lambda bound: bound <= goal).by_engine  # noqa: B023
        bounds = {
            name: tree.fold(lambda part, below: min(claims.least(part), max(below, default=np.inf)))
            for name, tree in trees.items()
        }
        assert forest.bound == min(own[()] for own in bounds.values())
        for name, leaves in found.items():
            assert set(leaves) == set(trees[name].open_leaves(lambda part: bounds[name][part] <= goal))  # noqa: B023
