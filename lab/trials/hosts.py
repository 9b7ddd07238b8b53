"""Hosts in network namespaces of their own: one joins during a job, and one is cut off. It needs root and `ip`."""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from overmind.client import Client, connect
from overmind.lab.cluster import Cluster, wait_for
from overmind.lab.outcome import Outcome
from overmind.lab.private_broker import PrivateBroker, free_ports
from overmind.models.errors import ServiceError
from overmind.models.generator import Recipe, generate

_NETWORK = "198.18.77"  # from the range that RFC 2544 reserves for benchmarks
_LOGIN = "trial:trial"


def run(folder: Path) -> Outcome:
    model, (port,) = generate(Recipe(variables=500, arcs=3)), free_ports(1)
    with ExitStack() as stack:
        hosts = {
            name: _add_host(stack, name, number) for number, name in enumerate(f"om{os.getpid()}{x}" for x in "ab")
        }
        listeners = [f"listeners.tcp.{n} = {address}:{port}" for n, address in enumerate(hosts.values(), 2)]
        settings = [*listeners, "default_user = trial", "default_pass = trial"]
        broker = stack.enter_context(PrivateBroker(folder / "broker", settings, _LOGIN + "@{}/%2F"))
        cluster = stack.enter_context(Cluster(broker.url, folder / "home"))
        cluster.start_service(("overseer", "allocator", "consumer"))
        client = stack.enter_context(connect(broker.url))

        def start(name: str) -> None:
            url = f"amqp://{_LOGIN}@{hosts[name]}:{port}/%2F"
            cluster.start("producer", name=name, url=url, launcher=("ip", "netns", "exec", name)).wait_until_ready()

        first, second = hosts
        start(first)
        job = client.submit(model, time=600)
        _seconds_until_working(client, first, job.id)
        start(second)
        joining = _seconds_until_working(client, second, job.id)
        results = [job.cancel()]
        job = client.submit(model, time=600, cores=1)
        (busy,) = wait_for(lambda: _working(client, job.id), "a host to take the job")
        _ip("link", "set", busy, "down")
        reassigning = _seconds_until_working(client, first if busy == second else second, job.id)
        results.append(job.cancel())
    faults = [f"a job ended as {result.status}" for result in results if result.status != "feasible"]
    return Outcome(summary={"seconds_to_join": joining, "seconds_to_reassign": reassigning}, faults=faults)


def _add_host(stack: ExitStack, name: str, number: int) -> str:
    """A namespace, linked to ours by a device of the same name. Returns our address on that link."""
    ours, theirs = (f"{_NETWORK}.{4 * number + end}" for end in (1, 2))
    _ip("netns", "add", name)
    stack.callback(_ip, "netns", "delete", name)
    _ip("link", "add", name, "type", "veth", "peer", "name", "lan", "netns", name)
    stack.callback(_ip, "link", "delete", name)
    for place, address, device in (((), ours, name), (("-n", name), theirs, "lan")):
        _ip(*place, "address", "add", f"{address}/30", "dev", device)
        _ip(*place, "link", "set", device, "up")
    return ours


def _ip(*words: str) -> None:
    try:
        subprocess.run(["ip", *words], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise ServiceError(f"This trial needs root and iproute2: {error}") from None


def _working(client: Client, job: str) -> list[str]:
    """By the hosts' own heartbeats."""
    return [host.name for host in client.status().hosts if any(slot and slot[0] == job for slot in host.running)]


def _seconds_until_working(client: Client, host: str, job: str) -> float:
    began = time.monotonic()
    wait_for(lambda: host in _working(client, job), f"{host} to work")
    return time.monotonic() - began
