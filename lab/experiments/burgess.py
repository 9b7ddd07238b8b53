"""Burgess, section 5: the cost of a failure against CPU speed, as the kurtosis of backward simulation varies."""

from itertools import product
from pathlib import Path
from statistics import fmean

from scipy.stats import mannwhitneyu

from overmind.client import Client
from overmind.lab.maintenance.agent import Diagnostician, cost_per_failure, diagnostic_network, random_policy
from overmind.lab.maintenance.simulator import Shift, Simulator
from overmind.lab.outcome import Outcome
from overmind.lab.plots import Panel, plot
from overmind.progress import tracked

_KURTOSES = (0.125, 0.5, 1, 2, 8, 32)
_SAMPLES = (1000, 5000)
_STEP_SECONDS = (0.0005, 0.002, 0.008, 0.032)
_LEVEL = 0.025


def run(client: Client, folder: Path, seed: int, count: int | None = None, failures: int = 20) -> Outcome:
    """`count` shifts for each agent and speed. Each kurtosis is tested against 1, each at its own best speed."""
    network, costs = diagnostic_network(), dict[str, dict[float, list[float]]]()
    agents: dict[str, tuple[str, ...]] = {"random": (), "exact": ()}
    for samples, kurtosis in product(_SAMPLES, _KURTOSES):
        agents[f"{samples} at {kurtosis:g}"] = (f"backward:kurtosis={kurtosis}:unpeaked=0:samples={samples}",)
    for engines in ((), agents["1000 at 1"]):
        client.posterior(network, engines=engines)
    with Simulator() as simulator:
        for repeat, step, name in tracked(list(product(range(count or 8), _STEP_SECONDS, agents)), "shifts"):
            own = 1000 * seed + 2 * repeat
            policy = random_policy(own) if name == "random" else Diagnostician(client, network, agents[name], own)
            cost = cost_per_failure(simulator, Shift(own, step, failures), policy)
            costs.setdefault(name, {}).setdefault(step, []).append(cost)
    outcome = Outcome()
    for name, by_speed in costs.items():
        best, baseline = min(by_speed.values(), key=fmean), costs.get(f"{name.partition(' ')[0]} at 1")
        row = {"agent": name, **{f"{1000 * step:g} ms": fmean(own) for step, own in by_speed.items()}, "against 1": ""}
        if baseline is not None and baseline is not by_speed:
            rival = min(baseline.values(), key=fmean)
            better = fmean(best) < fmean(rival)
            chance = float(mannwhitneyu(best, rival, alternative="less" if better else "greater").pvalue)
            row["against 1"] = f"{'level' if chance > _LEVEL else 'better' if better else 'worse'} (p = {chance:.3f})"
            outcome.summary[name] = row["against 1"]
        outcome.rows.append(row)
    panels = []
    for samples in _SAMPLES:
        lines = {
            name.replace(f"{samples} at", "kurtosis"): [(step, fmean(own)) for step, own in by_speed.items()]
            for name, by_speed in costs.items()
            if name.startswith(str(samples)) or " " not in name
        }
        panels.append(
            Panel(f"{samples} samples", "CPU speed: seconds for each step", "cost of a failure", lines, True, True)
        )
    plot(panels, folder / "burgess.png")
    return outcome
