"""One part of a job as the engines of one process share it: the board, and the tightest known form of the problem."""

import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from overmind.engines.board import POOL_SIZE, Board, BoardUpdate
from overmind.engines.greedy import choose_greedily
from overmind.engines.reduction.core import Core, simplify
from overmind.engines.reduction.shifting import Shifts
from overmind.engines.tables import IMPOSSIBLE, link
from overmind.models.compiled import CompiledQuery
from overmind.models.errors import InputError
from overmind.models.graph import Flags, Ints
from overmind.models.parts import WHOLE, Part, fits, restricted_to
from overmind.models.updates import Update

Shared = TypeVar("Shared")
News = TypeVar("News", bound=Update)

_WORTH_REBUILDING = 0.15  # share of the core's states that have been excluded


class Problem:
    """`graph` is the model in its own variables, and `allowed` flags the states that the evidence and the part leave.

    All parts of a job share one board, so its solutions may lie outside this part.
    """

    def __init__(self, query: CompiledQuery, part: Part = WHOLE, whole: "Problem | None" = None) -> None:
        self.query, self.part, self._whole = query, part, whole
        self.graph = query.graph
        self.allowed = restricted_to(part, query.live, query.encoding.state_start)
        self.board: Board = whole.board if whole else Board(self.graph, self.allowed)
        self.shifts: Shifts | None = None
        """The best cost shifts so far. An engine works on a copy."""
        self._core: Core | None = None
        self._excluded_seen: Flags | None = None
        self._parts: WeakValueDictionary[Part, Problem] = WeakValueDictionary()
        self._latest: dict[type[Update], Any] = {}
        self._shared: dict[Callable[[Problem], Any], Any] = {}
        self._merging, self._simplifying = threading.Lock(), threading.RLock()

    @property
    def whole(self) -> "Problem":
        return self._whole or self

    def within(self, part: Part) -> "Problem":
        """The problem of one part of the job. It lasts while an engine works on it."""
        if part == WHOLE:
            return self.whole
        if not fits(part, self.graph.sizes):
            raise InputError("The part does not fit the model.")
        problem = Problem(self.query, part, self.whole)
        if not np.logical_or.reduceat(problem.allowed, self.query.encoding.state_start[:-1]).all():
            raise InputError("The part leaves a variable no state.")
        return self.whole._parts.setdefault(part, problem)

    def merge(self, updates: Iterable[Update]) -> list[Update]:
        """Take in updates, and return all but those that the board already had."""
        whole, news = self.whole, list[Update]()
        with whole._merging:
            for update in updates:
                if isinstance(update, BoardUpdate):
                    news += self.board.merge([update])
                else:
                    whole._latest[type(update)] = update
                    news.append(update)
        return news

    def board_updates(self, most_solutions: int = POOL_SIZE, parts: Iterable[Part] | None = None) -> list[Update]:
        with self.whole._merging:
            return self.board.updates(most_solutions, parts=parts)

    def latest(self, kind: type[News]) -> News | None:
        """The last update of a question's own type that an engine here made or heard of."""
        return self.whole._latest.get(kind)

    def shared(self, make: Callable[["Problem"], Shared]) -> Shared:
        """What `make` derives from this problem. It is made once for all engines of the process."""
        with self._simplifying:
            if make not in self._shared:
                self._shared[make] = make(self)
            value: Shared = self._shared[make]
            return value

    @property
    def cutoff(self) -> float:
        """Some solution of the job scores this much, and the core may have lost solutions that score no more."""
        excluded = self.board.excluded.get(self.part)
        return max(self.board.best, excluded.floor if excluded else IMPOSSIBLE)

    @cached_property
    def guess(self) -> Ints:
        solution = np.zeros(len(self.graph.sizes), np.int64)
        choose_greedily(self.graph, link(self.graph), self.allowed, solution)
        return solution

    @cached_property
    def restricted(self) -> Core:
        """The problem without the states that its evidence and zeros rule out. It keeps every possible solution."""
        return Core.of(self.graph).restricted(self.allowed)

    @cached_property
    def inherits(self) -> bool:
        """Whether the whole's first core has all the states that the part leaves to its variables.

        Whatever else that core lacks was then dropped in favour of a solution in the same part.
        """
        start, kept = self.query.encoding.state_start, self.whole.shared(_states_of_first_core)
        return all(kept[start[variable] + state] for variable, states in dict(self.part).items() for state in states)

    def dominated(self, variable: int) -> Flags:
        """By state of a variable of the core: whether the best explanation can do without it, in every part."""
        start, kept = self.query.encoding.state_start, self.whole.shared(_states_of_first_core)
        return ~kept[start[variable] : start[variable + 1]] & self.inherits

    def core(self) -> Core:
        """The simplified problem. A smaller one replaces it when enough states have been excluded.

        A part uses only its own exclusions. So it drops a tie only in favour of a solution that it keeps, never in
        favour of one that another part may drop.
        """
        with self._simplifying:
            worth_rebuilding = _WORTH_REBUILDING if self._core else 0.0  # until an engine has it, nothing is lost
            if self._core is None:
                self._core = self.shared(_first_core)
            excluded = self.board.excluded.get(self.part)
            if excluded is not None and excluded.states is not self._excluded_seen:
                self._excluded_seen = excluded.states
                live = ~excluded.states[self._core.origins]
                if np.count_nonzero(~live) > worth_rebuilding * len(live):
                    # Hosts get here by different routes. Without dead-end elimination they all keep
                    # every optimum of the first core, so their exclusions can be pooled.
                    self._core = simplify(self._core, live, dead_ends=False)
            return self._core

    def share_shifts(self, shifts: Shifts) -> None:
        """Keep a copy of cost shifts for the present core, unless those already kept give a lower bound."""
        with self._simplifying:
            kept = self.shifts
            if shifts.core is self._core and (
                kept is None or kept.core is not shifts.core or shifts.bound <= kept.bound
            ):
                self.shifts = shifts.copy()


def _first_core(problem: Problem) -> Core:
    """A part inherits the whole's core if it can, and so the whole's elimination order suits it."""
    if problem.part and problem.inherits:
        whole = problem.whole.shared(_first_core)
        return whole.restricted(problem.allowed[whole.origins])
    return simplify(Core.of(problem.graph), problem.allowed, dead_ends=True)


def _states_of_first_core(problem: Problem) -> Flags:
    kept = np.zeros(len(problem.allowed), np.bool_)
    kept[problem.shared(_first_core).origins] = True
    return kept
