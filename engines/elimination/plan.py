"""Plans for bucket elimination (Dechter 1999) and mini-buckets (Dechter and Rish 2003).

A plan names every table and every step before a number is touched, so its time and memory are
known in advance. It calls variables by their rank in the order. Each table lists its ranks
ascending, with the first slowest: the variable that a bucket eliminates is the first axis of all
its tables.
"""

from typing import NamedTuple

import numpy as np

from overmind.engines.compiler import inner, kernel
from overmind.engines.tables import Links, filled, with_room
from overmind.models.graph import MAX_ARITY, FactorGraph, Ints

# A step is STEP_FIELDS numbers. It adds up the tables `bucket[FIRST:END]` over its bucket's variable and
# the scope of table MESSAGE, and maximises the sum onto table TARGET. If MATCHED is not zero, the targets
# of that many steps up to this one are then balanced against each other.
MESSAGE, FIRST, END, TARGET, MATCHED, STEP_FIELDS = range(6)

_OPEN_MINIBUCKETS = 48  # a table tries only the latest ones, which keeps huge buckets linear
_MOST_MATCHED_ENTRIES = 4096
_WIDEST = 2 * MAX_ARITY


class Plan(NamedTuple):
    """Table r, for each rank r, is that variable's own unary table."""

    variables: Ints
    rank_of: Ints  # by variable; -1 if it is fixed
    sizes: Ints
    factors: Ints  # those that touch the variables
    table_of: Ints  # beside `factors`: the table that each is loaded into
    scope_start: Ints
    scope: Ints
    offset: Ints  # of each table in the arena; the last is the arena's length
    bucket_start: Ints  # by eliminated rank
    bucket: Ints
    steps: Ints
    leftover: Ints  # tables that no bucket takes: constants, and those of ranks not eliminated
    work: float
    exact: bool


class _Tables(NamedTuple):
    """The tables so far, each queued at the first rank of its scope."""

    sizes: Ints
    made: Ints  # one number
    scope_start: Ints
    scope: Ints
    offset: Ints
    next_queued: Ints
    first_queued: Ints  # by rank; the last queue holds the constants


@kernel
def make_plan(graph: FactorGraph, links: Links, variables: Ints, eliminated: int, limit: float) -> Plan:
    """Plan to eliminate the first `eliminated` of `variables`, with all other variables fixed.

    A bucket of more than `limit` entries is split, and its parts are moment-matched (Ihler et al. 2012).
    Every one of `variables` has at least two states.
    """
    rank_of = filled(len(graph.sizes), -1)
    for rank in range(len(variables)):
        rank_of[variables[rank]] = rank
    tables, factors, table_of = _loaded_tables(graph, links, variables, rank_of)
    bucket_start = np.zeros(eliminated + 1, np.int64)
    bucket, steps = np.empty(2 * tables.made[0], np.int64), np.empty(STEP_FIELDS * eliminated, np.int64)
    queued, group_of, group_scopes = np.empty(64, np.int64), np.empty(64, np.int64), np.empty(0, np.int64)
    shared = np.empty(_WIDEST + 1, np.int64)
    placed = step_end = 0
    work, exact = 3.0 * tables.offset[tables.made[0]] + 60.0 * len(factors), True
    for rank in range(eliminated):
        queued, length = _dequeue(tables, rank, queued, 0)
        group_of = with_room(group_of, length)
        group_scopes, groups = _partition(tables, queued[:length], limit, group_of, group_scopes)
        split = groups > 1
        exact = exact and not split
        tables = _with_room_for(tables, 2 * groups)
        bucket = with_room(bucket, placed + length + groups)
        steps = with_room(steps, step_end + 2 * groups * STEP_FIELDS)
        shared_length = _shared_scope(tables.sizes, group_scopes, groups, shared) if split else 0
        for group in range(groups):
            first = placed
            for member in range(length):
                if group_of[member] == group:
                    bucket[placed] = queued[member]
                    placed += 1
            message = _add_table(tables, _group_scope(group_scopes, group)[1:])
            _enqueue(tables, message)
            entries = tables.sizes[rank] * float(tables.offset[message + 1] - tables.offset[message])
            work += (0.3 * entries + 40) * (placed - first + 2) * (2.5 if split else 1)
            if split:
                bucket[placed] = _add_table(tables, shared[:shared_length])
                matched = groups if group == groups - 1 else 0
                _set_step(steps, step_end, group, (message, first, placed, bucket[placed], matched))
                placed += 1
            _set_step(steps, step_end, group + groups * split, (message, first, placed, message, 0))
        step_end += STEP_FIELDS * groups * (1 + split)
        bucket_start[rank + 1] = placed
    length = 0
    for rank in range(eliminated, len(variables) + 1):
        queued, length = _dequeue(tables, rank, queued, length)
    ends = tables.made[0] + 1
    return Plan(
        variables,
        rank_of,
        tables.sizes,
        factors,
        table_of,
        tables.scope_start[:ends],
        tables.scope,
        tables.offset[:ends],
        bucket_start,
        bucket,
        steps[:step_end],
        queued[:length],
        work,
        exact,
    )


