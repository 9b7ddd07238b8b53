"""What an engine is. See docs/engines.md for how to write one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from overmind.engines.exercises import bipartite, frustrated, one_rule_each
from overmind.engines.problem import Problem
from overmind.engines.randomness import random_state
from overmind.engines.reduction.core import Core
from overmind.engines.steps import Returning, Steps, Value
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE, is_allowed, score
from overmind.engines.tables import STEP_WORK as STEP_WORK
from overmind.engines.traits import Traits
from overmind.models.graph import Flags, Ints
from overmind.models.parts import WHOLE, Part
from overmind.models.tasks import Task
from overmind.models.updates import Bound, Exclusion, Solution, Split, Update, pack_flags, pack_solution

_SLOW_TO_SIMPLIFY = 10_000  # links


@dataclass(frozen=True)
class Prior:
    """An engine's performance model: what to expect before it has run (Williams, appendix B)."""

    promise: float
    """From 0 to 1: the share of the progress that it should bring on such a model."""
    start_work: float
    """Until its first result."""
    memory: float
    """The bytes it needs at least."""
    proof_work: float = math.inf
    """Within this much it should have a proof. If that is soon, it opens the job and is left to it."""


class Setting(NamedTuple):
    """A parameter that users may set."""

    default: float
    low: float
    high: float
    meaning: str
    alternatives: tuple[float, ...] = ()
    """What the consumer may change it to, when the engine stalls and for further instances."""


