"""The half adder, its ways of failing, and what things cost. The paper gives no figures, so these are ours."""

from collections.abc import Callable
from typing import Literal, NamedTuple

GATES: dict[str, tuple[tuple[str, ...], Callable[..., int]]] = {
    "carry": (("a", "b"), lambda a, b: a & b),
    "either": (("a", "b"), lambda a, b: a | b),
    "not_both": (("carry",), lambda carry: 1 - carry),
    "sum": (("either", "not_both"), lambda either, not_both: either & not_both),
}
"""Each gate by the wire that it drives: its inputs and its function."""

VISIBLE = ("a", "b", "sum", "carry")
HIDDEN = ("either", "not_both")
MODES = ("sound", "stuck at 0", "stuck at 1", "erratic")

FAILURE_CHANCE = 0.002  # of one gate in one step
FAULT_COST = 1.0  # for each step in which a gate is faulty
PROBE_COST = 1.0
REPLACEMENT_COST = 6.0

Reading = dict[str, int]


class Action(NamedTuple):
    kind: Literal["wait", "probe", "replace"]
    gate: str = ""


ACTIONS = (Action("wait"), *(Action("probe", gate) for gate in HIDDEN), *(Action("replace", gate) for gate in GATES))


def chance_of_one(gate: str, mode: str, inputs: tuple[int, ...]) -> float:
    return {"sound": float(GATES[gate][1](*inputs)), "stuck at 0": 0.0, "stuck at 1": 1.0, "erratic": 0.5}[mode]


def looks_right(reading: Reading) -> bool:
    return 2 * reading["carry"] + reading["sum"] == reading["a"] + reading["b"]
