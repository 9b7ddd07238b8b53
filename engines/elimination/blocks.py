"""Walking the tables of one step of a plan together, in blocks that vectorise."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overmind.engines.compiler import inner, kernel
from overmind.engines.elimination.plan import END, FIRST, MESSAGE, STEP_FIELDS, TARGET, Plan
from overmind.engines.tables import IMPOSSIBLE
from overmind.models.graph import Floats, Ints

# A step works through its message a block at a time: all states of the last few variables.
BLOCK = 512
_MOST_OFFSETS = 16384
_ABSENT, _CONTIGUOUS, _SCATTERED = range(3)


class Step(NamedTuple):
    inputs: Ints
    target: int
    axes: Ints  # of the message
    outer: int  # the axes before this one number the blocks
    states: int  # of the bucket's variable
    block: int
    blocks: int


class Workspace(NamedTuple):
    """One row of `strides`, `layout` and `offsets` for each input of a step, then one for its target."""

    strides: Ints  # along the bucket's variable, then along each axis of the message
    layout: Ints
    offsets: NDArray[np.uint32]  # within a block; unsigned, so that gathers need no sign check
    bases: Ints
    sums: Floats
    totals: Floats


@kernel
def new_workspace(plan: Plan) -> Workspace:
    rows = cells = 1
    for at in range(0, len(plan.steps), STEP_FIELDS):
        message, inputs = plan.steps[at + MESSAGE], plan.steps[at + END] - plan.steps[at + FIRST]
        rows = max(rows, inputs + 1)
        cells = max(cells, (inputs + 1) * (plan.scope_start[message + 1] - plan.scope_start[message] + 1))
    return Workspace(
        np.empty(cells, np.int64),
        np.empty(rows, np.int64),
        np.empty(max(rows, _MOST_OFFSETS), np.uint32),
        np.empty(rows, np.int64),
        np.empty(BLOCK, np.float64),
        np.empty(BLOCK, np.float64),
    )


@inner
def open_step(plan: Plan, at: int, space: Workspace) -> Step:
    """Lay the workspace out for the step at this place in `plan.steps`."""
    message, target = plan.steps[at + MESSAGE], plan.steps[at + TARGET]
    inputs = plan.bucket[plan.steps[at + FIRST] : plan.steps[at + END]]
    axes = plan.scope[plan.scope_start[message] : plan.scope_start[message + 1]]
    outer, block = len(axes), 1
    while outer > 0 and block * plan.sizes[axes[outer - 1]] <= min(BLOCK, _MOST_OFFSETS // (len(inputs) + 1)):
        outer -= 1
        block *= plan.sizes[axes[outer]]
    for row in range(len(inputs) + 1):
        _lay_out(plan, inputs[row] if row < len(inputs) else target, axes, outer, block, space, row)
    states = plan.sizes[plan.scope[plan.scope_start[inputs[0]]]]
    return Step(inputs, target, axes, outer, states, block, (plan.offset[message + 1] - plan.offset[message]) // block)


@inner
def go_to_block(plan: Plan, step: Step, space: Workspace, number: int) -> None:
    """With the bucket's variable in its first state."""
    rows, columns = len(step.inputs) + 1, len(step.axes) + 1
    for row in range(rows):
        space.bases[row] = plan.offset[step.inputs[row] if row < rows - 1 else step.target]
    for axis in range(step.outer - 1, -1, -1):
        number, state = divmod(number, plan.sizes[step.axes[axis]])
        for row in range(rows):
            space.bases[row] += state * space.strides[row * columns + axis + 1]


@inner
def go_to_next_state(step: Step, space: Workspace) -> None:
    for row in range(len(step.inputs) + 1):
        space.bases[row] += space.strides[row * (len(step.axes) + 1)]


@inner
def _lay_out(plan: Plan, table: int, axes: Ints, outer: int, block: int, space: Workspace, row: int) -> None:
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
def sum_block(arena: Floats, space: Workspace, inputs: int, block: int) -> None:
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
def keep_maxima(arena: Floats, space: Workspace, row: int, block: int, overwrite: bool) -> None:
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
            known = table[offsets[entry]]
            table[offsets[entry]] = sums[entry] if sums[entry] > known else known


@inner
def add_block(table: Floats, space: Workspace, row: int, block: int) -> None:
    """Like `keep_maxima`, but it adds."""
    sums, table = space.sums, table[space.bases[row] :]
    if space.layout[row] == _CONTIGUOUS:
        for entry in range(block):
            table[entry] += sums[entry]
    elif space.layout[row] == _ABSENT:
        total = 0.0
        for entry in range(block):
            total += sums[entry]
        table[0] += total
    else:
        offsets = space.offsets[row * block :]
        for entry in range(block):
            table[offsets[entry]] += sums[entry]
