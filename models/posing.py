"""A query put to a model: the question in the kernels' terms, and the same as plain data for producers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from overmind.models.errors import InputError
from overmind.models.findings import pack_flags, unpack_flags
from overmind.models.form import MAXIMISED, NAMED, SUMMED, Form, Reading
from overmind.models.graph import FactorGraph, Flags, Floats, Ints, only_factors, with_unary_tables
from overmind.models.knowledge.encoding import LIKELIHOOD_RANGE
from overmind.models.model import Model, Observations
from overmind.models.query import MAX_CASES, MAX_TOP, Query
from overmind.models.record import Record

Kind = Literal["best", "ranking", "posterior", "cases"]
"""A ranking is any query for explanations that sums over something or wants more than one."""

MAXIMISE_FIRST, SUM, MAXIMISE = range(3)
"""The stages of an exact elimination, in their order."""

_EXACT_ROW = 1e-6  # a row this near to summing to 1 was rounded from one that does, to single precision


class Goal(Record):
    kind: Kind
    reading: Reading
    allowed: bytes
    weights: bytes = b""
    asked: bytes = b""
    top: int = Field(1, ge=1, le=MAX_TOP)
    cases: int = Field(1, ge=1, le=MAX_CASES)


@dataclass(frozen=True, eq=False)
class Posed:
    form: Form
    allowed: Flags
    """By state: what the evidence leaves. A batch has such a row for each case, end to end."""
    kind: Kind = "best"
    reading: Reading = "worlds"
    weights: Floats | None = None
    chosen: Flags | None = None
    """The variables of `--over` or `--target`."""
    top: int = 1

    @classmethod
    def plain(cls, graph: FactorGraph, allowed: Flags | None = None) -> "Posed":
        return cls(Form.plain(graph), np.ones(graph.sizes.sum(), np.bool_) if allowed is None else allowed)

    @cached_property
    def graph(self) -> FactorGraph:
        """The form's graph without the tables of barren variables, and with one more for each likelihood."""
        graph, start = self.form.graph, self.form.state_start
        if self._barren is not None and self.reading != "inferences":
            graph = only_factors(graph, ~self._barren[graph.scope[graph.scope_start[1:] - 1]])
        if self.weights is None:
            return graph
        weighted = np.logical_or.reduceat(self.weights != 0, start[:-1])
        return with_unary_tables(graph, np.flatnonzero(weighted), self.weights[weighted.repeat(graph.sizes)])

    @cached_property
    def live(self) -> Flags:
        """The allowed states that engines search: a barren variable is held at its last."""
        if self._barren is None:
            return self.allowed
        live = self.allowed & ~self._barren.repeat(self.form.graph.sizes)
        live[self.form.state_start[1:] - 1] |= self._barren
        return live

    @cached_property
    def observed(self) -> Flags:
        """By variable: whether it has a finding."""
        told = ~self.allowed if self.weights is None else ~self.allowed | (self.weights != 0)
        return np.logical_or.reduceat(told, self.form.state_start[:-1])

    @cached_property
    def _barren(self) -> Flags | None:
        """Variables that cannot affect the answer: their tables sum to 1, or no inference needs them."""
        form = self.form
        if self.reading == "inferences" and self.kind == "best":
            barren = ~form.ancestors(self.observed) & (form.roles == NAMED)
        elif self.chosen is not None and form.parents is not None:
            barren = ~form.ancestors(self.observed | self.chosen | (form.row_errors > _EXACT_ROW))
        else:
            return None
        return barren if barren.any() else None

    def evidence_alone(self) -> "Posed":
        """The question that asks only for P(evidence)."""
        return Posed(self.form, self.allowed, "posterior", self.reading, self.weights, np.zeros_like(self.observed))

    @cached_property
    def asked(self) -> Flags:
        """The variables that an answer is about."""
        return self.form.roles == NAMED if self.chosen is None else self.chosen

    @cached_property
    def stages(self) -> Ints:
        roles = self.form.roles
        if self.kind != "posterior" and self.chosen is None:
            return np.where(roles == SUMMED, SUM, MAXIMISE)
        stages = np.where(roles == MAXIMISED, MAXIMISE_FIRST, SUM)
        return stages if self.kind == "posterior" else np.where(self.asked, MAXIMISE, stages)

    @cached_property
    def sums(self) -> bool:
        return bool((self.stages == SUM).any())

    @property
    def cases(self) -> Flags:
        return self.allowed.reshape(-1, self.form.state_start[-1])

    @cached_property
    def goal(self) -> Goal:
        return Goal(
            kind=self.kind,
            reading=self.reading,
            allowed=pack_flags(self.allowed),
            weights=b"" if self.weights is None else self.weights.astype("<f8").tobytes(),
            asked=b"" if self.chosen is None else pack_flags(self.chosen),
            top=self.top,
            cases=len(self.cases),
        )


