"""Anytime curves, and how they compare."""

import math
from collections.abc import Iterable

from overmind.engines.registry import installed_engines
from overmind.models.record import Record
from overmind.models.result import Result

TIE = 1e-3
"""Scores this close, in log10, are level."""

NOISE_SECONDS = 0.01


class Curve(Record):
    points: tuple[tuple[float, float], ...] = ()
    """Seconds, and the log10 probability found then."""
    proved_at: float | None = None

    @classmethod
    def of(cls, result: Result) -> "Curve":
        points = tuple((step.seconds, step.log10_probability) for step in result.trace)
        return cls(points=points, proved_at=result.seconds if result.status == "optimal" else None)

    @classmethod
    def best_of(cls, curves: Iterable["Curve"]) -> "Curve":
        curves, points = list(curves), list[tuple[float, float]]()
        for point in sorted(point for curve in curves for point in curve.points):
            if not points or point[1] > points[-1][1]:
                points.append(point)
        proofs = [curve.proved_at for curve in curves if curve.proved_at is not None]
        return cls(points=tuple(points), proved_at=min(proofs, default=None))

    def value_at(self, seconds: float = math.inf) -> float:
        return max((value for when, value in self.points if when <= seconds), default=-math.inf)

    def time_to(self, target: float, never: float) -> float:
        return min((when for when, value in self.points if value >= target - TIE), default=never)


def times_sooner(ours: float, theirs: float) -> float:
    return max(theirs, NOISE_SECONDS) / max(ours, NOISE_SECONDS)


def default_engines() -> list[str]:
    return [name for name, engine in installed_engines().items() if engine.by_default and engine.kind == "best"]
