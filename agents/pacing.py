"""The service's intervals and time limits, in seconds."""

import math
from collections.abc import Iterator

HEARTBEAT = 0.5
"""How often an agent repeats how things stand."""

SILENCE = 4.0
"""An agent not heard from for this long is taken for dead."""

FEW_SLOTS = 4
"""With more, decisions, reports and news are spaced out, to keep traffic linear."""

_SHORTEST_SLICE, _LONGEST_SLICE = 0.0015, 0.04
_SLICE_PER_AGE = 0.06
_REPORT_PER_SLOT, _REPORT_PER_AGE, _STEERING_PER_AGE = 0.003, 0.6, 0.15
_URGENT_PER_SLOT = 0.00012
_BEATS_PER_SECOND = 600  # of all producers together
_REPEATS_PER_SECOND = 200  # of all slots together
_BYTES_PER_SECOND = 5e6


def beat_seconds(producers: int) -> float:
    """Return how often to repeat what concerns each of so many producers. Three beats always fit in a silence."""
    return min(SILENCE / 3, max(HEARTBEAT, producers / _BEATS_PER_SECOND))


def repeat_seconds(slots: int) -> float:
    """Return how often to repeat the tasks and leases of so many slots. A change is sent at once, and seldom lost."""
    return min(SILENCE, max(HEARTBEAT, slots / _REPEATS_PER_SECOND))


def lapse_seconds(slots: int) -> float:
    """Return how long such repeats may be missed before their sender is given up."""
    return max(SILENCE, 2.5 * repeat_seconds(slots))


def transfer_seconds(size: int) -> float:
    """Return how long a message of so many bytes may be on its way, and so is not worth repeating."""
    return size / _BYTES_PER_SECOND


def slice_seconds(age: float, slots: int) -> float:
    """Return the length of a slice, which is short while a job is young, so that the control law learns fast.

    A slot takes up a new task only between slices, so they stay shorter where many slots pass work to each other.
    """
    return min(_LONGEST_SLICE / (1 + (slots > FEW_SLOTS)), max(_SHORTEST_SLICE, _SLICE_PER_AGE * age))


def steering_seconds(age: float, slots: int, consumer_slots: int = 0) -> float:
    """Return how often a job is steered, and its engines' first instances report, where nothing is urgent.

    These are few in one job. So they keep a quicker pace, unless other jobs crowd the consumer.
    """
    by_slots, others = _REPORT_PER_SLOT * (slots - FEW_SLOTS), consumer_slots - slots
    own = max(slice_seconds(age, slots), 2 * urgent_seconds(slots), min(by_slots, _STEERING_PER_AGE * age))
    return max(own, report_seconds(age, others)) if others > FEW_SLOTS else own


def report_seconds(age: float, slots: int) -> float:
    """Return how often any other slot reports what is not urgent. That caps the reports that one consumer must read."""
    by_slots = _REPORT_PER_SLOT * (slots - FEW_SLOTS)
    return max(steering_seconds(age, slots), min(by_slots, max(by_slots / 3, _REPORT_PER_AGE * age)))


def urgent_seconds(slots: int) -> float:
    """Return how long a consumer gathers urgent reports first, since on many slots a decision takes long."""
    return _URGENT_PER_SLOT * slots if slots > FEW_SLOTS else 0.0


class Fence:
    """It turns away the directives of a deposed overseer, and those that a later one has overtaken.

    After a silence it admits any, since a journal that was restored from a backup has an earlier term.
    """

    def __init__(self) -> None:
        self._stamp, self._heard_at = (0, 0), -math.inf

    def admits(self, stamp: tuple[int, int], now: float) -> bool:
        if stamp < self._stamp and now - self._heard_at < 2 * SILENCE:
            return False
        self._stamp, self._heard_at = stamp, now
        return True


class Presence:
    """A failure detector: it knows which agents have been heard from lately."""

    def __init__(self) -> None:
        self._heard: dict[str, float] = {}
        self._checked = 0.0

    def __iter__(self) -> Iterator[str]:
        return iter(self._heard)

    def hear(self, name: str, now: float) -> None:
        self._heard[name] = now

    def forget(self, name: str) -> None:
        self._heard.pop(name, None)

    def expire(self, now: float) -> list[str]:
        """Forget and return the silent. If the listener itself has been away, their silence proves nothing."""
        if now - self._checked > SILENCE / 2:
            self._heard = dict.fromkeys(self._heard, now)
        self._checked = now
        silent = [name for name, heard in self._heard.items() if now - heard > SILENCE]
        for name in silent:
            del self._heard[name]
        return silent