@kernel
def _loaded_tables(graph: FactorGraph, links: Links, variables: Ints, rank_of: Ints) -> tuple[_Tables, Ints, Ints]:
    count = len(variables)
    sizes = np.empty(count, np.int64)
    link_count = 0
    for rank in range(count):
        sizes[rank] = graph.sizes[variables[rank]]
        link_count += links.start[variables[rank] + 1] - links.start[variables[rank]]
    room = 2 * count + link_count + 4
    tables = _Tables(
        sizes,
        np.zeros(1, np.int64),
        np.empty(room, np.int64),
        np.empty(4 * room + 2 * _WIDEST, np.int64),
        np.empty(room, np.int64),
        np.empty(room, np.int64),
        filled(count + 1, -1),
    )
    tables.scope_start[0] = tables.offset[0] = 0
    ranks = np.empty(_WIDEST, np.int64)
    for rank in range(count):
        ranks[0] = rank
        _enqueue(tables, _add_table(tables, ranks[:1]))
    factors, table_of = np.empty(link_count, np.int64), np.empty(link_count, np.int64)
    loaded = 0
    for rank in range(count):
        for factor in links.factor[links.start[variables[rank]] : links.start[variables[rank] + 1]]:
            arity = 0
            for variable in graph.scope[graph.scope_start[factor] : graph.scope_start[factor + 1]]:
                if rank_of[variable] >= 0:
                    place = arity
                    while place > 0 and ranks[place - 1] > rank_of[variable]:
                        ranks[place] = ranks[place - 1]
                        place -= 1
                    ranks[place] = rank_of[variable]
                    arity += 1
            if ranks[0] == rank:
                factors[loaded], table_of[loaded] = factor, rank
                if arity > 1:
                    table_of[loaded] = _add_table(tables, ranks[:arity])
                    _enqueue(tables, table_of[loaded])
                loaded += 1
    return tables, factors[:loaded], table_of[:loaded]


@kernel
def _with_room_for(tables: _Tables, more: int) -> _Tables:
    count = tables.made[0] + more + 1
    ranks = tables.scope_start[tables.made[0]] + more * _WIDEST
    if count <= len(tables.offset) and ranks <= len(tables.scope):
        return tables
    return _Tables(
        tables.sizes,
        tables.made,
        with_room(tables.scope_start, count),
        with_room(tables.scope, ranks),
        with_room(tables.offset, count),
        with_room(tables.next_queued, count),
        tables.first_queued,
    )


@inner
def _add_table(tables: _Tables, ranks: Ints) -> int:
    table = int(tables.made[0])
    tables.made[0] += 1
    entries = 1
    for place in range(len(ranks)):
        tables.scope[tables.scope_start[table] + place] = ranks[place]
        entries *= tables.sizes[ranks[place]]
    tables.scope_start[table + 1] = tables.scope_start[table] + len(ranks)
    tables.offset[table + 1] = tables.offset[table] + entries
    return table


