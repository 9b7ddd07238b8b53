"""AND/OR branch and bound with context caching on mini-bucket bounds (Marinescu and Dechter 2009).

A solution scores the relaxation's bound less a loss at each variable: how far its state falls
short of the best in each of its mini-buckets. Losses are never negative, and depend only on
ancestors in the elimination tree. So sibling subtrees are solved apart, and a subtree's least
loss is cached under the states of the ancestors that it touches, its context.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overmind.engines.compiler import inner, kernel
from overmind.engines.contract import STEP_WORK, Prior
from overmind.engines.elimination.execute import add_row
from overmind.engines.elimination.plan import END, FIRST, MESSAGE, STEP_FIELDS, TARGET, Plan
from overmind.engines.proof.deepening import Deepening
from overmind.engines.proof.minibucket import Minibucket, Relaxation
from overmind.engines.reduction.core import Core
from overmind.engines.scalars import new_scalars, record_dtype
from overmind.engines.steps import Steps
from overmind.engines.tables import TOLERANCE, filled
from overmind.engines.traits import Traits
from overmind.models.graph import Flags, Floats, Ints, starts_of

_KEY_BITS = 62
_TABLE_SHARE, _CACHE_SHARE = 0.7, 0.15  # of the slot's memory; without the rest, any other engine would evict it
_WORTH_CACHING = 400  # work

_ENTER, _NEXT_STATE, _NEXT_CHILD, _RETURN, _DONE = range(5)


class _Tree(NamedTuple):
    """The pseudo-tree. A node is a variable's rank in the order, and one more node, the last, joins the roots."""

    parent: Ints
    first_child: Ints
    next_sibling: Ints
    context_length: Ints  # -1 where the context does not fit a key
    context: Ints  # _KEY_BITS places a node
    repeats: Flags  # whether two paths can lead to one context
    starts_minibucket: Flags  # by place in `plan.bucket`: whether a mini-bucket starts here


class _Progress:
    """Where a search stands between two calls of `explore`."""

    node: int
    action: int
    top: int  # the node at which the pass began
    loss: float  # of the subtree that was searched last
    exact: bool  # whether `loss` is that subtree's least loss, and not only a lower bound
    unrecovered: int  # how many nodes `recover` has yet to fix
    work: float  # of all passes


class _Frames(NamedTuple):
    """The search stack. A node is on it at most once, so each array is by rank."""

    state: Ints
    best_state: Ints
    key: Ints  # the states of the node's context, as one number
    budget: Floats  # only a loss below this is of interest
    best: Floats  # the least loss of a state that was solved exactly
    least_failure: Floats  # the least lower bound of a state that went over its budget
    spent: Floats  # by the state being tried, and its children so far
    work_at_entry: Floats
    state_start: Ints
    losses: Floats  # by state: its own loss, or infinity once it has been tried
    sums: Floats  # scratch for one mini-bucket
    progress: _Progress


class _CacheEntry:
    """What is known of one subtree under one context. A newer entry overwrites any other in its slot."""

    key: int
    loss: float
    owner: np.int32  # the node plus one, so that a slot of zeros belongs to no node
    best_state: np.int32  # -1 if `loss` is only a lower bound


_CACHE_ENTRY = record_dtype(_CacheEntry)
_Cache = NDArray[np.void]


class AndOr(Minibucket):
    """Between mini-bucket rounds, it searches with deepening budgets; each failed pass lowers the bound."""

    name = "andor"
    by_default = True

    @staticmethod
    def prior(traits: Traits) -> Prior:
        promise = 0.05 if traits.degree > 10 else 0.35 if traits.variables < 3000 else 0.15
        start_work = Minibucket.prior(traits).start_work
        proof_work = start_work + AndOr.proof_work(traits.elimination_cost)
        return Prior(promise, start_work, memory=6 * traits.size, proof_work=proof_work)

    @staticmethod
    def proof_work(elimination_cost: float) -> float:
        """Its tables grow until they are exact, but the search mostly ends long before."""
        return min(2 * elimination_cost, 1e4 * math.sqrt(elimination_cost))

    def table_memory(self) -> float:
        return _TABLE_SHARE * self.memory_limit

    def exploit(self, core: Core, relaxation: Relaxation, allowance: float) -> Steps[bool]:
        plan, arena, bound = relaxation
        if bound <= self.best_score() + TOLERANCE:
            return True
        tree, frames = elimination_tree(plan), _new_frames(plan)
        slots = min(_CACHE_SHARE * self.memory_limit / _CACHE_ENTRY.itemsize, allowance / 2000, 2.0**24)
        slots = 1 << int(np.log2(max(slots, 2)))
        cache = np.zeros(slots, _CACHE_ENTRY)
        self.hold(arena.nbytes + slots * _CACHE_ENTRY.itemsize)
        deepening, progress = Deepening(bound - self.best_score()), frames.progress
        while True:
            gap, work_before = bound - self.best_score() - TOLERANCE, progress.work
            budget = gap if gap < 1.2 * deepening.budget else deepening.budget
            start_pass(frames, core.count, budget)
            while progress.action != _DONE:
                yield explore(plan, arena, tree, frames, cache)
                if progress.work > allowance or self.outdated(core):
                    return False
            loss = float(progress.loss)
            self.prove(bound - loss)
            if progress.exact:
                break
            if budget == gap or loss == np.inf:
                return True
            deepening.deepen(loss, progress.work - work_before)
        progress.unrecovered = core.count
        while progress.unrecovered > 0:
            yield recover(plan, arena, tree, frames, cache, loss + TOLERANCE)
        self.offer(frames.state[plan.rank_of], core)
        return True


