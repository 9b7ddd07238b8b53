"""A network as plain data for msgpack: how it travels, and how the journal stores it."""

from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from overmind.models.errors import InputError
from overmind.models.graph import FactorGraph
from overmind.models.network import Network
from overmind.models.record import Record

_TYPES = ("<i8", "<i8", "<i8", "<i8", "<f8")


class _Packed(Record):
    version: Literal[1]
    name: str
    directed: bool
    variables: list[str]
    states: list[list[str]]
    arrays: tuple[bytes, bytes, bytes, bytes, bytes]


def pack_network(network: Network) -> dict[str, Any]:
    return {
        "version": 1,
        "name": network.name,
        "directed": network.directed,
        "variables": network.variables,
        "states": network.states,
        "arrays": [np.asarray(array, dtype).tobytes() for array, dtype in zip(network.graph, _TYPES, strict=True)],
    }


def unpack_network(data: object) -> Network:
    try:
        packed = _Packed.model_validate(data)
        arrays: list[Any] = [np.frombuffer(raw, dtype) for raw, dtype in zip(packed.arrays, _TYPES, strict=True)]
    except (ValidationError, ValueError) as error:
        raise InputError("The model cannot be used: it is not a packed network of version 1.") from error
    return Network(packed.variables, packed.states, FactorGraph(*arrays), name=packed.name, directed=packed.directed)
