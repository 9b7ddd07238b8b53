"""Many producers, on one job or on many. They are real agents on the real broker, whose workers only pretend."""

import itertools
import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil

from overmind.agents.pacing import report_seconds
from overmind.agents.producer import Producer, SliceDone
from overmind.agents.runner import Runner
from overmind.broker.codec import encode
from overmind.broker.messages import Lease, Message
from overmind.broker.rabbit import RabbitTransport
from overmind.broker.transport import Link, Receiver
from overmind.client import connect
from overmind.engines.pool import Slice
from overmind.engines.registry import installed_engines
from overmind.engines.tables import score
from overmind.lab.cluster import Cluster, wait_for
from overmind.lab.outcome import Outcome
from overmind.models.generator import Recipe, generate
from overmind.models.graph import FactorGraph
from overmind.models.model import Model
from overmind.models.result import Result
from overmind.models.service import Host
from overmind.models.tasks import Report
from overmind.models.updates import Solution, pack_solution

_SECONDS = 8.0
_FLEET_SECONDS, _WINDOW_SECONDS = 40.0, 5.0
_RAMP_SECONDS = 15.0  # not measured: the first jobs arrive within half of it
_PRODUCERS_PER_CONNECTION, _PRODUCERS_PER_JOB = 200, 5


class _Metered(RabbitTransport):
    """Counts what the producers send and receive."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.counts = Counter[str]()

    def _count(self, message: Message | Link) -> None:
        if isinstance(message, Message):
            self.counts.update(messages=1, bytes=len(encode(message)))

    def send(self, address: str, message: Message) -> None:
        self._count(message)
        super().send(address, message)

    def listen(self, address: str, receiver: Receiver) -> None:
        def counted(message: Message | Link) -> None:
            self._count(message)
            receiver(message)

        super().listen(address, counted)


class _Pretender:
    """Each slice finds a better solution than all before it, which is the most news that a job can make."""

    def __init__(self, graph: FactorGraph) -> None:
        solutions = sorted(
            np.random.default_rng(0).integers(graph.sizes, size=(20_000, len(graph.sizes))),
            key=lambda s: score(graph, s),
        )
        self._solutions = itertools.chain(solutions, itertools.repeat(solutions[-1]))
        self.seconds = 0.0

    def run(self, order: Slice) -> Report:
        self.seconds += order.seconds
        solution = Solution(states=pack_solution(next(self._solutions)))
        return Report(updates=(solution,), seconds=order.seconds)

    def close(self, job: str) -> None:
        pass


class _PretendingProducer(Producer):
    """One process holds a thousand. So each waits out its slices with no thread, and has the model already."""

    def __init__(self, host: Host, worker: _Pretender, model: Model) -> None:
        super().__init__(host, [worker])
        self._fetcher.put(model)
        self._now = 0.0
        self._slice: tuple[float, SliceDone] | None = None

    def _slice_seconds(self, lease: Lease, age: float) -> float:
        """One slice for each report, since the consumer cannot tell the difference."""
        return report_seconds(age, max(lease.job_slots, lease.consumer_slots))

    def offload(self, executor: str, work: Callable[[], object]) -> None:
        if isinstance(done := work(), SliceDone):
            self._slice = self._now + done.report.seconds, done

    def on_tick(self, now: float) -> None:
        self._now = now
        if self._slice is not None and now >= self._slice[0]:
            (_, done), self._slice = self._slice, None
            self._take_report(done, now)
        super().on_tick(now)
        if self._slice is not None:
            self.wake(self._slice[0])


def _producers(names: Sequence[str], worker: _Pretender, model: Model) -> list[Producer]:
    engines = tuple(installed_engines())
    hosts = [Host(address=name, name=name, slots=1, slot_memory=2**30, speed=1e9, engines=engines) for name in names]
    return [_PretendingProducer(host, worker, model) for host in hosts]


def run(cluster: Cluster, crowds: Sequence[int]) -> Outcome:
    agents, outcome = cluster.start_service(("overseer", "allocator", "consumer")), Outcome()
    consumer, model = psutil.Process(agents["consumer"].process.pid), generate(Recipe(variables=500, arcs=3))
    with connect(cluster.url) as client:
        for count in crowds:
            transport, worker = _Metered(cluster.url), _Pretender(model.encoding().graph)
            names = [f"producer.{count}.{n}" for n in range(count)]
            runner = Runner(transport, _producers(names, worker, model))
            try:
                wait_for(lambda: {host.name for host in client.status().hosts} == set(names), "the producers")  # noqa: B023
                transport.counts.clear()
                consumer.cpu_percent()
                began, result = time.monotonic(), client.solve(model, time=_SECONDS)
                seconds, counts, busy = time.monotonic() - began, transport.counts.copy(), consumer.cpu_percent() / 100
            finally:
                runner.stop(patience=2)
            outcome.rows.append(
                {
                    "producers": count,
                    "messages a second each": counts["messages"] / seconds / count,
                    "KB a second each": counts["bytes"] / seconds / count / 1000,
                    "slots kept busy": sum(result.engine_seconds.values()) / _SECONDS / count,
                    "consumer CPU": busy,
                    "seconds late": seconds - _SECONDS,
                }
            )
    first, last = outcome.rows[0], outcome.rows[-1]
    outcome.summary = {"traffic_growth_per_producer": last["KB a second each"] / first["KB a second each"]}
    return outcome


def fleet(cluster: Cluster, count: int) -> Outcome:
    """The cores that each agent uses, with a job open for every five producers. Each job lasts from 10 to 30 s."""
    agents, model = (
        cluster.start_service(("overseer", "allocator", "consumer")),
        generate(Recipe(variables=500, arcs=3)),
    )
    processes = {role: psutil.Process(agent.process.pid) for role, agent in agents.items()}
    processes["producers and clients"] = psutil.Process()
    names, worker = [f"producer.{n}" for n in range(count)], _Pretender(model.encoding().graph)
    jobs = max(1, count // _PRODUCERS_PER_JOB)
    with ExitStack() as stack:
        client = stack.enter_context(connect(cluster.url))
        client.put_model("trial", model)
        for start in range(0, count, _PRODUCERS_PER_CONNECTION):
            some = _producers(names[start : start + _PRODUCERS_PER_CONNECTION], worker, model)
            stack.callback(Runner(RabbitTransport(cluster.url), some).stop)
            wait_for(lambda: len(client.status().hosts) >= start + len(some), "the producers")  # noqa: B023

        def keep_asking(seed: int) -> list[Result]:
            results, chooser = [], random.Random(seed)
            time.sleep(seed / jobs * _RAMP_SECONDS / 2)
            while time.monotonic() < began + _FLEET_SECONDS:
                results.append(client.solve("trial", time=chooser.uniform(10, 30), seed=seed))
            return results

        def sample() -> tuple[float, float, list[float]]:
            return time.monotonic(), worker.seconds, [sum(process.cpu_times()[:2]) for process in processes.values()]

        began = time.monotonic() + _RAMP_SECONDS
        asking = stack.enter_context(ThreadPoolExecutor(jobs)).map(keep_asking, range(jobs))
        time.sleep(_RAMP_SECONDS)
        samples, lost_before = [sample()], len(agents["allocator"].logged("host lost"))
        while time.monotonic() < began + _FLEET_SECONDS:
            time.sleep(_WINDOW_SECONDS)
            samples.append(sample())
        lost = len(agents["allocator"].logged("host lost")) - lost_before
        results = [*itertools.chain(*asking)]
    moments, computed, used = map(np.array, zip(*samples, strict=True))
    means, peaks = (used[-1] - used[0]) / (moments[-1] - began), (np.diff(used.T) / np.diff(moments)).max(axis=1)
    rows = [
        {"process": role, "cores": float(mean), "in its busiest 5 s": float(peak)}
        for role, mean, peak in zip(processes, means, peaks, strict=True)
    ]
    summary = {
        "producers": count,
        "open_jobs": jobs,
        "most_cores": float(means[: len(agents)].max()),
        "slots_kept_busy": float((computed[-1] - computed[0]) / (moments[-1] - began) / count),
        "hosts_taken_for_dead": lost,
    }
    return Outcome(rows, summary, [f"a job ended as {one.status}" for one in results if one.status != "feasible"])
