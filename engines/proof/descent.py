"""Depth-first branch and bound that shifts costs at every node.

Shifting both bounds the node and propagates zeros. The search branches where the variables' best
states conflict, preferring variables that have caused failures (Boussemart et al. 2004).
"""

from typing import NamedTuple

import numpy as np

from overmind.engines.compiler import inner
from overmind.engines.reduction.shifting import Dual, Shifts, shift_table
from overmind.engines.scalars import new_scalars
from overmind.engines.tables import IMPOSSIBLE, STEP_WORK, Links, entry_at, score
from overmind.models.graph import FactorGraph, Flags, Floats, Ints

_NEGLIGIBLE = 1e-9
_FAILURE_WEIGHT = 3.0  # against one table of the variable
_WORTH_PROPAGATING = 0.1  # a change to a unary value, as a share of the node's slack
_WORTH_A_ROUND = 0.05  # a drop of the bound, likewise
_MOST_MARGIN = 2.0  # the slack assumed where there is no solution to measure against

_LARGE_SUBTREE, _LEAST_LARGE = 100.0, 5e6  # its work, in rounds of shifting and at least

RUNNING, FOUND, EXHAUSTED, TRAIL_FULL, LARGE = range(5)
"""`LARGE`: the present node has just come back from a large subtree, and so should hold another."""


class _Progress:
    """Where a search stands between two calls of `descend`."""

    depth: int
    pinned: int  # so many first levels are never undone, since others search their other states
    trail_end: int
    epoch: int  # rises with every decision, so that a cell goes on the trail once for each
    queue_end: int
    last_conflict: int  # the variable whose choice failed last, which is branched on first; or -1
    status: int
    work: float
    large_subtree: float  # work


class Search(NamedTuple):
    """Level d of the stack has tried `state[d]` for `variable[d]`; the other states are still to come."""

    variable: Ints
    state: Ints
    trail_mark: Ints  # where the trail ended before each level's choice
    work_mark: Floats  # the work before each level's choice
    bounds: Floats  # before each level's choice; `bounds[depth]` is the present node's
    trail_place: Ints  # the cells of the dual to restore on backtracking
    trail_value: Floats
    saved_at: Ints  # by variable, then by factor: the epoch in which its cells went on the trail
    queue: Ints  # a circular buffer of the factors to update
    queued: Flags
    before: Floats  # each state's unary value when its variable's tables were last queued
    failures: Floats  # by variable
    conflicts: Flags  # by variable: whether one of its tables loses value under `solution`
    solution: Ints  # each variable's best state at this node
    guide: Ints  # each variable's preferred state among equals
    progress: _Progress


def new_search(shifts: Shifts, failures: Floats, guide: Ints | None) -> Search:
    count, factors = shifts.core.count, len(shifts.core.graph.scope_start) - 1
    trail_length = 4 * len(shifts.dual.cells)
    variable, state, trail_mark = np.zeros((3, count + 1), np.int64)
    return Search(
        *(variable, state, trail_mark),
        work_mark=np.zeros(count + 1),
        bounds=np.full(count + 2, shifts.bound),
        trail_place=np.empty(trail_length, np.int64),
        trail_value=np.empty(trail_length),
        saved_at=np.zeros(count + factors, np.int64),
        queue=np.zeros(factors + 1, np.int64),
        queued=np.zeros(factors, np.bool_),
        before=shifts.unaries.copy(),
        failures=failures,
        conflicts=np.zeros(count, np.bool_),
        solution=np.zeros(count, np.int64),
        guide=np.zeros(count, np.int64) if guide is None else guide,
        progress=new_scalars(
            _Progress, last_conflict=-1, large_subtree=max(_LEAST_LARGE, _LARGE_SUBTREE * shifts.round_work)
        ),
    )


def dead_at(shifts: Shifts, search: Search, level: int) -> Flags:
    """The states that were dead when a level of the stack made its choice."""
    since = slice(search.trail_mark[level], search.progress.trail_end)
    dead, cells = shifts.dead, search.trail_place[since][search.trail_value[since] > IMPOSSIBLE]
    dead[cells[cells < len(dead)]] = False
    return dead


