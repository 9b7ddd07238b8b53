"""One job as its consumer sees it: its state, its steering, its history, and when to stop."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Sequence

from overmind.agents.control.settings import SETTINGS
from overmind.agents.history import HistoryBuilder
from overmind.agents.job_clock import JobClock
from overmind.agents.journal import EPOCHS_PER_TERM
from overmind.agents.opening import Opening, expected_proof
from overmind.agents.payoffs import updated_payoffs
from overmind.agents.steering import Steering
from overmind.broker.messages import Assign, Done, Need, SliceReport, Slot, Tasks
from overmind.engines.contract import Library
from overmind.engines.model_cache import ModelCache
from overmind.engines.question import Question, Standing
from overmind.engines.registry import entrants_for
from overmind.engines.steps import Steps, within
from overmind.engines.tables import TOLERANCE
from overmind.models.errors import InputError, ServiceError
from overmind.models.history import Ending, Estimate, HeldPart, Improvement, Progress, Tightening
from overmind.models.model import Model
from overmind.models.parts import Part
from overmind.models.result import AnyResult
from overmind.models.updates import Update, pack_updates, unpack_updates

_FIRST_ANSWER_GAIN = 1.0
_REMEMBERED_REPORTS = 64  # of each slot; a report that is later than that is taken for a repeat
_WORK_PER_ENTRY = 20.0  # to characterise a model, or to unpack a byte of a checkpoint
_MOST_PARTS_SHOWN = 64
_MOST_ESTIMATING_WORK = 1e7
_DIRECT_ENGINE = "barrier"  # a direct answer is by the same method


class JobController:
    """`open` must run first. A job that it answers directly never gets any steering."""

    def __init__(self, order: Assign, question: Question, host: str, now: float) -> None:
        self.order, self.query, self._question, self._host = order, order.query, question, host
        self.clock = JobClock(order.query.time, order.seconds, order.queued_seconds, now)
        self.steering: Steering | None = None
        self.unsaved = False
        """Whether the state has changed since the consumer last cleared this."""
        self._history, self._recent = HistoryBuilder(), HistoryBuilder()
        self._engine_seconds: dict[str, float] = defaultdict(float, order.engine_seconds)
        self._control_seconds, self._estimated_at = 0.0, now
        self._heard: dict[Slot, deque[int]] = {}

    def answer_directly(self, model: Model, cache: ModelCache) -> Steps[bool]:
        """Compile the query, and try to answer it with no slot. Returns whether that has left nothing to do."""
        query, question = self.query, self._question
        yield question.compiling_work(query) + model.entries
        self._model, (self._compiled, self.state) = model, question.open(model, query, cache)
        if not query.engines and not query.start_with:
            yield from self.state.direct_answer()
        self.standing = self.state.standing()
        return not self.standing.demand

    def open(self, model: Model, cache: ModelCache, library: Library) -> Steps[None]:
        if (yield from self.answer_directly(model, cache)):
            return
        order, query, question = self.order, self.query, self._question
        yield _WORK_PER_ENTRY * (model.entries + len(order.checkpoint))
        traits = cache.planner(model, self._compiled.semantics).traits
        attempt = order.epoch % EPOCHS_PER_TERM  # it varies the engines' seeds
        steering = Steering(
            entrants_for(library, question, query.engines), traits, query, attempt, question.proof_worth
        )
        steering.open_with(self._opening(steering, model, cache))
        self.resume()
        steering.serve(self.standing)
        least = math.ceil(steering.least_memory / SETTINGS.declared_share / 2**20)
        if query.memory is not None and query.memory < least:
            raise InputError(f"A memory limit of {query.memory} MiB is too low: this model needs {least} MiB.")
        self.steering = steering

    def resume(self) -> None:
        """Take in what earlier consumers had found."""
        self._history.extend(self.order.history)
        self.state.merge(unpack_updates(self.order.checkpoint))
        self.standing = self.state.standing()

    def _opening(self, steering: Steering, model: Model, cache: ModelCache) -> Opening:
        query, payoffs = self.query, self.order.payoffs
        if query.start_with:
            if query.start_with not in steering.engines:
                raise InputError(f"The job cannot start with {query.start_with!r}, which is not one of its engines.")
            return Opening({query.start_with: 1.0}, payoffs=payoffs)
        if not self._question.profiled:
            return Opening()
        if proof := expected_proof(steering.priors, payoffs, query.time):
            return proof
        if payoffs:
            return Opening(payoffs, payoffs=payoffs)
        return Opening(cache.predicted_leads(model, self._compiled.semantics), tempers_promises=True)

    def absorb(self, message: SliceReport, now: float) -> Sequence[Update]:
        """Take in a report, and return what other engines should hear of."""
        if self._is_repeat(message):
            return ()
        self.clock.hear_report(now, message.report.seconds)
        steering, age, engine, before = self.steering, self.clock.age(now), message.engine, self.standing
        assert steering is not None
        updates = message.report.updates
        updates += self.state.combined(updates) if len(steering.tasks) > 1 else ()
        news = self.state.merge(updates) if updates else ()
        after = self.standing = self.state.standing() if message.report.updates else before
        self.unsaved |= bool(message.report.updates)
        if after.best is not None and (before.best is None or after.best > before.best + TOLERANCE / 10):
            host = steering.placement.hosts.get(message.slot.producer)
            name = host.name if host else message.slot.producer
            self._recent.trace.append(Improvement(seconds=age, log10_probability=after.best, engine=engine, host=name))
        if after.bound is not None and (before.bound is None or after.bound < before.bound - TOLERANCE):
            self._recent.bounds.append(Tightening(seconds=age, log10_upper_bound=after.bound, engine=engine))
        elif after.bound is not None and before.bound is not None and after.bound > before.bound + TOLERANCE:
            for history in (self._history, self._recent):  # a false bound has been withdrawn
                history.bounds = [step for step in history.bounds if step.log10_upper_bound >= after.bound]
        self._engine_seconds[engine] += message.report.seconds
        began = time.thread_time()
        if news:
            steering.wake()
        steering.serve(after)
        steering.observe(message, age, *_progress(before, after), news=bool(news))
        self._control_seconds += time.thread_time() - began
        return news

    def _is_repeat(self, message: SliceReport) -> bool:
        heard = self._heard.setdefault(message.slot, deque(maxlen=_REMEMBERED_REPORTS))
        if message.sequence in heard or (len(heard) == heard.maxlen and message.sequence < min(heard)):
            return True
        heard.append(message.sequence)
        return False

    def steer(self, now: float) -> bool:
        """Run the control law. Returns whether any slot has a new task."""
        assert self.steering is not None
        began = time.thread_time()
        decision = self.steering.decide(self.clock.age(now), max(TOLERANCE, self.standing.gap), self._briefing)
        if decision is not None:
            self._recent.decisions.append(decision)
        self._control_seconds += time.thread_time() - began
        return decision is not None

    def _briefing(self, part: Part) -> bytes:
        return pack_updates(self.state.known_of(part))

    def tasks(self, sequence: int, now: float) -> Tasks:
        steering, order = self.steering, self.order
        assert steering is not None
        return Tasks(
            job=order.job,
            epoch=order.epoch,
            need=Need(
                model=order.model,
                slots=steering.most_slots,
                memory=steering.least_memory,
                engines=steering.engine_names,
                priority=self.query.priority,
            ),
            spec=self._compiled.spec,
            seconds=self.clock.age(now),
            seconds_left=max(0.0, self.query.time - self.clock.age(now)),
            running=self.clock.running,
            sequence=sequence,
            tasks=tuple(steering.tasks.items()),
        )

    def ending(self, now: float, *, cancelled: bool) -> Ending | None:
        if self.steering is None or not self.standing.demand:
            return "proof"
        ending = "cancelled" if cancelled else self._ending_without_proof(self.steering, now)
        return "proof" if ending and self.standing.settled else ending  # only a follow-up was cut short

    def _ending_without_proof(self, steering: Steering, now: float) -> Ending | None:
        query, standing = self.query, self.standing
        if standing.gap <= query.gap and not standing.settled:
            return "gap"
        if self.clock.has_run_out(now, answered=standing.answered):
            return "deadline"
        if steering.exhausted:
            return "exhausted"
        # Williams, section 2.1: go on only while a second is expected to gain more than it costs.
        if query.time_cost and standing.answered and sum(self._engine_seconds.values()) >= SETTINGS.earliest_time_cost:
            return "time_cost" if steering.ledger.pace(self.clock.age(now)) < query.time_cost else None
        return None

    def progress(self, now: float, estimate_seconds: float) -> Progress:
        """The present state, with the history since the last call, and an estimate if the last is that old."""
        assert self.steering is not None
        recent, self._recent = self._recent, HistoryBuilder()
        self._history.extend(recent)
        hosts = self.steering.placement.hosts
        return Progress(
            seconds=self.clock.certain_age(now),
            queued_seconds=self.clock.queued(now),
            log10_probability=self.standing.best,
            log10_upper_bound=self.standing.bound,
            engines=tuple(task.engine for task in self.steering.tasks.values()),
            engine_seconds=self._engine_seconds,
            closed_share=self.standing.closed_share,
            parts=tuple(
                HeldPart(host=hosts[slot.producer].name, engine=task.engine, states=self._model.named_part(task.part))
                for slot, task in self.steering.tasks.items()
                if task.part and slot.producer in hosts
            )[:_MOST_PARTS_SHOWN],
            estimate=self._estimate(now) if now >= self._estimated_at + estimate_seconds else None,
            **recent.fields(),
        )

    def _estimate(self, now: float) -> Estimate | None:
        if not (self._question.estimates and self.standing.answered):
            return None
        self._estimated_at, account = now, {"seconds": 0.0, "ended_by": "deadline", "engine_seconds": {}}
        result = within(_MOST_ESTIMATING_WORK, self.state.result(account))[1]
        return result.estimate() if result else None

    def result(self, ending: Ending, now: float) -> Steps[AnyResult]:
        standing, steering, age = self.standing, self.steering, self.clock.age(now)
        if ending == "exhausted" and not standing.answered and steering and steering.last_crash:
            engine, error = steering.last_crash
            raise ServiceError(f"The job keeps crashing its engines. The last was {engine}: {error}")
        history = self._history
        history.extend(self._recent)
        if not history.trace and standing.best is not None:
            first = Improvement(seconds=age, log10_probability=standing.best, engine=_DIRECT_ENGINE, host=self._host)
            history.trace = [first]
        account = {"engine_seconds": self._engine_seconds, "control_seconds": self._control_seconds}
        return (
            yield from self.state.result(
                {
                    "seconds": age,
                    "queued_seconds": self.clock.queued(now),
                    "ended_by": ending,
                    "closed_share": standing.closed_share,
                    **account,
                    **history.fields(),
                }
            )
        )

    def finish(self, ending: Ending, now: float) -> Steps[Done]:
        order, result = self.order, (yield from self.result(ending, now))
        # A job teaches something only if the control law was free to choose.
        learns = self._question.profiled and self._engine_seconds and not self.query.engines
        payoffs = updated_payoffs(order.payoffs, result) if learns else None
        return Done(job=order.job, epoch=order.epoch, result=result, payoffs=payoffs)

    def check_invariants(self) -> None:
        if (steering := self.steering) is not None:
            running = [placed.instance for placed in steering.placement.placed.values()]
            assert len(set(running)) == len(running), "an instance has two slots"
            assert set(steering.placement.placed) <= set(steering.placement.slots)
            assert all(steering.engines[label].capacity >= 0 for label in steering.engines)
            best, bound = self.standing.best, self.standing.bound
            assert best is None or bound is None or best <= bound


def _progress(before: Standing, after: Standing) -> tuple[float, float]:
    """By how much the answer has risen, and the bound fallen."""
    rises = zip(before.answer_measures, after.answer_measures, strict=False)
    falls = (old - new for old, new in zip(before.bound_measures, after.bound_measures, strict=False))
    raised = sum(
        new - old if old > -math.inf else _FIRST_ANSWER_GAIN for old, new in rises if new > old + TOLERANCE / 10
    )
    return raised, sum(fall for fall in falls if TOLERANCE < fall < math.inf)
