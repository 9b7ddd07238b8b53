"""The consumer conducts jobs: it keeps their answers, steers their engines, relays news and ends them.

It trusts no reported score. It keeps a result until the overseer's roster shows that the result has arrived,
and a fault in one job fails that job alone. Work beyond `INLINE_WORK` goes to the runner's background threads.
"""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from overmind.agents.agent import Agent, new_address
from overmind.agents.backlog import Backlog, Computed, Task
from overmind.agents.held_job import EndedJob, HeldJob
from overmind.agents.job_controller import JobController
from overmind.agents.model_store import ModelFetcher
from overmind.agents.pacing import (
    FEW_SLOTS,
    SILENCE,
    Fence,
    lapse_seconds,
    repeat_seconds,
    report_seconds,
    steering_seconds,
    transfer_seconds,
    urgent_seconds,
)
from overmind.broker import messages as m
from overmind.broker.offloading import estimated_bytes
from overmind.broker.packed_results import LARGE_RESULT_BYTES, pack_result
from overmind.broker.transport import Link
from overmind.engines.contract import Library
from overmind.engines.model_cache import ModelCache
from overmind.engines.profile import Profile
from overmind.engines.question import Question
from overmind.engines.registry import QUESTIONS, question_for
from overmind.engines.steps import Steps, within
from overmind.engines.warmup import prepared, warming
from overmind.models.errors import InputError, OvermindError
from overmind.models.history import Ending
from overmind.models.logs import get_logger
from overmind.models.model import Model
from overmind.models.query import Query
from overmind.models.result import AnyResult
from overmind.models.updates import Update, pack_updates

INLINE_WORK = 3e6
"""The most that the consumer's own thread spends on opening or ending one job: a few milliseconds."""

_CHECKPOINT_SECONDS = 0.1
_CHECKPOINTS_PER_SECOND = 40  # of all jobs together
_CHECKPOINTS_PER_ESTIMATE = 10
_SAVING_PAUSE = 20  # between two saves of a state, against the time that it takes to send
_FEW_SLOTS_IN_ALL = 64  # as FEW_SLOTS, but of all jobs together

log = get_logger(__name__)