@inner
def descend(graph: FactorGraph, links: Links, dual: Dual, search: Search, floor: float) -> float:
    """Search on for a solution that scores at least `floor`, for about one step's work."""
    progress, work_before = search.progress, search.progress.work
    progress.status = RUNNING
    while progress.status == RUNNING and search.progress.work < work_before + STEP_WORK:
        depth = progress.depth
        if progress.trail_end + len(dual.cells) > len(search.trail_place):
            progress.status = TRAIL_FULL
            break
        variable = -1
        if search.bounds[depth] > IMPOSSIBLE and search.bounds[depth] >= floor:
            variable = _choose(graph, links, dual, search)
            if variable < 0:
                value = score(graph, search.solution)
                if value > IMPOSSIBLE and value >= floor:
                    progress.status = FOUND
                    search.bounds[depth] = IMPOSSIBLE
                    break
        take = variable >= 0
        if take:
            search.variable[depth], search.state[depth] = variable, search.solution[variable]
            search.trail_mark[depth], search.bounds[depth + 1] = progress.trail_end, search.bounds[depth]
            search.work_mark[depth], progress.depth = progress.work, depth + 1
        elif depth == progress.pinned:
            progress.status = EXHAUSTED
            break
        else:
            depth = progress.depth = depth - 1
            for place in range(progress.trail_end - 1, search.trail_mark[depth] - 1, -1):
                cell = search.trail_place[place]
                dual.cells[cell] = search.trail_value[place]
                if cell < dual.maximum_start:
                    search.before[cell] = search.trail_value[place]
            progress.trail_end = search.trail_mark[depth]
        progress.epoch += 1
        _decide(graph, links, dual, search, depth, take, floor)
        if take and search.bounds[depth + 1] == IMPOSSIBLE:
            progress.last_conflict = variable
        elif take and progress.last_conflict == variable:
            progress.last_conflict = -1
        elif not take and search.bounds[depth] > IMPOSSIBLE:
            progress.status = LARGE if progress.work - search.work_mark[depth] > progress.large_subtree else RUNNING
    return float(search.progress.work - work_before)


@inner
def _decide(graph: FactorGraph, links: Links, dual: Dual, search: Search, level: int, take: bool, floor: float) -> None:
    """Take or refuse a level's state, and bring the present node's bound up to date."""
    variable, depth = search.variable[level], search.progress.depth
    _save_variable(links, dual, search, variable)
    unaries, top = dual.cells[links.state_start[variable] : links.state_start[variable + 1]], IMPOSSIBLE
    for state in range(len(unaries)):
        if (state == search.state[level]) != take:
            unaries[state] = IMPOSSIBLE
        top = max(top, unaries[state])
    bound = search.bounds[depth] + top - dual.cells[dual.maximum_start + variable]
    dual.cells[dual.maximum_start + variable] = top
    if bound == IMPOSSIBLE or bound < floor:
        search.bounds[depth] = IMPOSSIBLE
    else:
        search.bounds[depth] = _propagate(graph, links, dual, search, variable, bound, floor)


@inner
def _propagate(
    graph: FactorGraph, links: Links, dual: Dual, search: Search, changed: int, bound: float, floor: float
) -> float:
    """Shift the tables around changed variables, in rounds, while states die or the bound falls."""
    queue, progress = search.queue, search.progress
    front = progress.queue_end = 0
    _enqueue_tables(links, dual, search, changed, -1, 0.0)
    round_end, round_bound, deaths, idle_rounds = progress.queue_end, bound, False, 0
    while front != progress.queue_end:
        factor = queue[front]
        front = (front + 1) % len(queue)
        search.queued[factor] = False
        if bound == IMPOSSIBLE or idle_rounds == 2:
            continue
        first, end = graph.scope_start[factor], graph.scope_start[factor + 1]
        if search.saved_at[len(graph.sizes) + factor] != progress.epoch:
            search.saved_at[len(graph.sizes) + factor] = progress.epoch
            _save(dual, search, dual.shift_start[first], dual.shift_start[end])
            _save(dual, search, dual.settled_start + factor, dual.settled_start + factor + 1)
        for variable in graph.scope[first:end]:
            _save_variable(links, dual, search, variable)
        bound = shift_table(graph, links, dual, factor, bound, floor)
        search.progress.work += graph.table_start[factor + 1] - graph.table_start[factor]
        search.progress.work += 15 * (dual.shift_start[end] - dual.shift_start[first])
        slack = bound - floor if floor > IMPOSSIBLE else _MOST_MARGIN
        for variable in graph.scope[first:end]:
            if bound == IMPOSSIBLE:
                search.failures[variable] += _FAILURE_WEIGHT
            else:
                deaths |= _enqueue_tables(links, dual, search, variable, factor, _WORTH_PROPAGATING * slack)
        if front == round_end:
            idle = not deaths and round_bound - bound <= _WORTH_A_ROUND * slack
            idle_rounds = idle_rounds + 1 if idle else 0
            round_end, round_bound, deaths = progress.queue_end, bound, False
    return bound


