"""Proposing parts: when, how many, and along which variables of a core."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from overmind.engines.contract import CoreEngine, Engine
from overmind.engines.reduction.core import Core
from overmind.engines.shared_orders import SharedOrderSearch
from overmind.engines.steps import Steps
from overmind.engines.sums.slicing import Sliced, best_cut
from overmind.models.parts import Part

_MOST_NEW_PARTS, _MOST_NEW_PIECES = 1024, 8
_PARTS_PER_SLOT = 1.5  # of the whole; about half of them close at once
_WIDEST_ORDER = 100.0
_ORDERING_WORK = 4e7  # a split along a poor order is many times slower

Division = tuple[Core, Iterable[int]]
"""A core, and the variables to split it by, the best first."""


def new_pieces(slots: int) -> int:
    """How many more parts the split of one should make. The last hard parts must soon keep all slots busy."""
    return min(_MOST_NEW_PIECES, 2 + slots // 16)


def dividing_when_asked(engine: Engine, steps: Iterator[float], choose: Callable[[], Steps[Division]]) -> Steps[None]:
    """Run the steps, and propose one split when asked. The search goes on, since the consumer may refuse it."""
    proposed = False
    for work in steps:
        yield work
        if engine.asked_to_divide and not proposed:
            proposed, (core, variables) = True, (yield from choose())
            wanted = 1 + new_pieces(engine.slots) if engine.problem.part else _PARTS_PER_SLOT * engine.slots
            propose_parts(engine, core, variables, wanted, one_optimum=isinstance(engine, CoreEngine))
            yield 0.0


def slicing_variables(engine: Engine, core: Core) -> Steps[Iterable[int]]:
    """In turn, the variable that makes an elimination cheapest once it is fixed."""
    orders = SharedOrderSearch(engine, core, _WIDEST_ORDER)
    while not orders.attempts or (orders.complete and orders.work < min(_ORDERING_WORK, orders.best.cost)):
        yield orders.step()

    def variables() -> Iterator[int]:
        sliced: tuple[int, ...] = ()
        if orders.complete:
            tree, sizes = orders.tree, core.graph.sizes
            while (variable := best_cut(Sliced.of(tree, sizes, sliced), sizes)) is not None:
                yield variable
                sliced = (*sliced, variable)
        yield from (variable for variable in np.argsort(-np.diff(core.links.start)).tolist() if variable not in sliced)

    return variables()


def propose_parts(
    engine: Engine, core: Core, variables: Iterable[int], wanted: float, *, one_optimum: bool = False
) -> bool:
    """Split the engine's part by the variables in turn, until there are about so many parts. Returns whether it did."""
    parts = [engine.part]
    for variable in variables:
        states = np.arange(core.graph.sizes[variable])
        states = states[engine.problem.allowed[core.origins[core.links.state_start[variable] + states]]]
        pieces = min(len(states), math.ceil(wanted / len(parts)), _MOST_NEW_PARTS // len(parts))
        if pieces > 1:
            groups = [group.tolist() for group in np.array_split(states, pieces)[:-1]]
            parts = [
                piece
                for part in parts
                for piece in split_part(engine, core, part, variable, groups, one_optimum=one_optimum)
            ]
        if len(parts) >= wanted:
            break
    return len(parts) > 1


def split_part(
    engine: Engine, core: Core, part: Part, variable: int, groups: Sequence[Sequence[int]], *, one_optimum: bool
) -> list[Part]:
    """Propose a split by a variable and states of the core, and return its pieces. The last has all other states."""
    problem, own = engine.problem, int(core.variables[variable])
    first, end = core.model_state_start[own : own + 2]
    named = [
        tuple((core.origins[core.links.state_start[variable] + np.array(group)] - first).tolist()) for group in groups
    ]
    live = problem.allowed[first:end]
    dominated = live & (problem.dominated(own) if one_optimum else False)
    rest = sorted(set(np.flatnonzero(live & ~dominated).tolist()).difference(*named))
    engine.split(own, named, part, np.flatnonzero(dominated).tolist())
    return [(*part, (own, group)) for group in (*named, tuple(rest))]
