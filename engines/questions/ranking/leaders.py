"""The best distinct explanations known, and the update that lists them."""

import math
from bisect import bisect_left, insort
from typing import NamedTuple

from pydantic import Field, FiniteFloat

from overmind.engines.tables import IMPOSSIBLE, TOLERANCE
from overmind.models.compiled import CompiledQuery
from overmind.models.graph import Ints
from overmind.models.parts import WHOLE, Part, contains
from overmind.models.query import MAX_TOP
from overmind.models.updates import Name, Score, Update, pack_solution


class Ranking(Update):
    """The best distinct explanations that an engine knows. It lists them all, so that `rest` stands alone."""

    subject = ("part", "source")

    solutions: tuple[bytes, ...] = Field((), max_length=MAX_TOP)
    values: tuple[FiniteFloat, ...] = Field((), max_length=MAX_TOP)
    """They are believed only where the sum behind them is too costly to work out again."""
    partial_sums: tuple[int, ...] = Field((), max_length=MAX_TOP)
    """The places of the values that sum only some of an explanation's terms."""
    rest: Score = math.inf
    """No explanation in the part and outside the list scores above this."""
    part: Part = WHOLE
    source: Name = ""


class Threshold(Update):
    """What an explanation must beat to enter the job's list, so that no part searches below it."""

    value: Score


class Leader(NamedTuple):
    value: float
    solution: Ints
    exact: bool
    """If not, the value is only a lower bound."""


class Leaders:
    """Solutions that agree on the asked variables are one explanation, which keeps its greatest value."""

    def __init__(self, query: CompiledQuery) -> None:
        self._asked, self._top, self._floor = query.asked, query.top, query.encoding.floor
        self._ranks: list[tuple[float, bytes]] = []  # minus the value, then the key: ties fall alike everywhere
        self._entries: dict[bytes, Leader] = {}
        self._dropped = IMPOSSIBLE
        self.threshold = IMPOSSIBLE
        """Explanations that are listed elsewhere leave no room at or below this."""

    @property
    def listed(self) -> list[Leader]:
        return [self._entries[key] for _, key in self._ranks]

    @property
    def first(self) -> Leader | None:
        return self._entries[self._ranks[0][1]] if self._ranks else None

    @property
    def best(self) -> float:
        return -self._ranks[0][0] if self._ranks else IMPOSSIBLE

    @property
    def last(self) -> float:
        """What a newcomer must beat."""
        return max(self.threshold, -self._ranks[-1][0] if len(self._ranks) == self._top else IMPOSSIBLE)

    def key_of(self, solution: Ints) -> bytes:
        return pack_solution(solution[self._asked])

    def find(self, key: bytes) -> Leader | None:
        return self._entries.get(key)

    def above(self, value: float) -> list[tuple[bytes, Leader]]:
        return [(key, self._entries[key]) for _, key in self._ranks[: bisect_left(self._ranks, (-value, b""))]]

    def enter(self, solution: Ints, value: float, *, exact: bool = True) -> None:
        key = self.key_of(solution)
        known = self._entries.get(key)
        if value == IMPOSSIBLE or (known is not None and (exact, value) <= (known.exact, known.value)):
            return
        if known is not None:
            del self._ranks[bisect_left(self._ranks, (-known.value, key))]
        self._entries[key] = Leader(value, solution, exact)
        insort(self._ranks, (-value, key))
        if len(self._ranks) > self._top:
            self._dropped = max(self._dropped, self._entries.pop(self._ranks.pop()[1]).value)

    def settled_by(self, unlisted: float) -> bool:
        """Whether the list is right if nothing else scores above `unlisted`. Only the best world may be incomplete."""
        return unlisted <= max(self.last, min(self._floor, self.best)) + 2 * TOLERANCE

    def ranking(self, unexamined: float, part: Part = WHOLE, source: str = "") -> Ranking:
        listed = [leader for leader in self.listed if contains(part, leader.solution)]
        return Ranking(
            solutions=tuple(pack_solution(leader.solution) for leader in listed),
            values=tuple(leader.value for leader in listed),
            partial_sums=tuple(place for place, leader in enumerate(listed) if not leader.exact),
            rest=max(unexamined, self._dropped),
            part=part,
            source=source,
        )
