"""What a benchmark, trial or experiment gives back."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Outcome:
    rows: list[dict[str, Any]] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    """Wrong or lost answers. Missing a figure is not a fault."""
