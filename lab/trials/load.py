"""Many small queries through the broker: how fast they come back, and whether the agents grow."""

import itertools
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median
from typing import Any

import pika
import psutil

from overmind.client import Client, connect
from overmind.lab.bench.queries import fresh_cases
from overmind.lab.cluster import Cluster
from overmind.lab.outcome import Outcome
from overmind.models.model import Model

_CLIENTS = 16
_ROUNDS, _TRIPS_PER_ROUND = 10, 100
_SUSTAINED_SECONDS = 10.0
_ENGINE_JOB_EVERY = 20
_ECHO = "trial.echo"


def throughput(cluster: Cluster, model: Model) -> Outcome:
    """Echoes and queries take turns, so both meet the same machine. Each of the 16 clients has its own connection."""
    cluster.start_service()
    cases, echoes, trips = itertools.cycle(fresh_cases(model, 1000)), list[float](), list[float]()
    with ExitStack() as stack:
        clients, echo = [stack.enter_context(connect(cluster.url)) for _ in range(_CLIENTS)], _echo(cluster.url, stack)
        clients[0].put_model("trial", model)
        for _ in range(_ROUNDS):
            echoes += _times(echo)
            trips += _times(lambda: clients[0].solve("trial", next(cases)))
        began = time.monotonic()

        def keep_asking(client: Client) -> int:
            answers = 0
            while time.monotonic() < began + _SUSTAINED_SECONDS:
                answers += client.solve("trial", next(cases)).status == "optimal"
            return answers

        with ThreadPoolExecutor(_CLIENTS) as pool:
            rate = sum(pool.map(keep_asking, clients)) / (time.monotonic() - began)
    summary = {"echo_ms": 1000 * median(echoes), "query_ms": 1000 * median(trips)}
    return Outcome(summary=summary | {"echoes_per_query": median(trips) / median(echoes), "queries_per_second": rate})


def _times(trip: Callable[[], object]) -> list[float]:
    moments = [time.perf_counter()]
    for _ in range(_TRIPS_PER_ROUND):
        trip()
        moments.append(time.perf_counter())
    return [after - before for before, after in itertools.pairwise(moments)]


def _echo(url: str, stack: ExitStack) -> Callable[[], object]:
    """100 bytes to another process and back, with nothing but pika."""
    context = multiprocessing.get_context("spawn")
    listening = context.Event()
    server = context.Process(target=_serve_echoes, args=(url, listening), daemon=True)
    server.start()
    stack.callback(server.kill)
    listening.wait(60)
    channel = stack.enter_context(pika.BlockingConnection(pika.URLParameters(url))).channel()
    channel.queue_declare(f"{_ECHO}.back", exclusive=True)
    replies = channel.consume(f"{_ECHO}.back", auto_ack=True)

    def trip() -> object:
        channel.basic_publish("", _ECHO, bytes(100))
        return next(replies)

    return trip


def _serve_echoes(url: str, listening: Any) -> None:
    channel = pika.BlockingConnection(pika.URLParameters(url)).channel()
    channel.queue_declare(_ECHO, exclusive=True)
    listening.set()
    for _, _, body in channel.consume(_ECHO, auto_ack=True):
        channel.basic_publish("", f"{_ECHO}.back", body or b"")


def soak(cluster: Cluster, model: Model, count: int) -> Outcome:
    """Resident memory after a tenth of the jobs and after all. Every twentieth job runs on the producer."""
    agents, cases = cluster.start_service(), fresh_cases(model, 1000)
    processes = {role: psutil.Process(agent.process.pid) for role, agent in agents.items()}
    processes["worker"] = max(processes["producer"].children(), key=lambda child: child.memory_info().rss)
    with connect(cluster.url) as client, ThreadPoolExecutor(8) as pool:

        def ask(number: int) -> str:
            engines = () if number % _ENGINE_JOB_EVERY else ("anneal", "barrier")
            return client.solve(model, cases[number % len(cases)], engines=engines).status

        def memory_after(numbers: Sequence[int]) -> dict[str, float]:
            faults.extend(f"a job ended as {status}" for status in pool.map(ask, numbers) if status != "optimal")
            time.sleep(1.5)  # until ended jobs have been acknowledged and forgotten
            return {role: process.memory_info().rss / 2**20 for role, process in processes.items()}

        faults: list[str] = []
        early, late = memory_after(range(count // 10)), memory_after(range(count // 10, count))
    rows = [{"agent": r, "early MiB": early[r], "late MiB": late[r], "growth": late[r] / early[r] - 1} for r in early]
    return Outcome(rows, {"jobs": count, "most_growth": max(late[role] / early[role] - 1 for role in early)}, faults)
