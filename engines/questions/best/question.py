"""The question: the most probable explanation, where nothing is summed."""

from overmind.engines.board import Board
from overmind.engines.classic.genetic import Genetic
from overmind.engines.classic.heuristic import AStar, BestFirst
from overmind.engines.classic.hyss import Hyss
from overmind.engines.direct import Planner
from overmind.engines.exercises import frustrated
from overmind.engines.local.anneal import Anneal
from overmind.engines.local.cutset import Cutset
from overmind.engines.local.recombine import Recombine
from overmind.engines.local.reinforce import Reinforce
from overmind.engines.local.tabu import Tabu
from overmind.engines.model_cache import ModelCache
from overmind.engines.proof.andor import AndOr
from overmind.engines.proof.barrier import Barrier
from overmind.engines.proof.branch import Branch
from overmind.engines.proof.clusters import Clusters
from overmind.engines.proof.minibucket import Minibucket
from overmind.engines.proof.separator import Separator
from overmind.engines.question import PlainQuestion, State
from overmind.engines.questions.best.state import BestState
from overmind.engines.questions.conflict.engine import ConflictFinder
from overmind.engines.questions.conflict.state import WithConflict
from overmind.engines.tables import ceiling
from overmind.models.compiled import CompiledQuery, compile_query
from overmind.models.model import Model
from overmind.models.network import Network
from overmind.models.query import Query
from overmind.models.updates import Solution, pack_solution


def is_one_maximum(model: Model, query: Query) -> bool:
    """Whether a query for explanations wants only the best, and sums over nothing."""
    return query.top == 1 and not query.over and not (isinstance(model, Network) and model.encoding().sums_hidden)


class BestQuestion(PlainQuestion):
    kind = "best"
    engines = (
        *(Barrier, Cutset, Anneal, Minibucket, AndOr, Branch, Clusters, Separator),
        *(Reinforce, Tabu, Recombine, AStar, BestFirst, Genetic, Hyss),
    )
    follow_ups = (ConflictFinder,)
    profiled = True

    def accepts(self, model: Model, query: Query) -> bool:
        return query.kind == "best" and is_one_maximum(model, query)

    def compile(self, model: Model, query: Query) -> CompiledQuery:
        return compile_query(model, self.semantics(query), model.observe(query.evidence))

    def new_state(self, model: Model, query: CompiledQuery, cache: ModelCache) -> State:
        return WithConflict(BestState(model, query, cache), model, query, cache)

    def warm_state(self) -> None:
        query = frustrated(3)
        optimum = Planner(query.graph).solve(query.graph, query.live, total=True)
        assert optimum is not None
        ceiling(query.graph)
        Board(query.graph, query.live).merge([Solution(states=pack_solution(optimum.solution))])
