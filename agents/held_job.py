"""A job as its consumer holds it, while it is open and then until its outcome is in the journal."""

import math
from dataclasses import dataclass, field

from overmind.agents.job_controller import JobController
from overmind.agents.pacing import Fence
from overmind.broker import messages as m
from overmind.models.model import Model
from overmind.models.updates import Update


@dataclass(eq=False)
class HeldJob:
    order: m.Assign
    fence: Fence = field(default_factory=Fence)
    model: Model | None = None
    controller: JobController | None = None
    """It is set only while the job's engines run, when no other thread touches it."""
    opened: JobController | None = None
    checkpoint_at: float = 0.0
    save_at: float = 0.0  # until then its last state may still be travelling
    repeat_at: float = 0.0
    queued: bool = False  # as the overseer has confirmed
    wake_at: float = 0.0
    steer_at: float = 0.0
    steered_at: float = 0.0
    must_steer: bool = False
    tell_at: float = 0.0  # until then only a better answer is worth a message to every producer
    told_best: float | None = None
    unsent: list[Update] = field(default_factory=list)
    briefed: set[str] = field(default_factory=set)  # producers that have had all the news


@dataclass
class EndedJob:
    outcome: m.Done | m.Failed
    fence: Fence
    repeat_at: float = -math.inf
