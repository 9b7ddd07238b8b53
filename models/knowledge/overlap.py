"""Which of a variable's rules can fire together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from overmind.models.knowledge.rules import Rule

_EFFORT_PER_CONDITION = 200


class TooTangledError(Exception):
    """The rules split into more cases than are worth listing."""


def firing_together(rules: Sequence[Rule]) -> Iterator[list[Rule]]:
    """Sets of rules whose tails can all hold at once. Any other such set lies within one of these.

    It splits on a variable that the tails disagree about, so rules that fill a table take linear time.
    """
    effort = 10_000 + _EFFORT_PER_CONDITION * sum(len(rule.tail) for rule in rules)
    pending = [list(rules)]
    while pending:
        group = pending.pop()
        mentions = Counter(condition for rule in group for condition in rule.tail)
        if (effort := effort - len(group) - mentions.total()) < 0:
            raise TooTangledError
        counts: dict[int, list[int]] = defaultdict(list)
        for (variable, _), count in mentions.items():
            counts[variable].append(count)
        disputed = {variable: sum(own) for variable, own in counts.items() if len(own) > 1}
        if not disputed:
            yield group
            continue
        variable = max(disputed, key=disputed.__getitem__)
        sides: dict[int | None, list[Rule]] = defaultdict(list)
        for rule in group:
            sides[dict(rule.tail).get(variable)].append(rule)
        indifferent = sides.pop(None, [])
        effort -= len(sides) * len(indifferent)
        pending += [side + indifferent for side in sides.values()] if effort >= 0 else [group]


def are_exclusive(rules: Sequence[Rule]) -> bool:
    """Whether no two rules with one head can fire together. False also where that is too hard to tell."""
    try:
        return all(len({rule.state for rule in group}) == len(group) for group in firing_together(rules))
    except TooTangledError:
        return False
