"""The overseer's part between the allocator, the consumers and the producers: needs, grants and leases."""

import math
from collections.abc import Callable, Mapping

from overmind.agents.docket import Docket
from overmind.agents.pacing import SILENCE
from overmind.broker.messages import ALLOCATOR, Allotment, Grant, Leases, Message, Needs, Slot, Tasks
from overmind.models.findings import Task
from overmind.models.service import Host


class Leasing:
    def __init__(self, dockets: Mapping[str, Docket], send: Callable[[str, Message], None]) -> None:
        self._dockets, self._send = dockets, send
        self._hosts: dict[str, Host] = {}
        self._allotted_at = -math.inf
        self._needs_changed = False
        self._stale_producers: set[str] = set()

    def hosts(self, now: float) -> tuple[Host, ...] | None:
        """None if no allocator is alive."""
        return tuple(self._hosts.values()) if now - self._allotted_at < SILENCE else None

    def take_tasks(self, docket: Docket, tasks: Tasks, now: float) -> None:
        before, docket.tasks, docket.tasks_at = docket.tasks, tasks, now
        self._needs_changed |= before is None or before.need != tasks.need
        changed = set(map(_identity, before.tasks if before else ())) ^ set(map(_identity, tasks.tasks))
        self._stale_producers.update(producer for producer, *_ in changed)
        if before is None and docket.slots:
            self._grant(docket)

    def take_allotment(self, allotment: Allotment, now: float) -> None:
        self._hosts, self._allotted_at = {host.address: host for host in allotment.hosts}, now
        for job, docket in self._dockets.items():
            slots = tuple(slot for slot in allotment.slots.get(job, ()) if slot.producer in self._hosts)
            if set(slots) != set(docket.slots):
                self._stale_producers.update(slot.producer for slot in set(slots) ^ set(docket.slots))
                docket.slots = slots
                docket.producers = (docket.producers | {slot.producer for slot in slots}) & self._hosts.keys()
                self._grant(docket)

    def release(self, docket: Docket) -> None:
        """The job has ended or lost its consumer."""
        self._needs_changed |= docket.tasks is not None
        self._stale_producers |= docket.producers
        docket.tasks, docket.slots, docket.producers = None, (), set()

    def repeat(self) -> None:
        self._needs_changed = True
        self._stale_producers.update(self._hosts)
        for docket in self._dockets.values():
            if docket.tasks is not None:
                self._grant(docket)

    def flush(self, now: float) -> None:
        if self._needs_changed:
            needs = {job: docket.tasks.need for job, docket in self._dockets.items() if docket.tasks}
            self._send(ALLOCATOR, Needs(jobs=needs))
        for producer in self._stale_producers:
            leases = (docket.lease(producer, now) for docket in self._dockets.values())
            self._send(producer, Leases(leases=tuple(filter(None, leases))))
        self._needs_changed = False
        self._stale_producers.clear()

    def _grant(self, docket: Docket) -> None:
        if docket.consumer is not None:
            producers = dict.fromkeys(slot.producer for slot in docket.slots)
            hosts = tuple(self._hosts[producer] for producer in producers if producer in self._hosts)
            self._send(
                docket.consumer,
                Grant(job=docket.entry.job, epoch=docket.entry.epoch, slots=docket.slots, hosts=hosts),
            )


def _identity(placed: tuple[Slot, Task]) -> tuple[str, int, str, int, tuple[float, ...]]:
    slot, task = placed
    return slot.producer, slot.index, task.engine, task.number, tuple(task.parameters.values())
