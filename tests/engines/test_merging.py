"""A job's state is the same for any order and any repeats of its updates, and false claims do not last."""

import math
from itertools import islice, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from overmind import Query
from overmind.engines.board import Board
from overmind.engines.model_cache import ModelCache
from overmind.engines.problem import Problem
from overmind.engines.profile import Profile
from overmind.engines.proof.branch import Branch
from overmind.engines.questions.posterior.updates import SumCeiling
from overmind.engines.questions.ranking.leaders import Ranking
from overmind.engines.reduction.shifting import Shifts
from overmind.engines.registry import installed_engines, question_for
from overmind.engines.steps import at_once
from overmind.engines.testing.problems import random_part, random_query
from overmind.engines.testing.truth import Truth
from overmind.models.parts import WHOLE
from overmind.models.tasks import Report, Task
from overmind.models.updates import Bound, Exclusion, Solution, pack_solution, pack_updates, unpack_updates
from tests.samples import dense_network

seeds = st.integers(0, 2**32)
ACCOUNT = {"seconds": 0, "ended_by": "deadline", "engine_seconds": {}}


def new_state(model, **fields):
    question = question_for(model, query := Query(**fields))
    compiled = question.compile(model, query)
    return question.new_state(model, compiled, ModelCache(Profile())), compiled


def updates_of(name, problem, seed, steps):
    engine = installed_engines()[name](problem, Task(engine=name, seed=seed, memory=2**26))
    for _ in islice(engine.search(), steps):
        problem.merge(found := engine.collect())
        yield from found
    yield from engine.collect()


def solution_at(scores, place):
    return Solution(states=pack_solution(np.array(np.unravel_index(place, scores.shape))))


@pytest.mark.parametrize(
    ("fields", "engines"),
    [
        ({}, ["tabu", "anneal", "minibucket", "branch"]),
        ({"top": 3}, ["tabu", "regions", "rank"]),
        ({"over": ["V1", "V2", "V6"], "top": 2}, ["tabu", "regions", "rank"]),
        ({"kind": "posterior"}, ["weighting", "backward", "tabu", "weighting"]),
    ],
    ids=str,
)
@settings(max_examples=15)
@given(seeds)
def test_any_order_with_repeats_gives_the_same_state(fields, engines, seed):
    model, random = dense_network(seed).model, np.random.default_rng(seed)
    compiled = new_state(model, **fields)[1]
    updates = [one for n, name in enumerate(engines) for one in updates_of(name, Problem(compiled), seed + n, 4)]
    assert len(updates) >= len(engines) or Truth(compiled).scores().max() == -math.inf
    results = []
    for _ in range(3):
        state, repeated = new_state(model, **fields)[0], updates + updates[:: random.integers(1, 4)]
        for batch in np.array_split(random.permutation(len(repeated)), random.integers(1, 9)):
            state.merge(tuple(repeated[place] for place in batch))
        resumed = new_state(model, **fields)[0]
        resumed.merge(unpack_updates(pack_updates(state.checkpoint())))
        assert resumed.standing()[1:6] == pytest.approx(state.standing()[1:6])
        results.append((state.standing(), at_once(state.result(ACCOUNT))))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("in_part", [False, True])
def test_exclusions_never_remove_every_optimum(in_part):
    """Two hosts start from different solutions and pool their exclusions. A third then has only those."""
    shrunk = 0
    for seed in range(80):
        query = random_query(seed)
        truth, part = Truth(query), random_part(query, seed) if in_part else WHOLE
        scores, best, exclusions = truth.scores(), truth.scores(part).max(), []
        for place in np.argsort(-scores, axis=None)[[0, min(1, scores.size - 1)]]:
            (host := Problem(query)).merge([solution_at(scores, place)])
            found = updates_of("branch", host.within(part), seed, 50)
            exclusions += [update for update in found if isinstance(update, Exclusion)]
        third = Problem(query).within(part)
        states = len(third.core().origins)
        third.merge(exclusions)
        shrunk += len(third.core().origins) < states
        engine = Branch(third, Task(engine="branch", memory=2**26))
        at_once(engine.search())
        third.merge(engine.collect())
        assert third.board.bounds.least(part) >= best - 1e-6
        assert third.cutoff >= best - 1e-6 if in_part else third.board.best == pytest.approx(best)
    assert shrunk >= 5


def test_a_false_bound_is_withdrawn_whichever_came_first(caplog):
    query = random_query(1)
    scores = Truth(query).scores()
    poor = solution_at(scores, np.argsort(-scores, axis=None)[9])
    true = Bound(value=scores.max() + 1, source="sound")
    claims = Bound(value=-50, source="faulty"), Bound(value=scores.max() + 0.5, source="faulty")
    for updates in permutations([poor, true, *claims]):
        board = Board(query.graph, query.live)
        board.merge(updates)
        assert (board.bound, board.closes(board.bound)) == (true.value, False)
    assert "false bound withdrawn" in caplog.text


@pytest.mark.parametrize(
    ("fields", "claim"), [({"top": 2}, Ranking(rest=-500)), ({"kind": "posterior"}, SumCeiling(value=-500))], ids=str
)
def test_the_other_questions_withdraw_false_claims_too(fields, claim):
    model = dense_network(0).model
    solution = Solution(states=pack_solution(np.zeros(10, np.int64)))
    for order in permutations([claim, solution]):
        state = new_state(model, **fields)[0]
        for update in order:
            state.merge((update,))
        assert not state.standing().settled
        assert state.standing().bound_measures[0] > 0


def test_worse_shifts_do_not_replace_better_ones():
    problem = Problem(random_query(1))
    better, worse = Shifts.none(problem.core()), Shifts.none(problem.core())
    better.ascend(20, -math.inf)
    worse.ascend(1, -math.inf)
    for shifts in (worse, better, worse):
        problem.share_shifts(shifts)
    assert problem.shifts.bound == better.bound < worse.bound


def test_a_report_of_two_slices_drops_only_what_the_later_replaces():
    old, new, other = (Solution(states=bytes([n, 0]), lineage=lineage) for n, lineage in enumerate((0, 0, 7)))
    exclusions = [Exclusion(states=bytes([n]), floor=0) for n in (1, 2)]
    first = Report(updates=(old, other, exclusions[0]), seconds=1)
    both = first.followed_by(Report(updates=(new, exclusions[1]), seconds=2, state="finished"))
    assert (set(both.updates), both.seconds, both.state) == ({new, other, *exclusions}, 3, "finished")