@inner
def _enqueue_tables(links: Links, dual: Dual, search: Search, variable: int, source: int, threshold: float) -> bool:
    """Queue a variable's other tables if it has changed enough. Returns whether one of its states died."""
    first, end = links.state_start[variable], links.state_start[variable + 1]
    died, least, greatest, settled = False, np.inf, -np.inf, dual.cells[dual.settled_start :]
    for state in range(first, end):
        if dual.cells[state] > IMPOSSIBLE:
            change = dual.cells[state] - search.before[state]
            least, greatest = min(least, change), max(greatest, change)
        else:
            died |= search.before[state] > IMPOSSIBLE
    if died or greatest - least > threshold + _NEGLIGIBLE:
        for state in range(first, end):
            search.before[state] = dual.cells[state]
        for factor in links.factor[links.start[variable] : links.start[variable + 1]]:
            if factor != source and not search.queued[factor] and not settled[factor]:
                search.queued[factor] = True
                search.queue[search.progress.queue_end] = factor
                search.progress.queue_end = (search.progress.queue_end + 1) % len(search.queue)
        search.progress.work += links.start[variable + 1] - links.start[variable]
    return died


@inner
def _save_variable(links: Links, dual: Dual, search: Search, variable: int) -> None:
    if search.saved_at[variable] != search.progress.epoch:
        search.saved_at[variable] = search.progress.epoch
        _save(dual, search, links.state_start[variable], links.state_start[variable + 1])
        _save(dual, search, dual.maximum_start + variable, dual.maximum_start + variable + 1)


@inner
def _save(dual: Dual, search: Search, first: int, end: int) -> None:
    place = search.progress.trail_end
    for cell in range(first, end):
        search.trail_place[place], search.trail_value[place] = cell, dual.cells[cell]
        place += 1
    search.progress.trail_end = place


@inner
def _choose(graph: FactorGraph, links: Links, dual: Dual, search: Search) -> int:
    """Return the variable to branch on, or -1 if the best states together reach the node's bound or are forced."""
    cells, solution, conflicts = dual.cells, search.solution, search.conflicts
    for variable in range(len(graph.sizes)):
        unaries, best = cells[links.state_start[variable] :], search.guide[variable]
        for state in range(graph.sizes[variable]):
            if unaries[state] > unaries[best] + _NEGLIGIBLE:
                best = state
        solution[variable], conflicts[variable] = best, False
    for factor in range(1, len(graph.scope_start) - 1):
        if cells[dual.settled_start + factor]:
            continue
        remainder = graph.values[entry_at(graph, factor, solution)]
        for position in range(graph.scope_start[factor], graph.scope_start[factor + 1]):
            remainder += cells[dual.shift_start[position] + solution[graph.scope[position]]]
        if remainder < -_NEGLIGIBLE:
            for variable in graph.scope[graph.scope_start[factor] : graph.scope_start[factor + 1]]:
                conflicts[variable] = True
    search.progress.work += 4 * len(graph.scope) + 2 * dual.maximum_start
    chosen, highest = -1, 0.0
    for variable in range(len(graph.sizes)):
        if conflicts[variable] or variable == search.progress.last_conflict:
            live = 0
            for unary in cells[links.state_start[variable] : links.state_start[variable + 1]]:
                live += unary > IMPOSSIBLE
            if live > 1 and variable == search.progress.last_conflict:
                return variable
            urgency = (search.failures[variable] + links.start[variable + 1] - links.start[variable]) / live
            if live > 1 and urgency > highest:
                chosen, highest = variable, urgency
    return chosen
