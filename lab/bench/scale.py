"""How time and memory grow with the model, and whether a job keeps to its memory limit."""

import multiprocessing
import threading
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from overmind.embedded import EmbeddedClient
from overmind.lab.outcome import Outcome
from overmind.models.formats import load
from overmind.models.formats.saving import save
from overmind.models.generator import Recipe, generate
from overmind.progress import tracked

_SIZES = (5_000, 20_000, 50_000)
_REPEATS = 3
_LIMITED = Recipe(variables=200, arcs=2.5)  # its proofs would take all the memory there is
_LIMITS = (64, 256)
_ANY_ANSWER = 1e300


def scaling() -> Outcome:
    outcome = Outcome()
    runs = [(Recipe(variables=size, arcs=2.5), {"gap": _ANY_ANSWER, "time": 60}, _REPEATS) for size in _SIZES]
    runs += [(_LIMITED, {"memory": limit, "time": 10}, 1) for limit in _LIMITS]
    with TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for recipe, settings, repeats in tracked(runs, "runs"):
            save(generate(recipe), path := Path(folder, "model.uai"))
            measured = [pool.apply(_measure, (path, settings)) for _ in range(repeats)]
            medians = {key: median(one[key] for one in measured) for key in measured[0]}
            outcome.rows.append({"variables": recipe.variables, "limit MiB": settings.get("memory"), **medians})
    small, large = outcome.rows[0], outcome.rows[len(_SIZES) - 1]
    outcome.summary = {
        "time_growth": large["first answer"] / small["first answer"],
        "memory_growth": large["peak MiB"] / small["peak MiB"],
        "within_limits": all(row["peak MiB"] <= row["limit MiB"] for row in outcome.rows[len(_SIZES) :]),
    }
    return outcome


def _measure(path: Path, settings: dict[str, Any]) -> dict[str, float]:
    """In a fresh process. The peak is of resident memory, above that with the kernels loaded and no model."""
    process, done = psutil.Process(), threading.Event()
    with EmbeddedClient(cores=1) as client:
        client.solve(generate(Recipe(variables=100, arcs=3)), time=0.01)
        samples = [process.memory_info().rss]

        def watch() -> None:
            while not done.wait(0.005):
                samples.append(process.memory_info().rss)

        threading.Thread(target=watch, daemon=True).start()
        began, model = time.perf_counter(), load(path)
        loading, result = time.perf_counter() - began, client.solve(model, **settings)
        done.set()
    peak = max(*samples, process.memory_info().rss) - samples[0]
    return {"load": loading, "first answer": result.trace[0].seconds, "peak MiB": peak / 2**20}
