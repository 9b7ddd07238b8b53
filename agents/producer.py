"""The producer runs the tasks that the overseer leases to its slots, one slice at a time.

It works only under a lease, so a job whose agents have gone cannot hold a slot. Its own thread
never computes: heartbeats go out whatever an engine does.
"""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from overmind.agents.agent import Agent
from overmind.agents.model_store import ModelFetcher
from overmind.agents.pacing import (
    SILENCE,
    Fence,
    beat_seconds,
    lapse_seconds,
    report_seconds,
    slice_seconds,
    steering_seconds,
)
from overmind.agents.workers import Worker, WorkerLostError
from overmind.broker.messages import (
    ALLOCATOR,
    Lease,
    Leases,
    ModelData,
    News,
    ProducerAlive,
    SliceReport,
    Slot,
    Working,
)
from overmind.engines.pool import Slice
from overmind.models.errors import ServiceError
from overmind.models.logs import get_logger
from overmind.models.model import Model
from overmind.models.service import Host
from overmind.models.tasks import Report, Task
from overmind.models.updates import Updates

_UNREAD_NEWS = 32  # older news is covered by the whole board, which the consumer sends at every beat
_LAST_REPORT_SHARE = 0.01  # of a job's time, kept for its last report to arrive
_LONGEST_LAST_REPORT = 0.01

log = get_logger(__name__)


@dataclass
class _Job:
    lease: Lease
    leased_at: float
    model: Model | None = None
    retell: bool = False
    reported: bool = False
    announced_at: float | None = None  # when its consumer was last told that a first slice is running
    final_reports: dict[tuple[str, int], SliceReport] = field(default_factory=dict)  # of tasks that have finished
    news: deque[Updates] = field(default_factory=lambda: deque(maxlen=_UNREAD_NEWS))
    news_count: int = 0
    heard: dict[int, int] = field(default_factory=dict)  # by each slot that has opened the job: its `news_count`
    resting: dict[tuple[str, int], int | None] = field(default_factory=dict)  # tasks with nothing to do, and since when
    held: dict[int, tuple[Task, Report]] = field(default_factory=dict)  # by slot: what it has yet to report
    running: dict[int, Task] = field(default_factory=dict)  # by slot


class SliceDone(NamedTuple):
    slot: int
    job: _Job
    task: Task
    report: Report
    loss: WorkerLostError | None = None


class _Replaced(NamedTuple):
    """The event that a slot has a worker again."""

    slot: int


