"""Where engines run and are parked: one pool for each worker process, or one for all threads of an embedded host."""

import ctypes
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from overmind.engines.board import POOL_SIZE
from overmind.engines.contract import Engine, Library
from overmind.engines.footprint import array_bytes
from overmind.engines.problem import Problem
from overmind.models.compiled import QuerySpec, unpack_spec
from overmind.models.model import Model
from overmind.models.tasks import Report, Task
from overmind.models.updates import Update, Updates, unpack_updates

_WORTH_TRIMMING = 0.25  # of a job's memory

Meter = Callable[[float, float], float]
"""The seconds that a slice has taken, given the seconds on the wall and its work."""

_Key = tuple[str, str, int]  # the job, the engine's label and the instance's number


@dataclass(frozen=True)
class Slice:
    """An order to run one task for a short while."""

    job: str
    task: Task
    seconds: float
    seconds_left: float
    job_memory: int  # for all of the job's engines in this pool
    job_slots: int = 1
    news: tuple[Updates, ...] = ()
    opening: tuple[Model, QuerySpec] | None = None  # with a job's first slice
    retell: bool = False  # report all that is known of the part, in case an earlier report was lost


@dataclass
class _Pace:
    """One engine's work per second in one job. It starts as a guess."""

    work: float = 1e6
    seconds: float = 2e-3


@dataclass
class _Job:
    opening: tuple[Model, QuerySpec]
    problem: Problem | None = None
    """It is dropped when other jobs need the memory, and built again from the opening and `kept`."""
    kept: list[Update] = field(default_factory=list)
    problem_bytes: int = 0  # as last measured
    measured: bool = True  # whether no slice has run since
    memory: int = 0
    paces: dict[str, _Pace] = field(default_factory=dict)


@dataclass
class _Instance:
    engine: Engine | None = None
    steps: Iterator[float] | None = None
    running: bool = True
    turn: threading.Lock = field(default_factory=threading.Lock)

    @property
    def memory(self) -> int:
        return self.engine.memory if self.engine else 0


def wall_meter(seconds: float, work: float) -> float:
    return seconds