class Consumer(Agent):
    """With `hosts_engines`, engines run in this process, and it warms those that a job needs off the job's clock."""

    def __init__(
        self,
        library: Library,
        profile: Profile,
        host: str,
        *,
        questions: Sequence[Question] = QUESTIONS,
        hosts_engines: bool = False,
    ) -> None:
        super().__init__(new_address("consumer"))
        self._library, self._profile, self._host = library, profile, host
        self._questions, self._hosts_engines = questions, hosts_engines
        self._fetcher = ModelFetcher(self.address, self.send)
        self._caches: WeakKeyDictionary[Model, ModelCache] = WeakKeyDictionary()
        self._jobs: dict[str, HeldJob] = {}
        self._ended: dict[str, EndedJob] = {}
        self._backlog = Backlog(self.offload)
        self._sequence = itertools.count()
        self._term = self._slots = 0
        self._checkpoint_seconds, self._repeat_seconds = _CHECKPOINT_SECONDS, 0.0

    def on_event(self, event: object, now: float) -> None:
        match event:
            case m.Assign() if not self.draining:
                self._take(event, now)
            case m.SliceReport() | m.Grant() | m.Working():
                if (job := self._jobs.get(event.job)) and job.order.epoch == event.epoch:
                    job.wake_at = now
                    self._guarded(job, self._hear, job, event, now)
            case Computed(_, owner, proceed):
                self._backlog.finish(event, now)
                if self._jobs.get(owner.order.job) is owner:
                    self._guarded(event.owner, proceed, now)
            case m.ModelData(model=model):
                self._fetcher.put(model)
                self._prepare_waiting(now)
            case m.Roster():
                self._keep_only(event, now)
            case Link(up=False):  # no report can arrive
                for controller in filter(None, (job.controller for job in self._jobs.values())):
                    controller.clock.hear_grant(now, served=False)
        if self._jobs:
            self.wake(now)

    def on_beat(self, now: float) -> None:
        self._prepare_waiting(now)
        running = slots = 0
        for job in self._jobs.values():
            if (controller := job.controller) is not None and controller.steering is not None:
                running, slots = running + controller.clock.running, slots + len(controller.steering.tasks)
                controller.clock.check_silence(now, lapse_seconds(self._slots))
                if now >= job.repeat_at or self.draining:
                    self._repeat(job, controller, now)
        self._checkpoint_seconds = max(_CHECKPOINT_SECONDS, running / _CHECKPOINTS_PER_SECOND)
        self._repeat_seconds = repeat_seconds(slots) - self.beat_seconds / 2
        self._slots = slots
        orders = (job.order for job in self._jobs.values())
        outcomes = (ended.outcome for ended in self._ended.values())
        known = {message.job: message.epoch for message in (*orders, *outcomes)}
        self.send(m.OVERSEER, m.ConsumerAlive(address=self.address, jobs=known, leaving=self.draining))

    def on_tick(self, now: float) -> None:
        for job in list(self._jobs.values()):
            if job.opened is not None:
                self._guarded(job, self._warm, job, job.opened, now)
            if job.controller is not None:
                if now >= job.wake_at:
                    self._guarded(job, self._advance, job, job.controller, now)
                if job.controller is not None and job.wake_at < self.wake_at:
                    self.wake(job.wake_at)

    def check_invariants(self) -> None:
        assert not self._jobs.keys() & self._ended.keys(), "a job is both open and ended"
        for name, job in self._jobs.items():
            assert job.order.job == name
            if job.controller is not None:
                job.controller.check_invariants()

    def answer_inline(self, model: Model, query: Query) -> AnyResult | None:
        """For a caller in this process, on its own thread: the answer, if it is direct and within the inline budget.

        Passing such a query between the agents would take longer than answering it.
        """
        if (cache := self._caches.get(model)) is None:
            return None
        order = m.Assign(job="inline", epoch=0, model=model.digest, query=query)
        question, began = question_for(model, query, self._questions), time.monotonic()

        def steps() -> Steps[AnyResult | None]:
            yield from prepared(question, model, question.semantics(query), cache)
            controller = JobController(order, question, self._host, began)
            answered = yield from controller.answer_directly(model, cache)
            return (yield from controller.result("proof", time.monotonic())) if answered else None

        return within(INLINE_WORK, steps())[1]

    # Opening a job: fetch the model, prepare it, try a direct answer, and warm the engines.

    def _take(self, order: m.Assign, now: float) -> None:
        if (ended := self._ended.get(order.job)) and ended.outcome.epoch >= order.epoch:
            ended.fence.admits(order.stamp, now)
            self._send_outcome(ended, now)
            return
        if (job := self._jobs.get(order.job)) is None or job.order.epoch < order.epoch:
            self._ended.pop(order.job, None)
            job = self._jobs[order.job] = HeldJob(order)
            self._guarded(job, self._prepare, job, now)
        elif order.cancelled:
            job.order, job.wake_at = job.order.model_copy(update={"cancelled": True}), now
        job.fence.admits(order.stamp, now)

    def _prepare_waiting(self, now: float) -> None:
        for job in [job for job in self._jobs.values() if job.model is None]:
            self._guarded(job, self._prepare, job, now)

    def _prepare(self, job: HeldJob, now: float) -> None:
        if (model := self._fetcher.get(job.order.model, now)) is None:
            return
        job.model, query = model, job.order.query
        question = question_for(model, query, self._questions)
        if (cache := self._caches.get(model)) is None:
            cache = self._caches[model] = ModelCache(self._profile)

        def open_job(_: None, now: float) -> None:
            controller = JobController(job.order, question, self._host, now)
            steps = controller.open(model, cache, self._library)
            self._compute("answering", Task(job, steps, partial(opened, controller), controller.clock.excuse), now)

        def opened(controller: JobController, _: None, now: float) -> None:
            job.opened = controller  # the next tick goes on, since its time includes the direct answer's

        self._compute(
            "answering", Task(job, prepared(question, model, question.semantics(query), cache), open_job), now
        )

    def _warm(self, job: HeldJob, controller: JobController, opened_at: float) -> None:
        job.opened = None

        def start(_: None, now: float) -> None:
            controller.clock.join_queue(opened_at, now)
            job.controller, job.checkpoint_at = controller, now + _CHECKPOINT_SECONDS
            self._send_tasks(controller, now)

        if ending := controller.ending(opened_at, cancelled=job.order.cancelled):
            self._finish(job, controller, ending, opened_at)
            return
        assert controller.steering is not None
        engines = [one.entrant.engine for one in controller.steering.engines.values() if self._hosts_engines]
        for engine in engines:
            if not engine.available():
                raise InputError(f"Engine {engine.name!r} needs a package that is not installed.")
        self._compute("answering", Task(job, warming(engines), start), opened_at)

    def _compute(self, executor: str, task: Task, now: float) -> None:
        """Run steps here while they are within the budget, and then in the background. `proceed` gets their value."""
        work, value = within(INLINE_WORK, task.steps)
        if work <= INLINE_WORK:
            task.proceed(value, now)
        else:  # compiling and encoding can take many seconds, and must not hold up other jobs' answers
            executor = "preparing" if work == math.inf else executor
            self._backlog.add(executor, task, task.owner.order.query.priority, work, now)

    # Running a job

    def _hear(self, job: HeldJob, message: m.SliceReport | m.Grant | m.Working, now: float) -> None:
        if (controller := job.controller) is None or controller.steering is None:
            return
        was_running = controller.clock.running
        if isinstance(message, m.Working):
            controller.clock.hear_work(now)
        elif isinstance(message, m.SliceReport):
            self._take_report(job, controller, message, now)
        elif job.fence.admits(message.stamp, now):
            controller.clock.hear_grant(now, served=message.served)
            placement = controller.steering.placement
            changed = message.slots != placement.slots
            controller.steering.grant(message.slots, message.hosts)
            job.queued, job.must_steer = not message.served, True
            job.steer_at = now if changed else job.steer_at
            job.repeat_at = min(job.repeat_at, now + self._repeat_seconds) if message.served else job.repeat_at
        if controller.clock.running != was_running:
            self._send_tasks(controller, now)

    def _take_report(self, job: HeldJob, controller: JobController, message: m.SliceReport, now: float) -> None:
        assert controller.steering is not None
        job.must_steer = True
        if message.report.is_urgent:
            job.steer_at = min(job.steer_at, job.steered_at + urgent_seconds(len(controller.steering.tasks)))
        job.unsent += controller.absorb(message, now)
        if message.slot.producer not in job.briefed:
            job.briefed.add(message.slot.producer)
            self._tell(job, controller, controller.state.shared(), only=message.slot.producer)

    def _advance(self, job: HeldJob, controller: JobController, now: float) -> None:
        if ending := controller.ending(now, cancelled=job.order.cancelled):
            job.controller = None
            self._finish(job, controller, ending, now)
            return
        assert controller.steering is not None
        if job.must_steer and now >= job.steer_at:
            age, slots = controller.clock.age(now), len(controller.steering.tasks)
            crowded = slots > FEW_SLOTS or self._slots > _FEW_SLOTS_IN_ALL
            if job.unsent and (not crowded or now >= job.tell_at or controller.standing.best != job.told_best):
                self._tell(job, controller, min(job.unsent, controller.state.shared(), key=len))
                job.tell_at = now + report_seconds(age, max(slots, self._slots))
            if controller.steer(now):
                self._send_tasks(controller, now)
            job.must_steer, job.steered_at = bool(job.unsent), now
            job.steer_at = now + crowded * steering_seconds(age, slots, self._slots)
        if controller.clock.running and now >= job.checkpoint_at:
            self._checkpoint(job, controller, now)
        job.wake_at = min(
            controller.clock.deadline(now),
            job.checkpoint_at if controller.clock.running else math.inf,
            job.steer_at if job.must_steer else math.inf,
        )

    def _repeat(self, job: HeldJob, controller: JobController, now: float) -> None:
        """A queued job does not change, so it repeats itself seldom."""
        job.repeat_at = now + (SILENCE if job.queued else self._repeat_seconds)
        controller.unsaved = True
        if self.draining:
            job.save_at = now
        self._checkpoint(job, controller, now)
        self._send_tasks(controller, now)
        self._tell(job, controller, controller.state.shared())

    def _send_tasks(self, controller: JobController, now: float) -> None:
        self.send(m.OVERSEER, controller.tasks(next(self._sequence), now))

    def _tell(
        self, job: HeldJob, controller: JobController, updates: Sequence[Update], only: str | None = None
    ) -> None:
        assert controller.steering is not None
        news = m.News(job=job.order.job, epoch=job.order.epoch, updates=tuple(updates))
        for producer in [only] if only else controller.steering.placement.hosts:
            self.send(producer, news)
        if not only:
            job.unsent, job.told_best = [], controller.standing.best

    def _checkpoint(self, job: HeldJob, controller: JobController, now: float) -> None:
        state = None
        if controller.unsaved and now >= job.save_at:
            state = pack_updates(controller.state.checkpoint())
            controller.unsaved, job.save_at = False, now + _SAVING_PAUSE * transfer_seconds(len(state))
        progress = controller.progress(now, _CHECKPOINTS_PER_ESTIMATE * self._checkpoint_seconds)
        self.send(m.OVERSEER, m.Checkpoint(job=job.order.job, epoch=job.order.epoch, progress=progress, state=state))
        job.checkpoint_at = now + self._checkpoint_seconds

    # Ending a job

    def _finish(self, job: HeldJob, controller: JobController, ending: Ending, now: float) -> None:
        def steps() -> Steps[m.Done]:
            done = yield from controller.finish(ending, now)
            if self._hosts_engines or estimated_bytes(done) < LARGE_RESULT_BYTES:
                return done
            assert not isinstance(done.result, m.PackedResult)
            yield 2 * INLINE_WORK
            return done.model_copy(update={"result": pack_result(done.result)})

        self._compute("finishing", Task(job, steps(), partial(self._end, job)), now)

    def _guarded(self, job: HeldJob, step: Callable[..., None], *arguments: Any) -> None:
        try:
            step(*arguments)
        except Exception as error:
            if not isinstance(error, OvermindError):
                log.error("job failed", job=job.order.job, exc_info=error)
            message = str(error) if isinstance(error, OvermindError) else f"The job failed: {error!r}"
            reason: m.Reason = "input" if isinstance(error, InputError) else "failed"
            self._end(job, m.Failed(job=job.order.job, epoch=job.order.epoch, reason=reason, message=message))

    def _end(self, job: HeldJob, outcome: m.Done | m.Failed, now: float = -math.inf) -> None:
        self._jobs.pop(outcome.job, None)
        job.controller = None
        ended = self._ended[outcome.job] = EndedJob(outcome, job.fence)
        self._send_outcome(ended, now)

    def _send_outcome(self, ended: EndedJob, now: float) -> None:
        if now >= ended.repeat_at:
            self.send(m.OVERSEER, outcome := ended.outcome)
            if isinstance(outcome, m.Done) and isinstance(outcome.result, m.PackedResult):
                ended.repeat_at = now + transfer_seconds(len(outcome.result.content))

    def _keep_only(self, roster: m.Roster, now: float) -> None:
        """A roster that is older than the last directive about a job says nothing of that job."""

        def keeps(about: m.AboutJob, fence: Fence) -> bool:
            return roster.jobs.get(about.job) == about.epoch or not fence.admits(roster.stamp, now)

        self._jobs = {name: job for name, job in self._jobs.items() if keeps(job.order, job.fence)}
        self._ended = {name: ended for name, ended in self._ended.items() if keeps(ended.outcome, ended.fence)}
        for ended in self._ended.values():
            self._send_outcome(ended, now)
        if roster.stamp[0] != self._term:  # a new overseer knows no job's tasks
            self._term = roster.stamp[0]
            for job in self._jobs.values():
                job.repeat_at = now
