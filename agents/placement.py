"""Which instance runs in which of a job's slots, once the control law has chosen how many of each engine."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from overmind.agents.control.settings import SETTINGS
from overmind.agents.instances import Instance, Instances
from overmind.broker.messages import Slot
from overmind.models.service import Host

Suits = Callable[[str, str], bool]
"""Whether an engine can run on a host."""

_seconds = attrgetter("seconds")


@dataclass
class Placed:
    instance: Instance
    unsettled: int  # reports still to come before it may lose its slot
    since: float


class Placement:
    """What runs stays where it runs, and a parked instance is resumed where it is parked."""

    def __init__(self) -> None:
        self.slots: tuple[Slot, ...] = ()
        self.hosts: dict[str, Host] = {}
        self.placed: dict[Slot, Placed] = {}

    def grant(self, slots: Sequence[Slot], hosts: Sequence[Host], most: int) -> None:
        self.hosts = {host.address: host for host in hosts}
        self.slots = tuple(slot for slot in slots if slot.producer in self.hosts)[:most]
        held = set(self.slots)
        self.placed = {slot: placed for slot, placed in self.placed.items() if slot in held}

    def usable_slots(self, age: float) -> int:
        threads = age < SETTINGS.thread_setup and all(host.shared_bench for host in self.hosts.values())
        return min(1, len(self.slots)) if threads else len(self.slots)

    def settling(self, age: float, engines: Mapping[str, Instances], suits: Suits) -> dict[Slot, Placed]:
        """The instances that keep their slots whatever the control law would choose."""
        return {
            slot: placed
            for slot, placed in self.placed.items()
            if placed.unsettled > 0
            and age - placed.since < SETTINGS.longest_settling
            and engines[placed.instance.label].can_run(placed.instance)
            and suits(placed.instance.label, slot.producer)
        }

    def place(
        self,
        combination: Sequence[str],
        settling: Mapping[Slot, Placed],
        engines: Mapping[str, Instances],
        suits: Suits,
        age: float,
    ) -> None:
        """`combination` includes the settling instances."""
        before, self.placed = self.placed, dict(settling)
        active = {placed.instance for placed in settling.values()}
        wanted = Counter(combination) - Counter(instance.label for instance in active)

        def put(slot: Slot, instance: Instance, unsettled: int) -> None:
            # A further copy only fills a slot, and must give way at once to a part.
            stays = instance.copy > 0 or (slot in before and before[slot].instance is instance)
            self.placed[slot], instance.home = Placed(instance, 0 if stays else unsettled, age), slot
            active.add(instance)
            wanted[instance.label] -= 1

        # An instance that is the only one on its part loses all its progress in another pool, so it goes first.
        for label in [label for label in wanted if not engines[label].entrant.engine.randomised]:
            for instance in engines[label].started():
                if (home := instance.home) in self.slots and home not in self.placed and instance not in active:
                    own_pool = not self.hosts[home.producer].shared_bench
                    if own_pool and wanted[label] > 0 and suits(label, home.producer):
                        put(home, instance, 1)
        for slot, running in before.items():
            instance = running.instance
            free = slot not in self.placed and instance not in active
            if free and wanted[instance.label] > 0 and engines[instance.label].can_run(instance):
                put(slot, instance, 0)
        parked_seconds: dict[Slot | None, float] = defaultdict(float)  # a newcomer keeps out of the way of these
        for instances in engines.values():
            for instance in () if instances.entrant.engine.randomised else instances.started():
                parked_seconds[instance.home] += instance.seconds
        for label in sorted(wanted.elements(), key=lambda label: engines[label].entrant.engine.randomised):
            free_slots = [slot for slot in self.slots if slot not in self.placed and suits(label, slot.producer)]
            pools = {self._pool(slot): slot for slot in reversed(free_slots)}
            parked = [instance for instance in engines[label].started() if instance not in active]
            resumable = next((one for one in parked if one.home and self._pool(one.home) in pools), None)
            if resumable is not None and resumable.home is not None:
                put(pools[self._pool(resumable.home)], resumable, 1)
            elif (
                free_slots
                and (fresh := engines[label].start_another() or min(parked, key=_seconds, default=None))
                # It waits for its own slot while an instance settles there, since elsewhere it would start again.
                and (fresh.home not in settling or engines[label].entrant.engine.randomised)
            ):
                put(min(free_slots, key=parked_seconds.__getitem__), fresh, SETTINGS.settling_reports)

    def _pool(self, slot: Slot) -> tuple[str, int]:
        host = self.hosts.get(slot.producer)
        return slot.producer, 0 if host and host.shared_bench else slot.index