class EnginePool:
    """Its lock guards only its own tables. Problems and engines are built outside it, since that can take long."""

    def __init__(self, library: Library, memory: int, meter: Meter = wall_meter) -> None:
        self._library, self._memory, self._meter = library, memory, meter
        self._jobs: OrderedDict[str, _Job] = OrderedDict()  # least recent first
        self._instances: OrderedDict[_Key, _Instance] = OrderedDict()  # least recent first
        self._lock = threading.Lock()

    def run(self, order: Slice) -> Report:
        began = time.perf_counter()
        key = order.job, order.task.engine, order.task.number
        with self._lock:
            job = self._job(order)
            instance = self._instances.setdefault(key, _Instance())
            self._instances.move_to_end(key)
            instance.running = True
        # A task that moves between threads may still be ending a slice on the other one.
        with instance.turn:
            finished = True
            try:
                report = self._run(job, instance, order, began)
                finished = report.state == "finished"
                return report
            finally:
                instance.running = False
                if finished:
                    self._drop(lambda key, other: other is instance)

    def close(self, job: str) -> None:
        """Forget a job and its engines."""
        with self._lock:
            self._jobs.pop(job, None)
        self._drop(lambda key, instance: key[0] == job)

    def evict(self) -> None:
        """Drop every parked engine, as a shortage of memory might."""
        self._drop(lambda key, instance: not instance.running)

    def _job(self, order: Slice) -> _Job:
        if order.job not in self._jobs and order.opening is not None:
            self._jobs[order.job] = _Job(order.opening)
        self._jobs.move_to_end(order.job)
        job = self._jobs[order.job]
        job.memory = order.job_memory
        return job

    def _problem(self, name: str, job: _Job) -> Problem:
        if (problem := job.problem) is None:
            if len(self._jobs) > 1:
                self._make_room(name, job.memory)
            problem = Problem(unpack_spec(*job.opening))
            problem.merge(job.kept)
            with self._lock:
                problem = job.problem = job.problem or problem
        job.measured = False
        return problem

    def _run(self, job: _Job, instance: _Instance, order: Slice, began: float) -> Report:
        task, problem = order.task, self._problem(order.job, job)
        for updates in order.news:
            problem.merge(updates)
        engine = instance.engine
        if fresh := engine is None or task.part not in (engine.part, engine.kept or engine.part):
            instance.steps = None  # the instance has gone on elsewhere since it was parked here
            problem.merge(unpack_updates(task.briefing))
            engine = instance.engine = self._library[task.engine_name](problem.within(task.part), task)
            engine.make_room = lambda: self._make_room(order.job, job.memory)
        assert engine is not None
        engine.set_parameters(task.parameters)
        engine.memory_limit, engine.slots, engine.waiting = task.memory, order.job_slots, False
        engine.asked_to_divide, engine.part = task.divide, task.part
        steps = instance.steps = instance.steps or iter(engine.search())
        pace = job.paces.setdefault(task.engine, _Pace())
        work, seconds, finished, speed = 0.0, 0.0, False, pace.work / pace.seconds
        while seconds < order.seconds and not (finished or engine.waiting or engine.has_proof):
            engine.work_left = max(0.0, order.seconds_left - seconds) * speed
            step = next(steps, None)
            finished = step is None
            work += step or 0.0
            seconds = self._meter(time.perf_counter() - began, work)
            if engine.has_first_answer or engine.has_unsent_splits:  # other slots are waiting for these
                break
        finished |= engine.has_proof
        news = problem.merge(engine.collect())
        if order.retell or finished:
            told = problem.board_updates(POOL_SIZE if order.retell else 1, [task.part])
            told += [split for split in engine.splits if len(split.part) >= len(task.part)]  # the others stand
            news = [*told, *(update for update in news if update not in told)]
        seconds = self._meter(time.perf_counter() - began, work)
        pace.work += work
        pace.seconds += work / speed if fresh else seconds  # a first slice also simplifies, which counts no work
        return Report(
            updates=tuple(news),
            seconds=seconds,
            due_seconds=min(engine.due_work / speed, 1e30),
            memory=engine.memory,
            kept=engine.kept,
            state="finished" if finished else "waiting" if engine.waiting else "running",
        )

    def _make_room(self, job: str, limit: int) -> None:
        """Drop parked engines, the longest idle first, until the job and the pool are within their memory.

        Other jobs' problems count against the pool, and those jobs go first, each with its engines.
        """
        with self._lock:
            held = {key: instance.memory for key, instance in self._instances.items()}
            others = {name: other for name, other in self._jobs.items() if name != job and other.problem is not None}
        for other in others.values():
            if not other.measured and (problem := other.problem) is not None:
                other.measured, other.problem_bytes = True, array_bytes(problem, problem.query.encoding.graph)
        room = self._memory - max((other.problem_bytes for other in others.values()), default=0)  # for the job's own
        for name, other in others.items():
            if sum(held.values()) + sum(one.problem_bytes for one in others.values()) > room:
                self._drop(lambda key, one: key[0] == name and not one.running and held.pop(key, 0) >= 0)  # noqa: B023
                self._drop_problem(name, other)

        def must_go(key: _Key, instance: _Instance) -> bool:
            over = sum(held.values()) > self._memory or (key[0] == job and _held_by(job, held) > limit)
            return over and not instance.running and held.pop(key, 0) > 0

        self._drop(must_go)
        if _held_by(job, held) > _WORTH_TRIMMING * limit:
            _trim_heap()

    def _drop_problem(self, name: str, job: _Job) -> None:
        with self._lock:
            if job.problem is None or any(key[0] == name for key in self._instances):
                return
            job.kept, job.problem, job.problem_bytes = job.problem.board_updates(), None, 0
        _trim_heap()

    def _drop(self, condition: Callable[[_Key, _Instance], bool]) -> None:
        with self._lock:
            for key in [key for key, instance in self._instances.items() if condition(key, instance)]:
                if engine := self._instances.pop(key).engine:
                    # Without this cycle, the engine's tables are freed with the last reference to it.
                    engine.make_room = lambda: None


def _trim_heap() -> None:
    """glibc keeps freed blocks of up to 32 MiB, and the host would count them against the job."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def _held_by(job: str, held: Mapping[_Key, int]) -> int:
    return sum(memory for key, memory in held.items() if key[0] == job)