def _new_frames(plan: Plan) -> _Frames:
    nodes = len(plan.sizes) + 1
    state, best_state, key = np.zeros((3, nodes), np.int64)
    budget, best, least_failure, spent, work_at_entry = np.zeros((5, nodes))
    state_start = starts_of(np.append(plan.sizes, 1))
    return _Frames(
        *(state, best_state, key, budget, best, least_failure, spent, work_at_entry, state_start),
        losses=np.zeros(state_start[-1]),
        sums=np.zeros(plan.sizes.max()),
        progress=new_scalars(_Progress),
    )


@kernel
def elimination_tree(plan: Plan) -> _Tree:
    """Build the tree by Liu's algorithm. The loaded tables suffice: messages join nothing that they leave apart."""
    count = len(plan.sizes)
    # A table joins each of its later ranks to its first. List those first ranks under each later one.
    first_join, next_join = filled(count, -1), np.empty(len(plan.scope), np.int64)
    joined = np.empty(len(plan.scope), np.int64)
    for table in plan.table_of:
        for position in range(plan.scope_start[table] + 1, plan.scope_start[table + 1]):
            joined[position] = plan.scope[plan.scope_start[table]]
            next_join[position], first_join[plan.scope[position]] = first_join[plan.scope[position]], position
    tree = _Tree(
        filled(count + 1, count),
        filled(count + 1, -1),
        filled(count + 1, -1),
        np.zeros(count + 1, np.int64),
        np.empty((count + 1) * _KEY_BITS, np.int64),
        np.zeros(count + 1, np.bool_),
        np.zeros(len(plan.bucket) + 1, np.bool_),
    )
    shortcut, visited, bits = filled(count, count), filled(count, -1), np.zeros(count, np.float64)
    for rank in range(count):
        position = first_join[rank]
        while position >= 0:
            node = joined[position]
            while node != rank:
                above, shortcut[node] = shortcut[node], rank
                if above == count:
                    tree.parent[node] = above = rank
                node = above
            node = joined[position]
            while node != rank and visited[node] != rank:
                visited[node] = rank
                bits[node] += np.log2(plan.sizes[rank])
                if bits[node] <= _KEY_BITS:
                    tree.context[node * _KEY_BITS + tree.context_length[node]] = rank
                    tree.context_length[node] += 1
                node = tree.parent[node]
            position = next_join[position]
    for rank in range(count - 1, -1, -1):
        parent = tree.parent[rank]
        tree.next_sibling[rank], tree.first_child[parent] = tree.first_child[parent], rank
        if bits[rank] > _KEY_BITS:
            tree.context_length[rank] = -1
        else:
            tree.repeats[rank] = not 0 <= tree.context_length[parent] < tree.context_length[rank]
    tree.context_length[count] = -1
    for at in range(0, len(plan.steps), STEP_FIELDS):
        if plan.steps[at + TARGET] == plan.steps[at + MESSAGE]:
            tree.starts_minibucket[plan.steps[at + FIRST]] = tree.starts_minibucket[plan.steps[at + END]] = True
    return tree


@inner
def start_pass(frames: _Frames, node: int, budget: float) -> None:
    frames.progress.node = frames.progress.top = node
    frames.progress.action = _ENTER
    frames.budget[node] = budget


