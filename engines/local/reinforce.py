"""Reinforced belief propagation (Braunstein and Zecchina 2006), run again and again from random starts.

Sum-product messages at a low temperature say which states the good solutions share. Each variable's belief is fed back
to it ever more strongly, until all agree on one solution. On large sparse models that beats annealing by far.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from overmind.engines.compiler import inner
from overmind.engines.contract import STEP_WORK, Prior, Setting
from overmind.engines.local.landscape import new_search_state, softened, typical_spread
from overmind.engines.local.metropolis import sweep
from overmind.engines.local.searcher import LocalSearcher, contribute
from overmind.engines.reduction.core import Core
from overmind.engines.steps import Steps
from overmind.engines.tables import Links, score
from overmind.engines.traits import Traits
from overmind.models.graph import FactorGraph, Floats, Ints, starts_of

_FIRST_SWEEPS, _STARTS_PER_DOUBLING = 25, 4
_ENTRY_WORK, _LINK_WORK = 2.5, 25.0
_TEMPERATURE_STEP = 0.25  # the deviation of its logarithm, from that of a good run to that of the next
_COLDEST, _HOTTEST = 0.02, 0.5
_ELITE_SHARE = 0.2  # of the runs so far, whose temperatures the next may start from
_QUENCH = np.linspace(0.15, 0, 8)  # against the run's temperature
# Floors keep every division finite.
_LEAST_MESSAGE, _LEAST_BELIEF = 1e-12, 1e-100


class _Messages(NamedTuple):
    """Probabilities, not their logarithms. A belief is the product of a state's feedback and its messages."""

    weights: Floats  # laid out like the graph's values
    message_start: Ints  # by position in the graph's `scope`
    messages: Floats  # from tables to variables
    beliefs: Floats
    feedback: Floats
    joint: Floats  # scratch for one table
    marginal: Floats  # scratch for one variable


