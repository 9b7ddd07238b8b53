"""Weighted mini-buckets with cost shifting (Liu and Ihler 2011), and their blend with join-graph propagation.

A split bucket's mini-buckets take power sums. While their weights add up to 1, Hölder's inequality makes the
result an upper bound, whatever is shifted between them. With a weight of 1 each, the same updates are iterative
join-graph propagation (Mateescu et al. 2010), which bounds nothing but is often nearer the truth.
"""

import numpy as np

from overmind.engines.compiler import inner, kernel
from overmind.engines.elimination.blocks import Workspace, new_workspace
from overmind.engines.elimination.elimination import Elimination
from overmind.engines.elimination.execute import copy_unaries, maximise_step
from overmind.engines.elimination.plan import END, FIRST, MATCHED, MESSAGE, STEP_FIELDS, TARGET, Plan
from overmind.engines.elimination.summation import has_beliefs, step_back, sum_step
from overmind.engines.exponential import log_of, power_of_ten
from overmind.engines.steps import Steps
from overmind.engines.tables import IMPOSSIBLE, STEP_WORK, Links
from overmind.models.graph import FactorGraph, Flags, Floats, Ints

_VANISHED = 1e-250  # a belief below this may have underflowed, so its logarithm says nothing
_NEGLIGIBLE, _MOST_SHIFT = -12.0, 8.0  # in log10: other mini-buckets then shift such an entry down, by steps
_DAMPING = 0.4  # buckets that shift maxima by the same backward pass overshoot together, and the bound would rise
_ROUND_WORK = 8.0  # one round, against the plan's maximising pass


class Minibuckets:
    """The last `maximised` variables of the order go by a maximum, and the others by a sum.

    A maximum is a power sum of weight zero. Its beliefs are max-marginals, in logs.
    """

    def __init__(self, graph: FactorGraph, links: Links, order: Ints, limit: float, maximised: int = 0) -> None:
        self.elimination = Elimination(graph, links, order, limit=limit)
        self.plan = plan = self.elimination.plan
        steps, self._summed = plan.steps.reshape(-1, STEP_FIELDS), len(order) - maximised
        self.ranks = plan.scope[plan.scope_start[plan.bucket[steps[:, FIRST]]]]
        """By step, the rank of its bucket."""
        self.makes_message: Flags = steps[:, TARGET] == steps[:, MESSAGE]
        self.groups = np.bincount(self.ranks[self.makes_message], minlength=len(order))
        """By rank, the number of its mini-buckets."""
        self._beliefs, self._blend, self._has_gone_back = np.empty(0), 0.0, False
        self.weigh(0.0)

    @property
    def memory(self) -> int:
        return 2 * self.elimination.memory

    @property
    def round_work(self) -> float:
        return _ROUND_WORK * self.plan.work

    def start(self) -> None:
        """Load the tables, with no shifts and no beliefs."""
        if len(self.plan.steps):  # the messages and shifts come last, and `load` fills the rest
            self.elimination.arena[self.plan.offset[self.plan.steps[MESSAGE]] :] = 0
        self.elimination.load(np.zeros(len(self.elimination.graph.sizes), np.int64))
        self._beliefs, self._has_gone_back = np.zeros(len(self.elimination.arena)), False

    def forget_beliefs(self) -> None:
        """Free half of the memory. The next pass must go backward."""
        self._beliefs = np.empty(0)

    def weigh(self, blend: float) -> None:
        """Set the weights. A `blend` of 0 bounds from above, and one of 1 is propagation."""
        if self._blend and not blend:  # a blend's shifts do not add up to nothing, as those of a bound must
            self.start()
        groups, self._blend = self.groups[self.ranks], blend
        self._weights = (self.ranks < self._summed) * (1 + blend * (groups - 1)) / groups

    def forward(self, rate: float = 1.0) -> Steps[float]:
        """Shift each split bucket's mini-buckets towards agreement, compute the messages, and return the value."""
        at, arena, rates = 0, self.elimination.arena, (rate, rate * _DAMPING if self._has_gone_back else rate)
        while at < len(self.plan.steps):
            at, work = shift_and_sum(self.plan, arena, self._beliefs, self._weights, rates, at)
            yield work
        return self.elimination.value(np.zeros(len(self.elimination.graph.sizes), np.int64))

    def backward(self) -> Steps[Floats]:
        """After a forward pass whose value is possible: prepare the next one, and return each state's belief.

        In a bound, no solution through a maximised state scores above the value plus the state's belief.
        """
        plan, at, arena = self.plan, len(self.plan.steps), self.elimination.arena
        self._beliefs, self._has_gone_back = self._beliefs if len(self._beliefs) else np.empty(len(arena)), True
        self._beliefs[plan.offset[plan.leftover]] = self._summed == len(plan.variables)
        clear_beliefs(plan, self._beliefs, self._summed)
        while at > 0:
            at, work = spread_down(plan, arena, self._beliefs, self._weights, self._summed, at)
            yield work
        marginals = np.zeros(len(self.elimination.unaries))
        copy_unaries(self.elimination.links, plan, self._beliefs, 0, marginals)
        return marginals


