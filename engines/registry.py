"""The engines that this installation has: ours, and any that register the `overmind.engines` entry point."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import entry_points
from typing import NamedTuple

from overmind.engines.classic.genetic import Genetic
from overmind.engines.classic.heuristic import AStar, BestFirst
from overmind.engines.classic.hyss import Hyss
from overmind.engines.contract import Engine
from overmind.engines.local.anneal import Anneal
from overmind.engines.local.cutset import Cutset
from overmind.engines.local.recombine import Recombine
from overmind.engines.local.tabu import Tabu
from overmind.engines.proof.andor import AndOr
from overmind.engines.proof.barrier import Barrier
from overmind.engines.proof.branch import Branch
from overmind.engines.proof.minibucket import Minibucket
from overmind.engines.questions.cases import CaseSolver
from overmind.engines.questions.clash import ClashFinder
from overmind.engines.questions.marginals import Marginals
from overmind.engines.questions.ranking import Rank, Regions
from overmind.engines.questions.samplers import Backward, Weighting
from overmind.models.errors import InputError
from overmind.models.logs import get_logger

Library = Mapping[str, type[Engine]]

_BUILT_IN: tuple[type[Engine], ...] = (
    *(Barrier, Cutset, Anneal, Minibucket, AndOr, Branch, Tabu, Recombine, AStar, BestFirst, Genetic, Hyss),
    *(Rank, Regions, Marginals, Weighting, Backward, CaseSolver, ClashFinder),
)
_SERVING = {"best": ("best",), "ranking": ("ranking", "best"), "posterior": ("posterior",), "cases": ("cases",)}


class Entrant(NamedTuple):
    """An engine as a job runs it."""

    label: str
    engine: type[Engine]
    parameters: Mapping[str, float] = {}
    """Those that the user has set."""


@cache
def installed_engines() -> Library:
    engines = {engine.name: engine for engine in _BUILT_IN}
    for entry in entry_points(group="overmind.engines"):
        try:
            engine = entry.load()
            engines.setdefault(engine.name, engine)
        except Exception as error:  # another package's fault must not take our engines with it
            get_logger(__name__).warning("engine not loaded", entry_point=entry.value, error=repr(error))
    return engines


def entrants_for(library: Library, kind: str, specifications: Sequence[str]) -> list[Entrant]:
    """The engines specified as `NAME` or `NAME:PARAMETER=VALUE:...`, or else all that serve this kind by default."""
    serving = {name: engine for name, engine in library.items() if engine.kind in _SERVING[kind]}
    entrants, seen = [], Counter[str]()
    for specification in specifications:
        name, *assignments = specification.split(":")
        if name not in serving:
            raise InputError(f"There is no engine {name!r} for this query. There are {', '.join(sorted(serving))}.")
        parameters = dict(_parameter(serving[name], assignment) for assignment in assignments)
        label = ":".join([name, *(f"{key}={value:g}" for key, value in parameters.items())])[:190]
        seen[label] += 1
        entrants.append(Entrant(label if seen[label] == 1 else f"{label}#{seen[label]}", serving[name], parameters))
    entrants = entrants or [Entrant(name, engine) for name, engine in serving.items() if engine.by_default]
    return entrants + [Entrant(name, engine) for name, engine in library.items() if engine.kind == "clash"]


def _parameter(engine: type[Engine], assignment: str) -> tuple[str, float]:
    name, _, text = assignment.partition("=")
    if name not in engine.settings:
        raise InputError(
            f"Engine {engine.name!r} has no parameter {name!r}. It has {', '.join(engine.settings) or 'none'}."
        )
    setting = engine.settings[name]
    try:
        if setting.low <= (value := float(text)) <= setting.high:
            return name, value
    except ValueError:
        pass
    raise InputError(f"{name!r} of engine {engine.name!r} must be a number from {setting.low:g} to {setting.high:g}.")
