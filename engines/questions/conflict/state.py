"""The search for a conflict, wrapped round the state of another question."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from overmind.engines.direct import QUICK_WORK
from overmind.engines.model_cache import ModelCache
from overmind.engines.question import Standing, State
from overmind.engines.questions.conflict.suspects import Conflict, Suspects
from overmind.engines.steps import Steps
from overmind.engines.tables import score
from overmind.models.compiled import CompiledQuery
from overmind.models.graph import Flags
from overmind.models.model import Model
from overmind.models.parts import WHOLE, Part
from overmind.models.result import AnyResult
from overmind.models.updates import Update, Updates, unpack_flags

_MOST_DIRECT_WORK = 100 * QUICK_WORK


class WithConflict(State):
    """If the inner question finds the evidence impossible, the job goes on until a minimal conflict is known."""

    def __init__(self, inner: State, model: Model, query: CompiledQuery, cache: ModelCache) -> None:
        self._inner, self._model, self._query, self._cache = inner, model, query, cache
        self._conflict: Conflict | None = None

    def direct_answer(self) -> Steps[None]:
        yield from self._inner.direct_answer()
        if not self._inner.standing().impossible:
            return
        suspects, encoding, work = Suspects(self._query), self._query.encoding, 0.0
        planner = self._cache.planner(self._model, self._query.semantics)
        while not suspects.minimal and work < _MOST_DIRECT_WORK:
            yield planner.most_work + 50_000
            if (optimum := planner.solve(encoding.graph, suspects.trial())) is None:
                break
            suspects.learn(score(encoding.graph, optimum.solution) > encoding.floor)
            work += optimum.work + 50_000
        self._conflict = suspects.conflict

    def merge(self, updates: Updates) -> Sequence[Update]:
        for update in updates:
            if isinstance(update, Conflict) and (flags := self._flags(update)) is not None:
                known = [self._conflict] if self._conflict else []
                if not (flags & ~self._query.observed).any():
                    self._conflict = min([update, *known], key=_rank)
        return self._inner.merge(updates)

    def combined(self, updates: Updates) -> Updates:
        return self._inner.combined(updates)

    def standing(self) -> Standing:
        standing = self._inner.standing()
        if standing.impossible and not (self._conflict and self._conflict.minimal):
            return standing._replace(demand={"conflict": [WHOLE]})
        return standing

    def shared(self) -> Sequence[Update]:
        return self._inner.shared()

    def known_of(self, part: Part) -> Sequence[Update]:
        return self._inner.known_of(part)

    def checkpoint(self) -> Sequence[Update]:
        return [*self._inner.checkpoint(), *([self._conflict] if self._conflict else [])]

    def result(self, account: dict[str, Any]) -> Steps[AnyResult]:
        result = yield from self._inner.result(account)
        if result.status != "impossible":
            return result
        conflict = self._conflict
        flags = self._flags(conflict) if conflict else self._query.observed
        assert flags is not None
        names = tuple(self._model.variables[variable] for variable in np.flatnonzero(flags))
        return result.model_copy(update={"clash": names, "clash_is_minimal": bool(conflict and conflict.minimal)})

    def _flags(self, conflict: Conflict) -> Flags | None:
        return unpack_flags(conflict.variables, len(self._query.encoding.roles))


def _rank(conflict: Conflict) -> tuple[bool, int, bytes]:
    """Lower is better. Ties fall the same way in any order."""
    return not conflict.minimal, int.from_bytes(conflict.variables).bit_count(), conflict.variables
