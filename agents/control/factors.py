"""Williams's seven factors (section 5.4.1), and how those of engines combine (section 5.4.2)."""

from collections.abc import Mapping
from typing import NamedTuple


class Factors(NamedTuple):
    """More is better in the first three, and less in the rest. Only ratios between candidates matter."""

    gain: float  # expected over the coming interval
    chance: float  # of any improvement in that interval
    frequency: float  # the share of past reports that helped
    time: float  # to the next result
    space: float
    resources: float
    restart: float


BENEFITS = 3

Combination = tuple[str, ...]
"""The engine of each slot, sorted. An engine stands once for each of its instances."""

_EXCHANGES = 2  # how often engines hear of each other within an interval


def combine(counts: Mapping[str, int], factors: Mapping[str, Factors]) -> Factors:
    """The factors of several instances that run together and share their solutions."""
    members = [(factors[engine], count) for engine, count in counts.items()]
    failure = 1.0
    for member, count in members:
        failure *= (1 - member.chance) ** count
    return Factors(
        gain=_shared_gain(members),
        chance=1 - failure,
        frequency=min(member.frequency for member, _ in members),
        time=max(member.time for member, _ in members),
        space=max(member.space for member, _ in members),
        resources=sum(member.resources * count for member, count in members),
        restart=max(member.restart for member, _ in members),
    )


def _shared_gain(members: list[tuple[Factors, int]]) -> float:
    """Figure 5.2: at each exchange, all engines go on from the best that any of them has reached.

    An engine improves in an exchange only by chance, so the best is taken in expectation: a step
    counts when no larger one occurs. That is why a second engine adds to the first, yet less than
    it would gain alone. Forecasts are level over one interval, so every exchange adds the same.
    """
    steps = []
    for member, count in members:
        chance = max(1e-9, 1 - (1 - member.chance) ** (1 / _EXCHANGES))
        steps.append((member.gain / _EXCHANGES / chance, (1 - chance) ** count))
    best, none_larger = 0.0, 1.0
    for step, absent in sorted(steps, reverse=True):
        best += none_larger * (1 - absent) * step
        none_larger *= absent
    return _EXCHANGES * best
