"""All four agents in the caller's process, with threads for slots and no broker."""

import atexit
import math
import os
import socket
import threading
from collections import OrderedDict
from functools import cache
from typing import Any

from overmind.agents.agent import new_address
from overmind.agents.allocator import Allocator
from overmind.agents.consumer import Consumer
from overmind.agents.journal import MemoryJournal
from overmind.agents.overseer import Overseer
from overmind.agents.producer import Producer
from overmind.agents.workers import ThreadWorker, safe_memory, usable_cores
from overmind.broker.inprocess import InProcessTransport
from overmind.broker.messages import Submit
from overmind.client import Client, Evidence, ModelLike
from overmind.engines.direct import Planner
from overmind.engines.registry import engines_for, installed_engines
from overmind.engines.warmup import TYPICAL_SPEED, warm_consumer, warm_engines
from overmind.engines.workbench import Workbench
from overmind.models.errors import InputError
from overmind.models.formats import load
from overmind.models.network import Network
from overmind.models.query import Query
from overmind.models.result import Result
from overmind.models.service import Host

_MODELS_REMEMBERED = 256


class EmbeddedClient(Client):
    """It compiles what a query needs before submitting it, which keeps compilation off the job's clock."""

    def __init__(self, cores: int | None = None) -> None:
        self._library = installed_engines()
        self._quick: OrderedDict[str, bool] = OrderedDict()
        slots, memory = cores or usable_cores(), safe_memory()
        host = Host(
            address=new_address("producer"),
            name=socket.gethostname(),
            slots=slots,
            slot_memory=memory // slots,
            shared_bench=True,
            speed=TYPICAL_SPEED,
            engines=tuple(name for name, engine in self._library.items() if engine.available()),
        )
        producer = Producer(host, [ThreadWorker(Workbench(self._library, memory))] * slots)
        agents = [Consumer(self._library, host.name), Allocator(), Overseer(MemoryJournal()), producer]
        super().__init__(InProcessTransport(), agents, patience=math.inf)

    def submission(
        self, model: ModelLike, query: Query, key: str | None, *, acknowledge: bool
    ) -> tuple[Submit, Network | None]:
        request, network = super().submission(model, query, key, acknowledge=acknowledge)
        if query.engines or network is None or not self._is_quick(network):
            engines = engines_for(self._library, query.kind, query.engines)
            for engine in engines:
                if not engine.available():
                    raise InputError(f"Engine {engine.name!r} needs a package that is not installed.")
            warm_consumer()
            warm_engines(engines)
        return request, network

    def _is_quick(self, network: Network) -> bool:
        if network.digest not in self._quick:
            warm_consumer()
            self._quick[network.digest] = Planner(network.graph).always_quick
            if len(self._quick) > _MODELS_REMEMBERED:
                self._quick.popitem(last=False)
        return self._quick.get(network.digest, False)


_starting = threading.Lock()


@cache
def _shared_client(process: int) -> EmbeddedClient:
    """One for each process, since threads do not survive a fork."""
    client = EmbeddedClient()
    atexit.register(lambda: client.close() if os.getpid() == process else None)
    return client


def solve(model: ModelLike, evidence: Evidence = None, **settings: Any) -> Result:
    """The most probable explanation of the evidence, found in this process.

    `model` is a loaded network or a file's path. `settings` are the fields of `Query`, such as `time`.
    """
    with _starting:
        client = _shared_client(os.getpid())
    return client.solve(model if isinstance(model, Network) else load(model), evidence, **settings)
