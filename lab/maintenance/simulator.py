"""The half adder as a process of its own. Its steps pass by its own clock, whatever the agent is doing."""

import multiprocessing
import random
import time
from multiprocessing.connection import Connection
from typing import NamedTuple, Self

from overmind.lab.maintenance import circuit
from overmind.lab.maintenance.circuit import Action, Reading


class Shift(NamedTuple):
    """One run. A faster CPU is modelled by longer steps."""

    seed: int
    step_seconds: float
    failures: int


class Bill(NamedTuple):
    cost: float
    failures: int


class Machine:
    def __init__(self, seed: int) -> None:
        # Failures have their own stream, so that every agent meets the same ones.
        self._fate, self._random = random.Random(seed), random.Random(seed + 1)
        self.modes = dict.fromkeys(circuit.GATES, "sound")
        self.cost, self.failures = 0.0, 0

    def step(self) -> None:
        for gate in self.modes:
            if self._fate.random() < circuit.FAILURE_CHANCE:
                self.modes[gate] = self._fate.choice(circuit.MODES[1:])
                self.failures += 1
        self.cost += circuit.FAULT_COST * any(mode != "sound" for mode in self.modes.values())

    def act(self, action: Action) -> Reading:
        """Returns what the agent sees next, on fresh random inputs."""
        self.cost += {"wait": 0.0, "probe": circuit.PROBE_COST, "replace": circuit.REPLACEMENT_COST}[action.kind]
        if action.kind == "replace":
            self.modes[action.gate] = "sound"
        wires = {"a": self._random.getrandbits(1), "b": self._random.getrandbits(1)}
        for gate, (inputs, _) in circuit.GATES.items():
            chance = circuit.chance_of_one(gate, self.modes[gate], tuple(wires[wire] for wire in inputs))
            wires[gate] = int(self._random.random() < chance)
        return {wire: wires[wire] for wire in (*circuit.VISIBLE, *([action.gate] if action.kind == "probe" else []))}


class Simulator:
    """The agent's end of the line."""

    def __enter__(self) -> Self:
        context = multiprocessing.get_context("spawn")
        self._line, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end,), daemon=True)
        self._process.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()

    def exchange(self, message: Shift | Action) -> Reading | Bill:
        self._line.send(message)
        reply: Reading | Bill = self._line.recv()
        return reply


def _serve(line: Connection) -> None:
    while True:
        shift, action = line.recv(), Action("wait")
        machine = Machine(shift.seed)
        while machine.failures < shift.failures:
            line.send(machine.act(action))
            asked_at, steps, answered = time.perf_counter(), 0, False
            while not answered:  # an answer within a step takes effect at its end, which nobody need wait for
                answered = line.poll(shift.step_seconds)
                while steps < (time.perf_counter() - asked_at) / shift.step_seconds:
                    machine.step()
                    steps += 1
            action = line.recv()
        line.send(Bill(machine.cost, machine.failures))