@inner
def _enqueue(tables: _Tables, table: int) -> None:
    constant = tables.scope_start[table] == tables.scope_start[table + 1]
    rank = len(tables.sizes) if constant else tables.scope[tables.scope_start[table]]
    tables.next_queued[table] = tables.first_queued[rank]
    tables.first_queued[rank] = table


@kernel
def _dequeue(tables: _Tables, rank: int, found: Ints, length: int) -> tuple[Ints, int]:
    table = tables.first_queued[rank]
    while table >= 0:
        found = with_room(found, length + 1)
        found[length] = table
        length += 1
        table = tables.next_queued[table]
    return found, length


@inner
def _set_step(steps: Ints, base: int, number: int, fields: tuple[int, int, int, int, int]) -> None:
    for field in range(STEP_FIELDS):
        steps[base + number * STEP_FIELDS + field] = fields[field]


@kernel
def _group_scope(group_scopes: Ints, group: int) -> Ints:
    """Each mini-bucket has a row of `group_scopes`: the length of its scope, then the scope."""
    row = group * (_WIDEST + 1)
    return group_scopes[row + 1 : row + 1 + group_scopes[row]]


@kernel
def _partition(tables: _Tables, members: Ints, limit: float, group_of: Ints, group_scopes: Ints) -> tuple[Ints, int]:
    """Share a bucket's tables among mini-buckets: largest first, each where it adds least."""
    if limit < np.inf:
        _sort_largest_first(tables.offset, members)
    groups = 0
    for member in range(len(members)):
        scope = tables.scope[tables.scope_start[members[member]] : tables.scope_start[members[member] + 1]]
        chosen, least_growth = groups, np.inf
        for group in range(max(0, groups - _OPEN_MINIBUCKETS), groups):
            entries, growth = _growth(tables.sizes, _group_scope(group_scopes, group), scope)
            if growth < least_growth and (growth == 1 or entries * growth <= limit):
                chosen, least_growth = group, growth
        if chosen == groups:
            groups += 1
            group_scopes = with_room(group_scopes, groups * (_WIDEST + 1))
            group_scopes[chosen * (_WIDEST + 1)] = 0
        _unite(group_scopes[chosen * (_WIDEST + 1) :], scope)
        group_of[member] = chosen
    return group_scopes, groups


@inner
def _sort_largest_first(offset: Ints, members: Ints) -> None:
    """Shell sort: numba's own sorts take seconds to compile."""
    gap = len(members) // 2
    while gap > 0:
        for start in range(gap, len(members)):
            table, place = members[start], start
            entries = offset[table + 1] - offset[table]
            while place >= gap and offset[members[place - gap] + 1] - offset[members[place - gap]] < entries:
                members[place] = members[place - gap]
                place -= gap
            members[place] = table
        gap = 1 if gap == 2 else gap * 5 // 11


@inner
def _growth(sizes: Ints, present: Ints, added: Ints) -> tuple[float, float]:
    """The entries over one ascending scope, and the factor by which another would multiply them."""
    entries = growth = 1.0
    for rank in present:
        entries *= sizes[rank]
    place = 0
    for rank in added:
        while place < len(present) and present[place] < rank:
            place += 1
        if place == len(present) or present[place] != rank:
            growth *= sizes[rank]
    return entries, growth


@inner
def _unite(row: Ints, added: Ints) -> None:
    place = 1
    for rank in added:
        while place <= row[0] and row[place] < rank:
            place += 1
        if place > row[0] or row[place] != rank:
            row[0] += 1
            for moved in range(row[0], place, -1):
                row[moved] = row[moved - 1]
            row[place] = rank


@kernel
def _shared_scope(sizes: Ints, group_scopes: Ints, groups: int, shared: Ints) -> int:
    """The ranks that all of a bucket's mini-buckets have, starting with its own."""
    length, entries = 0, 1
    for rank in _group_scope(group_scopes, 0):
        holders = 0
        for group in range(groups):
            for other in _group_scope(group_scopes, group):
                holders += other == rank
        if holders == groups and (length == 0 or entries * sizes[rank] <= _MOST_MATCHED_ENTRIES):
            shared[length] = rank
            length += 1
            entries *= sizes[rank]
    return length
