"""What passes between engines and a consumer: facts about one job, in the model's own variables and scale.

Each fact holds on its own, so facts merge in any order and any number of times. This module has those that
every question shares. A question's package adds its own by subclassing `Update`.
"""

import math
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar

import msgpack
import numpy as np
from pydantic import Field, FiniteFloat, NonNegativeInt, PlainSerializer, PlainValidator
from pydantic.alias_generators import to_snake

from overmind.models.graph import Flags, Floats, Ints
from overmind.models.parts import WHOLE, Part
from overmind.models.record import Record

MAX_UPDATES = 2**16  # in one message

Name = Annotated[str, Field(max_length=200)]
Score = Annotated[float, Field(ge=-math.inf)]
"""A log10 value, which may be infinite but is never NaN."""


class Update(Record):
    """The subclasses form a tagged union. On the wire, the tag is the class name in snake case."""

    types: ClassVar[dict[str, type["Update"]]] = {}
    tag: ClassVar[str]
    subject: ClassVar[tuple[str, ...] | None] = None
    """Fields. Of one task's updates that agree on these, only the last need be sent. None if all must be."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.tag = to_snake(cls.__name__)
        Update.types[cls.tag] = cls


class Solution(Update):
    """A state for every variable. It carries no score: whoever receives it works that out."""

    subject = ("lineage",)

    states: bytes
    lineage: int = Field(0, ge=0, lt=2**63)
    """Names the independent start that led here; zero for descendants of the incumbent."""


class Bound(Update):
    """No solution in the part scores above the value. Minus infinity proves that the part has none."""

    subject = ("part", "source")

    value: Score
    part: Part = WHOLE
    source: Name = ""
    """The engine that answers for it."""


class Exclusion(Update):
    """No solution of the simplified part that scores above `floor` uses these states, given as a bit each."""

    states: bytes
    floor: Score
    part: Part = WHOLE


class EliminationOrder(Update):
    """The cheapest order known for the whole job's core, as four bytes for each of the model's variables in it."""

    variables: bytes
    cost: FiniteFloat


class Split(Update):
    """A proposal to divide a part by one variable: into each of the groups of states, and then all the others."""

    variable: NonNegativeInt
    groups: tuple[tuple[NonNegativeInt, ...], ...] = Field(min_length=1)
    part: Part = WHOLE
    dominated: tuple[NonNegativeInt, ...] = ()
    """States that go to no piece, since a solution that uses one is no better than another that does not."""
    source: Name = ""


def _parsed(value: object) -> Update:
    if isinstance(value, Update):
        return value
    if not isinstance(value, dict) or not isinstance(tag := value.get("type"), str) or tag not in Update.types:
        raise ValueError("an update's type is missing or unknown")
    return Update.types[tag].model_validate({key: field for key, field in value.items() if key != "type"})


def _dumped(update: Update) -> dict[str, Any]:
    return {"type": update.tag, **update.model_dump()}


Updates = Annotated[
    tuple[Annotated[Update, PlainValidator(_parsed), PlainSerializer(_dumped)], ...], Field(max_length=MAX_UPDATES)
]


def latest_updates(updates: Iterable[Update]) -> Updates:
    """One task's updates, less those that a later one replaces."""
    kept: dict[object, Update] = {}
    for place, update in enumerate(updates):
        key = place if update.subject is None else (update.tag, *(getattr(update, field) for field in update.subject))
        kept[key] = update
    return tuple(kept.values())


def pack_updates(updates: Iterable[Update]) -> bytes:
    packed: bytes = msgpack.packb([*map(_dumped, updates)])
    return packed


def unpack_updates(packed: bytes) -> Updates:
    return tuple(map(_parsed, msgpack.unpackb(packed))) if packed else ()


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


def pack_floats(values: Floats) -> bytes:
    return values.astype("<f8", copy=False).tobytes()


def unpack_floats(packed: bytes, count: int, least: float, most: float) -> Floats | None:
    """`count` numbers, or None if the bytes hold another count, or a number outside the range."""
    if len(packed) != 8 * count:
        return None
    values = np.frombuffer(packed, "<f8").astype(np.float64)
    return values if ((values >= least) & (values <= most)).all() else None
