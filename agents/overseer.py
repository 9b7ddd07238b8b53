"""The overseer accepts jobs, hands each to a consumer, leases slots to its tasks, and notices what died.

A client hears of a job, an improvement or a result only after it is safe in the journal. A job has
one result, because the journal keeps the first. Only the overseer that holds the address acts; any
other waits for its link.
"""

from collections import Counter, deque
from functools import partial

from overmind.agents import catalogue
from overmind.agents.agent import Agent
from overmind.agents.docket import Docket
from overmind.agents.journal import Entry, Journal, Outcome, Question
from overmind.agents.leasing import Leasing
from overmind.agents.pacing import HEARTBEAT, SILENCE, Presence
from overmind.agents.payoffs import updated_payoffs
from overmind.broker import messages as m
from overmind.broker.transport import Link
from overmind.models.logs import get_logger
from overmind.models.result import Result
from overmind.models.service import JobState, JobSummary, ServiceStatus

MAX_OPEN_JOBS = 2000
MOST_STRIKES = 5
"""A job fails once this many consumers have died holding it."""

_JOBS_PER_CONSUMER = 256
_SUSPECT_STRIKES = 2  # such jobs restart one at a time, so that the next death points at one of them
_PROBATION = 3.0
_MOST_UPLOADS = 4
_MOST_WATCHERS = 256  # of one job
_LISTED_JOBS = 200

log = get_logger(__name__)