@inner
def explore(plan: Plan, arena: Floats, tree: _Tree, frames: _Frames, cache: _Cache) -> float:
    """Go on with a pass. It ends with the top node's least loss, or a lower bound if that is over budget."""
    progress = frames.progress
    node, action, exact = progress.node, progress.action, progress.exact
    loss, work, child = progress.loss, progress.work, -1
    stop_at, recovering = work + STEP_WORK, progress.unrecovered > 0
    while action != _DONE and (work < stop_at or action != _ENTER):
        if action == _ENTER:
            frames.work_at_entry[node] = work
            work += 30
            if tree.repeats[node] or (recovering and tree.context_length[node] >= 0):
                entry = cache[_cache_slot(plan, tree, frames, cache, node)]
                work += 30 + tree.context_length[node]
                if entry.key == frames.key[node] and entry.owner == node + 1:
                    loss, exact, frames.best_state[node] = entry.loss, entry.best_state >= 0, entry.best_state
                    if exact or loss >= frames.budget[node]:
                        action = _RETURN
                        continue
            if node < len(plan.sizes):
                work += _local_losses(plan, arena, tree, frames, node)
            else:
                frames.losses[frames.state_start[node]] = 0.0
            frames.best[node] = frames.least_failure[node] = np.inf
            action = _NEXT_STATE
        elif action == _NEXT_STATE:
            losses = frames.losses[frames.state_start[node] : frames.state_start[node + 1]]
            state = 0
            for other in range(1, len(losses)):
                if losses[other] < losses[state]:
                    state = other
            if losses[state] < min(frames.budget[node], frames.best[node]):
                frames.state[node], frames.spent[node], losses[state] = state, losses[state], np.inf
                child, action = tree.first_child[node], _NEXT_CHILD
                continue
            exact = frames.best[node] < np.inf
            loss = frames.best[node] if exact else min(frames.least_failure[node], losses[state])
            worth_it = work - frames.work_at_entry[node] > _WORTH_CACHING
            if worth_it and (tree.repeats[node] or (exact and tree.context_length[node] >= 0)):
                entry = cache[_cache_slot(plan, tree, frames, cache, node)]
                entry.key, entry.owner, entry.loss = frames.key[node], node + 1, loss
                entry.best_state = frames.best_state[node] if exact else -1
            action = _RETURN
        elif action == _NEXT_CHILD:
            if child < 0:
                frames.best[node], frames.best_state[node] = frames.spent[node], frames.state[node]
                action = _NEXT_STATE
            else:
                frames.budget[child] = min(frames.budget[node], frames.best[node]) - frames.spent[node]
                node, action = child, _ENTER
        elif node == progress.top:
            action = _DONE
        else:
            child, node = tree.next_sibling[node], tree.parent[node]
            frames.spent[node] += loss
            action = _NEXT_CHILD
            if not exact or frames.spent[node] >= min(frames.budget[node], frames.best[node]):
                frames.least_failure[node] = min(frames.least_failure[node], frames.spent[node])
                action = _NEXT_STATE
    done = work - progress.work
    progress.node, progress.action, progress.exact = node, action, exact
    progress.loss, progress.work = loss, work
    return float(done)


@inner
def recover(plan: Plan, arena: Floats, tree: _Tree, frames: _Frames, cache: _Cache, budget: float) -> float:
    """Fix the best states from the roots down, after a pass has found a loss below `budget`."""
    work, progress = 0.0, frames.progress
    while progress.unrecovered > 0 and work < STEP_WORK:
        node = progress.unrecovered - 1
        if progress.action == _DONE:
            parent = tree.parent[node]
            start_pass(frames, node, budget if parent == len(plan.sizes) else frames.budget[parent])
        work += explore(plan, arena, tree, frames, cache)
        if progress.action == _DONE:
            frames.state[node], frames.budget[node] = frames.best_state[node], progress.loss + TOLERANCE
            progress.unrecovered = node
    return work


@inner
def _cache_slot(plan: Plan, tree: _Tree, frames: _Frames, cache: _Cache, node: int) -> int:
    """Write the key of a node's present context to `frames.key`, and return the slot that it hashes to."""
    key = 0
    for rank in tree.context[node * _KEY_BITS : node * _KEY_BITS + tree.context_length[node]]:
        key = key * plan.sizes[rank] + frames.state[rank]
    frames.key[node] = key
    mixed = (key ^ key >> 29) * 0x2545F4914F6CDD1D + node * 0x5851F42D4C957F2D
    return int((mixed >> 36) & (len(cache) - 1))


@inner
def _local_losses(plan: Plan, arena: Floats, tree: _Tree, frames: _Frames, node: int) -> float:
    """Compute the loss of each state of a node, given the states of its ancestors. Returns the work."""
    losses, sums = frames.losses[frames.state_start[node] : frames.state_start[node + 1]], frames.sums
    for state in range(len(losses)):
        losses[state] = sums[state] = 0.0
    work = 0.0
    for place in range(plan.bucket_start[node], plan.bucket_start[node + 1]):
        table = plan.bucket[place]
        add_row(plan, arena, table, frames.state, sums[: len(losses)])
        work += 5 + len(losses) + 2 * (plan.scope_start[table + 1] - plan.scope_start[table])
        if tree.starts_minibucket[place + 1]:
            greatest = sums[0]
            for state in range(1, len(losses)):
                greatest = max(greatest, sums[state])
            for state in range(len(losses)):
                losses[state] += greatest - sums[state] if sums[state] > -np.inf else np.inf
                sums[state] = 0.0
    return work
