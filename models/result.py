"""What a user gets back. No field holds an infinity: JSON has none, so `None` stands in."""

from typing import Literal

from overmind.models.record import Record

Status = Literal["optimal", "feasible", "impossible", "unknown"]
Ending = Literal["proof", "deadline", "gap", "time_cost", "cancelled", "exhausted"]


class Improvement(Record):
    """One rise of the best answer."""

    seconds: float
    log10_probability: float
    engine: str
    host: str


class Decision(Record):
    """One change of engines by the control law, with the scaled factors of the combination it chose."""

    seconds: float
    engines: tuple[str, ...]
    factors: dict[str, float]
    utility: float


class Progress(Record):
    """A running job at one moment."""

    seconds: float
    log10_probability: float | None
    log10_upper_bound: float | None
    engines: tuple[str, ...]


class Result(Record):
    """The most probable explanation found, and a proven bound on any other."""

    status: Status
    log10_probability: float | None
    log10_upper_bound: float | None
    assignment: dict[str, str] | None
    seconds: float
    ended_by: Ending
    trace: tuple[Improvement, ...] = ()
    decisions: tuple[Decision, ...] = ()
    engine_seconds: dict[str, float]
    control_seconds: float = 0.0
