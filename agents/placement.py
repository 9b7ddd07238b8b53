"""Which instance runs in which of a job's slots, once the control law has chosen how many of each engine."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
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

    def settling(
        self, age: float, engines: Mapping[str, Instances], suits: Suits, *, copies: bool
    ) -> dict[Slot, Placed]:
        """The instances that keep their slots whatever the law would choose. Further `copies` may be left out."""
        return {
            slot: placed
            for slot, placed in self.placed.items()
            if placed.unsettled > 0
            and (copies or not placed.instance.copy)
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
        free = dict.fromkeys(slot for slot in self.slots if slot not in settling)
        wanted = Counter(combination) - Counter(instance.label for instance in active)

        def put(slot: Slot, instance: Instance, unsettled: int) -> None:
            stays = slot in before and before[slot].instance is instance
            unsettled = 0 if stays else min(1, unsettled) if instance.copy else unsettled
            self.placed[slot], instance.home = Placed(instance, unsettled, age), slot
            active.add(instance)
            del free[slot]
            wanted[instance.label] -= 1

        # An instance that is the only one on its part loses all its progress in another pool, so it goes first.
        started = {label: list(one.started()) for label, one in engines.items()}
        alone = [one for label, own in started.items() if not engines[label].entrant.engine.randomised for one in own]
        for instance in alone:
            home = instance.home
            if home is None or home not in free or instance in active or wanted[instance.label] <= 0:
                continue
            if not self.hosts[home.producer].shared_bench and suits(instance.label, home.producer):
                put(home, instance, 1)
        for slot, running in before.items():
            instance = running.instance
            goes_on = instance not in active and wanted[instance.label] > 0 and slot in free
            if goes_on and engines[instance.label].can_run(instance):
                put(slot, instance, 0)
        parked_seconds: dict[Slot | None, float] = defaultdict(float)  # a newcomer keeps out of the way of these
        for instance in alone:
            parked_seconds[instance.home] += instance.seconds
        for label in sorted(+wanted, key=lambda label: engines[label].entrant.engine.randomised):
            suited = {host for host in self.hosts if suits(label, host)}
            slots = sorted((slot for slot in free if slot.producer in suited), key=parked_seconds.__getitem__)
            pools = defaultdict[tuple[str, int], list[Slot]](list)
            for slot in slots:
                pools[self._pool(slot)].append(slot)
            for instance in started[label]:
                if wanted[label] and instance not in active and instance.home and pools[self._pool(instance.home)]:
                    put(pools[self._pool(instance.home)].pop(0), instance, 1)
            parked = sorted((one for one in started[label] if one not in active), key=_seconds)
            vacant = [slot for slot in slots if slot in free][: wanted[label]]
            # The slots come first, so that no instance is made once they have run out.
            for slot, newcomer in zip(vacant, chain(engines[label].fresh(), parked), strict=False):
                # It waits for its own slot while an instance settles there, since elsewhere it would start again.
                if newcomer.home not in settling or engines[label].entrant.engine.randomised:
                    put(slot, newcomer, SETTINGS.settling_reports)

    def _pool(self, slot: Slot) -> tuple[str, int]:
        host = self.hosts.get(slot.producer)
        return slot.producer, 0 if host and host.shared_bench else slot.index
