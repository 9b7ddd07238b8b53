"""The constants of the control law, each with its reason."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Credits are unit-free: an engine that makes all of a job's progress earns about 1. Times are in seconds."""

    fading: float = 2.0
    """What happened at half the job's age counts a quarter, so the law works alike at any time scale."""
    youngest: float = 0.003
    """Added to the age, so that the first reports do not fade at once."""
    soonest: float = 1e-6
    """No proof counts as due sooner, since an engine that overruns its estimate halves it at every step."""
    promise_credit: float = 0.15
    """For an engine's promise. It never fades, so in a stall the engines share the time by their promise."""
    trial_credit: float = 0.6
    """For an engine that has not yet had the time to show what it can do."""
    trial_starts: float = 2.0
    """That time, as a multiple of the engine's time to its first result."""
    lasting_credit: float = 0.1
    """In a stall, for the engines that raised the answer last, since they are likeliest to do so again."""
    telling_share: float = 0.5
    """A bound that has lately fallen by this share of the gap earns full credit. A smaller fall brings no proof."""
    proof_credit: float = 2.0
    """For a proof that is due at a known time. It ends the job, so it outweighs steady progress."""
    last_chance: float = 3.0
    """With less time left than this many times its due time, a proof must start now or never.

    That does not hold if another is forecast as many times sooner.
    """
    span: float = 16.0
    """A bound's fall is measured since its engine had run for this share of its time, since bounds fall in leaps."""
    least_span: float = 3.0
    """It tells nothing until the engine has run this many times as long as it took to its first bound."""
    untried: float = 100.0
    """Until then, a proof is expected after this many times the engine's time so far."""
    doubt: float = 1000.0
    """An engine that foresees a later proof than its bound suggests is believed up to this factor, by half."""
    overestimate: float = 20.0
    """A proof is in reach if it is forecast within this many times the time left, since falls quicken near the end."""
    stall_credit: float = 3.0
    """For the provers together, once the answer has stalled and a proof is in reach. It leaves others a fifth."""
    timely_credit: float = 8.0
    """Added where the proof is forecast by the deadline. It leaves others a twentieth."""
    waiting_credit: float = 12.0
    """Added where a job has several slots. The others wait for a proof in reach, so its prover must not."""
    proof_trial: float = 0.1
    """Before this age the bound has had no time to show its pace, so there a proof counts as in reach."""
    early_proof: float = 0.3
    """The share of `stall_credit` that provers get while the answer still rises, since they find answers too."""
    confidence: float = 0.75
    """A prover's share goes by this power of its speed against the quickest. At 1, one wrong forecast costs more."""
    never: float = 100.0
    """Forecasts beyond this multiple of the time left count alike. The prover with the tightest bound then leads."""
    outsider: float = 0.035
    """The share that a prover with no prospect keeps, against the quickest."""
    dividing_stall: float = 0.3
    """A proof is split over slots only once the answer has stood for this share of the job's age."""
    dividing_slots: float = 1.4
    """A split repeats work, so it pays only for a prover whose share is at least this many slots."""
    restarting_slots: float = 2.1
    """The same where uneven pieces start afresh. Together they take twice as long as the whole, or more."""
    dividing_share: float = 0.2
    """Nor is a prover split that has a lesser share, since its pieces would only be in the way."""
    rival_share: float = 0.65
    """The same once another prover has been split. Two split proofs each take twice as long."""
    trial_share: float = 0.4
    """Of the slots, the most for the copies of a prover with full promise, until its proof is forecast in reach."""
    spare_parts: float = 0.5
    """Parts that should be waiting, for each slot, so that one that closes its part need not wait for a split."""
    split_efficiency: float = 0.4
    """The share of its slots' speed that a proof should gain from being split."""
    least_part: float = 0.4
    """A part is split only after this share of the job's age, over the root of the slots. Its pieces start afresh."""
    racing: float = 2.5
    """An instance whose part is split may be near its end, so it runs on to this multiple of its time by then."""
    opening_credit: float = 1000.0
    """For the predicted leader in the opening. Early reports show only who set up first, and must not outweigh it."""
    lead_sharpness: float = 4.0
    """The power of a predicted lead. It makes small differences between leads outweigh the lesser factors."""
    opening_share: float = 0.1
    """The most of a job's time that its opening may take, so that a wrong prediction costs little."""
    soon: float = 0.4
    """A proof that an engine's performance model expects within this time is worth opening with."""
    unpredicted_promise: float = 0.07
    """What is left of an engine's promise if it never led on models like this one."""
    settling_reports: int = 2
    """A new instance keeps its slot for this many slices, and a resumed one for one (Williams, section 7.4)."""
    longest_settling: float = 2.0
    """An instance that never reports must not hold its slot for ever."""
    idle_charge: float = 0.25
    """The share of a slice that a waiting or crashed instance is charged, so that it cannot spin for free."""
    most_crashes: int = 3
    """An engine is retired after so many, since one crash can be the fault of its host."""
    first_retuning: float = 0.05
    """An engine's time before its parameters may change. Each later change waits twice as long."""
    stalled: float = 0.1
    """An engine whose faded count of improvements is below this has stalled."""
    thread_setup: float = 0.014
    """So early in a job, the threads of one process only wait for each other's Python, and count as one slot."""
    declared_share: float = 0.7
    """The share of a job's memory that engines may declare. The rest is for plans, solutions and the heap."""
    earliest_time_cost: float = 0.05
    """The engines' time before `time_cost` may end a job. Any sooner, their pace is unknown."""


SETTINGS = Settings()
