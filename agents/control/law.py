"""Choosing a combination: the Pareto set, then the user's weighted sum (Williams, chapters 6 and 7)."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from overmind.agents.control.factors import BENEFITS, Combination, Factors, Forecast, combine

FIRST_SELECTION = ("gain", "time", "space", "resources")
"""The factors that are known before anything has run (equation 6.1)."""

_GREEDY_STEPS = 12


class Choice(NamedTuple):
    combination: Combination
    scaled: dict[str, float]
    utility: float
    runner_up: Combination = ()
    runner_up_utility: float | None = None


def choose(
    engines: Mapping[str, Forecast],
    most_instances: Mapping[str, int],
    slots: int,
    weights: Factors,
    *,
    kept: Sequence[str] = (),
    criteria: Sequence[str] = Factors._fields,
) -> Choice | None:
    """The best combination that fits `slots` and includes the instances in `kept`.

    Combinations are built up greedily, since their number is exponential. Unless resources have a
    weight there is no reason to leave a slot idle, so only the fullest are then candidates.
    """
    counts = Counter(kept)
    everything = counts | Counter({engine: most_instances[engine] for engine in engines})
    if everything.total() <= slots and not weights.resources:
        counts, kept = everything, list(everything.elements())
    candidates = {tuple(sorted(kept)): combine(counts, engines)} if kept else {}
    batch = 1 + (slots - len(kept)) // _GREEDY_STEPS
    while room := slots - counts.total():
        larger = {}
        for engine in engines:
            if (added := min(batch, room, most_instances[engine] - counts[engine])) > 0:
                grown = counts.copy()
                grown[engine] += added
                larger[tuple(sorted(grown.elements()))] = combine(grown, engines)
        if not larger:
            break
        candidates = candidates | larger if weights.resources else larger
        if all(len(combination) == slots for combination in larger):
            break
        counts = Counter(best_of(larger, weights, criteria).combination)
    return best_of(candidates, weights, criteria) if candidates else None


def best_of(candidates: Mapping[Combination, Factors], weights: Factors, criteria: Sequence[str]) -> Choice:
    """The member of the Pareto set with the greatest utility."""
    places = [Factors._fields.index(name) for name in criteria]
    columns = [_scaled([factors[place] for factors in candidates.values()], place < BENEFITS) for place in places]
    rows = dict(zip(candidates, zip(*columns, strict=True), strict=True))
    utility = {
        combination: sum(weights[place] * value for place, value in zip(places, row, strict=True))
        for combination, row in rows.items()
    }
    ranked = sorted(rows, key=utility.__getitem__, reverse=True)
    pareto_set = (one for one in ranked if not any(dominates(row, rows[one]) for row in rows.values()))
    best, second = next(pareto_set), next(pareto_set, None)
    scaled = dict(zip(criteria, rows[best], strict=True))
    return Choice(best, scaled, utility[best], second or (), utility[second] if second else None)


def dominates(one: Sequence[float], other: Sequence[float]) -> bool:
    return one != other and all(map(float.__ge__, one, other))


def _scaled(values: list[float], benefit: bool) -> list[float]:
    """Each value as a share of the best. A cost enters by its reciprocal, as in equation 7.9."""
    if benefit:
        best = max(values)
        return [value / best if best else 1.0 for value in values]
    best = min(values)
    return [best / value if value else 1.0 for value in values]