class Engine(ABC):
    """One anytime search for one job. It hears of others' solutions through `problem.board`."""

    name: ClassVar[str]
    kind: ClassVar[str] = "best"
    """The kind of question that it was written for."""
    randomised: ClassVar[bool] = False
    """Another instance with another seed does different, useful work."""
    proves: ClassVar[bool] = False
    """It can close a part, so it is given the job's open parts one by one. Other engines get the whole job."""
    divides: ClassVar[bool] = False
    """It proposes a `split` of its part when the job has slots to spare, so it can use any number of them."""
    hands_over: ClassVar[bool] = False
    """It goes on with the piece `kept` of a part that it has split, so a split loses none of its work."""
    foresees: ClassVar[bool] = False
    """Its `due_work` is the work until a proof."""
    uneven: ClassVar[bool] = False
    """Its parts differ so much that one says nothing of the others, so it foresees only the whole job."""
    by_default: ClassVar[bool] = True
    """False for an engine that runs only when a query names it."""
    compiles: ClassVar[bool] = True
    """Its kernels are warmed before a job, by a short run on a small problem."""
    reads_rules: ClassVar[bool] = False
    """It has kernels of its own for knowledge bases."""
    settings: ClassVar[Mapping[str, Setting]] = {}

    def __init__(self, problem: Problem, task: Task) -> None:
        self.problem, self.label = problem, task.engine
        self.parameters: dict[str, float] = {}
        self.set_parameters(task.parameters)
        self.memory_limit = task.memory
        self.random = random_state(task.seed)
        self.generator = np.random.default_rng(task.seed)
        self.memory = 0
        self.make_room: Callable[[], None] = lambda: None
        self.due_work = 0.0
        """Work until the next result, where the engine knows it."""
        self.work_left = math.inf
        """The most work that fits before the deadline. The producer keeps this up to date."""
        self.slots = 1
        """How many slots the job has. The producer keeps this up to date too."""
        self.asked_to_divide = task.divide
        """Slots are idle, and could work on this part if the engine proposed a `split`."""
        self.part = problem.part
        """The part that it answers for. The consumer narrows it to `kept`, once the splits that lead there stand."""
        self.kept = WHOLE
        """The piece that it could go on with, after the splits that it has proposed."""
        self.splits: list[Split] = []
        """All that it has proposed."""
        self.waiting = False
        self._unsent: dict[tuple[type[Update], str], Update] = {}
        self._splits_sent = 0
        self._offers: dict[int, tuple[float, Core | None, Ints]] = {}
        self._bound = math.inf
        self._excluded: Flags | None = None

    @staticmethod
    @abstractmethod
    def prior(traits: Traits) -> Prior: ...

    @abstractmethod
    def search(self) -> Iterator[float]:
        """Yield the work done, about `STEP_WORK` at a time. Return when there is nothing more to offer."""

    @classmethod
    def available(cls) -> bool:
        """Whether this host has what the engine needs."""
        return True

    @classmethod
    def exercises(cls) -> Iterator[Problem]:
        """Small problems that between them reach every kernel of the engine."""
        query = frustrated(16)
        yield Problem(replace(query, allowed=np.arange(len(query.allowed)) > 0))
        with_pool = Problem(query)
        starts = [with_pool.guess, *np.random.default_rng(0).integers(2, size=(3, len(query.graph.sizes)))]
        with_pool.merge(Solution(states=pack_solution(start), lineage=n) for n, start in enumerate(starts))
        yield with_pool
        yield Problem(bipartite())
        if cls.reads_rules:
            yield Problem(one_rule_each())

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        """Called again before each slice, so an engine should read `parameters` as it goes."""
        for name, setting in self.settings.items():
            self.parameters[name] = float(min(setting.high, max(setting.low, parameters.get(name, setting.default))))

    @property
    def has_proof(self) -> bool:
        return self._bound < math.inf and self._bound <= self.best_score() + TOLERANCE

    @property
    def has_first_answer(self) -> bool:
        return bool(self._offers) and not self.problem.board.pool

    @property
    def has_unsent_splits(self) -> bool:
        return self._splits_sent < len(self.splits)

    def hold(self, memory: float) -> None:
        """Declare all the bytes that the engine will hold, at most `memory_limit`, before allocating them."""
        grows, self.memory = memory > self.memory, int(memory)
        if grows:
            self.make_room()

    def counting_down(self, steps: Steps[Value], due_work: float) -> Steps[Value]:
        """Run steps that should take `due_work`, and keep `self.due_work` above zero until they are done."""
        self.due_work = due_work
        for work in (counted := Returning(steps)):
            self.due_work = max(self.due_work - work, self.due_work / 2)
            yield work
        self.due_work = 0.0
        return counted.value

    def solved_outright(self, core: Core) -> bool:
        """If nothing is left to search, offer the one solution and prove it."""
        if core.count and core.constant > IMPOSSIBLE:
            return False
        self.offer(np.zeros(core.count, np.int64), core)
        self.prove(core.constant)
        return True

    def wait(self) -> float:
        """Yield this to give up the slot until other engines have found something new."""
        self.waiting = True
        return 0.0

    def offer(self, solution: Ints, core: Core | None = None, lineage: int = 0) -> None:
        """Put forward a solution of `core`, or of the model itself. One that breaks the evidence is dropped."""
        if core is None and not is_allowed(self.problem.graph.sizes, self.problem.allowed, solution):
            return
        value = score(core.graph if core else self.problem.graph, solution)
        if value > self._offers.get(lineage, (IMPOSSIBLE,))[0] and self.problem.board.admits(value, lineage):
            self._offers[lineage] = value, core, solution.copy()

    def offer_start(self, solution: Ints, core: Core) -> None:
        """Put forward a solution that owes nothing to the incumbent, and so is worth recombining."""
        self.offer(solution, core, lineage=int(self.generator.integers(1, 2**62)))

    def prove(self, bound: float) -> None:
        """State that no solution in its part scores above `bound`."""
        # A part's core can lose all of its solutions to an incumbent from another part.
        self._bound = min(self._bound, max(bound, self.cutoff()) if self.part else bound)

    def split(
        self, variable: int, groups: Sequence[Sequence[int]], part: Part | None = None, dominated: Sequence[int] = ()
    ) -> None:
        """Propose to divide this engine's part, or one within it, into these groups of states and all the others."""
        self.splits.append(
            Split(
                part=self.part if part is None else part,
                variable=variable,
                groups=tuple(map(tuple, groups)),
                dominated=tuple(dominated),
                source=self.label,
            )
        )

    def exclude_from(self, piece: Part, dead: Flags, floor: float) -> None:
        """State that no solution in a piece of its part scores above `floor` with one of these states of the model."""
        self.publish(Exclusion(part=piece, states=pack_flags(dead), floor=floor), str(piece))

    def exclude(self, core: Core, dead: Flags) -> None:
        """State that no solution of `core` that matches the best known uses these states."""
        if dead.any():
            if self._excluded is None:
                self._excluded = np.zeros(len(self.problem.allowed), np.bool_)
            self._excluded[core.origins[dead]] = True

    def best_score(self) -> float:
        """The score of the best solution known, counting this engine's offers."""
        return max([self.problem.board.best, *(value for value, _, _ in self._offers.values())])

    def incumbent(self, core: Core) -> Ints | None:
        """The best solution known, in the terms of `core`."""
        best, pool = self.best_score(), self.problem.board.pool
        for value, own_core, solution in self._offers.values():
            if value >= best - TOLERANCE and own_core is core:
                return solution.copy()
        return core.project(pool[0].states) if pool else None

    def publish(self, update: Update, key: str = "") -> None:
        """Send an update with the next report, in place of any of its type and key that is still unsent."""
        self._unsent[type(update), key] = update

    def summary(self) -> Iterable[Update]:
        """Updates of the question's own types. They should say how things stand, since any report can be lost."""
        return ()

    def collect(self) -> list[Update]:
        """What has been found since the last call, in the model's own variables."""
        best_first = sorted(self._offers.items(), key=lambda offer: -offer[1][0])[:4]
        updates: list[Update] = [
            Solution(states=pack_solution(core.lift(solution) if core else solution), lineage=lineage)
            for lineage, (_, core, solution) in best_first
        ]
        if self._bound < math.inf:
            updates.append(Bound(part=self.part, source=self.label, value=self._bound))
        if self._excluded is not None:
            updates.append(Exclusion(part=self.problem.part, states=pack_flags(self._excluded), floor=self.cutoff()))
        updates += [*self.summary(), *self._unsent.values(), *self.splits[self._splits_sent :]]
        self._unsent, self._splits_sent = {}, len(self.splits)
        self._offers, self._bound, self._excluded = {}, math.inf, None
        return updates

    def cutoff(self) -> float:
        """Some solution scores this much, and the engine's core may have lost those that score no more."""
        return max(self.problem.cutoff, self.best_score())


class CoreEngine(Engine):
    """An engine that works on the simplified problem, and starts again whenever that shrinks."""

    @abstractmethod
    def search_core(self, core: Core) -> Iterator[float]:
        """Like `search`, on a core that has variables. Return early if `outdated(core)`."""

    def outdated(self, core: Core) -> bool:
        return self.problem.core() is not core

    def search(self) -> Iterator[float]:
        if len(self.problem.graph.scope) > _SLOW_TO_SIMPLIFY and not self.problem.board.pool:
            self.offer(self.problem.guess)
            yield 30.0 * len(self.problem.graph.scope)
        while True:
            core = self.problem.core()
            if self.solved_outright(core):
                return
            yield from self.search_core(core)
            if not self.outdated(core):
                return


Library = Mapping[str, type[Engine]]
"""Engines by name."""
