"""Borghetti, chapter 5: best-first search against the genetic algorithm, as each characteristic varies."""

from pathlib import Path

from overmind.embedded import EmbeddedClient
from overmind.lab.analysis import analyse
from overmind.lab.outcome import Outcome
from overmind.lab.profiling import run_suite
from overmind.lab.suites import Member
from overmind.models.generator import Recipe

_ENGINES = ("bestfirst", "genetic")
_BASE = Recipe(variables=30, arcs=1.5, parents=4, completeness=1.0)
_SWEEPS = {
    "variables": ("variables", (8, 14, 21, 30, 45, 70)),
    "completeness": ("completeness", (0.2, 0.35, 0.5, 0.65, 0.8, 1.0)),
    "cyclomatic_complexity": ("arcs", (0.5, 1.0, 1.5, 2.0, 2.5, 3.0)),
    "skewness": ("sharpness", (0.2, 0.5, 1.0, 2.0, 5.0, 15.0)),
    "extremeness": ("extremeness", (0.06, 0.08, 0.11, 0.2, 1.0, 17.0)),
}


def run(folder: Path, seed: int, seconds: float, count: int | None = None) -> Outcome:
    """`count` knowledge bases at each of six levels of each characteristic."""
    suites, repeats = {}, count or 8
    with EmbeddedClient(cores=1) as client:
        for characteristic, (setting, levels) in _SWEEPS.items():
            members = [
                Member(
                    f"{characteristic}-{level}-{n}", _BASE.model_copy(update={setting: level, "seed": 1000 * seed + n})
                )
                for level in levels
                for n in range(repeats)
            ]
            suites[characteristic] = run_suite(client, members, _ENGINES, seconds)
    outcome = Outcome(rows=analyse(suites, folder))
    outcome.summary = {
        name: [row["critical point"] for row in outcome.rows if row["characteristic"] == name] for name in suites
    }
    return outcome
