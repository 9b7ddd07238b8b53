"""OVERMIND: most probable explanations, by a deadline and with a proven bound.

Names load on first use, so importing the package costs nothing, prints nothing and configures nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from overmind.batching import CaseAnswer as CaseAnswer
    from overmind.client import Client as Client
    from overmind.client import Job as Job
    from overmind.client import connect as connect
    from overmind.embedded import EmbeddedClient as EmbeddedClient
    from overmind.embedded import batch as batch
    from overmind.embedded import posterior as posterior
    from overmind.embedded import solve as solve
    from overmind.models.adapters import adopt as adopt
    from overmind.models.builder import NetworkBuilder as NetworkBuilder
    from overmind.models.errors import BusyError as BusyError
    from overmind.models.errors import InputError as InputError
    from overmind.models.errors import JobFailedError as JobFailedError
    from overmind.models.errors import OvermindError as OvermindError
    from overmind.models.errors import ServiceError as ServiceError
    from overmind.models.formats import load as load
    from overmind.models.formats.evidence import load_evidence as load_evidence
    from overmind.models.formats.saving import save as save
    from overmind.models.knowledge.base import KnowledgeBase as KnowledgeBase
    from overmind.models.knowledge.base import KnowledgeBuilder as KnowledgeBuilder
    from overmind.models.model import Model as Model
    from overmind.models.network import Network as Network
    from overmind.models.query import Query as Query
    from overmind.models.query import Weights as Weights
    from overmind.models.result import Posterior as Posterior
    from overmind.models.result import Progress as Progress
    from overmind.models.result import Result as Result

_EXPORTS = {
    "batching": ("CaseAnswer",),
    "client": ("Client", "Job", "connect"),
    "embedded": ("EmbeddedClient", "batch", "posterior", "solve"),
    "models.adapters": ("adopt",),
    "models.builder": ("NetworkBuilder",),
    "models.errors": ("BusyError", "InputError", "JobFailedError", "OvermindError", "ServiceError"),
    "models.formats": ("load",),
    "models.formats.evidence": ("load_evidence",),
    "models.formats.saving": ("save",),
    "models.knowledge.base": ("KnowledgeBase", "KnowledgeBuilder"),
    "models.model": ("Model",),
    "models.network": ("Network",),
    "models.query": ("Query", "Weights"),
    "models.result": ("Posterior", "Progress", "Result"),
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'overmind' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"overmind.{_MODULE_OF[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(_MODULE_OF)
