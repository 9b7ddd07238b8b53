"""The arithmetic of a plan: load its tables, run its steps, and read a solution back."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overmind.engines.compiler import inner, kernel
from overmind.engines.elimination.plan import END, FIRST, MATCHED, MESSAGE, STEP_FIELDS, TARGET, Plan
from overmind.engines.tables import IMPOSSIBLE, Links, advance
from overmind.models.graph import MAX_ARITY, FactorGraph, Floats, Ints

# A step works through its message a block at a time: all states of the last few variables.
_BLOCK = 512
_MOST_OFFSETS = 16384
_ABSENT, _CONTIGUOUS, _SCATTERED = range(3)


class _Workspace(NamedTuple):
    """One row of `strides`, `layout` and `offsets` for each input of a step, then one for its target."""

    strides: Ints  # along the bucket's variable, then along each axis of the message
    layout: Ints
    offsets: NDArray[np.uint32]  # within a block; unsigned, so that gathers need no sign check
    bases: Ints
    sums: Floats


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


@kernel
def run_steps(plan: Plan, arena: Floats, cursor: Ints, allowance: float) -> float:
    """Go on from `cursor`, a place in `plan.steps` and a block, for about `allowance`. Returns the work."""
    rows = cells = 1
    for at in range(0, len(plan.steps), STEP_FIELDS):
        message, inputs = plan.steps[at + MESSAGE], plan.steps[at + END] - plan.steps[at + FIRST]
        rows = max(rows, inputs + 1)
        cells = max(cells, (inputs + 1) * (plan.scope_start[message + 1] - plan.scope_start[message] + 1))
    space = _Workspace(
        np.empty(cells, np.int64),
        np.empty(rows, np.int64),
        np.empty(max(rows, _MOST_OFFSETS), np.uint32),
        np.empty(rows, np.int64),
        np.empty(_BLOCK, np.float64),
    )
    work = 0.0
    while cursor[0] < len(plan.steps) and work < allowance:
        work += _run_step(plan, arena, cursor, space, allowance - work)
    return work


@inner
def _run_step(plan: Plan, arena: Floats, cursor: Ints, space: _Workspace, allowance: float) -> float:
    step = plan.steps[cursor[0] : cursor[0] + STEP_FIELDS]
    inputs, target = plan.bucket[step[FIRST] : step[END]], step[TARGET]
    axes = plan.scope[plan.scope_start[step[MESSAGE]] : plan.scope_start[step[MESSAGE] + 1]]
    states = plan.sizes[plan.scope[plan.scope_start[inputs[0]]]]
    last_row, columns = len(inputs), len(axes) + 1
    outer, block = len(axes), 1
    while outer > 0 and block * plan.sizes[axes[outer - 1]] <= min(_BLOCK, _MOST_OFFSETS // (last_row + 1)):
        outer -= 1
        block *= plan.sizes[axes[outer]]
    for row in range(last_row + 1):
        _lay_out(plan, inputs[row] if row < last_row else target, axes, outer, block, space, row)
    if cursor[1] == 0 and target != step[MESSAGE]:
        for entry in range(plan.offset[target], plan.offset[target + 1]):
            arena[entry] = IMPOSSIBLE
    blocks = (plan.offset[step[MESSAGE] + 1] - plan.offset[step[MESSAGE]]) // block
    work = 40.0 * (last_row + 2)
    while True:
        for row in range(last_row + 1):
            space.bases[row] = plan.offset[inputs[row] if row < last_row else target]
        rest = cursor[1]
        for axis in range(outer - 1, -1, -1):
            rest, state = divmod(rest, plan.sizes[axes[axis]])
            for row in range(last_row + 1):
                space.bases[row] += state * space.strides[row * columns + axis + 1]
        for state in range(states):
            _sum_block(arena, space, last_row, block)
            _keep_maxima(arena, space, last_row, block, state == 0 and target == step[MESSAGE])
            for row in range(last_row + 1):
                space.bases[row] += space.strides[row * columns]
        work += 0.3 * block * states * (last_row + 2)
        cursor[1] += 1
        if cursor[1] == blocks:
            _match_moments(plan, arena, cursor[0])
            cursor[0], cursor[1] = cursor[0] + STEP_FIELDS, 0
        if cursor[1] == 0 or work >= allowance:
            return work


@inner
def _lay_out(plan: Plan, table: int, axes: Ints, outer: int, block: int, space: _Workspace, row: int) -> None:
    """Work out how one table lies along the axes of a step, and within a block."""
    strides = space.strides[row * (len(axes) + 1) :]
    position, stride, within_block = plan.scope_start[table + 1] - 1, 1, 1
    for axis in range(len(axes) - 1, -1, -1):
        strides[axis + 1] = 0
        if position >= plan.scope_start[table] and plan.scope[position] == axes[axis]:
            strides[axis + 1] = stride
            stride *= plan.sizes[axes[axis]]
            position -= 1
        if axis == outer:
            within_block = stride
    strides[0] = stride if position >= plan.scope_start[table] else 0
    space.layout[row] = _CONTIGUOUS if within_block == block else _ABSENT if within_block == 1 else _SCATTERED
    if space.layout[row] == _SCATTERED:
        offsets = space.offsets[row * block :]
        offsets[0] = 0
        done = 1
        for axis in range(len(axes) - 1, outer - 1, -1):
            for state in range(1, plan.sizes[axes[axis]]):
                later, shift = offsets[state * done :], state * strides[axis + 1]
                for entry in range(done):
                    later[entry] = offsets[entry] + shift
            done *= plan.sizes[axes[axis]]


@inner
def _sum_block(arena: Floats, space: _Workspace, inputs: int, block: int) -> None:
    sums, constant = space.sums, 0.0
    for row in range(inputs):
        if space.layout[row] == _ABSENT:
            constant += arena[space.bases[row]]
    for entry in range(block):
        sums[entry] = constant
    if constant == IMPOSSIBLE:
        return
    for row in range(inputs):
        table = arena[space.bases[row] :]
        if space.layout[row] == _CONTIGUOUS:
            for entry in range(block):
                sums[entry] += table[entry]
        elif space.layout[row] == _SCATTERED:
            offsets = space.offsets[row * block :]
            for entry in range(block):
                sums[entry] += table[offsets[entry]]


@inner
def _keep_maxima(arena: Floats, space: _Workspace, row: int, block: int, overwrite: bool) -> None:
    sums, table = space.sums, arena[space.bases[row] :]
    if overwrite:
        for entry in range(block):
            table[entry] = sums[entry]
    elif space.layout[row] == _CONTIGUOUS:
        for entry in range(block):
            table[entry] = sums[entry] if sums[entry] > table[entry] else table[entry]
    elif space.layout[row] == _ABSENT:
        greatest = table[0]
        for entry in range(block):
            greatest = sums[entry] if sums[entry] > greatest else greatest
        table[0] = greatest
    else:
        offsets = space.offsets[row * block :]
        for entry in range(block):
            if sums[entry] > table[offsets[entry]]:
                table[offsets[entry]] = sums[entry]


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


def new_arena(plan: Plan) -> Floats:
    return np.empty(plan.offset[-1])


def eliminate(graph: FactorGraph, links: Links, plan: Plan, solution: Ints, arena: Floats) -> None:
    """Load and run a whole plan in one go."""
    load(graph, links, plan, solution, arena)
    run_steps(plan, arena, np.zeros(2, np.int64), np.inf)
