"""A first answer in one pass over the tables, for a model so large that simplifying it takes a while."""

from overmind.engines.compiler import inner
from overmind.engines.tables import IMPOSSIBLE, Links, entry_at
from overmind.models.graph import FactorGraph, Flags, Ints


@inner
def choose_greedily(graph: FactorGraph, links: Links, allowed: Flags, solution: Ints) -> None:
    """Give each variable in turn its best state by the tables that it completes. The result may be impossible."""
    for variable in range(len(graph.sizes)):
        best_state, best_value = -1, IMPOSSIBLE
        for state in range(graph.sizes[variable]):
            if allowed[links.state_start[variable] + state]:
                solution[variable], value = state, 0.0
                for factor in links.factor[links.start[variable] : links.start[variable + 1]]:
                    if _is_last(graph, factor, variable):
                        value += graph.values[entry_at(graph, factor, solution)]
                if best_state < 0 or value > best_value:
                    best_state, best_value = state, value
        solution[variable] = max(best_state, 0)


@inner
def _is_last(graph: FactorGraph, factor: int, variable: int) -> bool:
    last = variable
    for other in graph.scope[graph.scope_start[factor] : graph.scope_start[factor + 1]]:
        last = max(last, other)
    return last == variable
