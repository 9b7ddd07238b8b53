"""A model with names: what users load, and what turns their evidence into kernels' terms."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property

import numpy as np

from overmind.models.errors import InputError
from overmind.models.graph import FactorGraph, Flags, Ints, checked_graph, starts_of

_NAMES_OFFERED = 12


class Network:
    """A Bayesian or Markov network over named, discrete variables. It never changes once built.

    When `directed`, each factor is the conditional table of the last variable in its scope.
    """

    def __init__(
        self,
        variables: Sequence[str],
        states: Sequence[Sequence[str]],
        graph: FactorGraph,
        *,
        name: str = "",
        directed: bool = True,
    ) -> None:
        self.name = name
        self.directed = directed
        self.variables = tuple(variables)
        self.states = tuple(map(tuple, states))
        self.graph = checked_graph(graph)
        self.state_start = starts_of(self.graph.sizes)
        self._position = {variable: position for position, variable in enumerate(self.variables)}
        if len(self.variables) != len(self.states) or list(map(len, self.states)) != self.graph.sizes.tolist():
            raise InputError("The model cannot be used: its names do not match its tables.")
        if len(self._position) < len(self.variables):
            raise InputError(f"Two variables are named {_repeated(self.variables)!r}.")
        for variable, own_states in zip(self.variables, self.states, strict=True):
            if len(set(own_states)) < len(own_states):
                raise InputError(f"Variable {variable!r} has two states named {_repeated(own_states)!r}.")

    def __repr__(self) -> str:
        return f"<Network {self.name!r}: {len(self.variables)} variables, {len(self.graph.values)} entries>"

    @cached_property
    def digest(self) -> str:
        """A hash of the names and tables, by which hosts fetch and cache the model."""
        lengths = [len(array) for array in self.graph]
        content = hashlib.sha256(json.dumps([self.variables, self.states, self.directed, lengths]).encode())
        for array in self.graph:
            content.update(array.astype(array.dtype.newbyteorder("<"), copy=False).data)
        return content.hexdigest()

    @cached_property
    def memory(self) -> int:
        """Roughly its bytes, names included."""
        return sum(array.nbytes for array in self.graph) + 64 * int(self.state_start[-1]) + 256 * len(self.variables)

    def leaves_every_variable_a_state(self, allowed: Flags) -> bool:
        return bool(np.logical_or.reduceat(allowed, self.state_start[:-1]).all())

    def allowed_states(self, evidence: Mapping[str, str]) -> Flags:
        """One flag per state of every variable, laid out by `state_start`: does the evidence allow it?"""
        observed: dict[int, int] = {}
        for name, state_name in evidence.items():
            variable = self._position.get(name)
            if variable is None:
                variable = _loose_match(name, self.variables, "The model has no variable")
            states = self.states[variable]
            if state_name in states:
                state = states.index(state_name)
            else:
                state = _loose_match(state_name, states, f"Variable {self.variables[variable]!r} has no state")
            if observed.setdefault(variable, state) != state:
                raise InputError(
                    f"The evidence gives {self.variables[variable]!r} two states: "
                    f"{states[observed[variable]]!r} and {states[state]!r}."
                )
        variables = np.fromiter(observed, np.int64, len(observed))
        unobserved = np.ones(len(self.variables), np.bool_)
        unobserved[variables] = False
        allowed = unobserved.repeat(self.graph.sizes)
        allowed[self.state_start[variables] + np.fromiter(observed.values(), np.int64, len(observed))] = True
        return allowed

    def named(self, solution: Ints) -> dict[str, str]:
        """A state index per variable, as an assignment by name."""
        return dict(zip(self.variables, map(tuple.__getitem__, self.states, solution.tolist()), strict=True))


def _repeated(names: Sequence[str]) -> str:
    return Counter(names).most_common(1)[0][0]


def _loose_match(wanted: str, names: Sequence[str], complaint: str) -> int:
    """The one name that equals `wanted` but for letter case and outer spaces."""
    folded = wanted.strip().casefold()
    matches = [position for position, name in enumerate(names) if name.strip().casefold() == folded]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InputError(f"{complaint} {wanted!r}: it could mean {_listed([names[m] for m in matches])}.")
    if len(names) > _NAMES_OFFERED and (near := get_close_matches(wanted[:100], names[:10_000])):
        raise InputError(f"{complaint} {wanted!r}. The nearest names are {_listed(near)}.")
    raise InputError(f"{complaint} {wanted!r}. It has {_listed(names)}.")


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _NAMES_OFFERED
    return ", ".join(map(repr, names[:_NAMES_OFFERED])) + (f" and {rest} more" if rest > 0 else "")
