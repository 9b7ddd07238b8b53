"""What a kind of question is. Agents know a job only through these two classes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from overmind.engines.contract import Engine
from overmind.engines.model_cache import ModelCache
from overmind.engines.steps import Steps
from overmind.models.compiled import CompiledQuery
from overmind.models.encoding import Semantics
from overmind.models.model import Model
from overmind.models.parts import Part
from overmind.models.query import Query
from overmind.models.result import AnyResult
from overmind.models.updates import Update, Updates


class Standing(NamedTuple):
    """How a job stands."""

    demand: Mapping[str, Sequence[Part]]
    """The kinds of engine that can help, each with the parts that are open to its provers, hardest first.

    A proof by the first kind ends the job. The job is over when there are none.
    """
    settled: bool = False
    """The answer is proved. What is still in demand only adds to it."""
    impossible: bool = False
    answered: bool = False
    best: float | None = None
    bound: float | None = None
    """`best` and `bound` are log10 probabilities as users see them."""
    gap: float = math.inf
    """What is left to gain, in log10."""
    closed_share: float | None = None
    """Where the job has been split: the share of its parts that are closed, each half counting alike."""
    answer_measures: tuple[float, ...] = ()
    """Engines get credit for raising these."""
    bound_measures: tuple[float, ...] = ()
    """Engines get credit for lowering these."""
    own_parts: Mapping[str, Sequence[Part]] = MappingProxyType({})
    """By engine: the open parts of one that has its own, in place of those of its kind."""
    engine_bounds: Mapping[str, float] = MappingProxyType({})
    """The bound that each engine has reached by itself, from which its time to a proof is forecast."""
    goal: float = -math.inf
    """What such a bound must fall to."""


class State(ABC):
    """What is known about one job. It is the same for any order and any repeats of the updates that it has merged.

    The methods that return steps yield their work before they do it, so that a caller can move long work to
    another thread. The others take time in proportion to the model, the tree of parts and the updates.
    """

    @abstractmethod
    def direct_answer(self) -> Steps[None]:
        """Do as much as can be done in about the time that it takes to start engines."""

    @abstractmethod
    def merge(self, updates: Updates) -> Sequence[Update]:
        """Take in updates, and return those that engines should hear of. Unsound ones are ignored."""

    def combined(self, updates: Updates) -> Updates:
        """What follows from one slot's updates together with what is known, where slots work at the same time."""
        return ()

    @abstractmethod
    def standing(self) -> Standing: ...

    def shared(self) -> Sequence[Update]:
        """All that every engine should know."""
        return ()

    def known_of(self, part: Part) -> Sequence[Update]:
        """What only an engine that takes up this part should know."""
        return ()

    @abstractmethod
    def checkpoint(self) -> Sequence[Update]:
        """Enough to resume from."""

    @abstractmethod
    def result(self, account: dict[str, Any]) -> Steps[AnyResult]:
        """`account` has the fields of `Answer` that say how the job went."""


class Question(ABC):
    kind: ClassVar[str]
    engines: ClassVar[tuple[type[Engine], ...]]
    helpers: ClassVar[tuple[str, ...]] = ()
    """Other kinds whose engines can serve this question too."""
    follow_ups: ClassVar[tuple[type[Engine], ...]] = ()
    """Engines that the job may need after its answer, whichever engines the user has named."""
    proof_worth: ClassVar[float] = 1.0
    """What a proof that is due counts for against steady progress. It is high where no search could prove sooner."""
    estimates: ClassVar[bool] = False
    """Its result so far has an `estimate`, which is worth showing while the job runs."""
    profiled: ClassVar[bool] = False
    """The first selection goes by the profile, and by what has paid on the model before."""

    def accepts(self, model: Model, query: Query) -> bool:
        """Whether the query is of this kind. The first in the registry that accepts it gets it."""
        return query.kind == self.kind

    def semantics(self, query: Query) -> Semantics:
        return "inferences" if query.partial else "sums" if query.over else "worlds"

    def promise_share(self, engine: type[Engine]) -> float:
        """How much of an engine's promise holds for this question. With none, it runs only when named."""
        return float(engine.by_default)

    @abstractmethod
    def open(self, model: Model, query: Query, cache: ModelCache) -> tuple[CompiledQuery, State]:
        """Check a query against the model, put it in the kernels' terms, and make the job's state."""

    def compiling_work(self, query: Query) -> float:
        """Roughly the work of `open`, beside one pass over the model."""
        return 1000.0 * len(query.evidence)

    @abstractmethod
    def warm_state(self) -> None:
        """Call every kernel that the state may call."""


class PlainQuestion(Question):
    """A question whose state needs only the compiled query."""

    def open(self, model: Model, query: Query, cache: ModelCache) -> tuple[CompiledQuery, State]:
        compiled = self.compile(model, query)
        return compiled, self.new_state(model, compiled, cache)

    @abstractmethod
    def compile(self, model: Model, query: Query) -> CompiledQuery: ...

    @abstractmethod
    def new_state(self, model: Model, query: CompiledQuery, cache: ModelCache) -> State: ...
