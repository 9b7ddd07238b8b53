"""What is known about one job, and the one rule by which findings merge.

The consumer holds the board of record and each producer a replica. The rule ignores order and
repeats: the best solution per lineage, the least bound, the union of exclusions.
"""

import math
from typing import NamedTuple

from overmind.engines.tables import IMPOSSIBLE, TOLERANCE, is_allowed, score
from overmind.models.findings import (
    Findings,
    Solution,
    pack_flags,
    pack_solution,
    unpack_flags,
    unpack_solution,
)
from overmind.models.graph import FactorGraph, Flags, Ints

POOL_SIZE = 12


class Elite(NamedTuple):
    score: float
    states: Ints
    packed: Solution

    @property
    def rank(self) -> tuple[float, bytes, int]:
        """Lower is better. Ties fall the same way on every board."""
        return -self.score, self.packed.states, self.packed.lineage


class Board:
    """Each attribute is replaced whole and never changed in place, so other threads may read at any time."""

    def __init__(self, graph: FactorGraph, allowed: Flags) -> None:
        self.graph = graph
        self.allowed = allowed
        self.pool: tuple[Elite, ...] = ()
        self.bound = math.inf
        self.excluded: Flags | None = None

    @property
    def best(self) -> float:
        pool = self.pool
        return pool[0].score if pool else IMPOSSIBLE

    @property
    def proved(self) -> bool:
        # The slack is for rounding: a bound and a score add the same terms in different orders.
        return self.bound <= self.best + 2 * TOLERANCE

    def admits(self, value: float, lineage: int) -> bool:
        """Would a solution with this score and lineage enter the pool?"""
        pool = self.pool
        rival = next((elite for elite in pool if elite.packed.lineage == lineage), None)
        if rival is None and len(pool) == POOL_SIZE:
            rival = pool[-1]
        return value > (rival.score + TOLERANCE / 10 if rival else IMPOSSIBLE)

    def merge(self, findings: Findings) -> Findings:
        """Take in findings from anywhere and return the part that was news. Solutions are scored afresh."""
        solutions = tuple(solution for solution in findings.solutions if self._enter(solution))
        # A bound below a solution in hand is false, and must not pass for a proof.
        tighter = self.best - 1e3 * TOLERANCE <= findings.bound < self.bound
        if tighter:
            self.bound = findings.bound
        excluded = b""
        flags = unpack_flags(findings.excluded, len(self.allowed))
        if flags is not None and (flags if self.excluded is None else flags & ~self.excluded).any():
            self.excluded = flags if self.excluded is None else flags | self.excluded
            excluded = pack_flags(self.excluded)
        return Findings(solutions=solutions, bound=self.bound if tighter else math.inf, excluded=excluded)

    def settle(self, optimum: Ints, value: float) -> None:
        """Take the result of an exact solve in this process."""
        self.bound = value
        if value > IMPOSSIBLE:
            self.pool = (Elite(value, optimum, Solution(states=pack_solution(optimum))),)

    def findings(self, most_solutions: int = POOL_SIZE) -> Findings:
        """Everything on the board, for a newcomer or for one who may have missed a message."""
        return Findings(
            solutions=tuple(elite.packed for elite in self.pool[:most_solutions]),
            bound=self.bound,
            excluded=b"" if self.excluded is None else pack_flags(self.excluded),
        )

    def _enter(self, solution: Solution) -> bool:
        rival = next((elite for elite in self.pool if elite.packed.lineage == solution.lineage), None)
        if rival is not None and rival.packed.states == solution.states:
            return False
        states = unpack_solution(solution.states, self.graph.sizes)
        if states is None or not is_allowed(self.graph.sizes, self.allowed, states):
            return False
        entrant = Elite(score(self.graph, states), states, solution)
        if entrant.score == IMPOSSIBLE or (rival is not None and rival.rank <= entrant.rank):
            return False
        ranked = sorted([entrant, *(e for e in self.pool if e is not rival)], key=lambda elite: elite.rank)
        self.pool = tuple(ranked[:POOL_SIZE])
        return any(elite is entrant for elite in self.pool)
