"""What a user gets back. No field holds an infinity: JSON has none, so `None` stands in."""

from typing import Literal

from overmind.models.record import Record

Status = Literal["optimal", "feasible", "impossible", "unknown"]
Ending = Literal["proof", "deadline", "gap", "time_cost", "cancelled", "exhausted"]

HISTORY_LENGTH = 1000


class Improvement(Record):
    """One rise of the best answer."""

    seconds: float
    log10_probability: float
    engine: str
    host: str


class Tightening(Record):
    """One fall of the bound."""

    seconds: float
    log10_upper_bound: float
    engine: str


class Decision(Record):
    """One change of engines by the control law."""

    seconds: float
    changes: dict[str, str | None]
    """Slot to the engine that it runs from now on, if any."""
    factors: dict[str, float]
    """Of the chosen combination, each from 0 to 1, where 1 is the best of all candidates."""
    utility: float
    runner_up: tuple[str, ...] = ()
    runner_up_utility: float | None = None


class History(Record):
    """How a job went. A list that outgrows `HISTORY_LENGTH` is thinned."""

    trace: tuple[Improvement, ...] = ()
    bounds: tuple[Tightening, ...] = ()
    decisions: tuple[Decision, ...] = ()


class Progress(History):
    """A job at one moment. In a stream, the lists hold only what is new."""

    seconds: float = 0.0
    log10_probability: float | None = None
    log10_upper_bound: float | None = None
    engines: tuple[str, ...] = ()


class Result(History):
    """The most probable explanation found, and a proven bound on any other."""

    status: Status
    log10_probability: float | None
    log10_upper_bound: float | None
    assignment: dict[str, str] | None
    seconds: float
    ended_by: Ending
    engine_seconds: dict[str, float]
    control_seconds: float = 0.0