class Reinforce(LocalSearcher):
    """Runs are independent, so each further slot adds as many. Their temperatures drift to those that did best."""

    name = "reinforce"
    settings: ClassVar[Mapping[str, Setting]] = {
        "temperature": Setting(0.1, _COLDEST, _HOTTEST, "of the first run, against a table's typical range"),
        "sweeps": Setting(150, 1, 1e6, "sweeps in a typical run"),
        "feedback": Setting(0.25, 0, 1, "the power of its belief that a variable is fed at the end of a run"),
    }

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.02 if traits.degree > 10 else 0.1 if traits.zero_share > 0.2 else 0.7
        start_work = _FIRST_SWEEPS * (_ENTRY_WORK * traits.entries + _LINK_WORK * traits.links)
        return Prior(promise, start_work, memory=3 * traits.size)

    def search_core(self, core: Core) -> Iterator[float]:
        spread, runs = typical_spread(core), list[tuple[float, float]]()
        graph, temperature = softened(core.graph, spread), self.parameters["temperature"]
        self.hold(3 * graph.values.nbytes + 32 * len(graph.scope))
        while not self.outdated(core):
            # Short runs bring the first answers, but add nothing once other slots have brought many.
            doublings = max(len(runs), len(self.problem.board.pool) // _STARTS_PER_DOUBLING * (self.slots > 1))
            sweeps = min(_FIRST_SWEEPS * 2.0 ** min(doublings, 20), self.parameters["sweeps"])
            sweeps *= 2 ** self.generator.uniform(-1, 1) if runs else 1
            solution = yield from self._run(core, graph, temperature * spread, math.ceil(sweeps))
            self.offer_start(solution, core)
            contribute(self, core, solution)
            runs = sorted([*runs, (score(graph, solution), temperature)], reverse=True)
            _, temperature = runs[int(self.generator.uniform(0, _ELITE_SHARE * len(runs)))]
            temperature = min(_HOTTEST, max(_COLDEST, temperature * self.generator.lognormal(0, _TEMPERATURE_STEP)))

    def _run(self, core: Core, graph: FactorGraph, temperature: float, sweeps: int) -> Steps[Ints]:
        state = _new_messages(graph, temperature, self.generator.uniform(0.5, 1, len(core.origins)))
        sweep_work = _ENTRY_WORK * len(graph.values) + _LINK_WORK * len(graph.scope)
        cuts = np.linspace(1, len(graph.scope_start) - 1, 2 + int(sweep_work / STEP_WORK)).astype(np.int64).tolist()
        solution = np.zeros(core.count, np.int64)
        yield 10.0 * len(graph.values) + 50_000
        # A run that cannot end before the deadline is worth nothing.
        sweeps = max(1, int(min(sweeps, 0.8 * self.work_left / sweep_work)))
        for number in range(1, sweeps + 1):
            self.due_work = (sweeps - number) * sweep_work
            for first, end in pairwise(cuts):
                pass_messages(graph, core.links, state, first, end)
                yield sweep_work / (len(cuts) - 1) + 3000
            feed_back(core.links, state, self.parameters["feedback"] * number / sweeps, solution)
        search_state = new_search_state(graph, core.links, solution)
        yield sweep(graph, core.links, search_state, temperature * _QUENCH, self.random)[0] + sweep_work
        return search_state.solution


def _new_messages(graph: FactorGraph, temperature: float, feedback: Floats) -> _Messages:
    lengths, message_start = np.diff(graph.table_start), starts_of(graph.sizes[graph.scope])
    peaks = np.maximum.reduceat(graph.values, graph.table_start[:-1]).repeat(lengths)
    return _Messages(
        np.exp((graph.values - peaks) * (math.log(10) / temperature)),
        message_start,
        messages=np.ones(message_start[-1]),
        beliefs=feedback.copy(),
        feedback=feedback,
        joint=np.empty(lengths.max()),
        marginal=np.empty(graph.sizes.max()),
    )


@inner
def pass_messages(graph: FactorGraph, links: Links, state: _Messages, first: int, end: int) -> None:
    """Update the messages of these tables, and with them their variables' beliefs."""
    # Unsigned indices spare numba's check for negative ones.
    index, joint, marginal = np.uint64, state.joint, state.marginal
    for factor in range(first, end):
        joint[0], length = 1.0, index(1)
        for position in range(graph.scope_start[factor], graph.scope_start[factor + 1]):
            beliefs, messages = _beliefs_and_messages(graph, links, state, position)
            size = index(len(beliefs))
            for own in range(size):
                beliefs[own] /= messages[own]
            _normalise(beliefs, _LEAST_BELIEF)
            for done in range(length):  # backwards, so that the product grows in place
                last = length - index(1) - done
                lead = joint[last]
                for own in range(size):
                    joint[last * size + own] = lead * beliefs[own]
            length *= size
        weights = state.weights[graph.table_start[factor] :]
        for entry in range(length):
            joint[entry] *= weights[entry]
        for position in range(graph.scope_start[factor + 1] - 1, graph.scope_start[factor] - 1, -1):
            beliefs, messages = _beliefs_and_messages(graph, links, state, position)
            size = index(len(beliefs))
            length //= size
            for own in range(size):
                marginal[own] = _LEAST_BELIEF**2
            for row in range(length):
                total = 0.0
                for own in range(size):
                    marginal[own] += joint[row * size + own]
                    total += joint[row * size + own]
                joint[row] = total
            for own in range(size):
                messages[own] = marginal[own] / beliefs[own]
            _normalise(messages, _LEAST_MESSAGE)
            for own in range(size):
                beliefs[own] *= messages[own]


@inner
def feed_back(links: Links, state: _Messages, power: float, solution: Ints) -> None:
    """Replace each variable's feedback by this power of its belief, and put its likeliest state in `solution`."""
    for variable in range(len(solution)):
        first, end = links.state_start[variable], links.state_start[variable + 1]
        beliefs, feedback, best = state.beliefs[first:end], state.feedback[first:end], 0
        _normalise(beliefs, _LEAST_BELIEF)
        for own in range(len(beliefs)):
            best = own if beliefs[own] > beliefs[best] else best
        solution[variable] = best
        for own in range(len(beliefs)):
            fed = beliefs[own] ** power
            beliefs[own], feedback[own] = beliefs[own] * fed / feedback[own], fed


@inner
def _beliefs_and_messages(graph: FactorGraph, links: Links, state: _Messages, position: int) -> tuple[Floats, Floats]:
    variable = graph.scope[position]
    return (
        state.beliefs[links.state_start[variable] : links.state_start[variable + 1]],
        state.messages[state.message_start[position] : state.message_start[position + 1]],
    )


@inner
def _normalise(values: Floats, least: float) -> None:
    total = 0.0
    for value in values:
        total += value
    scale = 1 / total
    for place in range(len(values)):
        values[place] = max(least, values[place] * scale)
