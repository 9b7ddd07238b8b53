"""The allocator knows the hosts and shares their slots among jobs.

A slot goes to one job at a time and comes with a fixed part of its host's memory, so memory is
never overcommitted. All of its state is rebuilt from heartbeats.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

from overmind.agents.agent import Agent
from overmind.agents.pacing import HEARTBEAT, Fence, Presence, repeat_seconds, report_seconds
from overmind.agents.scheduling import suits
from overmind.broker.messages import ALLOCATOR, OVERSEER, Allotment, Need, Needs, ProducerAlive, Slot
from overmind.models.logs import get_logger
from overmind.models.service import Host

_QUANTUM = 0.2  # seconds: how often slots change hands when there are too few to share evenly
_FEW_SLOTS, _SECONDS_PER_SLOT = 64, 5e-4  # with more slots, changes are gathered for a while and dealt together
_USAGE_HALF_LIFE = 1.0
_CACHED_MODEL_BONUS = 1.25  # a host that has the model counts as this much faster

log = get_logger(__name__)


class Allocator(Agent):
    def __init__(self) -> None:
        super().__init__(ALLOCATOR)
        self._hosts: dict[str, Host] = {}
        self._presence = Presence()
        self._needs: dict[str, Need] = {}
        self._held: dict[str, tuple[Slot, ...]] = {}
        self._usage: dict[str, float] = {}  # recent slot-seconds, by job
        self._standing: dict[str, float] = {}  # the usage as the present turn began
        self._allotted_at = self._turn_ends_at = 0.0
        self._stale = False
        self._fence = Fence()
        self._slots: list[Slot] = []  # of all hosts; the dealing goes by places in this list
        self._places: dict[str, tuple[int, ...]] = {}  # of the slots that each job holds
        self._hosts_changed = False
        self._hosts_sent_at = -math.inf

    def on_event(self, event: object, now: float) -> None:
        match event:
            case ProducerAlive(host=host):
                known = self._hosts.get(host.address)
                self._hosts[host.address] = host
                self._presence.hear(host.address, now)
                if not host.slots:
                    self._presence.forget(host.address)
                    del self._hosts[host.address]
                if known is None or known.slots != host.slots:
                    log.info("host joined" if host.slots else "host left", host=host.name, slots=host.slots)
                    self._stale = self._hosts_changed = True
            case Needs(jobs=jobs) if self._fence.admits(event.stamp, now) and jobs != self._needs:
                self._needs, self._stale = jobs, True
        if self._stale:
            self.wake(max(now, self._allotted_at + _SECONDS_PER_SLOT * max(0, len(self._slots) - _FEW_SLOTS)))

    def on_beat(self, now: float) -> None:
        for address in self._presence.expire(now):
            log.warning("host lost", host=self._hosts.pop(address).name)
            self._hosts_changed = True
        self._stale = True

    def on_tick(self, now: float) -> None:
        contended, asked = len(self._needs) > 1, self._stale
        if self._stale or (contended and now >= self._turn_ends_at):
            hosts_due = (
                self._hosts_changed or now - self._hosts_sent_at > repeat_seconds(len(self._hosts)) - HEARTBEAT / 2
            )
            before = self._held
            self._allot(now)
            if hosts_due:
                self._hosts_sent_at = now
                self.send(OVERSEER, Allotment(slots=self._held, hosts=tuple(self._hosts.values())))
            elif asked or self._held != before:
                self.send(OVERSEER, Allotment(slots=self._held, hosts=None))
        if contended:
            self.wake(self._turn_ends_at)

    def check_invariants(self) -> None:
        slots = [slot for held in self._held.values() for slot in held]
        assert len(slots) == len(set(slots)), "a slot is given to two jobs"
        assert self._hosts.keys() == set(self._presence), "a host would never be taken for dead"
        if not self._stale:
            for job, held in self._held.items():
                assert job in self._needs, f"{job} holds slots that it no longer asks for"
                assert len(held) <= self._needs[job].slots, f"{job} holds more slots than it asks for"
            for slot in slots:
                assert slot.producer in self._hosts, f"{slot} is on a host that has gone"
                assert slot.index < self._hosts[slot.producer].slots, f"{slot} does not exist"

    def _allot(self, now: float) -> None:
        """Deal slots one at a time to the job that has fewest for its priority.

        Among equals, the job that has had least of late goes first. So a new, short job takes a
        slot from a long one at once, and jobs take turns when they outnumber the slots.
        """
        elapsed, self._allotted_at, self._stale = now - self._allotted_at, now, False
        fading = 0.5 ** (elapsed / _USAGE_HALF_LIFE)
        self._usage = {
            job: self._usage.get(job, 0.0) * fading + elapsed * len(self._held.get(job, ())) for job in self._needs
        }
        if self._hosts_changed:
            self._list_slots()
        if now >= self._turn_ends_at or len(self._slots) <= _FEW_SLOTS:  # a turn shorter than a slice would be wasted
            self._standing, self._turn_ends_at = (
                self._usage,
                now + max(_QUANTUM, report_seconds(math.inf, len(self._slots))),
            )
        slots, taken = self._slots, set[int]()
        owned = {place for job in self._needs for place in self._places.get(job, ())}
        rankings: dict[tuple[object, ...], Iterator[int]] = {}

        def wishes(job: str) -> Iterator[int]:
            """First the job's own slots, where its engines are parked. Jobs with like needs share the rest's order."""
            need = self._needs[job]
            own = self._places.get(job, ())
            yield from self._ranked(need, own, set())
            if (kind := (need.model, need.memory, need.engines)) not in rankings:
                rankings[kind] = iter(self._ranked(need, range(len(slots)), owned))
            yield from rankings[kind]

        wished = {job: wishes(job) for job in self._needs}
        turns = [
            (0.0, self._standing.get(job, 0.0) / 2.0**need.priority, job)
            for job, need in self._needs.items()
            if need.slots
        ]
        heapq.heapify(turns)
        dealt: dict[str, list[int]] = defaultdict(list)
        while turns and len(taken) < len(slots):
            _, usage, job = heapq.heappop(turns)
            slot = next((slot for slot in wished[job] if slot not in taken), None)
            if slot is not None:
                taken.add(slot)
                dealt[job].append(slot)
                if len(dealt[job]) < self._needs[job].slots:
                    heapq.heappush(turns, (len(dealt[job]) / 2.0 ** self._needs[job].priority, usage, job))
        self._places = {job: tuple(places) for job, places in dealt.items()}
        self._held = {job: tuple(slots[place] for place in places) for job, places in dealt.items()}

    def _list_slots(self) -> None:
        self._slots = [Slot(producer=host.address, index=n) for host in self._hosts.values() for n in range(host.slots)]
        places = {slot: place for place, slot in enumerate(self._slots)}
        self._places = {job: tuple(places[s] for s in held if s in places) for job, held in self._held.items()}
        self._hosts_changed = False

    def _ranked(self, need: Need, places: Iterable[int], owned: set[int]) -> list[int]:
        """Rank the slots that suit a job: the idle ones before those that are `owned`, and the fastest first."""
        keys = []
        for place in places:
            slot = self._slots[place]
            if suits(host := self._hosts[slot.producer], need):
                speed = host.speed * (_CACHED_MODEL_BONUS if need.model in host.models else 1)
                # A job fills a host from its first slot, so another's last slot is the one it would give up.
                keys.append((place in owned, -speed, -slot.index if place in owned else slot.index, place))
        return [key[-1] for key in sorted(keys)]
