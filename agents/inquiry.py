"""One job as its consumer sees it: the board of record, the steering, and when to stop."""

import math
import time
from collections import defaultdict

from overmind.agents.chronicle import Chronicle
from overmind.agents.steering import Steering
from overmind.broker.messages import Assign, Need, SliceReport, Tasks
from overmind.engines.board import Board
from overmind.engines.direct import Planner
from overmind.engines.registry import Library, engines_for
from overmind.engines.tables import IMPOSSIBLE, TOLERANCE, score
from overmind.models.errors import InputError, ServiceError
from overmind.models.findings import Findings, pack_flags
from overmind.models.network import Network
from overmind.models.result import Ending, Improvement, Progress, Result, Status, Tightening

_EARLIEST_TIME_COST = 0.05  # seconds of engines' work; any sooner and their pace is unknown
_FIRST_ANSWER_GAIN = 1.0


class Inquiry:
    """A quick query is answered by the constructor, and never gets any steering."""

    def __init__(
        self, order: Assign, model: Network, planner: Planner, library: Library, host: str, now: float
    ) -> None:
        self.order, self.model, self.query = order, model, order.query
        self.cancelled = order.cancelled
        self._host = host
        self._began = now - order.seconds
        self._history, self._recent = Chronicle(), Chronicle()
        self._engine_seconds: dict[str, float] = defaultdict(float)
        self._control_seconds = 0.0
        allowed = model.allowed_states(self.query.evidence)
        self.board = Board(model.graph, allowed)
        self.steering: Steering | None = None
        solution = None if self.query.engines else planner.solve(allowed)
        if solution is not None:
            self.board.settle(solution, score(model.graph, solution))
            return
        self.steering = Steering(
            engines_for(library, self.query.kind, self.query.engines), planner.traits, self.query, order.epoch
        )
        least = math.ceil(self.steering.least_memory / 2**20)
        if self.query.memory is not None and self.query.memory < least:
            raise InputError(f"A memory limit of {self.query.memory} MiB is too low: this model needs {least} MiB.")
        self._history.extend(order.history)
        self.board.merge(order.findings)
        self.board.merge(Findings(bound=planner.ceiling))

    def age(self, now: float) -> float:
        return now - self._began

    @property
    def deadline(self) -> float:
        return self._began + self.query.time

    def absorb(self, message: SliceReport, now: float) -> Findings:
        """Take in a report, and return what it adds to the board."""
        assert self.steering is not None
        board, age, engine = self.board, self.age(now), message.engine
        best, bound = board.best, board.bound
        news = board.merge(message.report.findings)
        raised = lowered = 0.0
        if board.best > best + TOLERANCE / 10:
            raised = board.best - best if best > IMPOSSIBLE else _FIRST_ANSWER_GAIN
            host = self.steering.hosts.get(message.slot.producer)
            name = host.name if host else message.slot.producer
            self._recent.trace.append(Improvement(seconds=age, log10_probability=board.best, engine=engine, host=name))
        if IMPOSSIBLE < board.bound < bound - TOLERANCE:
            lowered = bound - board.bound
            self._recent.bounds.append(Tightening(seconds=age, log10_upper_bound=board.bound, engine=engine))
        self._engine_seconds[engine] += message.report.seconds
        began = time.thread_time()
        self.steering.observe(message, age, raised, lowered, news=bool(news.solutions or news.excluded))
        self._control_seconds += time.thread_time() - began
        return news

    def steer(self, now: float) -> bool:
        """Run the control law. Returns whether any slot has a new task."""
        assert self.steering is not None
        began = time.thread_time()
        decision = self.steering.decide(self.age(now), max(TOLERANCE, self.board.bound - self.board.best))
        if decision is not None:
            self._recent.decisions.append(decision)
        self._control_seconds += time.thread_time() - began
        return decision is not None

    def tasks(self, now: float) -> Tasks:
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
            allowed=pack_flags(self.board.allowed),
            seconds=self.age(now),
            seconds_left=max(0.0, self.deadline - now),
            tasks=tuple((slot, placed.task) for slot, placed in steering.placed.items()),
        )

    def ending(self, now: float) -> Ending | None:
        board, query = self.board, self.query
        if board.proved or self.steering is None:
            return "proof"
        if self.cancelled:
            return "cancelled"
        if board.bound - board.best <= query.gap:
            return "gap"
        if now >= self.deadline:
            return "deadline"
        if self.steering.exhausted:
            return "exhausted"
        # Williams, section 2.1: go on only while a second is expected to gain more than it costs.
        measured = query.time_cost and board.pool and sum(self._engine_seconds.values()) >= _EARLIEST_TIME_COST
        return "time_cost" if measured and self.steering.ledger.pace(self.age(now)) < query.time_cost else None

    def progress(self, now: float) -> Progress:
        """The present state, with the history since the last call."""
        assert self.steering is not None
        recent, self._recent = self._recent, Chronicle()
        self._history.extend(recent)
        return Progress(
            seconds=self.age(now),
            log10_probability=_finite(self.board.best),
            log10_upper_bound=_finite(max(self.board.bound, self.board.best)),
            engines=tuple(placed.task.engine for placed in self.steering.placed.values()),
            **recent.fields(),
        )

    def result(self, ending: Ending, now: float) -> Result:
        board, age = self.board, self.age(now)
        if self.steering is None and board.pool:
            self._recent.trace.append(
                Improvement(seconds=age, log10_probability=board.best, engine="barrier", host=self._host)
            )
        elif ending == "exhausted" and not board.pool and self.steering and self.steering.crashes:
            engine, error = self.steering.crashes[-1]
            raise ServiceError(f"The job keeps crashing its engines. The last was {engine}: {error}")
        self._history.extend(self._recent)
        status: Status
        if board.pool:
            status = "optimal" if board.proved else "feasible"
        else:
            status = "impossible" if board.proved else "unknown"
        return Result(
            status=status,
            log10_probability=_finite(board.best),
            log10_upper_bound=_finite(max(board.bound, board.best)),
            assignment=self.model.named(board.pool[0].states) if board.pool else None,
            seconds=age,
            ended_by=ending,
            engine_seconds=self._engine_seconds,
            control_seconds=self._control_seconds,
            **self._history.fields(),
        )


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
