"""The engines that this installation has: ours, and any that register the `overmind.engines` entry point."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import entry_points

from overmind.engines.contract import Engine
from overmind.engines.local.anneal import Anneal
from overmind.engines.local.cutset import Cutset
from overmind.engines.local.recombine import Recombine
from overmind.engines.local.tabu import Tabu
from overmind.engines.proof.andor import AndOr
from overmind.engines.proof.barrier import Barrier
from overmind.engines.proof.branch import Branch
from overmind.engines.proof.minibucket import Minibucket
from overmind.models.errors import InputError
from overmind.models.logs import get_logger

Library = Mapping[str, type[Engine]]

_BUILT_IN = (Barrier, Cutset, Anneal, Minibucket, AndOr, Branch, Tabu, Recombine)


@cache
def installed_engines() -> Library:
    engines: dict[str, type[Engine]] = {engine.name: engine for engine in _BUILT_IN}
    for entry in entry_points(group="overmind.engines"):
        try:
            engine = entry.load()
            engines.setdefault(engine.name, engine)
        except Exception as error:  # another package's fault must not take our engines with it
            get_logger(__name__).warning("engine not loaded", entry_point=entry.value, error=repr(error))
    return engines


def engines_for(library: Library, kind: str, names: Sequence[str]) -> list[type[Engine]]:
    """The named engines, or else all that serve this kind of query by default."""
    serving = {name: engine for name, engine in library.items() if kind in engine.kinds}
    for name in names:
        if name not in serving:
            raise InputError(f"There is no engine {name!r} for this query. There are {', '.join(sorted(serving))}.")
    return [serving[name] for name in dict.fromkeys(names)] or [e for e in serving.values() if e.by_default]
