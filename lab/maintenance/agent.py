"""The maintenance agent: an ordinary client of the service, which asks for posteriors and acts by expected cost."""

import random
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import product

from overmind.client import Client
from overmind.lab.maintenance import circuit
from overmind.lab.maintenance.circuit import Action, Reading
from overmind.lab.maintenance.simulator import Bill, Shift, Simulator
from overmind.models.builder import NetworkBuilder
from overmind.models.network import Network

Policy = Callable[[Reading], Action]

_WINDOW = 3  # readings that one diagnosis weighs
_PRIOR_FAULT = 0.02
_NEGLECT_COST = 15.0  # what a fault is expected to cost if this action does not mend it
_PROBE_TELLS = 0.5  # the chance that one probe shows whether its gate is faulty


def diagnostic_network() -> Network:
    """Each gate has one mode, which holds for all the readings in the window."""
    builder = NetworkBuilder("half adder")
    for gate in circuit.GATES:
        builder.variable(gate, circuit.MODES).table(gate, [1 - _PRIOR_FAULT, *[_PRIOR_FAULT / 3] * 3])
    for turn in range(_WINDOW):
        for wire in "ab":
            builder.variable(f"{wire}@{turn}", ["0", "1"]).table(f"{wire}@{turn}", [0.5, 0.5])
        for gate, (inputs, _) in circuit.GATES.items():
            cases = product(circuit.MODES, product((0, 1), repeat=len(inputs)))
            rows = [(1 - (one := circuit.chance_of_one(gate, mode, bits)), one) for mode, bits in cases]
            builder.variable(f"{gate}@{turn}", ["0", "1"])
            builder.table(f"{gate}@{turn}", rows, [gate, *(f"{wire}@{turn}" for wire in inputs)])
    return builder.build()


def cheapest_action(faulty: Mapping[str, float]) -> Action:
    """One step of lookahead, given each gate's chance of being faulty."""

    def settle(chances: Mapping[str, float]) -> dict[Action, float]:
        any_fault = min(1.0, sum(chances.values()))
        costs = {Action("wait"): any_fault * _NEGLECT_COST}
        for gate, chance in chances.items():
            costs[Action("replace", gate)] = circuit.REPLACEMENT_COST + max(0.0, any_fault - chance) * _NEGLECT_COST
        return costs

    costs = settle(faulty)
    now = min(costs.values())
    for gate in circuit.HIDDEN:
        chance = faulty[gate]
        others = {other: min(1.0, own / max(1e-9, 1 - chance)) for other, own in faulty.items() if other != gate}
        told = chance * circuit.REPLACEMENT_COST + (1 - chance) * min(settle(others).values())
        costs[Action("probe", gate)] = circuit.PROBE_COST + _PROBE_TELLS * told + (1 - _PROBE_TELLS) * now
    return min(costs, key=costs.__getitem__)


class Diagnostician:
    """It thinks only from a wrong output until its next repair, or until no wrong output is left in its window."""

    def __init__(self, client: Client, network: Network, engines: Sequence[str], seed: int) -> None:
        self._client, self._network, self._engines = client, network, engines
        self._readings, self._random = deque[Reading](maxlen=_WINDOW), random.Random(seed)

    def __call__(self, reading: Reading) -> Action:
        self._readings.append(reading)
        while self._readings and circuit.looks_right(self._readings[0]):  # it may be from before the failure
            self._readings.popleft()
        if not self._readings:
            return Action("wait")
        evidence = {f"{wire}@{turn}": bit for turn, own in enumerate(self._readings) for wire, bit in own.items()}
        settings = {"targets": (*circuit.GATES,), "engines": self._engines, "seed": self._random.getrandbits(32)}
        posteriors = self._client.posterior(self._network, evidence, cores=1, **settings).posteriors  # type: ignore[arg-type]
        action = (
            cheapest_action({gate: 1 - row["sound"] for gate, row in posteriors.items()})
            if posteriors
            else Action("wait")
        )
        if action.kind == "replace":
            self._readings.clear()
        return action


def random_policy(seed: int) -> Policy:
    chooser = random.Random(seed)
    return lambda reading: chooser.choice(circuit.ACTIONS)


def cost_per_failure(simulator: Simulator, shift: Shift, policy: Policy) -> float:
    reply = simulator.exchange(shift)
    while not isinstance(reply, Bill):
        reply = simulator.exchange(policy(reply))
    return reply.cost / reply.failures
