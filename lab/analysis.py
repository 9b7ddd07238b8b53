"""Borghetti's views of a suite: conditional performance profiles, snapshots, utility curves, critical points."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations, pairwise
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np

from overmind.lab.plots import Line, Panel, plot
from overmind.lab.profiling import Runs

CHARACTERISTICS = ("variables", "completeness", "cyclomatic_complexity", "skewness", "extremeness")

_LOGARITHMIC = ("variables", "cyclomatic_complexity", "extremeness")
_GROUPS = 6
_GOOD_ENOUGH = 0.02  # of the best known log10 probability
_CLEAR_LEAD = 1.25  # utility curves nearer than this are level


def analyse(suites: Mapping[str, Sequence[Runs]], folder: Path) -> list[dict[str, Any]]:
    """Plot each characteristic over its own suite. Returns the critical points."""
    profiles, snapshots, utilities, critical = [], [], [], []
    for name, suite in suites.items():
        groups = _grouped([runs for runs in suite if runs.best > -math.inf], name)
        if not groups:
            continue
        engines, seconds, label = list(suite[0].curves), suite[0].seconds, name.replace("_", " ")
        times = np.geomspace(seconds / 100, seconds, 25).tolist()
        for value, group in (groups[0], groups[len(groups) // 2], groups[-1]):
            lines = {engine: [(when, _quality(group, engine, when)) for when in times] for engine in engines}
            profiles.append(Panel(f"{label} about {value:.3g}", "seconds", "quality", lines, log_x=True))
        lines = {engine: [(value, _quality(group, engine, seconds)) for value, group in groups] for engine in engines}
        snapshots.append(Panel(f"after {seconds:g} s", label, "quality", lines, log_x=name in _LOGARITHMIC))
        lines = {engine: [(value, _time_needed(group, engine)) for value, group in groups] for engine in engines}
        crossings = [
            {
                "characteristic": name,
                "critical point": point,
                "sooner below": pair[side],
                "sooner above": pair[1 - side],
            }
            for pair in combinations(engines, 2)
            for point, side in critical_points(lines[pair[0]], lines[pair[1]])
        ]
        marks: list[Any] = [crossing["critical point"] for crossing in crossings] if len(engines) == 2 else []
        title = f"time to within {_GOOD_ENOUGH:.0%} of the best"
        utilities.append(Panel(title, label, "seconds", lines, log_x=name in _LOGARITHMIC, log_y=True, marks=marks))
        critical += crossings
    for panels, file in ((profiles, "profiles.png"), (snapshots, "snapshots.png"), (utilities, "utility.png")):
        if panels:
            plot(panels, folder / file)
    return critical


def critical_points(one: Line, other: Line) -> list[tuple[float, int]]:
    """Where a clear lead changes hands between two utility curves, and which (0 or 1) led before."""
    leads = [(x, math.log(y / rival)) for (x, y), (_, rival) in zip(one, other, strict=True)]
    clear = [(x, lead) for x, lead in leads if abs(lead) > math.log(_CLEAR_LEAD)]
    return [(a + (b - a) * p / (p - q), int(p > 0)) for (a, p), (b, q) in pairwise(clear) if p * q < 0]


def _grouped(suite: Sequence[Runs], name: str) -> list[tuple[float, list[Runs]]]:
    """In groups of about equal size, each with its mean. Runs with one value stay together."""
    valued = [(value, runs) for runs in suite if (value := getattr(runs.characteristics, name)) is not None]
    values, groups = sorted(value for value, _ in valued), dict[int, list[tuple[float, Runs]]]()
    for value, runs in valued:
        groups.setdefault(_GROUPS * values.index(value) // len(values), []).append((value, runs))
    return [(fmean(v for v, _ in groups[key]), [runs for _, runs in groups[key]]) for key in sorted(groups)]


def _quality(group: Sequence[Runs], engine: str, seconds: float) -> float:
    """1 at the best known value, falling towards 0 with the relative loss in log10, and 0 without an answer."""
    return fmean(1 / (1 + (runs.best - runs.curves[engine].value_at(seconds)) / _scale(runs)) for runs in group)


def _time_needed(group: Sequence[Runs], engine: str) -> float:
    """Never counts as twice the time allowed."""
    return geometric_mean(
        runs.curves[engine].time_to(runs.best - _GOOD_ENOUGH * _scale(runs), 2 * runs.seconds) + 1e-6 for runs in group
    )


def _scale(runs: Runs) -> float:
    return max(1.0, abs(runs.best))