class Producer(Agent):
    def __init__(self, host: Host, workers: Sequence[Worker]) -> None:
        super().__init__(host.address)
        self._host, self._workers = host, workers
        self._fetcher = ModelFetcher(self.address, self.send)
        self._jobs: dict[str, _Job] = {}
        self._busy: set[int] = set()
        self._slices = [0] * len(workers)
        self._leased_until = 0.0
        self._fence = Fence()

    @property
    def drained(self) -> bool:
        return self.draining and not self._busy

    def on_event(self, event: object, now: float) -> None:
        match event:
            case SliceDone():
                self._take_report(event, now)
            case _Replaced(slot):
                self._busy.discard(slot)
            case Leases(leases=leases) if self._fence.admits(event.stamp, now):
                self.beat_seconds = beat_seconds(event.producers)
                self._leased_until = now + SILENCE + lapse_seconds(event.producers)
                self._take_leases(leases, now)
            case News() if (job := self._jobs.get(event.job)) and job.lease.epoch == event.epoch:
                job.news.append(event.updates)
                job.news_count += 1
            case ModelData(model=model):
                self._fetcher.put(model)
        self.wake(now)

    def on_beat(self, now: float) -> None:
        running: list[tuple[str, str] | None] = [None] * len(self._workers)
        for job in self._jobs.values():
            job.retell = True
            for slot, task in self._tasks(job):
                running[slot] = job.lease.job, task.engine
                # A finished task that is still leased shows that its report was lost.
                if final_report := job.final_reports.get(task.instance):
                    self.send(job.lease.consumer, final_report)
        update = {"slots": 0 if self.draining else len(running), "running": tuple(running)}
        self.send(
            ALLOCATOR,
            ProducerAlive(host=self._host.model_copy(update=update | {"models": tuple(self._fetcher.models)})),
        )

    def on_tick(self, now: float) -> None:
        if self._jobs and (self.draining or now > self._leased_until):
            self._take_leases((), now)
        for job in self._jobs.values():
            if job.lease.tasks and self._open(job, now):
                for slot, task in self._tasks(job):
                    if slot not in self._busy:
                        self._start_slice(job, slot, task, now)
            for slot, (task, _) in list(job.held.items()):
                if (running := job.running.get(slot)) is None or running.instance != task.instance:
                    self._send_report(job, slot, *job.held.pop(slot))
            if job.heard and (job.lease.tasks or not job.reported):
                self._announce(job, now)

    def check_invariants(self) -> None:
        assert self._busy <= set(range(len(self._workers)))
        for name, job in self._jobs.items():
            assert job.lease.job == name
            assert all(heard <= job.news_count for heard in job.heard.values())
            assert job.model is None or job.model.digest == job.lease.model
        leased = [slot for job in self._jobs.values() for slot, _ in job.lease.tasks]
        assert len(set(leased)) == len(leased), "a slot is leased twice"

    def _announce(self, job: _Job, now: float) -> None:
        """Say that a slot is there for the job: at each beat until its first report, and from its deadline on."""
        lease, last = job.lease, -math.inf if job.announced_at is None else job.announced_at
        deadline = job.leased_at + lease.seconds_left
        repeat_due = now >= last + self.beat_seconds and (now >= deadline or not job.reported)
        if repeat_due or last < deadline <= now:
            job.announced_at = now
            self.send(lease.consumer, Working(job=lease.job, epoch=lease.epoch))
        if now < deadline:
            self.wake(deadline)

    def _tasks(self, job: _Job) -> list[tuple[int, Task]]:
        return [(slot, task) for slot, task in job.lease.tasks if 0 <= slot < len(self._workers)]

    def _take_leases(self, leases: Sequence[Lease], now: float) -> None:
        earlier, self._jobs = self._jobs, {}
        for lease in leases:
            job = earlier.get(lease.job)
            if job is not None and job.lease.epoch == lease.epoch:
                del earlier[lease.job]
                job.lease, job.leased_at = lease, now
                wanted = {task.instance for _, task in lease.tasks}
                job.resting = {task: since for task, since in job.resting.items() if task in wanted}
                job.final_reports = {task: report for task, report in job.final_reports.items() if task in wanted}
            else:
                job = _Job(lease, now)
                log.debug("job taken", job=lease.job)
            self._jobs[lease.job] = job
        for job in earlier.values():
            for slot in job.heard:
                self.offload(f"slot-{slot}", partial(self._workers[slot].close, _pool_key(job.lease)))

    def _open(self, job: _Job, now: float) -> bool:
        job.model = job.model or self._fetcher.get(job.lease.model, now)
        return job.model is not None

    def _start_slice(self, job: _Job, slot: int, task: Task, now: float) -> None:
        lease, elapsed = job.lease, now - job.leased_at
        margin = min(_LONGEST_LAST_REPORT, _LAST_REPORT_SHARE * (lease.seconds + lease.seconds_left))
        seconds_left = lease.seconds_left - elapsed - margin
        if seconds_left <= 0 or job.resting.get(task.instance, -1) in (None, job.news_count):
            return
        unread = min(len(job.news), job.news_count - job.heard.get(slot, 0))
        order = Slice(
            _pool_key(lease),
            task,
            seconds=min(seconds_left, self._slice_seconds(lease, lease.seconds + elapsed)),
            seconds_left=seconds_left,
            job_memory=task.memory * (len(lease.tasks) if self._host.shared_bench else 1),
            job_slots=lease.job_slots,
            news=tuple(job.news)[len(job.news) - unread :],
            opening=None if slot in job.heard or job.model is None else (job.model, lease.spec),
            retell=job.retell,
        )
        job.heard[slot], job.retell, job.running[slot] = job.news_count, False, task
        self._busy.add(slot)
        self.offload(f"slot-{slot}", partial(_run_slice, self._workers[slot], slot, job, order))

    def _slice_seconds(self, lease: Lease, age: float) -> float:
        return slice_seconds(age, lease.job_slots)

    def _take_report(self, done: SliceDone, now: float) -> None:
        slot, job, task, report, loss = done
        del job.running[slot]
        if loss is None:
            self._busy.discard(slot)
        else:  # the slot stays busy, so that no job's clock starts on a worker that is still loading
            self.offload(f"slot-{slot}", partial(_replace, slot, loss))
            log.warning("worker lost", slot=slot, engine=task.engine, job=job.lease.job, cause=report.error)
            for other in self._jobs.values():
                other.heard.pop(slot, None)
        if report.state == "crashed":  # starting it again at once could spin, and news comes with every beat
            job.resting[task.instance] = job.news_count
        elif report.state != "running":
            job.resting[task.instance] = job.heard.get(slot) if report.state == "waiting" else None
        if slot in job.held:
            report = job.held.pop(slot)[1].followed_by(report)
        lease = job.lease
        age, slots = lease.seconds + now - job.leased_at, max(lease.job_slots, lease.consumer_slots)
        pace = report_seconds(age, slots) if task.number else steering_seconds(age, lease.job_slots, slots)
        early = report.seconds + self._slice_seconds(lease, age) < pace
        if early and job.reported and not report.is_urgent and self._jobs.get(lease.job) is job:
            job.held[slot] = task, report
        else:
            self._send_report(job, slot, task, report)

    def _send_report(self, job: _Job, slot: int, task: Task, report: Report) -> None:
        self._slices[slot] += 1
        job.reported = True
        message = SliceReport(
            job=job.lease.job,
            epoch=job.lease.epoch,
            slot=Slot(producer=self.address, index=slot),
            sequence=self._slices[slot],
            engine=task.engine,
            number=task.number,
            report=report,
        )
        if report.state == "finished":
            job.final_reports[task.instance] = message
        self.send(job.lease.consumer, message)


def _pool_key(lease: Lease) -> str:
    return f"{lease.job}/{lease.epoch}"


def _run_slice(worker: Worker, slot: int, job: _Job, order: Slice) -> SliceDone:
    try:
        return SliceDone(slot, job, order.task, worker.run(order))
    except WorkerLostError as error:
        return SliceDone(slot, job, order.task, Report(seconds=0, state="crashed", error=str(error)), error)


def _replace(slot: int, loss: WorkerLostError) -> _Replaced:
    with suppress(ServiceError, OSError):  # the next slice finds it dead, and starts another
        loss.wait_for_successor()
    return _Replaced(slot)
