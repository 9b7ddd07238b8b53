"""Grids of line plots."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure

Line = Sequence[tuple[float, float]]


@dataclass
class Panel:
    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, Line]
    log_x: bool = False
    log_y: bool = False
    steps: bool = False
    marks: Sequence[float] = field(default_factory=tuple)
    """Places on the x axis to draw a line through."""


def plot(panels: Sequence[Panel], path: Path, columns: int = 3) -> None:
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(4.2 * columns + 1.5, 3.0 * rows), layout="constrained")
    names = list(dict.fromkeys(name for panel in panels for name in panel.lines))
    palette, shared_legend = colormaps["tab10" if len(names) <= 10 else "tab20"], {}
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        for name, line in panel.lines.items():
            style = {"drawstyle": "steps-post"} if panel.steps else {"marker": "o", "markersize": 3}
            xs, ys = [x for x, _ in line], [y for _, y in line]
            (shared_legend[name],) = axes.plot(xs, ys, color=palette(names.index(name) % 20), label=name, **style)
        for mark in panel.marks:
            axes.axvline(mark, color="grey", linestyle=":")
        axes.set_title(panel.title, fontsize=10, parse_math=False)
        axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
        if any(panel.lines.values()):
            axes.set(xscale="log" if panel.log_x else "linear", yscale="log" if panel.log_y else "linear")
        axes.grid(alpha=0.25)
        if panel.lines.keys() != panels[0].lines.keys() or panel.lines.keys() != set(names):
            axes.legend(fontsize=8)
    if all(panel.lines.keys() == set(names) for panel in panels):
        figure.legend(shared_legend.values(), shared_legend.keys(), loc="outside right upper", fontsize=8)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
