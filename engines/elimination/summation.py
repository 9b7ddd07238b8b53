"""Sums over a plan, in logs, and the pass back down that gives every marginal.

A step of weight w takes the power sum (sum of x ** (1 / w)) ** w. An exact plan has weights of 1.
"""

from overmind.engines.compiler import inner, kernel
from overmind.engines.elimination.blocks import (
    Step,
    Workspace,
    add_block,
    go_to_block,
    go_to_next_state,
    keep_maxima,
    new_workspace,
    open_step,
    sum_block,
)
from overmind.engines.elimination.plan import MESSAGE, STEP_FIELDS, Plan
from overmind.engines.exponential import log_of, power_of_ten
from overmind.engines.tables import IMPOSSIBLE
from overmind.models.graph import Floats

_EXPONENTIAL_WORK = 3.0


@kernel
def run_sums(plan: Plan, arena: Floats, at: int, block: int, end: int, allowance: float) -> tuple[int, int, float]:
    """Like `run_steps`, but it sums each bucket's variable out."""
    space, work = new_workspace(plan), 0.0
    while at < end and work < allowance:
        block, step_work = sum_step(plan, arena, 1.0, at, block, space, allowance - work)
        work += step_work
        at += STEP_FIELDS * (block == 0)
    return at, block, work


@inner
def sum_step(
    plan: Plan, arena: Floats, weight: float, at: int, block: int, space: Workspace, allowance: float
) -> tuple[int, float]:
    """Returns the next block, which is zero once the step is done, and the work."""
    step, work = open_step(plan, at, space), 0.0
    while block < step.blocks and work < allowance:
        go_to_block(plan, step, space, block)
        _sum_states(arena, weight, step, space)
        work += 40 + step.block * step.states * (0.3 * len(step.inputs) + _EXPONENTIAL_WORK)
        block += 1
    return block % step.blocks, work


@inner
def _sum_states(arena: Floats, weight: float, step: Step, space: Workspace) -> None:
    """Each entry keeps its greatest term, and the total as a multiple of that, so nothing underflows."""
    peaks, terms, totals, power = arena[space.bases[len(step.inputs)] :], space.sums, space.totals, 1 / weight
    sum_block(arena, space, len(step.inputs), step.block)
    for entry in range(step.block):
        peaks[entry], totals[entry] = terms[entry], 1.0
    for _ in range(1, step.states):
        go_to_next_state(step, space)
        sum_block(arena, space, len(step.inputs), step.block)
        for entry in range(step.block):
            term, peak = terms[entry], peaks[entry]
            ratio = power_of_ten(-abs(term - peak) * power)
            totals[entry] = totals[entry] * ratio + 1 if term > peak else totals[entry] + ratio
            peaks[entry] = term if term > peak else peak
    for entry in range(step.block):
        peaks[entry] += weight * log_of(totals[entry])


@kernel
def run_back(
    plan: Plan, arena: Floats, beliefs: Floats, summing: bool, at: int, block: int, end: int, allowance: float
) -> tuple[int, int, float]:
    """Go down an exact plan that has been run, from the step before `at` to the one at `end`.

    `beliefs` is laid out like the arena. Each message and unary table gets its entries' posteriors if
    `summing`, and otherwise how far the best solution through each entry falls short of the optimum.
    """
    space, work = new_workspace(plan), 0.0
    while at > end and work < allowance:
        own, left = at - STEP_FIELDS, allowance - work
        block, step_work = step_back(plan, arena, beliefs, 1.0 * summing, own, 0, block, space, left)
        work += step_work
        at -= STEP_FIELDS * (block == 0)
    return at, block, work


@inner
def step_back(
    plan: Plan,
    arena: Floats,
    beliefs: Floats,
    weight: float,
    at: int,
    first_input: int,
    block: int,
    space: Workspace,
    allowance: float,
) -> tuple[int, float]:
    """Pass a message's beliefs to its step's inputs, from `first_input` on. A weight of zero maximises."""
    step, work = open_step(plan, at, space), 0.0
    while block < step.blocks and work < allowance:
        go_to_block(plan, step, space, block)
        _spread_beliefs(plan, arena, beliefs, weight, step, first_input, space)
        work += 40 + step.block * step.states * (0.8 * len(step.inputs) + _EXPONENTIAL_WORK * (weight > 0))
        block += 1
    return block % step.blocks, work


@inner
def has_beliefs(plan: Plan, table: int) -> bool:
    """Unary tables, messages and shifts have them. The model's other tables pass nothing on."""
    return bool(table < len(plan.variables) or table >= plan.steps[MESSAGE])


@inner
def _spread_beliefs(
    plan: Plan, arena: Floats, beliefs: Floats, weight: float, step: Step, first_input: int, space: Workspace
) -> None:
    inputs, terms, power = len(step.inputs), space.sums, 1 / weight
    message, above = arena[space.bases[inputs] :], beliefs[space.bases[inputs] :]
    for _ in range(step.states):
        sum_block(arena, space, inputs, step.block)
        if weight:
            for entry in range(step.block):
                terms[entry] = above[entry] * power_of_ten((terms[entry] - message[entry]) * power)
        else:
            for entry in range(step.block):
                terms[entry] += above[entry] - message[entry] if terms[entry] > IMPOSSIBLE else 0.0
        for row in range(first_input, inputs):
            if not has_beliefs(plan, step.inputs[row]):
                continue
            if weight:
                add_block(beliefs, space, row, step.block)
            else:
                keep_maxima(beliefs, space, row, step.block, False)
        go_to_next_state(step, space)
