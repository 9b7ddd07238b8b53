"""Applies the control law to one job: reports go into the ledger, and forecasts come out as tasks for slots."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from overmind.agents.control.factors import Factors
from overmind.agents.control.law import FIRST_SELECTION, Choice, choose
from overmind.agents.control.ledger import Account, Ledger
from overmind.agents.control.settings import SETTINGS
from overmind.agents.dividing import ask_for_parts, most_copies, proving_slots
from overmind.agents.instances import Instance, Instances
from overmind.agents.opening import Opening
from overmind.agents.pacing import steering_seconds
from overmind.agents.placement import Placed, Placement
from overmind.broker.messages import SliceReport, Slot
from overmind.engines.question import Standing
from overmind.engines.registry import Entrant
from overmind.engines.traits import Traits
from overmind.engines.warmup import TYPICAL_SPEED
from overmind.models.history import Decision
from overmind.models.parts import Part
from overmind.models.query import MAX_CORES, Query
from overmind.models.service import Host
from overmind.models.tasks import Report, Task


class Steering:
    """Engines go by their labels here, so two that differ in their parameters are two engines."""

    def __init__(
        self, entrants: Sequence[Entrant], traits: Traits, query: Query, epoch: int, proof_worth: float
    ) -> None:
        self.engines = {entrant.label: Instances(entrant) for entrant in entrants}
        self.priors = {entrant.label: entrant.engine.prior(traits) for entrant in entrants}
        self.ledger, self.placement = Ledger(), Placement()
        self.tasks: dict[Slot, Task] = {}
        self.last_crash: tuple[str, str] | None = None
        self._query, self._epoch = query, epoch
        self._weights = Factors(**query.weights.model_dump())
        self._demand: Mapping[str, Sequence[Part]] = {}
        self._own_parts: Mapping[str, Sequence[Part]] = {}
        self._engine_bounds: Mapping[str, float] = {}
        self._serving: list[str] = []
        self._making_parts = False  # copies must then give way at once
        self._unserved = False  # whether the instances have yet to hear of a change in the parts
        for (label, engine, _, share), prior in zip(entrants, self.priors.values(), strict=True):
            self.ledger.accounts[label] = Account(
                share * prior.promise,
                prior.start_work / TYPICAL_SPEED,
                prior.memory,
                max(share * prior.promise, 1e-9) * engine.proves,
                proof_worth * engine.foresees,
            )

    @property
    def least_memory(self) -> int:
        return int(min((self.priors[label].memory for label in self._serving), default=0))

    @property
    def engine_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.engines[label].entrant.engine.name for label in self._serving))

    @property
    def most_slots(self) -> int:
        """How many slots the job can use."""
        most, serving = self._query.cores or MAX_CORES, [self.engines[label] for label in self._serving]
        if self._query.memory is not None:
            most = min(most, max(1, self._declarable_memory // max(1, 4 * self.least_memory)))
        if any(one.spreads for one in serving):
            return most
        self._give_parts()
        return min(most, sum(len(instances.parts) for instances in serving))

    @property
    def exhausted(self) -> bool:
        """No engine has anything left to do."""
        self._give_parts()
        return not any(self.engines[label].capacity for label in self._serving)

    def open_with(self, opening: Opening) -> None:
        self.ledger.opening = min(opening.seconds, SETTINGS.opening_share * self._query.time)
        accounts = self.ledger.accounts
        for label, account in accounts.items():
            account.lead = opening.leads.get(label, opening.leads.get(self.engines[label].entrant.engine.name, 0.0))
            account.promise = max(account.promise, min(1.0, opening.payoffs.get(label, 0.0)))
        if greatest := max(account.lead for account in accounts.values()):
            for account in accounts.values():
                account.lead /= greatest
                if opening.tempers_promises:
                    account.promise *= SETTINGS.unpredicted_promise + (1 - SETTINGS.unpredicted_promise) * account.lead

    def serve(self, standing: Standing) -> None:
        """Use only engines of the kinds in demand from now on, and give provers their parts."""
        demand, self.ledger.goal, self._engine_bounds = standing.demand, standing.goal, standing.engine_bounds
        if list(demand) != list(self._demand):
            kinds = {label: one.entrant.engine.kind for label, one in self.engines.items()}
            self._serving = [label for label, kind in kinds.items() if kind in demand]
            for label, account in self.ledger.accounts.items():
                account.decisive = kinds[label] == next(iter(demand), None)
        self._unserved |= (demand, standing.own_parts) != (self._demand, self._own_parts)
        self._demand, self._own_parts = demand, standing.own_parts

    def _leaves(self, label: str) -> Sequence[Part]:
        of_kind = self._demand.get(self.engines[label].entrant.engine.kind, ())
        return self._own_parts.get(label, of_kind) if of_kind else ()

    def _give_parts(self) -> None:
        """Parts can change with every report, so the instances hear of them only when it matters."""
        if self._unserved:
            self._unserved = False
            for label, instances in self.engines.items():
                instances.serve(self._leaves(label))

    def grant(self, slots: Sequence[Slot], hosts: Sequence[Host]) -> None:
        self.placement.grant(slots, hosts, self.most_slots)
        speed = sum(host.speed for host in hosts) / len(hosts) if hosts else TYPICAL_SPEED
        for label, instances in self.engines.items():
            instances.allow_copies(len(self.placement.slots))
            account = self.ledger.accounts[label]
            account.start_time = self.priors[label].start_work / speed
            if instances.entrant.engine.divides:
                account.speed_up = max(1.0, SETTINGS.split_efficiency * len(self.placement.slots))

    def wake(self) -> None:
        """There is news, so waiting instances may have something to do."""
        for instances in self.engines.values():
            instances.wake()

    def observe(self, message: SliceReport, age: float, raised: float, lowered: float, *, news: bool) -> None:
        label, report = message.engine, message.report
        if label not in self.engines or not 0 <= message.number < len(self.engines[label].numbered):
            return
        instances, account = self.engines[label], self.ledger.accounts[label]
        instance = instances.numbered[message.number]
        instance.seconds += report.seconds
        instances.last_waited = report.state == "waiting"
        least_charge = SETTINGS.idle_charge * self._interval(age) * (report.state in ("waiting", "crashed"))
        self.ledger.enter(label, age, max(report.seconds, least_charge), raised, lowered)
        account.outlook.enter(account.lifetime, self._engine_bounds.get(label, math.inf))
        account.due, account.space = self._due(instance, report), max(account.space, report.memory)
        if report.kept and report.kept != instance.part and instance.part not in self._leaves(label):
            instances.narrow(instance, report.kept)
            self._unserved = True
        if account.raises < SETTINGS.stalled and account.lifetime > SETTINGS.first_retuning * 2**instances.retunings:
            instances.retunings += 1
        if (placed := self.placement.placed.get(message.slot)) is not None and placed.instance is instance:
            placed.unsettled = placed.unsettled - 1 if report.state == "running" else 0
        if report.state == "crashed":
            instances.crashes += 1
            self.last_crash = label, report.error
        elif report.state == "finished" or (report.state == "waiting" and not news):
            instances.set_state(instance, report.state)
        self._unserved |= report.state == "finished" or instance.outrun

    def decide(self, age: float, gap: float, briefing: Callable[[Part], bytes]) -> Decision | None:
        """Run the control law. Returns the decision, if it changes what any slot runs."""
        self._give_parts()
        placement, engines = self.placement, self.engines
        held, slots = Counter(slot.producer for slot in placement.slots), placement.usable_slots(age)
        settling = placement.settling(age, engines, self._suits, copies=not self._making_parts)
        if len(settling) == len(placement.slots) == len(self.tasks) and all(map(self._is_current, settling.items())):
            return None
        room = {
            label: min(engines[label].capacity, sum(n for host, n in held.items() if self._suits(label, host)))
            for label in self._serving
        }
        for label, account in self.ledger.accounts.items():
            account.idle = not room.get(label) or engines[label].last_waited
        forecasts = self.ledger.forecast(age, self._interval(age), self._query.time - age, gap, slots)
        spread = (
            {}
            if self._weights.resources or slots < 2
            else proving_slots(self.ledger, engines, self._own_parts, slots, self._query.time - age)
        )
        self._making_parts = any(engines[label].entrant.engine.divides for label in spread)
        dividing = any(label in self._own_parts for label in spread)
        for label in room:
            room[label] = min(room[label], most_copies(engines[label], spread.get(label), slots, dividing=dividing))
        forecasts = {label: forecasts[label] for label, instances in room.items() if instances}
        kept = [placed.instance.label for placed in settling.values()]
        criteria = Factors._fields if any(one.numbered for one in engines.values()) else FIRST_SELECTION
        choice = choose(forecasts, room, max(slots, len(kept)), self._weights, kept=kept, criteria=criteria)
        choice = choice or Choice((), {}, 0.0)
        placement.place(choice.combination, settling, engines, self._suits, age)
        for label, wanted in spread.items():
            if engines[label].entrant.engine.divides:
                ask_for_parts(engines[label], set(self._leaves(label)), wanted, age, slots)
        before = self.tasks
        self.tasks = {
            slot: before[slot]
            if slot in settling and self._is_current((slot, placed))
            else self._task(placed.instance, slot, before.get(slot), briefing)
            for slot, placed in placement.placed.items()
        }
        changed = {
            f"{slot.producer}/{slot.index}": self.tasks.get(slot)
            for slot in before | self.tasks
            if (old := before.get(slot)) is not (new := self.tasks.get(slot)) and old != new
        }
        if not changed:
            return None
        return Decision(
            seconds=age,
            changes={slot: task.engine if task else None for slot, task in changed.items()},
            parameters={slot: task.parameters for slot, task in changed.items() if task and task.parameters},
            factors=choice.scaled,
            utility=choice.utility,
            runner_up=tuple(dict.fromkeys(choice.runner_up)),
            runner_up_utility=choice.runner_up_utility,
            slots=slots,
            settling=tuple(dict.fromkeys(kept)),
            gains={label: forecasts[label][:3] for label in choice.combination},
        )

    def _due(self, instance: Instance, report: Report) -> float:
        """The time until the engine has closed all open parts, if the others take as long as this one."""
        instances, due, slots = self.engines[instance.label], report.due_seconds, len(self.placement.slots)
        parts, account = instances.parts, self.ledger.accounts[instance.label]
        if not instances.entrant.engine.proves or report.state == "waiting":
            return due
        if instances.entrant.engine.uneven and instance.part:
            # What was foreseen of the whole stands, but a search that has overrun it should take as long again.
            left = account.due - report.seconds / account.speed_up
            return account.due and max(left, account.lifetime / account.speed_up)
        if not due and instance.part in parts:
            return account.due if len(parts) > 1 else 0.0
        others = 0 if not instance.part else len(parts) - 1 if instance.part in parts else len(parts) * (not due)
        useful_slots = max(min(len(parts), slots), account.speed_up)
        return (due + others * (instance.seconds + due)) / useful_slots

    def _is_current(self, place: tuple[Slot, Placed]) -> bool:
        """Whether a slot's task still says what its instance is to do."""
        task, instance = self.tasks[place[0]], place[1].instance
        return (task.part, task.divide) == (instance.part, instance.divides)

    def _interval(self, age: float) -> float:
        return steering_seconds(age, len(self.placement.slots))

    @property
    def _declarable_memory(self) -> int:
        return int((self._query.memory or 0) * 2**20 * SETTINGS.declared_share)

    def _memory(self, host: str) -> int:
        memory = self.placement.hosts[host].slot_memory
        return min(memory, self._declarable_memory // len(self.placement.slots)) if self._query.memory else memory

    def _suits(self, label: str, host: str) -> bool:
        offered = self.engines[label].entrant.engine.name in self.placement.hosts[host].engines
        return offered and self.priors[label].memory <= self._memory(host)

    def _task(self, instance: Instance, slot: Slot, before: Task | None, briefing: Callable[[Part], bytes]) -> Task:
        stays = before is not None and before.instance == (instance.label, instance.number)
        engine = list(self.engines).index(instance.label)
        seed = ((self._query.seed * 1009 + self._epoch) * 1009 + engine) * 8191 + instance.number
        return Task(
            engine=instance.label,
            number=instance.number,
            part=instance.part,
            divide=instance.divides,
            briefing=before.briefing if before and stays else briefing(instance.part) if instance.part else b"",
            seed=seed % 2**63,
            memory=self._memory(slot.producer),
            parameters=self.engines[instance.label].parameters(instance),
        )
