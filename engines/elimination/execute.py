"""The arithmetic of a plan: load its tables, run its steps, and read a solution back."""

import numpy as np

from overmind.engines.compiler import inner, kernel
from overmind.engines.elimination.blocks import (
    Workspace,
    go_to_block,
    go_to_next_state,
    keep_maxima,
    new_workspace,
    open_step,
    sum_block,
)
from overmind.engines.elimination.plan import MATCHED, MESSAGE, STEP_FIELDS, TARGET, Plan
from overmind.engines.tables import IMPOSSIBLE, Links, advance, entry_at
from overmind.models.graph import MAX_ARITY, FactorGraph, Flags, Floats, Ints


@kernel
def load(graph: FactorGraph, links: Links, plan: Plan, solution: Ints, arena: Floats) -> None:
    """Copy the factors into the arena, with fixed variables at their states in `solution`."""
    for entry in range(plan.offset[len(plan.variables)]):
        arena[entry] = 0.0
    digits, limits = np.zeros(MAX_ARITY, np.int64), np.empty(MAX_ARITY, np.int64)
    jumps = np.empty(MAX_ARITY, np.int64)
    for loaded in range(len(plan.factors)):
        factor, table = plan.factors[loaded], plan.table_of[loaded]
        ranks = plan.scope[plan.scope_start[table] : plan.scope_start[table + 1]]
        source = graph.table_start[factor]
        for position in range(graph.scope_start[factor], graph.scope_start[factor + 1]):
            variable = graph.scope[position]
            if plan.rank_of[variable] < 0:
                source += solution[variable] * links.stride[position]
            for axis in range(len(ranks)):
                if ranks[axis] == plan.rank_of[variable]:
                    jumps[axis], limits[axis] = links.stride[position], graph.sizes[variable]
        rewind = 0
        for axis in range(len(ranks) - 1, -1, -1):
            rewind, jumps[axis] = rewind + jumps[axis] * (limits[axis] - 1), jumps[axis] - rewind
        for entry in range(plan.offset[table], plan.offset[table + 1]):
            arena[entry] = graph.values[source] + (arena[entry] if len(ranks) == 1 else 0.0)
            source += jumps[advance(digits, limits, len(ranks))]


@inner
def forbid_states(links: Links, plan: Plan, allowed: Flags, arena: Floats) -> None:
    for rank in range(len(plan.variables)):
        for state in range(plan.sizes[rank]):
            if not allowed[links.state_start[plan.variables[rank]] + state]:
                arena[plan.offset[rank] + state] = IMPOSSIBLE


@kernel
def run_steps(plan: Plan, arena: Floats, at: int, block: int, end: int, allowance: float) -> tuple[int, int, float]:
    """Maximise from a block of the step at `at` in `plan.steps`, until the step at `end` or the allowance of work.

    Returns the step and the block to go on from, and the work.
    """
    space, work = new_workspace(plan), 0.0
    while at < end and work < allowance:
        block, step_work = maximise_step(plan, arena, at, block, space, allowance - work)
        work += step_work
        at += STEP_FIELDS * (block == 0)
    return at, block, work


@inner
def maximise_step(
    plan: Plan, arena: Floats, at: int, block: int, space: Workspace, allowance: float
) -> tuple[int, float]:
    """Returns the next block, which is zero once the step is done, and the work."""
    step = open_step(plan, at, space)
    inputs, is_message = len(step.inputs), step.target == plan.steps[at + MESSAGE]
    if block == 0 and not is_message:
        for entry in range(plan.offset[step.target], plan.offset[step.target + 1]):
            arena[entry] = IMPOSSIBLE
    work = 40.0 * (inputs + 2)
    while True:
        go_to_block(plan, step, space, block)
        for state in range(step.states):
            sum_block(arena, space, inputs, step.block)
            keep_maxima(arena, space, inputs, step.block, state == 0 and is_message)
            go_to_next_state(step, space)
        work += 0.3 * step.block * step.states * (inputs + 2)
        block = (block + 1) % step.blocks
        if block == 0:
            _match_moments(plan, arena, at)
        if block == 0 or work >= allowance:
            return block, work


@inner
def _match_moments(plan: Plan, arena: Floats, last_step: int) -> None:
    """Turn mini-buckets' max-marginals into shifts that make them agree and that add up to nothing."""
    count = plan.steps[last_step + MATCHED]
    if count == 0:
        return
    first_target = last_step - (count - 1) * STEP_FIELDS + TARGET
    table = plan.steps[first_target]
    for entry in range(plan.offset[table + 1] - plan.offset[table]):
        mean = 0.0
        for part in range(count):
            mean += arena[plan.offset[plan.steps[first_target + part * STEP_FIELDS]] + entry] / count
        for part in range(count):
            place = plan.offset[plan.steps[first_target + part * STEP_FIELDS]] + entry
            arena[place] = IMPOSSIBLE if mean == IMPOSSIBLE else mean - arena[place]


@inner
def add_row(plan: Plan, arena: Floats, table: int, states: Ints, sums: Floats) -> None:
    """Add a table's values for each state of its first variable, given `states` (by rank) of the others."""
    index, stride = 0, 1
    for rank in plan.scope[plan.scope_start[table] + 1 : plan.scope_start[table + 1]]:
        index = index * plan.sizes[rank] + states[rank]
        stride *= plan.sizes[rank]
    index += plan.offset[table]
    for state in range(len(sums)):
        sums[state] += arena[index + state * stride]


@kernel
def decode(plan: Plan, arena: Floats, solution: Ints) -> None:
    """Give each eliminated variable its best state, the last first. Optimal if the plan is exact."""
    states = np.empty(len(plan.variables), np.int64)
    most_states = 1
    for rank in range(len(plan.variables)):
        states[rank] = solution[plan.variables[rank]]
        most_states = max(most_states, plan.sizes[rank])
    sums = np.empty(most_states, np.float64)
    for rank in range(len(plan.bucket_start) - 2, -1, -1):
        own = sums[: plan.sizes[rank]]
        for state in range(len(own)):
            own[state] = 0.0
        for table in plan.bucket[plan.bucket_start[rank] : plan.bucket_start[rank + 1]]:
            add_row(plan, arena, table, states, own)
        for state in range(len(own)):
            if own[state] > own[states[rank]]:
                states[rank] = state
        solution[plan.variables[rank]] = states[rank]


@inner
def planned_value(graph: FactorGraph, plan: Plan, arena: Floats, solution: Ints) -> float:
    """The sum of the constants that a whole plan leaves, and of the tables that it does not touch."""
    total = 0.0
    for table in plan.leftover:
        total += arena[plan.offset[table]]
    for factor in range(len(graph.scope_start) - 1):
        untouched = True
        for variable in graph.scope[graph.scope_start[factor] : graph.scope_start[factor + 1]]:
            untouched &= plan.rank_of[variable] < 0
        if untouched:
            total += graph.values[entry_at(graph, factor, solution)]
    return total


@inner
def copy_unaries(links: Links, plan: Plan, arena: Floats, first_rank: int, by_state: Floats) -> None:
    """Copy the unary tables of the ranks from `first_rank` on to their variables' states."""
    for rank in range(first_rank, len(plan.variables)):
        for state in range(plan.sizes[rank]):
            by_state[links.state_start[plan.variables[rank]] + state] = arena[plan.offset[rank] + state]
