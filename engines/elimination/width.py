"""How wide a model is."""

import numpy as np

from overmind.engines.chance import random_state
from overmind.engines.elimination.order import Rule, greedy_order
from overmind.engines.tables import link
from overmind.models.graph import FactorGraph

_WIDEST_BITS = 1000.0
_EFFORT = 2e8


def induced_width(graph: FactorGraph) -> int | None:
    """Along a min-fill order, so the least width may be lower. None if the model is too wide to order quickly."""
    members, rule = np.flatnonzero(graph.sizes > 1), Rule(_WIDEST_BITS, fill_weight=16.0, effort=_EFFORT)
    order = greedy_order(graph, link(graph), members, rule, random_state(0))
    return order.widest if order.eliminated == len(members) else None
