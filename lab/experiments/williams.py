"""Williams, chapter 8: the first selection, control against no control, resource weights, a poor start, and sharing."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from overmind.broker.messages import Cancel
from overmind.embedded import EmbeddedClient
from overmind.engines.profile import FIRST_INTERVAL
from overmind.lab.bench.control import fresh_solve
from overmind.lab.curves import TIE, Curve, default_engines
from overmind.lab.outcome import Outcome
from overmind.lab.plots import Line, Panel, plot
from overmind.lab.profiling import Runs, run_suite
from overmind.lab.simulation import Simulation
from overmind.lab.suites import Member, generated, williams_networks
from overmind.progress import tracked

_INTERVALS = (FIRST_INTERVAL / 5, FIRST_INTERVAL, 2 * FIRST_INTERVAL, 8 * FIRST_INTERVAL)
_RESOURCE_WEIGHTS = (0.0, 0.3, 1.0, 3.0)
_SLOTS = 4
_UNPROFILED_SEEDS = 1000  # the shipped profile comes from a lower one


def run(folder: Path, seed: int, seconds: float, count: int | None = None) -> Outcome:
    """The first two parts run on a real core. The others need four, so they run on the simulated clock."""
    members = williams_networks(seed)
    members = [members[place] for place in np.linspace(0, len(members) - 1, count or len(members)).astype(int)]
    # His networks are all of one family. These also have zeros, and other sizes and densities.
    mixed = [one for one in generated(2 * len(members), _UNPROFILED_SEEDS + seed) if one.is_network]
    with EmbeddedClient(cores=1) as client:
        suite = run_suite(client, members, default_engines(), seconds / 2)
        mixed_suite = run_suite(client, mixed, default_engines(), min(seconds / 2, 1.4 * FIRST_INTERVAL))
    outcome = Outcome()
    trials = [
        _controlled(member, runs, seconds, seed)
        for member, runs in zip(tracked(members, "control"), suite, strict=True)
    ]
    for size in sorted({trial["variables"] for trial in trials}):
        own = [trial for trial in trials if trial["variables"] == size]
        successes = {f"{1000 * when:g} ms": fmean(trial["led"][when] for trial in own) for when in _INTERVALS}
        outcome.rows.append(
            {"variables": size, **successes, "control matched": fmean(trial["matched"] for trial in own)}
        )
    outcome.summary = {
        "selection": _selection([trial["selected"] for trial in trials], suite),
        "selection_on_mixed": _selection([_selected(member, seconds) for member in mixed], mixed_suite),
        "control_matched": fmean(trial["matched"] for trial in trials),
    }
    unproved = [
        (member, runs) for member, runs, trial in zip(members, suite, trials, strict=True) if not trial["proved"]
    ]
    lines = {
        f"{row['variables']} variables": [(when, row[f"{1000 * when:g} ms"]) for when in _INTERVALS]
        for row in outcome.rows
    }
    panels = [Panel("The first selection leads", "seconds", "share of networks", lines, log_x=True)]
    if unproved:
        panels += _simulated(unproved[:: max(1, len(unproved) // 10)], seconds / 2, seed, outcome.summary)
    plot(panels, folder / "williams.png", columns=2)
    return outcome


def _selected(member: Member, seconds: float) -> str:
    """Naming the engines makes the consumer select one even where it could answer at once."""
    service = Simulation()
    call = service.submit(*member.load(), "opening", engines=default_engines(), time=seconds)
    service.run_for(FIRST_INTERVAL / 10)
    service.call(Cancel, job="opening")
    (selected,) = service.result(call).decisions[0].changes.values()
    return str(selected)


def _selection(selected: Sequence[str], suite: Sequence[Runs]) -> dict[str, Any]:
    """How often the selected engine leads after the first interval, and how often the best fixed choice does."""
    leaders = [runs.leaders(FIRST_INTERVAL) for runs in suite]
    fixed = {engine: round(fmean(engine in own for own in leaders), 3) for engine in default_engines()}
    best = max(fixed, key=fixed.__getitem__)
    success = fmean(engine in own for engine, own in zip(selected, leaders, strict=True))
    return {"networks": len(suite), "selected": round(success, 3), f"always {best}": fixed[best]}


def _controlled(member: Member, runs: Runs, seconds: float, seed: int) -> dict[str, Any]:
    model, evidence = member.load()
    selected, result = _selected(member, seconds), fresh_solve(model, evidence, time=seconds, seed=seed)
    return {
        "variables": len(model.variables),
        "selected": selected,
        "led": {when: selected in runs.leaders(when) for when in _INTERVALS},
        "matched": Curve.of(result).value_at() >= runs.best - TIE,
        "proved": result.status == "optimal",
    }


def _simulated(
    chosen: Sequence[tuple[Member, Runs]], seconds: float, seed: int, summary: dict[str, Any]
) -> list[Panel]:
    """Adds to the summary the mean loss against the best run, in log10, and the core-seconds."""
    curves, core_seconds = dict[str, list[Curve]](), dict[str, list[float]]()
    for member, runs in tracked(chosen, "simulations"):
        model, evidence = member.load()
        values = {engine: curve.value_at() for engine, curve in runs.curves.items() if curve.points}
        variants: dict[str, tuple[Simulation, dict[str, Any]]] = {
            **{f"resources {w:g}": (Simulation(_SLOTS), {"weights": {"resources": w}}) for w in _RESOURCE_WEIGHTS},
            "selected start": (Simulation(), {}),
            "worst start": (Simulation(), {"start_with": min(values, key=values.__getitem__)}),
            "sharing on": (Simulation(_SLOTS), {"seed": seed + 1}),
            "sharing off": (Simulation(_SLOTS, sharing=False), {"seed": seed + 1}),
        }
        for name, (simulation, settings) in variants.items():
            result = simulation.solve(model, evidence, **{"time": seconds, "seed": seed, **settings})
            curves.setdefault(name, []).append(Curve.of(result))
            core_seconds.setdefault(name, []).append(sum(result.engine_seconds.values()))
    bests = [Curve.best_of(own).value_at() for own in zip(*curves.values(), strict=True)]

    def losses(name: str) -> Line:
        times = np.geomspace(seconds / 50, seconds, 30).tolist()
        return [(t, fmean(best - c.value_at(t) for best, c in zip(bests, curves[name], strict=True))) for t in times]

    summary["simulated_networks"] = len(chosen)
    summary["final_loss"] = {name: round(losses(name)[-1][1], 3) for name in curves}
    summary["core_seconds"] = {name: round(fmean(own), 3) for name, own in core_seconds.items() if "resources" in name}
    return [
        Panel(title, "seconds", "mean log10 below the best", {n: losses(n) for n in curves if word in n}, log_x=True)
        for word, title in (
            ("resources", "Resource weights"),
            ("start", "A poor start"),
            ("sharing", "Sharing solutions"),
        )
    ]
