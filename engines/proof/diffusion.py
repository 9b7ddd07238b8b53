"""Rounds of diffusion on the entries that could still be in a better solution."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from overmind.engines.reduction.consistency import Separators, diffuse, drop_entries, entry_maps
from overmind.engines.reduction.core import Core
from overmind.engines.reduction.shifting import extrapolate
from overmind.engines.steps import Steps
from overmind.engines.tables import IMPOSSIBLE, STEP_WORK, ceiling
from overmind.models.graph import starts_of

ENTRY_WORK = 1.5
"""To diffuse through one entry of one separator's table."""

_WORTH_PACKING = 0.6  # the share of the entries that are left


class Diffusion:
    """Near a proof only a few entries in a hundred are left, so the tables are packed: they hold only those."""

    def __init__(self, core: Core, separators: Separators) -> None:
        self._core, self._separators = core, separators
        entries = np.diff(separators.start) * separators.entries
        self._scratch, self._separator_entries = np.empty(int(entries.max(initial=0))), int(entries.sum())
        self._packed, self._previous = core.graph, core.graph.values
        self._places = np.arange(len(core.graph.values))
        self._dense_work = float(separators.map_start[-1])
        self._pack()
        self._streak = 0
        self.bound = math.inf
        self.lowest = list[float]()
        """The least bound so far, after each round."""

    @property
    def round_work(self) -> float:
        return 2 * (ENTRY_WORK * len(self._maps) + 30.0 * len(self._separators.tables) + 4.0 * self._separator_entries)

    def round(self) -> Steps[None]:
        """Pass through the separators there and back. Rounds gain momentum as those of `Shifts` do."""
        packed, count = self._packed, len(self._separators.entries)
        cuts = np.linspace(0, count, 2 + int(self.round_work / 2 / STEP_WORK)).astype(np.int64).tolist()
        stretches = [(a, b, 1) for a, b in pairwise(cuts)]
        stretches += [(b - 1, a - 1, -1) for a, b, _ in reversed(stretches)]
        extrapolate(packed.values, self._previous, self._streak / (self._streak + 3))
        for stretch in stretches:
            diffuse(packed, self._separators, self._maps, self._scratch, *stretch)
            yield self.round_work / len(stretches) + 5000
        before, self.bound = self.bound, ceiling(packed)
        self._streak = self._streak + 1 if self.bound <= before else 0
        self.lowest.append(min([self.bound, *self.lowest[-1:]]))
        yield 3.0 * len(packed.values)

    def drop(self, floor: float) -> Steps[None]:
        """Rule out the entries that no solution from this score on can use. The bound must be above it."""
        drop_entries(self._packed, self.bound - floor)
        yield 4.0 * len(self._places)
        if np.count_nonzero(self._packed.values > IMPOSSIBLE) < _WORTH_PACKING * len(self._places):
            self._pack()
            yield self._dense_work

    def core(self, most_loss: float = math.inf) -> Core:
        """With the present tables, less each entry that falls short of its table's greatest by more than this."""
        values = np.full(len(self._core.graph.values), IMPOSSIBLE)
        drop_entries(packed := self._packed._replace(values=self._packed.values.copy()), most_loss)
        values[self._places] = packed.values
        return replace(self._core, graph=self._core.graph._replace(values=values))

    def _pack(self) -> None:
        graph, live = self._core.graph, self._packed.values > IMPOSSIBLE
        self._places, self._previous = self._places[live], self._previous[live]
        starts = np.searchsorted(self._places, graph.table_start)
        self._packed = graph._replace(table_start=starts, values=self._packed.values[live])
        self._separators = self._separators._replace(map_start=starts_of(np.diff(starts)[self._separators.tables]))
        self._maps = entry_maps(graph, self._separators, self._places, starts)