class Overseer(Agent):
    def __init__(self, journal: Journal, max_open_jobs: int = MAX_OPEN_JOBS) -> None:
        super().__init__(m.OVERSEER)
        self._journal, self._max_open_jobs = journal, max_open_jobs
        self._dockets: dict[str, Docket] = {}
        self._queue: dict[str, Docket] = {}  # those without a consumer
        self._leasing = Leasing(self._dockets, self.send)
        self._consumers: dict[str, dict[str, Docket]] = {}
        self._heard_at: dict[str, float] = {}
        self._presence = Presence()
        self._replies: list[tuple[str, m.Message]] = []  # held until the journal has committed
        self._uploads: set[tuple[str, str]] = set()
        self._recent: deque[JobSummary] = deque(maxlen=50)
        self._counts: Counter[str] = Counter()
        self._resume_at = 0.0

    def on_event(self, event: object, now: float) -> None:
        match event:
            case m.AboutJob():
                if (docket := self._dockets.get(event.job)) and docket.entry.epoch == event.epoch:
                    self._hear_about(docket, event, now)
            case m.Request():
                self._serve(event, now)
            case m.Allotment():
                self._leasing.take_allotment(event, now)
            case m.ConsumerAlive():
                self._hear_consumer(event, now)
            case m.FetchModel() if model := self._journal.model(event.digest):
                self.send(event.reply_to, m.ModelData(model=model))
            case catalogue.Parsed(upload, outcome):
                self._uploads.discard((upload.reply_to, upload.id))
                if isinstance(outcome, m.PutModel):
                    self._serve(outcome, now)
                else:
                    self._replies.append((upload.reply_to, outcome))
            case Link(up=True):
                self._restore(now)
            case Link(up=False):
                self._journal.commit()
        self.wake(now)

    def on_beat(self, now: float) -> None:
        for consumer in self._presence.expire(now):
            log.warning("consumer lost", consumer=consumer)
            self._lose_consumer(consumer, died=True)
        for docket in self._dockets.values():
            docket.watchers = {who: heard for who, heard in docket.watchers.items() if now - heard < 2 * SILENCE}
        self._leasing.repeat()
        self._journal.commit()

    def on_tick(self, now: float) -> None:
        if not self.linked:
            return
        if self._queue:
            self._dispatch(now)
        self._leasing.flush(now)
        if self._replies:
            replies, self._replies = self._replies, []
            try:
                self._journal.commit()
            except Exception:
                self._restore(now)  # whatever was not written has not happened, and clients will ask again
                raise
            for address, reply in replies:
                self.send(address, reply)

    def _restore(self, now: float) -> None:
        """Take the open jobs from the journal, which another overseer may have written meanwhile."""
        earlier = dict(self._dockets)
        self._dockets.clear()
        for entry in self._journal.open_entries():
            known = earlier.get(entry.job)
            self._dockets[entry.job] = known if known and known.entry.epoch == entry.epoch else Docket(entry)
        for jobs in self._consumers.values():
            for job in [job for job, docket in jobs.items() if self._dockets.get(job) is not docket]:
                del jobs[job]
        self._queue = {job: docket for job, docket in self._dockets.items() if docket.consumer is None}
        self._resume_at = now + 3 * HEARTBEAT  # time for consumers to say which of them they still run
        log.info("overseeing", open_jobs=len(self._dockets))

    # Clients

    def _serve(self, request: m.Request, now: float) -> None:
        reply: m.Message | None = None
        match request:
            case m.Submit() | m.Watch() | m.Cancel():
                reply = self._serve_job(request, now)
            case m.AskStatus():
                reply = m.Status(id=request.id, status=self._status(now))
            case m.UploadModel() if (request.reply_to, request.id) not in self._uploads:
                if len(self._uploads) >= _MOST_UPLOADS:
                    reply = m.Refused(id=request.id, reason="busy", message="Too many uploads at once. Try again.")
                else:
                    self._uploads.add((request.reply_to, request.id))
                    self.offload("uploads", partial(catalogue.parse_upload, request))
            case m.PutModel() | m.ListModels() | m.DescribeModel() | m.DeleteModel():
                in_use = {docket.entry.digest for docket in self._dockets.values()}
                reply = catalogue.answer(self._journal, request, in_use)
        if reply is not None:
            self._replies.append((request.reply_to, reply))

    def _serve_job(self, request: m.Submit | m.Watch | m.Cancel, now: float) -> m.Message | None:
        docket = self._dockets.get(request.job)
        ended = None if docket else self._journal.ended(request.job)
        if isinstance(request, m.Submit):
            question = Question(model=request.model, query=request.query)
            if docket is None and ended is None:
                return self._accept(request, question, now)
            if question != (docket.entry.question if docket else ended[0] if ended else None):
                complaint = f"The key {request.job!r} already names a job with another model or query."
                return m.Refused(id=request.id, reason="conflict", message=complaint)
        if ended is not None:
            return _final_reply(request.id, ended[1])
        if docket is None:
            return m.Refused(id=request.id, reason="unknown_job", message=f"The service has no job {request.job!r}.")
        if isinstance(request, m.Cancel):
            self._journal.save(docket.amend(cancelled=True))
            if docket.consumer is not None:
                self.send(docket.consumer, docket.assignment())
        watcher = request.reply_to, request.id
        progress = docket.progress(whole=watcher not in docket.watchers)
        docket.watchers[watcher] = now
        if len(docket.watchers) > _MOST_WATCHERS:
            del docket.watchers[min(docket.watchers, key=docket.watchers.__getitem__)]
        return m.Pending(id=request.id, job=request.job, state=self._state(docket), progress=progress)

    def _accept(self, request: m.Submit, question: Question, now: float) -> m.Message | None:
        if len(self._dockets) >= self._max_open_jobs:
            self._counts["refused"] += 1
            complaint = f"The queue is full: {len(self._dockets)} jobs are open. Try again later."
            return m.Refused(id=request.id, reason="busy", message=complaint)
        model = self._journal.find_model(request.model)
        if model is None:
            return catalogue.unknown_model(request, request.model)
        entry = Entry(job=request.job, question=question, digest=model.digest, title=model.name)
        docket = Docket(entry, fresh=True, payoffs=self._journal.payoffs(model.digest))
        self._journal.save(docket.entry)
        docket.watchers[request.reply_to, request.id] = now
        self._dockets[request.job] = self._queue[request.job] = docket
        self._counts["accepted"] += 1
        if not request.acknowledge:
            return None
        return m.Pending(
            id=request.id, job=request.job, state=self._state(docket), progress=docket.progress(whole=False)
        )

    def _state(self, docket: Docket) -> JobState:
        return "running" if docket.consumer else "queued" if self._consumers else "stalled"

    def _status(self, now: float) -> ServiceStatus:
        hosts = self._leasing.hosts(now)
        listed = list(self._dockets.values())[:_LISTED_JOBS]
        return ServiceStatus(
            allocator=hosts is not None,
            consumers=len(self._consumers),
            hosts=hosts or (),
            jobs=(*(docket.summary(self._state(docket)) for docket in listed), *reversed(self._recent)),
            open_jobs=len(self._dockets),
            counts=self._counts,
        )

    # Consumers

    def _hear_about(self, docket: Docket, message: m.AboutJob, now: float) -> None:
        match message:
            case m.Done() | m.Failed():
                self._end(docket, message)
            case m.Tasks() if docket.consumer:
                self._leasing.take_tasks(docket, message, now)
            case m.Checkpoint():
                if docket.note(message):
                    self._journal.save(docket.entry)
                for address, request in docket.watchers:
                    pending = m.Pending(id=request, job=message.job, state="running", progress=message.progress)
                    self._replies.append((address, pending))

    def _hear_consumer(self, alive: m.ConsumerAlive, now: float) -> None:
        if alive.leaving:
            self._presence.forget(alive.address)
            self._lose_consumer(alive.address, died=False)
            return
        self._presence.hear(alive.address, now)
        self._heard_at[alive.address] = now
        jobs = self._consumers.setdefault(alive.address, {})
        for job, epoch in alive.jobs.items():
            if (docket := self._queue.get(job)) and docket.entry.epoch == epoch:
                self._hand_over(docket, alive.address, now)
        for job, docket in jobs.items():
            if (job not in alive.jobs and now - docket.assigned_at > HEARTBEAT / 2) or docket.entry.cancelled:
                self.send(alive.address, docket.assignment())
        if alive.jobs:
            self._journal.commit()  # a job missing from the roster lets the consumer forget its result
            self.send(alive.address, m.Roster(jobs={job: docket.entry.epoch for job, docket in jobs.items()}))

    def _dispatch(self, now: float) -> None:
        for docket in sorted(self._queue.values(), key=lambda docket: -docket.entry.question.query.priority):
            if not docket.fresh and now < self._resume_at:
                continue
            willing = [
                address
                for address, jobs in self._consumers.items()
                if len(jobs) < _JOBS_PER_CONSUMER
                and not (docket.entry.strikes >= _SUSPECT_STRIKES and self._on_probation(address))
            ]
            if willing:
                # One that has missed a beat may be dead, and would hold the job up.
                consumer = min(
                    willing, key=lambda a: (now - self._heard_at[a] > 2 * HEARTBEAT, len(self._consumers[a]))
                )
                if not docket.fresh:
                    self._counts["resumed"] += 1
                    self._journal.save(docket.amend(epoch=docket.entry.epoch + 1))
                self._hand_over(docket, consumer, now)
                self.send(consumer, docket.assignment())
            elif docket.entry.strikes < _SUSPECT_STRIKES:
                return

    def _hand_over(self, docket: Docket, consumer: str, now: float) -> None:
        docket.consumer, docket.assigned_at, docket.fresh = consumer, now, False
        self._consumers[consumer][docket.entry.job] = self._queue.pop(docket.entry.job)

    def _on_probation(self, consumer: str) -> list[Docket]:
        """The suspect that this consumer has only just been given, if any. Its trial lasts while it is heard."""
        return [
            docket
            for docket in self._consumers[consumer].values()
            if docket.entry.strikes >= _SUSPECT_STRIKES and self._heard_at[consumer] - docket.assigned_at < _PROBATION
        ]

    def _lose_consumer(self, consumer: str, *, died: bool) -> None:
        if consumer not in self._consumers:
            return
        blamed = self._on_probation(consumer) or list(self._consumers[consumer].values())
        del self._heard_at[consumer]
        for job, docket in self._consumers.pop(consumer).items():
            docket.consumer = None
            self._leasing.release(docket)
            self._queue[job] = docket
        for docket in blamed if died else ():
            entry = docket.amend(strikes=docket.entry.strikes + 1)
            self._journal.save(entry)
            if entry.strikes >= MOST_STRIKES:
                complaint = f"The job was given up: {entry.strikes} consumers died while running it."
                self._end(docket, m.Failed(job=entry.job, epoch=entry.epoch, reason="failed", message=complaint))

    def _end(self, docket: Docket, outcome: Outcome) -> None:
        job = docket.entry.job
        outcome = self._journal.end(docket.entry, outcome)
        self._learn(docket.entry, outcome)
        del self._dockets[job]
        (self._consumers[docket.consumer] if docket.consumer else self._queue).pop(job)
        self._leasing.release(docket)
        self._replies += [(address, _final_reply(request, outcome)) for address, request in docket.watchers]
        self._recent.append(docket.final_summary(outcome))
        self._counts[self._recent[-1].status or "failed"] += 1

    def _learn(self, entry: Entry, outcome: Outcome) -> None:
        """Only from plain jobs in which the control law was free to choose."""
        result, query = outcome.result if isinstance(outcome, m.Done) else None, entry.question.query
        if isinstance(result, Result) and result.engine_seconds and not (query.engines or query.over or query.top > 1):
            self._journal.save_payoffs(entry.digest, updated_payoffs(self._journal.payoffs(entry.digest), result))


def _final_reply(request: str, outcome: Outcome) -> m.Reply:
    if isinstance(outcome, m.Done):
        return m.Finished(id=request, job=outcome.job, result=outcome.result)
    return m.Refused(id=request, reason=outcome.reason, message=outcome.message)
