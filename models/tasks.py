"""What a consumer asks of an engine, and what it hears back."""

from typing import Literal

from pydantic import Field, FiniteFloat

from overmind.models.parts import WHOLE, Part
from overmind.models.record import Record
from overmind.models.updates import Name, Split, Updates, latest_updates


class Task(Record):
    """One instance of an engine within a job. Starting the same task again resumes it, if it is still parked."""

    engine: Name
    """A label: the engine's name, and then perhaps `:parameter=value` or `#2`."""
    number: int = Field(0, ge=0)
    """Tells the instances of one engine apart."""
    part: Part = WHOLE
    """It changes only to the piece that the instance has reported as `kept`."""
    divide: bool = False
    """Slots are idle, so the instance should propose a split of its part if that would help."""
    briefing: bytes = b""
    """Packed updates: what is known of the part, for an instance that starts on it."""
    seed: int = Field(0, ge=0, lt=2**63)
    memory: int = Field(ge=0, lt=2**63)
    """Bytes that the instance may hold."""
    parameters: dict[str, FiniteFloat] = Field(default_factory=dict, max_length=64)

    @property
    def instance(self) -> tuple[str, int]:
        return self.engine, self.number

    @property
    def engine_name(self) -> str:
        return self.engine.partition(":")[0].partition("#")[0]


class Report(Record):
    """What one slice of a task found and cost."""

    updates: Updates = ()
    seconds: float = Field(ge=0, le=1e9)
    due_seconds: float = Field(0.0, ge=0, le=1e30)
    """How much longer the engine must run before its next result, if it knows."""
    memory: int = Field(0, ge=0, lt=2**63)
    state: Literal["running", "waiting", "finished", "crashed"] = "running"
    """A waiting instance can do nothing until others find something. A finished one has nothing more to offer."""
    kept: Part = WHOLE
    """If its splits stand, the instance can go on with this piece of its part and lose nothing."""
    error: str = Field("", max_length=1000)

    @property
    def is_urgent(self) -> bool:
        """Whether a slot may be idle until the consumer has answered it."""
        return self.state != "running" or any(isinstance(update, Split) for update in self.updates)

    def followed_by(self, later: "Report") -> "Report":
        """One report of two slices of a task."""
        updates = latest_updates((*self.updates, *later.updates))
        return later.model_copy(update={"updates": updates, "seconds": self.seconds + later.seconds})
