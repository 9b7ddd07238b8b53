"""Compiling or loading kernels ahead of a job, so that its clock never pays for them."""

import time
from collections.abc import Iterable
from functools import cache
from itertools import combinations, product

import numpy as np

from overmind.engines.board import Board
from overmind.engines.contract import Engine
from overmind.engines.direct import Planner
from overmind.engines.problem import Problem
from overmind.models.findings import Findings, Solution, Task, pack_solution
from overmind.models.graph import FactorGraph, build_graph

TYPICAL_SPEED = 7e8
"""Work per second, until a host has measured its own."""

_WARMING_WORK = 6e6
_warm_engines: set[type[Engine]] = set()


def _frustrated_graph(count: int) -> FactorGraph:
    """A complete graph with one pendant: simplification has something to do, yet cannot solve it."""
    scopes = [*combinations(range(count), 2), (0, count)]
    return build_graph([2] * (count + 1), scopes, list(np.random.default_rng(0).random((len(scopes), 2, 2))))


def _hub_graph(hubs: int = 14, followers: int = 60) -> FactorGraph:
    scopes = list(product(range(hubs), range(hubs, hubs + followers)))
    return build_graph([2] * (hubs + followers), scopes, list(np.random.default_rng(0).random((len(scopes), 2, 2))))


@cache
def warm_consumer() -> None:
    """The kernels that score solutions and answer quick queries."""
    graph = _frustrated_graph(3)
    allowed = np.ones(graph.sizes.sum(), np.bool_)
    planner = Planner(graph)
    solution = planner.solve(allowed)
    assert solution is not None
    assert planner.always_quick
    Board(graph, allowed).merge(Findings(solutions=(Solution(states=pack_solution(solution)),), bound=planner.ceiling))


def warm_engines(engines: Iterable[type[Engine]]) -> None:
    for engine in engines:
        if engine.compiles and engine not in _warm_engines:
            _warm(engine)
        _warm_engines.add(engine)


def _warm(engine_type: type[Engine]) -> None:
    for graph, parents in ((_frustrated_graph(16), 0), (_frustrated_graph(16), 3), (_hub_graph(), 0)):
        problem = Problem(graph, np.ones(graph.sizes.sum(), np.bool_))
        starts = np.random.default_rng(0).integers(2, size=(parents, len(graph.sizes)))
        problem.merge(
            Findings(solutions=tuple(Solution(states=pack_solution(s), lineage=n) for n, s in enumerate(starts)))
        )
        engine = engine_type(problem, Task(engine=engine_type.name, memory=2**26))
        work = 0.0
        for step in engine.search():
            work += step
            if work > _WARMING_WORK or engine.waiting:
                break
        problem.merge(engine.collect() or Findings())


def measure_speed() -> float:
    """This host's pace on a fixed elimination, in work per second. The kernels must be warm."""
    graph = _frustrated_graph(15)
    planner, allowed = Planner(graph), np.ones(graph.sizes.sum(), np.bool_)
    timings = []
    for _ in range(9):
        began = time.perf_counter()
        planner.solve(allowed)
        timings.append(time.perf_counter() - began)
    return 1e5 / min(timings)
