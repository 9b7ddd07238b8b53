"""What a user asks. Each setting is declared here once, for the API, the command line and the wire."""

from typing import Literal

from pydantic import Field

from overmind.models.record import Record

MAX_SECONDS = 7 * 24 * 3600
MAX_CORES = 4096


class Weights(Record):
    """How much each of the control law's seven factors counts (Williams, equation 7.9)."""

    gain: float = Field(1.0, ge=0, le=1e6, description="expected closing of the gap")
    chance: float = Field(0.05, ge=0, le=1e6, description="probability of any improvement")
    frequency: float = Field(0.02, ge=0, le=1e6, description="share of past reports that helped")
    time: float = Field(0.01, ge=0, le=1e6, description="short time to the next result")
    space: float = Field(0.01, ge=0, le=1e6, description="little memory")
    resources: float = Field(0.0, ge=0, le=1e6, description="few cores")
    restart: float = Field(0.02, ge=0, le=1e6, description="few changes of engine")


class Query(Record):
    """One question to one model, and how hard to try."""

    kind: Literal["best"] = "best"
    evidence: dict[str, str] = Field(default_factory=dict, description="variable to observed state")
    time: float = Field(10.0, gt=0, le=MAX_SECONDS, description="deadline in seconds")
    cores: int | None = Field(None, ge=1, le=MAX_CORES, description="most engines that compute at once")
    seed: int = Field(0, ge=0, lt=2**63, description="seed of the randomised engines")
    engines: tuple[str, ...] = Field((), max_length=64, description="use only these engines")
    gap: float = Field(
        0.0,
        ge=0,
        allow_inf_nan=False,
        description="stop once the bound is this close to the answer, in log10",
    )
    time_cost: float = Field(
        0.0,
        ge=0,
        allow_inf_nan=False,
        description="stop once a second is expected to gain less than this, in log10",
    )
    memory: int | None = Field(None, ge=1, le=2**30, description="most memory for the job's engines, in MiB")
    priority: int = Field(0, ge=-5, le=5, description="each step up doubles the job's share of a busy service")
    weights: Weights = Field(default_factory=Weights, description="weights of the control law's factors")
