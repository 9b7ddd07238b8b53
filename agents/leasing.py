"""How jobs get slots: the overseer sends needs to the allocator, grants to consumers and leases to producers."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from overmind.agents.job_record import JobRecord
from overmind.agents.pacing import HEARTBEAT, SILENCE, repeat_seconds
from overmind.agents.scheduling import Capacity, admitted
from overmind.broker.messages import ALLOCATOR, Allotment, Directive, Grant, Lease, Leases, Need, Needs, Slot, Tasks
from overmind.models.service import Host
from overmind.models.tasks import Task


class Leasing:
    def __init__(self, records: Mapping[str, JobRecord], send: Callable[[str, Directive], None]) -> None:
        self._records, self._send = records, send
        self._hosts: dict[str, Host] = {}
        self._capacity = Capacity(())
        self._allotted_at = -math.inf
        self._leased_at: dict[str, float] = {}  # by producer
        self._needs: dict[str, Need] = {}
        self._queue_changed = False
        self._needs_changed = False
        self._stale_producers: set[str] = set()

    def hosts(self, now: float) -> tuple[Host, ...] | None:
        """Return the live hosts, or None if no allocator is alive."""
        return tuple(self._hosts.values()) if now - self._allotted_at < SILENCE else None

    def take_tasks(self, record: JobRecord, tasks: Tasks, now: float) -> None:
        before = record.tasks
        if before is not None and tasks.sequence < before.sequence and now - record.tasks_at < SILENCE:
            return  # but not for ever, since the higher number may be a former consumer's
        record.tasks, record.tasks_at = tasks, now
        self._queue_changed |= before is None or before.need != tasks.need
        changed = set(map(_identity, before.tasks if before else ())) ^ set(map(_identity, tasks.tasks))
        self._stale_producers.update(producer for producer, *_ in changed)
        if before is not None and before.running != tasks.running:
            self._stale_producers |= record.producers
        if before is not None and not record.admitted:  # a queued job hears from us only when it asks
            self._grant(record, now)

    def take_allotment(self, allotment: Allotment, now: float) -> None:
        self._allotted_at = now
        if allotment.hosts is not None:
            earlier, self._hosts = self._hosts, {host.address: host for host in allotment.hosts}
            if earlier.keys() != self._hosts.keys():
                self._capacity, self._queue_changed = Capacity(allotment.hosts), True
        for job, record in self._records.items():
            if record.admitted:
                self._give(record, tuple(s for s in allotment.slots.get(job, ()) if s.producer in self._hosts), now)

    def release(self, record: JobRecord) -> None:
        """Take back the slots of a job that has ended or lost its consumer."""
        self._queue_changed |= record.admitted
        self._stale_producers |= record.producers
        record.tasks, record.slots, record.producers = None, (), set()
        record.admitted, record.unfit_since = False, None

    def repeat(self, now: float) -> None:
        """Send all needs at the next `flush`, and the grants and leases that have not been sent lately."""
        self._needs_changed = True
        due = now - repeat_seconds(len(self._hosts)) + HEARTBEAT / 2
        self._leased_at = {producer: self._leased_at.get(producer, -math.inf) for producer in self._hosts}
        self._stale_producers.update(producer for producer, sent in self._leased_at.items() if sent < due)
        for record in self._records.values():
            if record.admitted and record.granted_at < due:
                self._grant(record, now)

    def flush(self, now: float) -> None:
        """Send the needs and leases that have changed."""
        if self._queue_changed:
            self._admit(now)
        if self._needs_changed:
            self._send(ALLOCATOR, Needs(jobs=self._needs))
        if self._stale_producers:
            self._send_leases(now)
        self._needs_changed = self._queue_changed = False
        self._stale_producers.clear()

    def _admit(self, now: float) -> None:
        needs = admitted(self._records.values(), self._capacity)
        self._needs_changed |= needs != self._needs
        self._needs = needs
        for job, record in self._records.items():
            if record.tasks is None:
                continue
            unfit = self._hosts and not self._capacity.slots_for(record.tasks.need)
            record.unfit_since = (record.unfit_since or now) if unfit else None
            was_admitted, record.admitted = record.admitted, job in needs
            if was_admitted and not record.admitted:
                self._stale_producers |= record.producers
                record.slots, record.producers = (), set()
                self._grant(record, now)

    def _give(self, record: JobRecord, slots: tuple[Slot, ...], now: float) -> None:
        if slots != record.slots and (moved := set(slots) ^ set(record.slots)):
            self._stale_producers.update(slot.producer for slot in moved)
            producers = record.producers | {slot.producer for slot in slots}
            record.slots, record.producers = slots, {producer for producer in producers if producer in self._hosts}
            if joined := record.producers - record.entry.hosts.keys():
                record.amend(hosts=record.entry.hosts | {producer: self._hosts[producer].name for producer in joined})
            self._grant(record, now)

    def _send_leases(self, now: float) -> None:
        holders = [record for record in self._records.values() if record.producers]
        load: Counter[str | None] = Counter()
        for record in holders:
            load[record.consumer] += len(record.slots)
        leases: dict[str, list[Lease]] = defaultdict(list)
        for record in holders:
            for producer in record.producers & self._stale_producers:
                leases[producer].append(record.lease(producer, load[record.consumer], now))
        for producer in sorted(self._stale_producers):
            self._leased_at[producer] = now
            self._send(producer, Leases(leases=tuple(leases[producer]), producers=len(self._hosts)))

    def check_invariants(self) -> None:
        slots = [slot for record in self._records.values() for slot in record.slots]
        assert len(slots) == len(set(slots)), "a slot is leased to two jobs"
        assert {slot.producer for slot in slots} <= self._hosts.keys(), "a slot is on a host that has gone"
        for job, record in self._records.items():
            assert {slot.producer for slot in record.slots} <= record.producers, f"{job} has a slot but no lease"
            assert record.admitted or not record.producers, f"{job} is queued, but has a lease"
            if record.consumer is None or record.ending:
                assert record.tasks is None, f"{job} asks for slots, but nobody runs it"
                assert not record.slots, f"{job} holds slots, but nobody runs it"

    def _grant(self, record: JobRecord, now: float) -> None:
        if record.consumer is not None:
            producers = dict.fromkeys(slot.producer for slot in record.slots)
            hosts = tuple(self._hosts[producer] for producer in producers if producer in self._hosts)
            served = bool(record.slots) or (record.admitted and now - self._allotted_at < SILENCE)
            entry, record.granted_at = record.entry, now
            self._send(
                record.consumer, Grant(job=entry.job, epoch=entry.epoch, slots=record.slots, hosts=hosts, served=served)
            )


def _identity(placed: tuple[Slot, Task]) -> tuple[str, int, str, int, int, bool, tuple[float, ...]]:
    slot, task = placed
    return (
        slot.producer,
        slot.index,
        task.engine,
        task.number,
        len(task.part),
        task.divide,
        tuple(task.parameters.values()),
    )
