"""The race against toulbar2: one core each, and its best of four modes counts."""

from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from overmind.embedded import EmbeddedClient
from overmind.lab.bench.toulbar2_peer import MODES, anytime_curve
from overmind.lab.curves import TIE, Curve, times_sooner
from overmind.lab.outcome import Outcome
from overmind.lab.plots import Panel, plot
from overmind.lab.suites import Member
from overmind.progress import tracked


def race(members: Sequence[Member], seconds: float, folder: Path) -> Outcome:
    outcome, panels, speedups = Outcome(), [], []
    for member in tracked(members, "models"):
        model, evidence = member.load()
        with EmbeddedClient(cores=1) as client:
            result = client.solve(model, evidence, time=seconds)
        ours, theirs = Curve.of(result), Curve.best_of(anytime_curve(model, evidence, seconds, mode) for mode in MODES)
        value, rival = ours.value_at(), theirs.value_at()
        if theirs.points and (result.log10_upper_bound is None or result.log10_upper_bound < rival - TIE):
            outcome.faults.append(f"{member.name}: our bound is below toulbar2's solution")
        if theirs.points and theirs.proved_at is None:
            speedups.append(times_sooner(ours.time_to(rival, 2 * seconds), theirs.time_to(rival, seconds)))
        verdict = "ahead" if value > rival + TIE else "behind" if value < rival - TIE else "level"
        outcome.rows.append(
            {"model": member.name, "ours": value, "proved at": ours.proved_at}
            | {"toulbar2": rival, "its proof at": theirs.proved_at, "verdict": verdict}
        )
        best = max(value, rival)
        lines = {
            name: [(when, best - found + TIE) for when, found in (*curve.points, (seconds, curve.value_at()))]
            if curve.points
            else []
            for name, curve in (("OVERMIND", ours), ("toulbar2", theirs))
        }
        panels.append(Panel(member.name, "seconds", "log10 below the best", lines, log_x=True, log_y=True, steps=True))
    plot(panels, folder / "race.png", columns=4)
    outcome.summary = {
        **{verdict: sum(row["verdict"] == verdict for row in outcome.rows) for verdict in ("ahead", "level", "behind")},
        "we_proved": sum(row["proved at"] is not None for row in outcome.rows),
        "toulbar2_proved": sum(row["its proof at"] is not None for row in outcome.rows),
        "times_sooner": geometric_mean(speedups) if speedups else None,
    }
    return outcome
