"""The one runner: it owns the transport, the clock and the threads of any agents in a process."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from queue import Empty, SimpleQueue

from overmind.agents.agent import Action, Agent, Drain, Send
from overmind.broker.messages import Request
from overmind.broker.transport import Transport
from overmind.models.logs import get_logger

_MOST_WAITING = 10_000  # past this, requests are dropped; their senders ask again
_EVENTS_BETWEEN_TICKS = 200

log = get_logger(__name__)


class Runner:
    """Agents tick in the order given, each after the events that came before.

    So a producer that stands last starts its next slice knowing what the consumer made of its last report.
    """

    def __init__(self, transport: Transport, agents: Sequence[Agent]) -> None:
        self._transport, self._agents = transport, agents
        self._inbox: SimpleQueue[tuple[Agent, object] | None] = SimpleQueue()
        self._lanes: dict[tuple[Agent, str], SimpleQueue[Callable[[], object] | None]] = {}
        self._lane_threads: list[threading.Thread] = []
        self._stop_at = math.inf
        self._thread = threading.Thread(target=self._run, name="overmind-agents", daemon=True)
        for agent in agents:
            transport.listen(agent.address, partial(self.post, agent))
        self._thread.start()

    def post(self, agent: Agent, event: object) -> None:
        """Give an agent an event, from any thread."""
        if self._inbox.qsize() < _MOST_WAITING or not isinstance(event, Request):
            self._inbox.put((agent, event))

    def stop(self, patience: float = 0.0) -> None:
        """Drain the agents, for at most `patience` seconds, and close the transport."""
        for agent in self._agents:
            self.post(agent, Drain())
        self._stop_at = time.monotonic() + patience
        self._inbox.put(None)
        self._thread.join()
        self._transport.close()
        for lane in self._lanes.values():
            lane.put(None)
        for thread in self._lane_threads:
            thread.join(timeout=1)

    def _run(self) -> None:
        while True:
            stopping = self._stop_at < math.inf
            wake_at = min(self._stop_at, *(agent.wake_at for agent in self._agents))
            self._handle_events(min(1.0, wake_at - time.monotonic()))
            for agent in self._agents:
                if agent.wake_at <= (now := time.monotonic()):
                    self._step(agent, partial(agent.tick, now))
                    self._handle_events(0)
            if stopping and (time.monotonic() >= self._stop_at or all(agent.drained for agent in self._agents)):
                return

    def _handle_events(self, wait: float) -> None:
        for _ in range(_EVENTS_BETWEEN_TICKS):
            if wait <= 0 and self._inbox.empty():
                return
            try:
                item = self._inbox.get(timeout=max(wait, 0))
            except Empty:
                return
            wait = 0
            if item is not None:
                self._step(item[0], partial(item[0].handle, item[1], time.monotonic()))

    def _step(self, agent: Agent, step: Callable[[], list[Action]]) -> None:
        try:
            for action in step():
                if isinstance(action, Send):
                    self._transport.send(*action)
                else:
                    self._lane(agent, action.lane).put(action.work)
        except Exception:
            log.exception("agent step failed", agent=agent.address)

    def _lane(self, agent: Agent, name: str) -> SimpleQueue[Callable[[], object] | None]:
        if (agent, name) not in self._lanes:
            lane = self._lanes[agent, name] = SimpleQueue()
            thread = threading.Thread(target=self._do_chores, args=(agent, lane), name=f"overmind-{name}", daemon=True)
            self._lane_threads.append(thread)
            thread.start()
        return self._lanes[agent, name]

    def _do_chores(self, agent: Agent, lane: SimpleQueue[Callable[[], object] | None]) -> None:
        while work := lane.get():
            try:
                if (event := work()) is not None:
                    self.post(agent, event)
            except Exception:
                log.exception("chore failed", agent=agent.address)
            del work  # it may hold a whole model
