"""Cost shifting between tables that share several variables: max-sum diffusion on their intersections.

Shifting through single variables cannot see a frustrated cycle. Once cheap variables are eliminated, a short cycle
lies in two tables that share a pair of variables, and making them agree on that pair closes it (Werner 2010;
Montalbano, Allouche, de Givry, Katsirelos and Werner 2023). The bound is the sum of the tables' greatest entries.
"""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overmind.engines.compiler import inner, kernel
from overmind.engines.tables import IMPOSSIBLE, Links
from overmind.models.graph import FactorGraph, Floats, Ints, starts_of

_MOST_TABLES = 48  # of one variable, whose pairs are searched for intersections

_Joined = dict[int, list[tuple[frozenset[int], list[int]]]]  # by table: its separators so far, each with its tables


class Separators(NamedTuple):
    """Separator s joins the tables `tables[start[s]:start[s + 1]]`, over the variables `scope[scope_start[s]:...]`."""

    start: Ints
    tables: Ints
    scope_start: Ints
    scope: Ints
    entries: Ints
    map_start: Ints  # beside `tables`: where that table's map starts

    @classmethod
    def of(cls, graph: FactorGraph, links: Links) -> "Separators":
        scopes = [frozenset(own.tolist()) for own in np.split(graph.scope, graph.scope_start[1:-1])]
        holders = [own.tolist() for own in np.split(links.factor, links.start[1:-1])]
        pairs = {pair for own in holders if len(own) <= _MOST_TABLES for pair in combinations(own, 2)}
        shared = {scopes[one] & scopes[other] for one, other in pairs} | {frozenset([v]) for v in range(len(holders))}
        lengths, kept = np.diff(graph.table_start).tolist(), []
        joined: _Joined = defaultdict(list)
        for separator in sorted(shared, key=lambda own: (-len(own), sorted(own))):
            tables = [table for table in holders[min(separator)] if separator <= scopes[table]]
            tables = _unjoined(sorted(tables, key=lengths.__getitem__), separator, joined)
            if len(tables) > 1:
                kept.append((sorted(separator), tables))
                for table in tables:
                    joined[table].append((separator, tables))
        kept.sort()
        variables, members = ([item for own in kept for item in own[side]] for side in (0, 1))
        return cls(
            starts_of([len(tables) for _, tables in kept]),
            np.array(members, np.int64),
            starts_of([len(scope) for scope, _ in kept]),
            np.array(variables, np.int64),
            np.array([graph.sizes[scope].prod() for scope, _ in kept], np.int64),
            starts_of([lengths[table] for table in members]),
        )


def _unjoined(tables: list[int], separator: frozenset[int], joined: _Joined) -> list[int]:
    """One table of each group that larger separators already make agree on this one."""
    firsts, reached = [], set[int]()
    for table in tables:
        if table not in reached:
            firsts.append(table)
            pending = [table]
            while pending:
                reached.add(own := pending.pop())
                pending += {other for larger, others in joined[own] if separator < larger for other in others} - reached
    return firsts


@kernel
def entry_maps(graph: FactorGraph, separators: Separators, places: Ints, starts: Ints) -> NDArray[np.uint32]:
    """For some entries of each separator's tables, the separator's entry that each lies in.

    Those of table t are at `places[starts[t]:starts[t + 1]]` in the graph's values.
    """
    maps, longest = np.empty(separators.map_start[-1], np.uint32), 1
    for table in range(len(graph.table_start) - 1):
        longest = max(longest, graph.table_start[table + 1] - graph.table_start[table])
    whole = np.zeros(longest, np.uint32)
    for separator in range(len(separators.entries)):
        scope = separators.scope[separators.scope_start[separator] : separators.scope_start[separator + 1]]
        for member in range(separators.start[separator], separators.start[separator + 1]):
            table, done = separators.tables[member], 1
            for position in range(graph.scope_start[table + 1] - 1, graph.scope_start[table] - 1, -1):
                variable, stride = graph.scope[position], 0
                for other in scope:
                    stride = stride * graph.sizes[other] + (other == variable)
                for state in range(1, graph.sizes[variable]):
                    later = whole[state * done :]
                    for entry in range(done):
                        later[entry] = whole[entry] + state * stride
                done *= graph.sizes[variable]
            own, wanted = maps[separators.map_start[member] :], places[starts[table] : starts[table + 1]]
            for entry in range(len(wanted)):
                own[entry] = whole[wanted[entry] - graph.table_start[table]]
    return maps


@inner
def diffuse(
    graph: FactorGraph,
    separators: Separators,
    maps: NDArray[np.uint32],
    scratch: Floats,
    first: int,
    end: int,
    step: int,
) -> None:
    """At each of these separators, give its tables the mean of their max-marginals. It changes `graph.values`."""
    for separator in range(first, end, step):
        entries, start = separators.entries[separator], separators.start[separator]
        count = separators.start[separator + 1] - start
        for entry in range(count * entries):
            scratch[entry] = IMPOSSIBLE
        for member in range(count):
            table, marginals = separators.tables[start + member], scratch[member * entries :]
            values, own = (
                graph.values[graph.table_start[table] : graph.table_start[table + 1]],
                maps[separators.map_start[start + member] :],
            )
            for entry in range(len(values)):
                marginal = marginals[own[entry]]
                marginals[own[entry]] = values[entry] if values[entry] > marginal else marginal
        for entry in range(entries):
            total = 0.0
            for member in range(count):
                total += scratch[member * entries + entry]
            for member in range(count):
                place = member * entries + entry
                scratch[place] = total / count - scratch[place] if total > IMPOSSIBLE else IMPOSSIBLE
        for member in range(count):
            table, shifts = separators.tables[start + member], scratch[member * entries :]
            values, own = (
                graph.values[graph.table_start[table] : graph.table_start[table + 1]],
                maps[separators.map_start[start + member] :],
            )
            for entry in range(len(values)):
                values[entry] += shifts[own[entry]]


@inner
def drop_entries(graph: FactorGraph, gap: float) -> None:
    """Rule out each entry that falls short of its table's greatest by more than the gap."""
    for table in range(len(graph.table_start) - 1):
        values, greatest = graph.values[graph.table_start[table] : graph.table_start[table + 1]], IMPOSSIBLE
        for value in values:
            greatest = max(greatest, value)
        for entry in range(len(values)):
            values[entry] = values[entry] if values[entry] >= greatest - gap else IMPOSSIBLE


@inner
def choose_in_turn(graph: FactorGraph, links: Links, order: Ints, solution: Ints) -> None:
    """Give each variable the state whose tables promise most, given the earlier ones. It spoils `graph.values`."""
    for variable in order:
        size, best = graph.sizes[variable], IMPOSSIBLE
        for state in range(size):
            total = 0.0
            for place in range(links.start[variable], links.start[variable + 1]):
                table, step, greatest = links.factor[place], links.step[place], -1e100
                for start in range(graph.table_start[table] + state * step, graph.table_start[table + 1], step * size):
                    for value in graph.values[start : start + step]:
                        greatest = max(greatest, value)
                total += greatest
            if total > best:
                best, solution[variable] = total, state
        for place in range(links.start[variable], links.start[variable + 1]):
            table, step = links.factor[place], links.step[place]
            for run in range((graph.table_start[table + 1] - graph.table_start[table]) // step):
                for entry in range(step if run % size != solution[variable] else 0):
                    graph.values[graph.table_start[table] + run * step + entry] = IMPOSSIBLE
