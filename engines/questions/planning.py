"""Finding an exact plan that fits an engine's memory and time."""

import math

import numpy as np

from overmind.engines.contract import Engine
from overmind.engines.elimination.calculation import Calculation, Steps
from overmind.engines.proof.orders import OrderSearch
from overmind.engines.reduction.core import Core
from overmind.models.graph import Flags, Ints

_ORDERING_SHARE = 0.1  # of the work of all passes
_WITHIN_REACH = 2.0**6  # a better order can save about this much
_HOPEFUL_ATTEMPTS = 12


def affordable_calculation(
    engine: Engine, core: Core, stages: Ints, summed: Flags, passes: float
) -> Steps[Calculation | None]:
    """Over the whole core, keeping to the stages. `passes` is the work to be done, in maximising passes."""
    if core.count == 0:
        return Calculation(core.graph, core.links, np.arange(0), summed)
    most_entries = engine.memory_limit / 16
    orders = OrderSearch(core, math.log2(max(2.0, most_entries * _WITHIN_REACH)), engine.random, stages)
    while True:
        yield orders.attempt()
        order = orders.best
        work = 2 * passes * order.cost
        excess = max(order.entries / most_entries, work / (engine.work_left + 1))
        if order.eliminated == core.count and excess <= 1:
            engine.due_work = work
            if orders.work >= _ORDERING_SHARE * work or orders.attempts >= 200:
                calculation = Calculation(core.graph, core.links, order.variables, summed)
                return calculation if calculation.memory <= engine.memory_limit else None
        elif orders.attempts >= (_HOPEFUL_ATTEMPTS if order.eliminated == core.count and excess < _WITHIN_REACH else 1):
            engine.due_work = 0.0
            return None