@kernel
def shift_and_sum(
    plan: Plan, arena: Floats, beliefs: Floats, weights: Floats, rates: tuple[float, float], at: int
) -> tuple[int, float]:
    """Go up from the bucket whose steps start at `at`. Returns where to go on, and the work.

    A split bucket has a step for each mini-bucket whose target is its shifts, and then a step for each message.
    The rates are those of sums and of maxima.
    """
    space, work, (sum_rate, maximum_rate) = new_workspace(plan), 0.0, rates
    while at < len(plan.steps) and work < STEP_WORK:
        groups, weight = 1, weights[at // STEP_FIELDS]
        if plan.steps[at + TARGET] != plan.steps[at + MESSAGE]:
            while not plan.steps[at + (groups - 1) * STEP_FIELDS + MATCHED]:
                groups += 1
            at += groups * STEP_FIELDS
        for shifting in range(groups > 1, -1, -1):
            for own in range(at, at + groups * STEP_FIELDS, STEP_FIELDS):
                if weight:
                    work += sum_step(plan, arena, weight, own, 0, space, np.inf)[1]
                else:
                    work += maximise_step(plan, arena, own, 0, space, np.inf)[1]
                work += _believe(plan, arena, beliefs, weight, own, space) if shifting else 0.0
            if shifting and weight:
                work += _shift_sums(plan, arena, beliefs, weight, sum_rate, at, groups)
            elif shifting:
                work += _shift_maxima(plan, arena, beliefs, maximum_rate, at, groups)
        at += groups * STEP_FIELDS
    return at, work


@inner
def clear_beliefs(plan: Plan, beliefs: Floats, summed: int) -> None:
    """Beliefs start from zero in the buckets that sum, and from minus infinity in those that maximise."""
    for place in range(plan.bucket_start[-1]):
        table, least = plan.bucket[place], 0.0 if place < plan.bucket_start[summed] else IMPOSSIBLE
        if has_beliefs(plan, table):
            own = beliefs[plan.offset[table] : plan.offset[table + 1]]
            for entry in range(len(own)):
                own[entry] = least


@kernel
def spread_down(plan: Plan, arena: Floats, beliefs: Floats, weights: Floats, summed: int, at: int) -> tuple[int, float]:
    """Go down from the step before `at`. A mini-bucket's message keeps only what the rest of the model says of it."""
    space, work = new_workspace(plan), 0.0
    while at > 0 and work < STEP_WORK:
        at -= STEP_FIELDS
        table, weight = plan.steps[at + MESSAGE], weights[at // STEP_FIELDS]
        own, message = beliefs[plan.offset[table] : plan.offset[table + 1]], arena[plan.offset[table] :]
        if plan.steps[at + TARGET] == table:
            constant = plan.scope_start[table] == plan.scope_start[table + 1]
            if weight and summed < len(plan.variables) and (constant or plan.scope[plan.scope_start[table]] >= summed):
                _exponentiate(own, 1.0)  # the sum is matched for every plausible context, and not only the best
            work += step_back(plan, arena, beliefs, weight, at, 0, 0, space, np.inf)[1]
        else:
            for entry in range(len(own)):
                context = weight * log_of(max(own[entry], 1e-300)) if weight else own[entry]
                own[entry] = context - (message[entry] if message[entry] > IMPOSSIBLE else 0.0)
            work += 4.0 * len(own)
    return at, work


@inner
def _exponentiate(logs: Floats, weight: float) -> None:
    """Turn logs into chances that add up to 1, with each raised to the power 1 / weight."""
    peak, total = IMPOSSIBLE, 0.0
    for value in logs:
        peak = max(peak, value)
    for entry in range(len(logs)):
        logs[entry] = power_of_ten((logs[entry] - peak) / weight)
    for chance in logs:
        total += chance
    for entry in range(len(logs) if total else 0):
        logs[entry] /= total


@inner
def _shifts_of(plan: Plan, at: int) -> int:
    """Where the shifts of a mini-bucket's message step start in the arena."""
    return int(plan.offset[plan.bucket[plan.steps[at + END] - 1]])


@inner
def _believe(plan: Plan, arena: Floats, beliefs: Floats, weight: float, at: int, space: Workspace) -> float:
    """Work out a mini-bucket's beliefs over the scope of its shifts, from its fresh message."""
    table, last = plan.steps[at + MESSAGE], plan.steps[at + END] - 1
    own, message = beliefs[plan.offset[table] : plan.offset[table + 1]], arena[plan.offset[table] :]
    shifts = beliefs[plan.offset[plan.bucket[last]] : plan.offset[plan.bucket[last] + 1]]
    for entry in range(len(own)):
        own[entry] += message[entry]
    if weight:
        _exponentiate(own, weight)
    for entry in range(len(shifts)):
        shifts[entry] = 0.0 if weight else IMPOSSIBLE
    work = step_back(plan, arena, beliefs, weight, at, last - plan.steps[at + FIRST], 0, space, np.inf)[1]
    for entry in range(len(shifts) if weight else 0):
        shifts[entry] = log_of(shifts[entry]) if shifts[entry] > _VANISHED else IMPOSSIBLE
    return work + 4.0 * len(own)


@inner
def _shift_maxima(plan: Plan, arena: Floats, beliefs: Floats, rate: float, at: int, groups: int) -> float:
    """Shift the mini-buckets towards the mean of their max-marginals."""
    shifts = plan.bucket[plan.steps[at + END] - 1]
    for entry in range(plan.offset[shifts + 1] - plan.offset[shifts]):
        mean = 0.0
        for own in range(at, at + groups * STEP_FIELDS, STEP_FIELDS):
            mean += beliefs[_shifts_of(plan, own) + entry] / groups
        for own in range(at, at + groups * STEP_FIELDS, STEP_FIELDS):
            place = _shifts_of(plan, own) + entry
            arena[place] += rate * (mean - beliefs[place]) if mean > IMPOSSIBLE else mean
    return float(5 * groups * (plan.offset[shifts + 1] - plan.offset[shifts]))


@inner
def _shift_sums(plan: Plan, arena: Floats, beliefs: Floats, weight: float, rate: float, at: int, groups: int) -> float:
    """Shift the mini-buckets towards common beliefs. The logs of their own are in `beliefs`, at their shifts.

    The shifts come to add up to (total weight - 1) times the log of the variable's conditional belief. So in a
    bound they always add up to nothing.
    """
    shifts = plan.bucket[plan.steps[at + END] - 1]
    entries, states = plan.offset[shifts + 1] - plan.offset[shifts], plan.sizes[plan.scope[plan.scope_start[shifts]]]
    contexts = entries // states
    for context in range(contexts):
        peak, total = IMPOSSIBLE, 0.0
        for entry in range(context, entries, contexts):
            peak = max(peak, _pooled(plan, arena, beliefs, weight, at, groups, entry))
        for entry in range(context, entries, contexts):
            total += power_of_ten(_pooled(plan, arena, beliefs, weight, at, groups, entry) - peak)
        overcounted = (peak + log_of(total)) * (1 - 1 / (weight * groups))
        for entry in range(context, entries, contexts):
            common, lowered, vanished = _pooled(plan, arena, beliefs, weight, at, groups, entry), 0.0, 0
            for own in range(at, at + groups * STEP_FIELDS, STEP_FIELDS):
                place = _shifts_of(plan, own) + entry
                if common > IMPOSSIBLE:
                    arena[place] += rate * weight * (common - overcounted - beliefs[place])
                elif beliefs[place] > IMPOSSIBLE:
                    step = weight * min(_MOST_SHIFT, max(0.0, beliefs[place] - _NEGLIGIBLE))
                    arena[place] -= step
                    lowered += step
                else:
                    vanished = place
            arena[vanished] += lowered
    return float(25 * entries * groups)


@inner
def _pooled(plan: Plan, arena: Floats, beliefs: Floats, weight: float, at: int, groups: int, entry: int) -> float:
    """What the mini-buckets together say of one entry, without their shifts."""
    pooled = 0.0
    for own in range(at, at + groups * STEP_FIELDS, STEP_FIELDS):
        place = _shifts_of(plan, own) + entry
        pooled += weight * beliefs[place] - arena[place]
    return pooled
