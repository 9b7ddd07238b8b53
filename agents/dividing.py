"""How many slots each prover should be able to use, and which of its instances are asked to split their parts."""

import math
from collections.abc import Collection, Mapping

from overmind.agents.control.ledger import Ledger
from overmind.agents.control.settings import SETTINGS
from overmind.agents.instances import Instances
from overmind.engines.dividing import new_pieces
from overmind.models.parts import Part


def proving_slots(
    ledger: Ledger, engines: Mapping[str, Instances], divided: Collection[str], slots: int, time_left: float
) -> dict[str, float]:
    """For the provers that should spread over several slots, by parts or by copies. Any other keeps to one.

    `divided` has those that have parts already.
    """
    if ledger.reach < 1:
        return {}
    shares = ledger.proof_shares
    spreading = {
        label: share
        for label, share in shares.items()
        if engines[label].spreads and share >= _least_share(engines[label], divided, slots)
    }
    free = slots - sum(min(1.0, slots * share) for label, share in shares.items() if label not in spreading)
    wanted = {label: free * share / sum(spreading.values()) for label, share in spreading.items()}
    # Copies can be stopped at no cost, so a few may run on trial. A split cannot be taken back.
    on_trial = {
        label: min(own, SETTINGS.trial_share * slots * ledger.accounts[label].proof_promise ** 2)
        for label, own in wanted.items()
        if not engines[label].entrant.engine.divides
    }
    if ledger.stall < SETTINGS.dividing_stall:
        return on_trial
    return on_trial | {label: own for label, own in wanted.items() if ledger.is_in_reach(label, time_left)}


def _least_share(instances: Instances, divided: Collection[str], slots: int) -> float:
    """Of the provers' credit, for a prover to spread."""
    label, engine = instances.entrant.label, instances.entrant.engine
    least_slots = SETTINGS.restarting_slots if engine.uneven and not engine.hands_over else SETTINGS.dividing_slots
    is_rival = divided and label not in divided
    return max(SETTINGS.rival_share if is_rival else SETTINGS.dividing_share, least_slots / slots)


def most_copies(instances: Instances, proving: float | None, slots: int, *, dividing: bool) -> int:
    """How many instances an engine may run. `proving` is its number of `proving_slots`, if it has one.

    While a proof is being divided, a slot that waits for a part is better idle: it can start at once, and the consumer
    has fewer reports to read.
    """
    engine = instances.entrant.engine
    if engine.randomised and engine.proves:
        return math.ceil(proving or 1)
    return 1 if engine.randomised and dividing else slots


def ask_for_parts(instances: Instances, leaves: Collection[Part], wanted: float, age: float, slots: int) -> None:
    """If a prover has too few parts for the slots that it should use, ask it to split the longest running."""
    running = [instance for instance in instances.started() if instance.part in leaves]
    pieces = 1 if instances.entrant.engine.hands_over else new_pieces(slots)  # of those handed over, most are tiny
    splits = math.ceil(((1 + SETTINGS.spare_parts) * wanted - instances.capacity) / pieces)
    splits -= sum(instance.divides for instance in running)
    least = 0.0 if instances.entrant.engine.hands_over else SETTINGS.least_part * age / math.sqrt(slots)
    for instance in sorted((one for one in running if not one.divides), key=lambda one: -one.seconds):
        if (splits := splits - 1) >= 0 and instance.seconds >= least:
            instance.outrun_at = SETTINGS.racing * instance.seconds
