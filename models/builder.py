"""Building a Bayesian network from named parts, with the checks that every reader needs."""

import math
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import ArrayLike

from overmind.models.errors import InputError
from overmind.models.graph import MAX_ARITY, MAX_ENTRIES, Floats, build_graph
from overmind.models.network import Network

ROW_TOLERANCE = 0.01
"""Files round their rows. One this near to summing to 1 is used as written."""


class NetworkBuilder:
    """Declare variables, give each its table, then `build`."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.states: dict[str, tuple[str, ...]] = {}
        self._tables: dict[str, tuple[tuple[str, ...], Floats]] = {}
        self._entries = 0

    def variable(self, name: str, states: Sequence[str]) -> "NetworkBuilder":
        if name in self.states:
            raise InputError(f"Two variables are named {name!r}.")
        if not states:
            raise InputError(f"Variable {name!r} has no states.")
        self.states[name] = tuple(states)
        return self

    def shape(self, child: str, parents: Sequence[str]) -> tuple[int, ...]:
        """Of the child's table: its parents, then itself. Refuses a table past the limits before it is made."""
        for name in (*parents, child):
            if name not in self.states:
                raise InputError(f"The table of {child!r} names {name!r}, which is not a declared variable.")
        if len({*parents, child}) <= len(parents):
            raise InputError(f"The table of {child!r} names a variable twice.")
        shape = tuple(len(self.states[name]) for name in (*parents, child))
        if len(shape) >= MAX_ARITY or self._entries + math.prod(shape) > MAX_ENTRIES:
            raise InputError(f"The table of {child!r} takes the model past the limit of {MAX_ENTRIES:,} entries.")
        return shape

    def table(self, child: str, probabilities: ArrayLike, parents: Sequence[str] = ()) -> "NetworkBuilder":
        """One row of the child's probabilities for each combination of parents, the last parent fastest."""
        shape = self.shape(child, parents)
        if child in self._tables:
            raise InputError(f"Variable {child!r} has two tables.")
        try:
            values = np.array(probabilities, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"The table of {child!r} is not a regular array of numbers.") from None
        if values.size != math.prod(shape):
            raise InputError(f"The table of {child!r} has {values.size} entries, but needs {math.prod(shape)}.")
        if values.ndim > 1 and values.shape not in (shape, (values.size // shape[-1], shape[-1])):
            raise InputError(f"The table of {child!r} has the shape {values.shape}, but needs {shape}.")
        rows = values.reshape(-1, shape[-1])
        with np.errstate(all="ignore"):
            sound = (rows >= 0).all(axis=1) & (np.abs(rows.sum(axis=1) - 1) <= ROW_TOLERANCE + 1e-9)
            if not sound.all():
                row = int(np.argmin(sound))
                fault = "has a negative entry" if (rows[row] < 0).any() else f"sums to {rows[row].sum():.6g}, not 1"
                raise InputError(f"In the table of {child!r}, {self.row_name(parents, row)} {fault}.")
        self._tables[child] = tuple(parents), rows
        self._entries += rows.size
        return self

    def row_name(self, parents: Sequence[str], row: int) -> str:
        states = np.unravel_index(row, [len(self.states[parent]) for parent in parents]) if parents else ()
        labels = [f"{parent}={self.states[parent][state]}" for parent, state in zip(parents, states, strict=True)]
        return f"the row for {', '.join(labels)}" if labels else "the row"

    def build(self) -> Network:
        if not self.states:
            raise InputError("The model has no variables.")
        for name in self.states:
            if name not in self._tables:
                raise InputError(f"Variable {name!r} has no table.")
        try:
            TopologicalSorter({child: parents for child, (parents, _) in self._tables.items()}).prepare()
        except CycleError as error:
            raise InputError(f"The network has a cycle: {' -> '.join(error.args[1][:20])}.") from None
        number = {name: place for place, name in enumerate(self.states)}
        graph = build_graph(
            [len(states) for states in self.states.values()],
            [[number[name] for name in (*self._tables[child][0], child)] for child in self.states],
            [self._tables[child][1] for child in self.states],
        )
        return Network(list(self.states), list(self.states.values()), graph, name=self.name)
