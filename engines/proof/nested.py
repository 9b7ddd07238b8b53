"""One pass of branch and bound, which starts afresh at each node that should hold a large subtree.

A descent shifts costs lazily and on whole tables, so its bounds grow looser and its nodes no cheaper as it goes down.
A search of the node's own simplified problem has neither fault, and is several times quicker.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from overmind.engines.proof.descent import EXHAUSTED, FOUND, LARGE, TRAIL_FULL, Search, dead_at, descend, new_search
from overmind.engines.reduction.core import Core, simplify
from overmind.engines.reduction.shifting import Shifts
from overmind.engines.steps import Steps
from overmind.engines.tables import IMPOSSIBLE
from overmind.models.graph import Flags, Floats, Ints

_SIMPLIFYING_ROUNDS, _CALL_WORK = 3.0, 300_000.0  # its work, in rounds of shifting and beyond them


class _Frame(NamedTuple):
    shifts: Shifts
    search: Search
    ruled_out: Flags  # by state of the model: what the outer frames had found dead


class Level(NamedTuple):
    """A choice on the stack whose other states are still to be searched."""

    frame: _Frame
    depth: int

    @property
    def core(self) -> Core:
        return self.frame.shifts.core

    @property
    def variable(self) -> int:
        return int(self.frame.search.variable[self.depth])

    @property
    def state(self) -> int:
        return int(self.frame.search.state[self.depth])

    @property
    def origin(self) -> int:
        """The chosen state's place among all states of the model."""
        return int(self.core.origins[self.core.links.state_start[self.variable] + self.state])

    @property
    def bound(self) -> float:
        """Before the choice."""
        return float(self.frame.search.bounds[self.depth])

    def dead(self) -> Flags:
        """By state of the model: those that were ruled out before the choice."""
        dead = self.frame.ruled_out.copy()
        dead[self.core.origins[dead_at(self.frame.shifts, self.frame.search, self.depth)]] = True
        return dead


class NestedSearch:
    """`weights` counts the failures of each of the model's variables, and `guide` gives a core's preferred states."""

    def __init__(self, shifts: Shifts, weights: Floats, guide: Callable[[Core], Ints | None]) -> None:
        self._weights, self._guide, self._frames = weights, guide, list[_Frame]()
        self.work = 0.0
        self._open(shifts, np.zeros(shifts.core.model_state_start[-1], np.bool_))

    @property
    def exhausted(self) -> bool:
        return not self._frames

    @property
    def memory(self) -> int:
        """With room for a trail to double."""
        own = sum(24 * len(search.trail_place) + 4 * shifts.dual.cells.nbytes for shifts, search, _ in self._frames)
        return own + sum(frame.shifts.core.graph.values.nbytes for frame in self._frames[1:])

    @property
    def levels(self) -> list[Level]:
        """From the top of the tree down."""
        return [Level(frame, depth) for frame in self._frames for depth in range(frame.search.progress.depth)]

    def pin(self, count: int) -> None:
        """Leave the other states of so many first levels to others."""
        for level in self.levels[:count]:
            level.frame.search.progress.pinned = level.depth + 1

    def advance(self, floor: float) -> Steps[tuple[Ints, Core] | None]:
        """Search on for a short while. Returns a solution that scores at least `floor`, if it finds one."""
        shifts, search, ruled_out = frame = self._frames[-1]
        core = shifts.core
        self.work += (work := descend(core.graph, core.links, shifts.dual, search, floor))
        self._weights[core.variables] = search.failures
        yield work
        if search.progress.status == FOUND:
            search.guide[:] = search.solution
            return search.solution.copy(), core
        if search.progress.status == LARGE:
            return (yield from self._nest(frame, floor))
        if search.progress.status == EXHAUSTED:
            self._frames.pop()
            for outer in self._frames[-1:]:
                outer.search.failures[:] = self._weights[outer.shifts.core.variables]
        elif search.progress.status == TRAIL_FULL:
            places, values = np.tile(search.trail_place, 2), np.tile(search.trail_value, 2)
            self._frames[-1] = _Frame(shifts, search._replace(trail_place=places, trail_value=values), ruled_out)
        return None

    def _nest(self, frame: _Frame, floor: float) -> Steps[tuple[Ints, Core] | None]:
        """Take the present node over from its frame."""
        shifts, search, ruled_out = frame.shifts, frame.search, frame.ruled_out.copy()
        search.bounds[search.progress.depth], ruled_out[shifts.core.origins[shifts.dead]] = IMPOSSIBLE, True
        core = simplify(shifts.core, ~shifts.dead, dead_ends=False)
        self.work += (work := _SIMPLIFYING_ROUNDS * shifts.round_work + _CALL_WORK)
        yield work
        if core.constant == IMPOSSIBLE or not core.count:
            return (np.zeros(0, np.int64), core) if core.constant > IMPOSSIBLE and core.constant >= floor else None
        shifts = Shifts.none(core)
        while not shifts.has_converged(floor, roughly=True):
            self.work += (work := shifts.step(floor))
            yield work
        self._open(shifts, ruled_out)
        return None

    def _open(self, shifts: Shifts, ruled_out: Flags) -> None:
        search = new_search(shifts, self._weights[shifts.core.variables], self._guide(shifts.core))
        self._frames.append(_Frame(shifts, search, ruled_out))
