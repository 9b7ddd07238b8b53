"""What passes between engines and a consumer: plain data, in the model's own variables and scale."""

import math
from typing import Literal

import numpy as np
from pydantic import Field, FiniteFloat

from overmind.models.graph import Flags, Ints
from overmind.models.query import MAX_CASES, MAX_TOP
from overmind.models.record import Record

MAX_SOLUTIONS = 32


class Solution(Record):
    """A state for every variable. It carries no score: whoever receives it works that out."""

    states: bytes
    lineage: int = Field(0, ge=0, lt=2**63)
    """Names the independent start that led here; zero for descendants of the incumbent."""


class Ranking(Record):
    """The best distinct explanations that an engine knows. It sends them all, so the bounds below stand alone."""

    solutions: tuple[bytes, ...] = Field((), max_length=MAX_TOP)
    values: tuple[FiniteFloat, ...] = Field((), max_length=MAX_TOP)
    """Believed only where the sum behind them is too costly to work out again."""
    rest: float = Field(math.inf, ge=-math.inf)
    """No explanation outside the list scores above this."""


class Tally(Record):
    """One sampler's running totals, or an exact result. Totals of more samples replace the source's earlier ones."""

    source: str = Field(max_length=200)
    method: str = Field(max_length=200)
    """Totals of one method are pooled by adding them."""
    samples: int = Field(0, ge=0, lt=2**63)
    """Zero for an exact result."""
    log10_scale: float = Field(ge=-math.inf, lt=math.inf)
    weights: bytes
    """The sum of the samples' weights over the scale, in all and by asked state; then the same for their squares."""


class Clash(Record):
    """Findings that cannot all hold, as a bit per variable."""

    variables: bytes
    minimal: bool


class Solved(Record):
    """The optima of some cases of a batch, each two bytes a variable. One that was not quick has none."""

    cases: tuple[int, ...] = Field(max_length=MAX_CASES)
    solutions: bytes
    last: bool


class Findings(Record):
    """Facts about one job. Each holds on its own, so they merge in any order and any number of times."""

    solutions: tuple[Solution, ...] = Field((), max_length=MAX_SOLUTIONS)
    bound: float = Field(math.inf, ge=-math.inf)
    """No explanation scores above this. Minus infinity proves the evidence impossible."""
    excluded: bytes = b""
    """A bit per state, set if no optimum of the simplified problem uses it."""
    ranking: Ranking | None = None
    tallies: tuple[Tally, ...] = Field((), max_length=1024)
    clash: Clash | None = None
    solved: Solved | None = None


class Task(Record):
    """One instance of an engine within a job. Starting the same task again resumes it, if it is still parked."""

    engine: str = Field(max_length=200)
    """A label: the engine's name, and then perhaps `:parameter=value` or `#2`."""
    number: int = Field(0, ge=0)
    seed: int = Field(0, ge=0, lt=2**63)
    memory: int = Field(ge=0, lt=2**63)
    """Bytes that the instance may hold."""
    parameters: dict[str, FiniteFloat] = Field(default_factory=dict, max_length=64)

    @property
    def engine_name(self) -> str:
        return self.engine.partition(":")[0].partition("#")[0]


class Report(Record):
    """What one slice of a task found and cost."""

    findings: Findings = Findings()
    seconds: float = Field(ge=0, le=1e9)
    due_seconds: float = Field(0.0, ge=0, le=1e30)
    """How much longer the engine must run before its next result, if it knows."""
    memory: int = Field(0, ge=0, lt=2**63)
    state: Literal["running", "waiting", "finished", "crashed"] = "running"
    """A waiting engine can do nothing until others find something. A finished one has nothing more to offer."""
    error: str = Field("", max_length=1000)


def pack_solution(solution: Ints) -> bytes:
    return solution.astype("<u2").tobytes()


def unpack_solution(packed: bytes, sizes: Ints) -> Ints | None:
    """A state per variable, or None if the bytes do not fit a model of these sizes."""
    if len(packed) != 2 * len(sizes):
        return None
    solution = np.frombuffer(packed, "<u2").astype(np.int64)
    return solution if (solution < sizes).all() else None


def pack_flags(flags: Flags) -> bytes:
    return np.packbits(flags).tobytes()


def unpack_flags(packed: bytes, count: int) -> Flags | None:
    """`count` flags, or None if the bytes hold another number."""
    if len(packed) != (count + 7) // 8:
        return None
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=count).astype(np.bool_)
