"""What a person sees in a terminal."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.text import Text

from overmind.cli.common import printable
from overmind.client import Job
from overmind.models.result import Result

_ENDINGS = {
    "deadline": "the deadline passed",
    "gap": "the requested gap was reached",
    "time_cost": "more time was not worth its cost",
    "cancelled": "the job was cancelled",
    "exhausted": "the engines had nothing more to try",
}


def show_progress(job: Job) -> None:
    columns = SpinnerColumn(), BarColumn(bar_width=12), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task("", total=job.query.time if job.query else None)
        for progress in job.watch():
            counts = Counter(progress.engines)
            engines = ", ".join(name if count == 1 else f"{count} x {name}" for name, count in counts.items())
            description = (
                f"{progress.seconds:.1f} s  best {number(progress.log10_probability)}  "
                f"bound {number(progress.log10_upper_bound)}  {printable(engines) or 'waiting for a slot'}"
            )
            bar.update(task, completed=progress.seconds, description=description, refresh=True)


def show_result(result: Result, evidence: Mapping[str, str]) -> None:
    if result.assignment is not None:
        observed = {name.strip().casefold() for name in evidence.keys() - result.assignment.keys()}
        show_table(
            ("Variable", "State", ""),
            (
                (
                    variable,
                    state,
                    "observed" if variable in evidence or variable.strip().casefold() in observed else "",
                )
                for variable, state in result.assignment.items()
            ),
        )
        print()
    print(verdict(result))


def verdict(result: Result) -> str:
    value, bound, after = result.log10_probability, result.log10_upper_bound, f"{result.seconds:.3g} s"
    if result.status == "impossible":
        return "Impossible: the evidence has probability zero in this model."
    if value is None or bound is None:
        hint = (
            "" if result.engine_seconds else " No engine ran: is a producer with the memory and engines for it running?"
        )
        return f"No explanation was found: {_ENDINGS[result.ended_by]} after {after}.{hint}"
    joint = f"P(explanation, evidence) = {power_of_ten(value)}  (log10 {value:.6f})"
    if result.status == "optimal":
        return f"Optimal, proved in {after}.\n{joint}"
    return (
        f"Best found; not proved optimal, as {_ENDINGS[result.ended_by]} after {after}.\n{joint}\n"
        f"No explanation scores above {power_of_ten(bound)}  (log10 {bound:.6f})"
    )


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Plain columns. rich's tables take seconds over the thousands of rows that a large model has."""
    cells = [list(headings), *([printable(cell) for cell in row] for row in rows)]
    widths = [min(60, max(map(cell_len, column))) for column in zip(*cells, strict=True)]
    heading, *lines = (
        "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in cells
    )
    Console().print(Text(heading, style="bold"), soft_wrap=True)
    for line in lines:
        print(line)


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.4f}"


def power_of_ten(exponent: float) -> str:
    """Also where a float would overflow or underflow."""
    if abs(exponent) < 300:
        return f"{10**exponent:.6g}"
    whole = math.floor(exponent)
    return f"{10 ** (exponent - whole):.5f}e{whole:+d}"
