"""How much sooner more slots finish a job, on the fake clock with measured costs."""

import gc
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, cast

from overmind.engines.registry import installed_engines
from overmind.engines.warmup import warm_consumer, warm_engines
from overmind.lab.costs import MeasuredCosts
from overmind.lab.curves import TIE, Curve, times_sooner
from overmind.lab.outcome import Outcome
from overmind.lab.plots import Panel, plot
from overmind.lab.simulation import Simulation
from overmind.lab.suites import Member
from overmind.models.evidence import Finding
from overmind.models.model import Model
from overmind.models.result import Posterior, Result
from overmind.progress import tracked

_SLOTS_PER_HOST = 4
_SLOT_MEMORY, _ALL_MEMORY = 2**31, 2**34  # all simulated slots share this one machine
_JOINING_SECONDS = 0.6
_POLL_SECONDS = 0.05


def simulated(
    model: Model,
    evidence: Mapping[str, Finding],
    slots: int,
    enough: float = math.inf,
    patience: float = math.inf,
    **settings: Any,
) -> Result | Posterior:
    """One job on fresh hosts. It is cancelled once its answer reaches `enough`, or after `patience` seconds."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()  # as the agents do, or one of them would be charged for walking all that this process holds
    service = Simulation(0, costs=MeasuredCosts())
    for first in range(0, slots, _SLOTS_PER_HOST):
        service.add_producer(min(_SLOTS_PER_HOST, slots - first), slot_memory=min(_SLOT_MEMORY, _ALL_MEMORY // slots))
    service.run_for(_JOINING_SECONDS)
    call, end = service.submit(model, evidence, key="measured", **settings), service.now + patience
    while not call.reply.done():
        service.run_until(call.reply.done, _POLL_SECONDS)
        if service.now > end or any(best is not None and best >= enough - TIE for best in service.best_scores()):
            service.cancel("measured")
            break
    return cast(Result | Posterior, service.result(call))


def speed_ups(
    members: Sequence[Member], seconds: float, folder: Path, counts: Sequence[int], seeds: int, kind: str
) -> Outcome:
    """The time to one slot's proof or exact sum, or else to its value. A miss counts as twice one slot's time."""
    warm_consumer()
    warm_engines(engine for engine in installed_engines().values() if engine.by_default)
    outcome, lines = Outcome(), dict[str, dict[str, list[tuple[float, float]]]]()
    by_goal: dict[str, list[float]] = defaultdict(list)
    for member in tracked(members, "models"):
        model, evidence = member.load()
        query: dict[str, Any] = {"time": seconds, "kind": kind, "over": member.asked(model)}
        ones = [simulated(model, evidence, 1, seed=seed, **query) for seed in range(seeds)]
        goal = "proof" if kind == "posterior" or all(one.ended_by == "proof" for one in ones) else "value"
        row: dict[str, Any] = {"model": member.name, "goal": goal}
        row["one slot"] = geometric_mean(one.seconds for one in ones)
        for slots in counts:
            ratios = [
                _sooner(model, evidence, slots, one, goal, outcome, seed=seed, **query) for seed, one in enumerate(ones)
            ]
            row[f"{slots} slots"] = geometric_mean(ratios)
            by_goal[f"{goal}_on_{slots}"] += ratios
        outcome.rows.append(row)
        lines.setdefault(goal, {})[member.name] = [(1, 1.0), *((slots, row[f"{slots} slots"]) for slots in counts)]
    linear = {"linear": [(slots, slots) for slots in (1, *counts)]}
    panels = [
        Panel(f"To one slot's {goal} (simulated)", "slots", "times sooner", linear | own, log_x=True, log_y=True)
        for goal, own in lines.items()
    ]
    plot(panels, folder / "slots.png")
    outcome.summary = {"models": len(members), **{key: geometric_mean(own) for key, own in by_goal.items()}}
    return outcome


def _sooner(
    model: Model,
    evidence: Mapping[str, Finding],
    slots: int,
    one: Result | Posterior,
    goal: str,
    outcome: Outcome,
    **settings: Any,
) -> float:
    enough = one.log10_probability if goal == "value" and isinstance(one, Result) else None
    many = simulated(model, evidence, slots, math.inf if enough is None else enough, 2 * one.seconds, **settings)
    if one.ended_by == many.ended_by == "proof" and abs(_value(one) - _value(many)) > TIE:
        outcome.faults.append(f"{model.name}: {slots} slots proved another value than one slot")
    if enough is not None and isinstance(many, Result):
        return times_sooner(Curve.of(many).time_to(enough, 2 * one.seconds), one.seconds)
    return times_sooner(many.seconds if many.ended_by == "proof" else 2 * one.seconds, one.seconds)


def _value(result: Result | Posterior) -> float:
    return (result.log10_probability if isinstance(result, Result) else result.log10_evidence) or 0.0
