"""A job's solutions, bounds and exclusions, and the one rule by which they merge.

The consumer holds the board of record and each producer a replica. The rule ignores order and repeats: the
best solution of each lineage, each engine's least bound on each part, and the union of each part's exclusions.
A bound below a solution in its part is false, whichever came first. All bounds of that engine are then withdrawn.
"""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from overmind.engines.tables import IMPOSSIBLE, TOLERANCE, is_allowed, score
from overmind.models.graph import FactorGraph, Flags, Ints
from overmind.models.logs import get_logger
from overmind.models.parts import WHOLE, Part, contains, fits
from overmind.models.updates import Bound, Exclusion, Solution, Update, pack_flags, unpack_flags, unpack_solution

POOL_SIZE = 12
ROUNDING = 1e3 * TOLERANCE
"""A bound may lie this far below a true value without being a fault."""

BoardUpdate = Solution | Bound | Exclusion

log = get_logger(__name__)


class Elite(NamedTuple):
    score: float
    states: Ints
    packed: Solution

    @property
    def rank(self) -> tuple[float, bytes, int]:
        """Lower is better. Ties fall the same way on every board."""
        return -self.score, self.packed.states, self.packed.lineage


class Excluded(NamedTuple):
    states: Flags
    floor: float


class Claims:
    """Upper bounds by part, each with the engine that claimed it, so that a faulty engine's can be withdrawn."""

    def __init__(self) -> None:
        self.by_part: dict[Part, Mapping[str, float]] = {}
        self._faulty: set[str] = set()
        self._changed: set[Part] = set()

    def enter(self, part: Part, source: str, value: float) -> bool:
        """Returns whether the claim is new."""
        known = self.by_part.get(part, {})
        if source in self._faulty or value >= known.get(source, math.inf):
            return False
        self.by_part[part] = {**known, source: value}
        self._changed.add(part)
        return True

    def take_changed(self) -> set[Part]:
        """The parts whose claims have changed since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def least(self, part: Part) -> float:
        """The least bound that was claimed for just this part."""
        return min(claims.values(), default=math.inf) if (claims := self.by_part.get(part)) else math.inf

    def check(self, part: Part, reached: float) -> None:
        """Hold the claims on a part to a value that it is known to reach."""
        for source, value in self.by_part.get(part, {}).items():
            if value < reached - ROUNDING:
                self.withdraw(source, value, reached)

    def withdraw(self, source: str, claimed: float, reached: float) -> None:
        log.error("false bound withdrawn", engine=source, bound=claimed, reached=reached)
        self._faulty.add(source)
        self._changed.update(self.by_part)
        self.by_part = {
            part: {other: value for other, value in claims.items() if other != source}
            for part, claims in self.by_part.items()
        }

    def listed(self) -> list[tuple[Part, str, float]]:
        return sorted((part, *claim) for part, claims in self.by_part.items() for claim in claims.items())


class Board:
    """`pool` and each part's exclusions are replaced whole and never changed, so other threads may read them."""

    def __init__(self, graph: FactorGraph, allowed: Flags) -> None:
        self.graph = graph
        self.allowed = allowed
        self.pool: tuple[Elite, ...] = ()
        self.bounds = Claims()
        self.excluded: dict[Part, Excluded] = {}

    @property
    def best(self) -> float:
        pool = self.pool
        return pool[0].score if pool else IMPOSSIBLE

    @property
    def bound(self) -> float:
        """The least bound on the whole job that does not rest on its parts."""
        return self.bounds.least(WHOLE)

    def closes(self, bound: float) -> bool:
        """Whether nothing within this bound can beat the incumbent."""
        # The slack is for rounding: a bound and a score add the same terms in different orders.
        return bound <= self.best + 2 * TOLERANCE

    def admits(self, value: float, lineage: int) -> bool:
        """Would a solution with this score and lineage enter the pool?"""
        pool = self.pool
        rival = next((elite for elite in pool if elite.packed.lineage == lineage), None)
        if rival is None and len(pool) == POOL_SIZE:
            rival = pool[-1]
        return value > (rival.score + TOLERANCE / 10 if rival else IMPOSSIBLE)

    def merge(self, updates: Iterable[Update]) -> list[Update]:
        """Take in updates from anywhere, and return those that were news. Solutions are scored afresh."""
        return [update for update in updates if isinstance(update, BoardUpdate) and self._enter(update)]

    def updates(
        self, most_solutions: int = POOL_SIZE, *, parts: Iterable[Part] | None = None, bounds: bool = True
    ) -> list[Update]:
        """What is on the board, for a newcomer or for one who may have missed a message. By default, of all parts."""
        updates: list[Update] = [elite.packed for elite in self.pool[:most_solutions]]
        for part in sorted({*self.excluded, *self.bounds.by_part}) if parts is None else dict.fromkeys(parts):
            if (excluded := self.excluded.get(part)) is not None:
                updates.append(Exclusion(part=part, states=pack_flags(excluded.states), floor=excluded.floor))
            claims = sorted(self.bounds.by_part.get(part, {}).items()) if bounds else ()
            updates += [Bound(part=part, source=source, value=value) for source, value in claims]
        return updates

    def _enter(self, update: BoardUpdate) -> bool:
        if isinstance(update, Solution):
            return self._enter_solution(update)
        if not fits(update.part, self.graph.sizes):
            return False
        return self._enter_bound(update) if isinstance(update, Bound) else self._enter_exclusion(update)

    def _enter_solution(self, solution: Solution) -> bool:
        rival = next((elite for elite in self.pool if elite.packed.lineage == solution.lineage), None)
        if rival is not None and rival.packed.states == solution.states:
            return False
        states = unpack_solution(solution.states, self.graph.sizes)
        if states is None or not is_allowed(self.graph.sizes, self.allowed, states):
            return False
        entrant = Elite(score(self.graph, states), states, solution)
        if entrant.score == IMPOSSIBLE or (rival is not None and rival.rank <= entrant.rank):
            return False
        for part in list(self.bounds.by_part):
            if contains(part, states):
                self.bounds.check(part, entrant.score)
        ranked = sorted([entrant, *(e for e in self.pool if e is not rival)], key=lambda elite: elite.rank)
        self.pool = tuple(ranked[:POOL_SIZE])
        return any(elite is entrant for elite in self.pool)

    def _enter_bound(self, bound: Bound) -> bool:
        if not self.bounds.enter(bound.part, bound.source, bound.value):
            return False
        inside = (elite.score for elite in self.pool if contains(bound.part, elite.states))
        self.bounds.check(bound.part, next(inside, IMPOSSIBLE))
        return True

    def _enter_exclusion(self, exclusion: Exclusion) -> bool:
        states, known = unpack_flags(exclusion.states, len(self.allowed)), self.excluded.get(exclusion.part)
        if states is None:
            return False
        if known is None or (states & ~known.states).any():
            states, floor = (states | known.states, known.floor) if known else (states, IMPOSSIBLE)
            self.excluded[exclusion.part] = Excluded(states, max(floor, exclusion.floor))
            return True
        self.excluded[exclusion.part] = Excluded(known.states, max(known.floor, exclusion.floor))
        return False
