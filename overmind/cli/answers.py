"""Results, as a person reads them."""

import math
from collections.abc import Collection

from overmind.cli.common import printable
from overmind.cli.display import show_table
from overmind.models.result import Answer, AnyResult, Cases, Posterior, Result

_ENDINGS = {
    "proof": "the search ended",
    "deadline": "the deadline passed",
    "gap": "the requested gap was reached",
    "time_cost": "more time was not worth its cost",
    "cancelled": "the job was cancelled",
    "exhausted": "the engines had nothing more to try",
}
_FEW_SAMPLES = 100


def show_answer(result: AnyResult, observed: Collection[str]) -> None:
    if isinstance(result, Cases):
        print(
            f"{sum(map(bool, result.explanations))} of {len(result.explanations)} cases solved. Add --json to see them."
        )
    elif result.status == "impossible":
        print(_impossible(result))
    elif isinstance(result, Posterior):
        _show_posteriors(result)
    else:
        _show_explanations(result, observed)


def _impossible(result: Answer) -> str:
    if not result.clash:
        return "Impossible: no explanation has any probability in this model, whatever the evidence."
    remedy = "Without any one of them, the others are possible." if result.clash_is_minimal else "Fewer may clash too."
    names = printable(", ".join(result.clash))
    return f"Impossible: the evidence has probability zero.\nThese findings clash: {names}. {remedy}"


def _stopped(result: Answer) -> str:
    return f"{_ENDINGS[result.ended_by]} after {result.seconds:.3g} s"


def _nothing(result: Answer) -> str:
    hint = "" if result.engine_seconds else " No engine ran: is a producer with the memory and engines for it running?"
    return f"No answer was found: {_stopped(result)}.{hint}"


def _show_explanations(result: Result, observed: Collection[str]) -> None:
    if result.assignment is None:
        print(_nothing(result))
        return
    unsupported = result.unsupported or {}
    rows = (
        (variable, state, "no rule" if variable in unsupported else "observed" if variable in observed else "")
        for variable, state in result.assignment.items()
    )
    show_table(("Variable", "State", ""), rows)
    print()
    if len(result.explanations) > 1:
        best = result.assignment
        runners_up = (
            (
                str(rank),
                power_of_ten(one.log10_probability),
                ", ".join(f"{name}={state}" for name, state in one.assignment.items() if best.get(name) != state),
            )
            for rank, one in enumerate(result.explanations, 1)
        )
        show_table(("Rank", "Probability", "Differs by"), runners_up)
        print()
    print("\n".join(_verdict(result)))


def _verdict(result: Result) -> list[str]:
    value, bound = result.log10_probability, result.log10_upper_bound
    if value is None:
        lacking = printable(", ".join(map("=".join, (result.unsupported or {}).items())))
        if result.status == "incomplete":
            return [f"Incomplete: no world has a rule for every state. The least incomplete lacks one for {lacking}."]
        return [f"No complete world was found: {_stopped(result)}. The best found lacks a rule for {lacking}."]
    lines = [
        f"P(explanation, evidence) {'>=' if result.approximate else '='} {power_of_ten(value)}  (log10 {value:.6f})"
    ]
    if result.posterior is not None and result.log10_evidence is not None:
        lines.append(f"P(explanation | evidence) = {power_of_ten(min(0.0, value - result.log10_evidence))}")
    if result.status == "optimal":
        return [f"Optimal, proved in {result.seconds:.3g} s.", *lines]
    if bound is not None:
        lines.append(f"No explanation scores above {power_of_ten(bound)}  (log10 {bound:.6f})")
    return [f"{'Approximate' if result.approximate else 'Best found'}; not proved, as {_stopped(result)}.", *lines]


def _show_posteriors(result: Posterior) -> None:
    if result.posteriors is None or result.log10_evidence is None:
        print(_nothing(result))
        return
    errors = result.errors
    rows = (
        (variable if not place else "", state, f"{chance:.6f}", f"{errors[variable][state]:.2g}" if errors else "")
        for variable, row in result.posteriors.items()
        for place, (state, chance) in enumerate(row.items())
    )
    show_table(("Variable", "State", "Probability", "Standard error" if errors else ""), rows)
    if result.exact:
        print(f"\nExact, in {result.seconds:.3g} s.")
    else:
        print(
            f"\nEstimated from {result.samples:,} samples, worth {result.effective_samples:,.0f}: {_stopped(result)}."
        )
        if result.effective_samples < _FEW_SAMPLES:
            print("That is too few to trust the estimates or their errors. Allow more time or memory.")
    print(f"P(evidence) = {power_of_ten(result.log10_evidence)}  (log10 {result.log10_evidence:.6f})")


def power_of_ten(exponent: float) -> str:
    """Also where a float would overflow or underflow."""
    if abs(exponent) < 300:
        return f"{10**exponent:.6g}"
    whole = math.floor(exponent)
    return f"{10 ** (exponent - whole):.5f}e{whole:+d}"