def reading_of(query: Query) -> Reading:
    return "inferences" if query.partial else "sums" if query.over or query.kind == "posterior" else "worlds"


def kind_of(query: Query, form: Form) -> Kind:
    return "ranking" if query.kind == "best" and (query.top > 1 or query.over or form.sums_hidden) else query.kind


def pose(model: Model, query: Query) -> Posed:
    reading = reading_of(query)
    form = model.form(reading)
    if query.kind == "cases":
        cases = [model.observe(case) for case in query.cases]
        if any(case.weights is not None for case in cases):
            raise InputError("Cases with likelihoods must be solved one by one.")
        return Posed(form, np.concatenate([_allowed(model, form, case) for case in cases]), "cases", reading)
    observations = model.observe(query.evidence)
    weights = observations.weights
    if weights is not None:
        if form.floor > -np.inf and np.abs(weights).sum() > LIKELIHOOD_RANGE / 2:
            raise InputError(
                f"In a knowledge base, likelihoods may span {LIKELIHOOD_RANGE / 2:g} powers of ten in all."
            )
        weights = _spread(model, form, weights, 0.0)
    chosen = None
    if query.over or query.targets:
        chosen = np.zeros(len(form.roles), np.bool_)
        chosen[[model.variable_index(name) for name in query.over or query.targets]] = True
    return Posed(form, _allowed(model, form, observations), kind_of(query, form), reading, weights, chosen, query.top)


def in_reading(model: Model, posed: Posed, reading: Reading) -> Posed:
    """The same evidence, for another of the readings that give every variable a state."""
    form, states = model.form(reading), model.state_start[-1]
    weights = None if posed.weights is None else _spread(model, form, posed.weights[:states], 0.0)
    return Posed(form, _spread(model, form, posed.allowed[:states], True), reading=reading, weights=weights)


def unpack_goal(model: Model, goal: Goal) -> Posed:
    form, misfit = model.form(goal.reading), InputError("The question does not fit the model.")
    states = int(form.state_start[-1])
    allowed, chosen = unpack_flags(goal.allowed, goal.cases * states), unpack_flags(goal.asked, len(form.roles))
    if allowed is None or len(goal.weights) not in (0, 8 * states) or (goal.cases > 1 and goal.kind != "cases"):
        raise misfit
    weights = np.frombuffer(goal.weights, "<f8").astype(np.float64) if goal.weights else None
    if weights is not None and not np.isfinite(weights).all():
        raise misfit
    if not np.logical_or.reduceat(allowed.reshape(-1, states), form.state_start[:-1], axis=1).all():
        raise misfit
    return Posed(form, allowed, goal.kind, goal.reading, weights, chosen, goal.top)


def _allowed(model: Model, form: Form, observations: Observations) -> Flags:
    allowed = _spread(model, form, observations.allowed, True)
    if form.support is not None and form.support.partial:
        allowed[form.state_start[observations.variables + 1] - 1] = False
    return allowed


def _spread(model: Model, form: Form, by_state: np.ndarray, others: float) -> np.ndarray:
    """From the model's states to the form's, which may have more."""
    if len(by_state) == form.state_start[-1]:
        return by_state
    spread = np.full(form.state_start[-1], others, by_state.dtype)
    shifts = form.state_start[: len(model.sizes)] - model.state_start[:-1]
    spread[np.arange(len(by_state)) + shifts.repeat(model.sizes)] = by_state
    return spread
