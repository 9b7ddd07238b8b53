"""The forecast of a prover's time to a proof, from how its own bound has fallen.

A search lowers its bound by about the same amount each time that its work doubles. So the fall over its last few
doublings says how many more it needs.
"""

import math
from bisect import bisect_right

from overmind.agents.control.settings import SETTINGS

_MOST_GROWTH = 60.0  # as a natural logarithm


class Outlook:
    """Its seconds are the engine's own, not the job's."""

    def __init__(self) -> None:
        self._seconds: list[float] = []
        self._bounds: list[float] = []

    @property
    def bound(self) -> float:
        return self._bounds[-1] if self._bounds else math.inf

    def enter(self, seconds: float, bound: float) -> None:
        if bound < self.bound:
            self._seconds.append(seconds)
            self._bounds.append(bound)

    def seconds_to(self, goal: float, spent: float) -> float | None:
        """How much longer it needs until its bound has fallen to the goal, or None if it is too early to tell."""
        if not self._bounds or spent < SETTINGS.least_span * self._seconds[0] or goal == -math.inf:
            return None
        longer, shorter = (self._pace(spent, span) for span in (SETTINGS.span, math.sqrt(SETTINGS.span)))
        # A lone leap, as from one kind of bound to the next, counts for less than a steady fall.
        pace = math.sqrt(longer * min(longer, max(shorter, longer / SETTINGS.span)))
        growth = (self._bounds[-1] - goal) / pace if pace > 0 else math.inf
        return spent * max(1.0, math.expm1(min(_MOST_GROWTH, growth)))

    def _pace(self, spent: float, span: float) -> float:
        """The recent fall of the bound, against the logarithm of the time."""
        since = max(self._seconds[0], spent / span)
        return (self._bounds[bisect_right(self._seconds, since) - 1] - self._bounds[-1]) / math.log(spent / since)
