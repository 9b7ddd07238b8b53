"""Applies the control law to one job: which engine instance runs in which slot, and with what parameters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from overmind.agents.control.factors import Factors
from overmind.agents.control.law import FIRST_SELECTION, Choice, choose
from overmind.agents.control.ledger import Account, Ledger
from overmind.agents.pacing import slice_seconds
from overmind.broker.messages import SliceReport, Slot
from overmind.engines.profile import FIRST_INTERVAL
from overmind.engines.registry import Entrant
from overmind.engines.traits import Traits
from overmind.engines.warmup import TYPICAL_SPEED
from overmind.models.errors import InputError
from overmind.models.findings import Task
from overmind.models.query import MAX_CORES, Query
from overmind.models.result import Decision
from overmind.models.service import Host

SETTLING_REPORTS = 2
"""A new instance keeps its slot for this many slices, a resumed one for one (Williams, section 7.4)."""

DECLARED_SHARE = 0.7

_LONGEST_SETTLING = 2.0  # seconds, for an instance that never reports
_OPENING_SHARE = 0.1  # of a job's time, the most for which its first selection stands
_SETTING_UP = 0.014  # seconds: so early, threads mostly wait for each other's Python
_SOON = 0.4  # seconds, for a proof that is worth waiting for
_UNPREDICTED_PROMISE = 0.07  # what is left of an engine's promise if it never led on models like this
_MOST_CRASHES = 3
_FIRST_RETUNING = 0.05  # seconds of an engine's work; each later change of parameters waits twice as long
_STALLED = 0.1  # an engine's faded count of improvements
_LEAD_SHARPNESS = 4  # makes small differences between predicted leads outweigh the lesser factors


@dataclass
class _Placed:
    task: Task
    unsettled: int  # reports still to come
    since: float


class Steering:
    """Engines go by their labels here, so two instances with different parameters are two engines."""

    def __init__(self, entrants: Sequence[Entrant], traits: Traits, query: Query, epoch: int) -> None:
        self._entrants = {entrant.label: entrant for entrant in entrants}
        self._priors = {entrant.label: entrant.engine.prior(traits) for entrant in entrants}
        self._query, self._epoch = query, epoch
        self._weights = Factors(**query.weights.model_dump())
        self.ledger = Ledger()
        for (label, engine, _), prior in zip(entrants, self._priors.values(), strict=True):
            start_time = prior.start_work / TYPICAL_SPEED
            self.ledger.accounts[label] = Account(prior.promise, start_time, prior.memory, certain=engine.foresees)
        if query.start_with and query.start_with not in self._entrants:
            raise InputError(f"The job cannot start with {query.start_with!r}, which is not one of its engines.")
        self.placed: dict[Slot, _Placed] = {}
        self.hosts: dict[str, Host] = {}
        self.crashes: list[tuple[str, str]] = []
        self._kinds: tuple[str, ...] = ()
        self._serving: list[str] = []
        self._leads: Mapping[str, float] = {}
        self._opening = min(FIRST_INTERVAL, _OPENING_SHARE * query.time)
        self._slots: tuple[Slot, ...] = ()
        self._homes: dict[tuple[str, int], Slot] = {}  # where each instance last ran
        self._waiting: set[str] = set()
        self._retunings = Counter[str]()
        self._shown: dict[Slot, Task] = {}

    @property
    def least_memory(self) -> int:
        return int(min((self._priors[label].memory for label in self._serving), default=0))

    @property
    def declarable_memory(self) -> int:
        """Of the job's limit, if it has one. The rest is for plans, solutions and what the heap has not given back."""
        return int((self._query.memory or 0) * 2**20 * DECLARED_SHARE)

    @property
    def engine_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._entrants[label].engine.name for label in self._serving))

    @property
    def most_slots(self) -> int:
        """How many slots the job can use."""
        most = self._query.cores or MAX_CORES
        if self._query.memory is not None:
            most = min(most, max(1, self.declarable_memory // max(1, 4 * self.least_memory)))
        return most if any(map(self._multiplies, self._serving)) else min(most, len(self._serving))

    @property
    def exhausted(self) -> bool:
        """No engine has anything left to do."""
        return all(label in self._waiting or label not in self.ledger.accounts for label in self._serving)

    def expect_proof(self, payoffs: Mapping[str, float]) -> bool:
        """Open with an engine that should soon have a proof, unless only others have paid on this model."""
        label = min(self._priors, key=lambda label: self._priors[label].proof_work)
        seconds = self._priors[label].proof_work / TYPICAL_SPEED
        if seconds > min(_SOON, _OPENING_SHARE * self._query.time) or (payoffs and label not in payoffs):
            return False
        self.expect({label: 1.0}, payoffs)
        self._opening = seconds
        return True

    def expect_as_profiled(self, leads: Mapping[str, float]) -> None:
        self.expect(leads, {})
        for label, lead in self._leads.items():
            share = lead / max(self._leads.values())
            self.ledger.accounts[label].promise *= _UNPREDICTED_PROMISE + (1 - _UNPREDICTED_PROMISE) * share

    def expect(self, leads: Mapping[str, float], payoffs: Mapping[str, float]) -> None:
        """Make the first selection by predicted leads, and trust engines that have paid on this model before."""
        self._leads = {
            label: leads.get(label, leads.get(one.engine.name, 0.0)) for label, one in self._entrants.items()
        }
        self._leads = self._leads if any(self._leads.values()) else {}
        for label, account in self.ledger.accounts.items():
            account.promise = max(account.promise, min(1.0, payoffs.get(label, 0.0)))

    def serve(self, kinds: tuple[str, ...]) -> None:
        """Use only engines of these kinds from now on."""
        if kinds != self._kinds:
            self._kinds = kinds
            self._serving = [label for label, entrant in self._entrants.items() if entrant.engine.kind in kinds]

    def grant(self, slots: Sequence[Slot], hosts: Sequence[Host]) -> None:
        self.hosts = {host.address: host for host in hosts}
        self._slots = tuple(slot for slot in slots if slot.producer in self.hosts)[: self.most_slots]
        self.placed = {slot: placed for slot, placed in self.placed.items() if slot in self._slots}
        if hosts:
            speed = sum(host.speed for host in hosts) / len(hosts)
            for label, account in self.ledger.accounts.items():
                account.start_time = self._priors[label].start_work / speed

    def observe(self, message: SliceReport, age: float, raised: float, lowered: float, news: bool) -> None:
        label, report = message.engine, message.report
        if news:
            self._waiting.clear()
        if (account := self.ledger.accounts.get(label)) is None:
            return
        # An engine that had nothing to do, or crashed, still costs a turn.
        spent = max(report.seconds, self._interval(age) / 4 if report.state in ("waiting", "crashed") else 0)
        self.ledger.enter(label, age, spent, raised, lowered)
        account.due, account.space = report.due_seconds, max(account.space, report.memory)
        if account.raises < _STALLED and account.lifetime > _FIRST_RETUNING * 2 ** self._retunings[label]:
            self._retunings[label] += 1
        placed = self.placed.get(message.slot)
        if placed is not None and (placed.task.engine, placed.task.number) == (label, message.number):
            opening = bool(self._leads) and age < self._opening
            placed.unsettled = max(placed.unsettled - 1, opening) if report.state == "running" else 0
        if report.state == "crashed":
            self.crashes.append((label, report.error))
        if report.state == "waiting" and not news:
            self._waiting.add(label)
        elif report.state == "finished" or sum(crashed == label for crashed, _ in self.crashes) >= _MOST_CRASHES:
            del self.ledger.accounts[label]

    def decide(self, age: float, gap: float) -> Decision | None:
        """Run the control law. Returns the decision, if it changes what any slot runs."""
        ready = [label for label in self._serving if label in self.ledger.accounts and label not in self._waiting]
        settling = {
            slot: placed
            for slot, placed in self.placed.items()
            if placed.unsettled > 0 and age - placed.since < _LONGEST_SETTLING and placed.task.engine in ready
        }
        if len(settling) == len(self._slots) == len(self._shown):
            return None
        held = Counter(slot.producer for slot in self._slots)
        suits = {label: sum(count for host, count in held.items() if self._suits(label, host)) for label in ready}
        forecasts = self.ledger.forecast(age, self._interval(age), self._query.time - age, gap)
        forecasts = {label: forecasts[label] for label in ready if suits[label]}
        begun, slots = bool(self._homes), self._usable_slots(age)
        if self._leads and not begun:
            forecasts = {
                label: factors._replace(gain=self._leads[label] ** _LEAD_SHARPNESS, chance=0.5)
                for label, factors in forecasts.items()
                if self._leads[label] or slots > 1
            } or forecasts
        settling = {slot: placed for slot, placed in settling.items() if placed.task.engine in forecasts}
        kept = [placed.task.engine for placed in settling.values()]
        if slots > max(1, len(kept)) and not self._weights.resources and self.ledger.proof_in_sight(age, gap):
            kept += self._missing_prover(kept, forecasts)
        choice = choose(
            forecasts,
            {label: suits[label] if self._multiplies(label) else 1 for label in forecasts},
            slots,
            self._weights,
            kept=kept,
            criteria=Factors._fields if begun else FIRST_SELECTION,
        )
        self.placed = self._place(choice.combination if choice else (), settling, age)
        return self._record(choice, age)

    def _usable_slots(self, age: float) -> int:
        setting_up = age < _SETTING_UP and all(self.hosts[slot.producer].shared_bench for slot in self._slots)
        return min(1, len(self._slots)) if setting_up else len(self._slots)

    def _missing_prover(self, kept: Sequence[str], forecasts: Mapping[str, Factors]) -> list[str]:
        """A proof is one engine's serial work, so it comes sooner only if some prover always has a slot."""
        provers = [label for label in forecasts if self._entrants[label].engine.proves]
        if not provers or set(provers) & set(kept):
            return []
        return [max(provers, key=lambda label: (forecasts[label].gain, self._priors[label].promise))]

    def _place(self, combination: Sequence[str], settling: Mapping[Slot, _Placed], age: float) -> dict[Slot, _Placed]:
        """Keep what runs where it runs, and resume parked instances where they are parked."""
        placed = dict(settling)
        wanted = Counter(combination) - Counter(kept.task.engine for kept in settling.values())

        def put(slot: Slot, label: str, number: int, unsettled: int) -> None:
            placed[slot] = _Placed(self._task(label, number, slot), unsettled, age)
            self._homes[label, number] = slot
            wanted[label] -= 1

        # An engine with one instance loses all its progress on another workbench, so it goes first.
        for label in [label for label in wanted if not self._multiplies(label)]:
            home = self._homes.get((label, 0))
            if home in self._slots and home not in placed and not self.hosts[home.producer].shared_bench:
                put(home, label, 0, 0 if home in self._shown and self._shown[home].engine == label else 1)
        for slot, running in self.placed.items():
            if slot not in placed and wanted[running.task.engine] > 0:
                put(slot, running.task.engine, running.task.number, 0)
        for label in list(wanted.elements()):
            free = [slot for slot in self._slots if slot not in placed and self._suits(label, slot.producer)]
            active = {other.task.number for other in placed.values() if other.task.engine == label}
            idle = [(n, home) for (name, n), home in self._homes.items() if name == label and n not in active]
            benches = {self._bench(slot): slot for slot in reversed(free)}
            resumed = next(((benches[bench], n) for n, home in idle if (bench := self._bench(home)) in benches), None)
            if resumed is not None:
                put(resumed[0], label, resumed[1], 1)
            elif free:
                put(free[0], label, len(idle) + len(active) if self._multiplies(label) else 0, SETTLING_REPORTS)
        return placed

    def _record(self, choice: Choice | None, age: float) -> Decision | None:
        running = {slot: placed.task for slot, placed in self.placed.items()}
        changed = {
            f"{slot.producer}/{slot.index}": running.get(slot)
            for slot in self._shown | running
            if self._shown.get(slot) != running.get(slot)
        }
        self._shown = running
        if not changed:
            return None
        choice = choice or Choice((), {}, 0.0)
        return Decision(
            seconds=age,
            changes={slot: task.engine if task else None for slot, task in changed.items()},
            parameters={slot: task.parameters for slot, task in changed.items() if task and task.parameters},
            factors=choice.scaled,
            utility=choice.utility,
            runner_up=tuple(dict.fromkeys(choice.runner_up)),
            runner_up_utility=choice.runner_up_utility,
        )

    def _interval(self, age: float) -> float:
        return slice_seconds(age, len(self._slots))

    def _multiplies(self, label: str) -> bool:
        return self._entrants[label].engine.randomised

    def _memory(self, host: str) -> int:
        memory = self.hosts[host].slot_memory
        return memory if self._query.memory is None else min(memory, self.declarable_memory // len(self._slots))

    def _suits(self, label: str, host: str) -> bool:
        offered = self._entrants[label].engine.name in self.hosts[host].engines
        return offered and self._priors[label].memory <= self._memory(host)

    def _bench(self, slot: Slot) -> tuple[str, int]:
        host = self.hosts.get(slot.producer)
        return slot.producer, 0 if host and host.shared_bench else slot.index

    def _task(self, label: str, number: int, slot: Slot) -> Task:
        """Further instances, and those that have stalled, try other values of parameters that the user left open."""
        _, engine, pinned = self._entrants[label]
        turn, varied = number + self._retunings[label], {}
        for name, setting in engine.settings.items():
            if choice := turn % (len(setting.alternatives) + 1):
                varied[name] = setting.alternatives[choice - 1]
        seed = ((self._query.seed * 1009 + self._epoch) * 1009 + list(self._entrants).index(label)) * 8191 + number
        memory = self._memory(slot.producer)
        return Task(engine=label, number=number, seed=seed % 2**63, memory=memory, parameters={**varied, **pinned})
