"""Applies the control law to one job: which engine instance runs in which slot."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from overmind.agents.control.factors import Factors
from overmind.agents.control.law import FIRST_SELECTION, Choice, choose
from overmind.agents.control.ledger import Account, Ledger
from overmind.agents.pacing import slice_seconds
from overmind.broker.messages import SliceReport, Slot
from overmind.engines.contract import Engine
from overmind.engines.traits import Traits
from overmind.engines.warmup import TYPICAL_SPEED
from overmind.models.findings import Task
from overmind.models.query import Query
from overmind.models.result import Decision
from overmind.models.service import Host

SETTLING_REPORTS = 2
"""A new instance keeps its slot for this many slices, a resumed one for one (Williams, section 7.4)."""

_LONGEST_SETTLING = 2.0  # seconds, for an instance that never reports
_MOST_CRASHES = 3


@dataclass
class _Placed:
    task: Task
    unsettled: int  # reports still to come
    since: float


class Steering:
    def __init__(self, engines: Sequence[type[Engine]], traits: Traits, query: Query, epoch: int) -> None:
        self._engines = {engine.name: engine for engine in engines}
        self._priors = {engine.name: engine.prior(traits) for engine in engines}
        self._query, self._epoch = query, epoch
        self._weights = Factors(**query.weights.model_dump())
        self.ledger = Ledger()
        for name, prior in self._priors.items():
            self.ledger.accounts[name] = Account(
                prior.promise,
                prior.start_work / TYPICAL_SPEED,
                prior.memory,
                certain=self._engines[name].foresees,
            )
        self.placed: dict[Slot, _Placed] = {}
        self.hosts: dict[str, Host] = {}
        self.crashes: list[tuple[str, str]] = []
        self._slots: tuple[Slot, ...] = ()
        self._homes: dict[tuple[str, int], Slot] = {}  # where each instance last ran
        self._waiting: set[str] = set()
        self._shown: dict[Slot, str] = {}

    @property
    def least_memory(self) -> int:
        return int(min(prior.memory for prior in self._priors.values()))

    @property
    def engine_names(self) -> tuple[str, ...]:
        return tuple(self._engines)

    @property
    def most_slots(self) -> int:
        """How many slots the job can use."""
        most = self._query.cores or 4096
        if self._query.memory is not None:
            most = min(most, max(1, self._query.memory * 2**20 // max(1, 4 * self.least_memory)))
        return most if any(e.randomised for e in self._engines.values()) else min(most, len(self._engines))

    @property
    def exhausted(self) -> bool:
        """No engine has anything left to do."""
        return self._waiting.issuperset(self.ledger.accounts)

    def grant(self, slots: Sequence[Slot], hosts: Sequence[Host]) -> None:
        self.hosts = {host.address: host for host in hosts}
        self._slots = tuple(slot for slot in slots if slot.producer in self.hosts)[: self.most_slots]
        self.placed = {slot: placed for slot, placed in self.placed.items() if slot in self._slots}
        if hosts:
            speed = sum(host.speed for host in hosts) / len(hosts)
            for name, account in self.ledger.accounts.items():
                account.start_time = self._priors[name].start_work / speed

    def observe(self, message: SliceReport, age: float, raised: float, lowered: float, news: bool) -> None:
        engine, report = message.engine, message.report
        if news:
            self._waiting.clear()
        if (account := self.ledger.accounts.get(engine)) is None:
            return
        # An engine that had nothing to do still costs a turn.
        spent = max(report.seconds, self._interval(age) / 4 if report.state == "waiting" else 0)
        self.ledger.enter(engine, age, spent, raised, lowered)
        account.due, account.space = report.due_seconds, max(account.space, report.memory)
        placed = self.placed.get(message.slot)
        if placed is not None and (placed.task.engine, placed.task.number) == (engine, message.number):
            placed.unsettled = placed.unsettled - 1 if report.state == "running" else 0
        if report.state == "crashed":
            self.crashes.append((engine, report.error))
        if report.state == "waiting" and not news:
            self._waiting.add(engine)
        elif report.state == "finished" or sum(name == engine for name, _ in self.crashes) >= _MOST_CRASHES:
            del self.ledger.accounts[engine]

    def decide(self, age: float, gap: float) -> Decision | None:
        """Run the control law. Returns the decision, if it changes what any slot runs."""
        forecasts = self.ledger.forecast(age, self._interval(age), self._query.time - age, gap)
        suits = {name: sum(self._suits(name, slot) for slot in self._slots) for name in forecasts}
        forecasts = {name: factors for name, factors in forecasts.items() if suits[name] and name not in self._waiting}
        settling = {
            slot: placed
            for slot, placed in self.placed.items()
            if placed.unsettled > 0 and age - placed.since < _LONGEST_SETTLING and placed.task.engine in forecasts
        }
        if len(settling) == len(self._slots) == len(self._shown):
            return None
        begun = any(account.started for account in self.ledger.accounts.values())
        choice = choose(
            forecasts,
            {name: suits[name] if self._engines[name].randomised else 1 for name in forecasts},
            len(self._slots),
            self._weights,
            kept=[placed.task.engine for placed in settling.values()],
            criteria=Factors._fields if begun else FIRST_SELECTION,
        )
        self.placed = self._place(choice.combination if choice else (), settling, age)
        return self._record(choice, age)

    def _place(self, combination: Sequence[str], settling: Mapping[Slot, _Placed], age: float) -> dict[Slot, _Placed]:
        """Keep what runs where it runs, and resume parked instances where they are parked."""
        placed = dict(settling)
        wanted = Counter(combination) - Counter(kept.task.engine for kept in settling.values())

        def put(slot: Slot, engine: str, number: int, unsettled: int) -> None:
            placed[slot] = _Placed(self._task(engine, number, slot), unsettled, age)
            self._homes[engine, number] = slot
            wanted[engine] -= 1

        # An engine with one instance loses all its progress on another workbench, so it goes first.
        for engine in [name for name in wanted if not self._engines[name].randomised]:
            home = self._homes.get((engine, 0))
            if home in self._slots and home not in placed and not self.hosts[home.producer].shared_bench:
                put(home, engine, 0, 0 if self._shown.get(home) == engine else 1)
        for slot, running in self.placed.items():
            if slot not in placed and wanted[running.task.engine] > 0:
                put(slot, running.task.engine, running.task.number, 0)
        for engine in list(wanted.elements()):
            free = [slot for slot in self._slots if slot not in placed and self._suits(engine, slot)]
            active = {other.task.number for other in placed.values() if other.task.engine == engine}
            idle = [(n, home) for (name, n), home in self._homes.items() if name == engine and n not in active]
            resumed = next(((slot, n) for n, home in idle for slot in free if self._same_bench(slot, home)), None)
            if resumed is not None:
                put(resumed[0], engine, resumed[1], 1)
            elif free:
                number = len(idle) + len(active) if self._engines[engine].randomised else 0
                put(free[0], engine, number, SETTLING_REPORTS)
        return placed

    def _record(self, choice: Choice | None, age: float) -> Decision | None:
        running = {slot: placed.task.engine for slot, placed in self.placed.items()}
        changed = [slot for slot in self._shown | running if self._shown.get(slot) != running.get(slot)]
        self._shown = running
        if not changed:
            return None
        choice = choice or Choice((), {}, 0.0)
        return Decision(
            seconds=age,
            changes={f"{slot.producer}/{slot.index}": running.get(slot) for slot in changed},
            factors=choice.scaled,
            utility=choice.utility,
            runner_up=tuple(dict.fromkeys(choice.runner_up)),
            runner_up_utility=choice.runner_up_utility,
        )

    def _interval(self, age: float) -> float:
        return slice_seconds(age, len(self._slots))

    def _memory(self, slot: Slot) -> int:
        memory = self.hosts[slot.producer].slot_memory
        return memory if self._query.memory is None else min(memory, self._query.memory * 2**20 // len(self._slots))

    def _suits(self, engine: str, slot: Slot) -> bool:
        return engine in self.hosts[slot.producer].engines and self._priors[engine].memory <= self._memory(slot)

    def _same_bench(self, slot: Slot, other: Slot) -> bool:
        return slot.producer == other.producer and (slot.index == other.index or self.hosts[slot.producer].shared_bench)

    def _task(self, engine: str, number: int, slot: Slot) -> Task:
        place = list(self._engines).index(engine)
        seed = ((self._query.seed * 1009 + self._epoch) * 1009 + place) * 8191 + number
        return Task(engine=engine, number=number, seed=seed % 2**63, memory=self._memory(slot))
