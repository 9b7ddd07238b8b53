"""The instances of one engine in one job. Each has its own part, slot and state."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from overmind.agents.control.settings import SETTINGS
from overmind.broker.messages import Slot
from overmind.engines.registry import Entrant
from overmind.models.parts import WHOLE, Part


@dataclass(eq=False)
class Instance:
    label: str
    number: int
    part: Part
    copy: int
    """Tells apart the instances of a randomised engine on one part."""
    state: Literal["ready", "waiting", "finished"] = "ready"
    home: Slot | None = None
    """Where it last ran, and so where it may still be parked."""
    seconds: float = 0.0
    outrun_at: float = math.inf
    """Once it has been asked to split its part: the `seconds` at which it gives way to the pieces."""

    @property
    def divides(self) -> bool:
        return self.outrun_at < math.inf

    @property
    def outrun(self) -> bool:
        """It has had its chance to finish before its pieces."""
        return self.seconds > self.outrun_at


class Instances:
    """A prover has an instance for each open part, and a randomised engine one for each slot.

    An instance that has finished is not replaced, and the engine has nothing left to do once all have.
    """

    def __init__(self, entrant: Entrant) -> None:
        self.entrant = entrant
        self.numbered: list[Instance] = []
        self.crashes = 0
        self.retunings = 0
        self.last_waited = False
        self._by_place: dict[tuple[Part, int], Instance] = {}
        self._waiting: set[Instance] = set()
        self._parts: dict[Part, None] = {}
        self._copies = 1

    @property
    def parts(self) -> Sequence[Part]:
        return list(self._parts)

    @property
    def spreads(self) -> bool:
        """Whether the engine can use any number of slots."""
        return self.entrant.engine.randomised or self.entrant.engine.divides

    def serve(self, open_leaves: Sequence[Part]) -> None:
        """A prover keeps a part that has been split, and with it its search so far.

        If it was asked to divide, it takes the pieces too, and the first instance races them for a while.
        """
        if not self.entrant.engine.proves:
            self._parts = dict.fromkeys([WHOLE] if open_leaves else [])
            return
        leaves = set(open_leaves)
        begun = (self._by_place.get((part, 0)) for part in self._parts if part not in leaves)
        kept = {one.part: one.divides for one in begun if one and one.state != "finished" and not one.outrun}
        depths, self._parts = sorted({len(part) for part in kept}), {}
        for leaf in open_leaves:
            for part in (*(leaf[:depth] for depth in depths if leaf[:depth] in kept), leaf):
                self._parts[part] = None
                if not kept.get(part):
                    break

    def narrow(self, instance: Instance, piece: Part) -> None:
        """The instance goes on with a piece of its part, and others take the rest."""
        if (piece, instance.copy) not in self._by_place:
            del self._by_place[instance.part, instance.copy]
            self._by_place[piece, instance.copy], instance.part, instance.outrun_at = instance, piece, math.inf
            instance.seconds /= 2

    def allow_copies(self, slots: int) -> None:
        if self.entrant.engine.randomised:
            self._copies = max(self._copies, slots)

    @property
    def capacity(self) -> int:
        """How many instances could run now."""
        if self.crashes >= SETTINGS.most_crashes:
            return 0
        return len(self._parts) * self._copies - sum(one.state != "ready" for one in self._on_open_parts())

    def can_run(self, instance: Instance) -> bool:
        return instance.state == "ready" and instance.part in self._parts and self.crashes < SETTINGS.most_crashes

    def set_state(self, instance: Instance, state: Literal["ready", "waiting", "finished"]) -> None:
        if instance.state != "finished":
            instance.state = state
            (self._waiting.add if state == "waiting" else self._waiting.discard)(instance)

    def wake(self) -> None:
        for instance in list(self._waiting):
            self.set_state(instance, "ready")

    def started(self) -> Iterator[Instance]:
        """Those that can run, the hardest part first."""
        return filter(self.can_run, self._on_open_parts())

    def _on_open_parts(self) -> Iterator[Instance]:
        return filter(None, map(self._by_place.get, product(self._parts, range(self._copies))))

    def fresh(self) -> Iterator[Instance]:
        """New instances, each on the hardest part that has the fewest, while there is room."""
        for copy, part in product(range(self._copies), self._parts):
            if (part, copy) not in self._by_place:
                self._by_place[part, copy] = Instance(self.entrant.label, len(self.numbered), part, copy)
                self.numbered.append(self._by_place[part, copy])
                yield self.numbered[-1]

    def parameters(self, instance: Instance) -> dict[str, float]:
        """Further copies, and engines that have stalled, try other values of parameters that the user left open."""
        turn, varied = instance.copy + self.retunings, {}
        for name, setting in self.entrant.engine.settings.items():
            if choice := turn % (len(setting.alternatives) + 1):
                varied[name] = setting.alternatives[choice - 1]
        return {**varied, **self.entrant.parameters}
