"""Whether the control law earns its place, and what a second core adds."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean
from typing import Any

from overmind.embedded import EmbeddedClient
from overmind.lab.curves import TIE, Curve, default_engines, times_sooner
from overmind.lab.outcome import Outcome
from overmind.lab.suites import Member
from overmind.models.evidence import Finding
from overmind.models.model import Model
from overmind.models.result import Result
from overmind.progress import tracked

_WARMING_SECONDS = 0.05


def fresh_solve(model: Model, evidence: Mapping[str, Finding], cores: int = 1, **settings: Any) -> Result:
    """By agents that have learned nothing about the model."""
    with EmbeddedClient(cores) as client:
        return client.solve(model, evidence, **settings)


def against_single_engines(members: Sequence[Member], seconds: float) -> Outcome:
    """Each engine alone has half the time. None is run where the controlled system has a proof, which none can beat."""
    outcome, control, total = Outcome(), 0.0, 0.0
    for member in tracked(members, "models"):
        model, evidence = member.load()
        result = fresh_solve(model, evidence, time=seconds)
        control, total = control + result.control_seconds, total + result.seconds
        singles = {
            engine: Curve.of(fresh_solve(model, evidence, time=seconds / 2, engines=[engine])).value_at()
            for engine in (default_engines() if result.status != "optimal" else ())
        }
        best, value = max(singles, key=singles.__getitem__, default=None), Curve.of(result).value_at()
        outcome.rows.append(
            {"model": member.name, "controlled": value, "best single": best, "its value": singles.get(best or "")}
            | {"matched": best is None or value >= singles[best] - TIE}
        )
    matched = sum(row["matched"] for row in outcome.rows)
    outcome.summary = {"matched": matched, "models": len(members), "control_share": control / total}
    return outcome


def two_cores(members: Sequence[Member], seconds: float) -> Outcome:
    """How much sooner two cores get one core's proof, or else its value. A miss counts as twice the limit."""
    outcome = Outcome()
    for member in tracked(members, "models"):
        model, evidence = member.load()
        fresh_solve(model, evidence, time=_WARMING_SECONDS)
        one, two = (Curve.of(fresh_solve(model, evidence, cores, time=seconds)) for cores in (1, 2))
        if one.proved_at is None:
            times = [curve.time_to(one.value_at(), 2 * seconds) for curve in (one, two)]
        else:
            times = [one.proved_at, two.proved_at or 2 * seconds]
        outcome.rows.append(
            {"model": member.name, "result": "value" if one.proved_at is None else "proof"}
            | {"one core": times[0], "two cores": times[1], "times sooner": times_sooner(times[1], times[0])}
        )
    slow = [row["times sooner"] for row in outcome.rows if row["one core"] > _WARMING_SECONDS]
    outcome.summary = {
        "times_sooner": geometric_mean(row["times sooner"] for row in outcome.rows),
        "where_one_core_took_over_50_ms": geometric_mean(slow) if slow else None,
    }
    return outcome
