"""Each engine's record in one job, and the forecast that comes of it.

A forecast is credit earned per second spent, and an engine's prior promise is a small credit that
never fades. So an engine that pays gets nearly all the time, while in a stall the engines share it
by their promise. Everything else fades with the job's age.
"""

import math
from dataclasses import dataclass, field

from overmind.agents.control.factors import Forecast
from overmind.agents.control.outlook import Outlook
from overmind.agents.control.settings import SETTINGS


@dataclass
class Account:
    promise: float
    start_time: float
    space: float
    proof_promise: float = 0.0
    """Zero, unless it can prove. Openings leave this alone, since they predict only who finds answers."""
    due_worth: float = 0.0
    """Zero, unless the result that it says is due ends the job."""
    lead: float = 0.0
    """A prior from 0 to 1 that it will lead in the job's opening."""
    due: float = 0.0
    outlook: Outlook = field(default_factory=Outlook)
    speed_up: float = 1.0
    """How much sooner the job's slots would bring its proof than one."""
    decisive: bool = True
    """It is for the job's own question, so a proof of its would end the job."""
    idle: bool = False
    """It has nothing to do for now."""
    started: bool = False
    lifetime: float = 0.0
    # The rest fade.
    spent: float = 0.0
    raised: float = 0.0
    lowered: float = 0.0
    raises: float = 0.0
    reports: float = 0.0
    helpful: float = 0.0

    @property
    def foreseen(self) -> float | None:
        """The time to a proof, if the engine itself gives one."""
        return self.due if self.due_worth and self.due else None


class Ledger:
    def __init__(self) -> None:
        self.accounts: dict[str, Account] = {}
        self.opening = 0.0
        """The time of all slots together for which the accounts' leads count."""
        self.proof_shares: dict[str, float] = {}
        """After a forecast: each prover's chance of being the one that ends the job."""
        self.stall = self.reach = 0.0
        """After a forecast, from 0 to 1: how long the answer has stood, and how near a proof seems."""
        self.goal = -math.inf
        """What a prover's bound must fall to."""
        self._age = self._raised_at = self._timeliness = 0.0
        self._soonest = math.inf  # of the provers' waits for a proof

    def enter(self, engine: str, age: float, spent: float, raised: float, lowered: float) -> None:
        """Record a report: how far it raised the answer and lowered the bound."""
        self._fade(age)
        account = self.accounts[engine]
        self._raised_at = age if raised else self._raised_at
        account.started = True
        account.spent += spent
        account.lifetime += spent
        account.raised += raised
        account.lowered += lowered
        account.raises += raised > 0
        account.reports += 1
        account.helpful += raised > 0 or lowered > 0

    def pace(self, age: float) -> float:
        """How fast the gap has lately been closing from both sides."""
        self._fade(age)
        closed = sum(account.raised + account.lowered for account in self.accounts.values())
        return closed * (SETTINGS.fading + 1) / (age + SETTINGS.youngest)

    def forecast(self, age: float, interval: float, time_left: float, gap: float, slots: int) -> dict[str, Forecast]:
        self._fade(age)
        accounts = self.accounts.values()
        raised = sum(one.raised for one in accounts)
        freshness = min(1.0, SETTINGS.lasting_credit + sum(one.raises for one in accounts))
        self._judge_proof(age, time_left)
        proof_credit = SETTINGS.stall_credit * self.reach * max(self.stall, SETTINGS.early_proof)
        proof_credit += SETTINGS.timely_credit * self._timeliness * self.stall**2
        proof_credit += SETTINGS.waiting_credit * (slots > 1) * (1.0 if age < SETTINGS.proof_trial else self.reach**2)
        opening = age * slots < self.opening or not any(one.started for one in accounts)
        forecasts = {}
        for engine, account in self.accounts.items():
            start = 0.0 if account.started else account.start_time
            per_credit = interval / (account.spent + start + interval / 100)
            prior_gain = per_credit * _prior_credit(account)
            if opening:
                prior_gain += SETTINGS.opening_credit * account.lead**SETTINGS.lead_sharpness
            # Answers are judged against each other, and bounds against the gap: a bound that falls
            # fast but stays far off brings neither a proof nor a better answer.
            answer_gain = per_credit * freshness * account.raised / raised if raised else 0.0
            bound_gain = per_credit * min(1.0, (account.lowered / gap / SETTINGS.telling_share) ** 2)
            proof_gain = _due_gain(account, interval, time_left, self._soonest)
            proof_gain += per_credit * proof_credit * self.proof_shares.get(engine, 0.0)
            chance = (account.helpful + account.promise / 2) / (account.reports + 1)
            forecasts[engine] = Forecast(
                answer_gain=answer_gain + prior_gain * (not account.proof_promise),
                bound_gain=bound_gain + prior_gain * bool(account.proof_promise),
                proof_gain=proof_gain,
                chance=0.5 if opening and account.lead else chance,
                frequency=(account.helpful + 1) / (account.reports + 1),
                time=max(interval, account.due, start),
                space=account.space,
                resources=1.0,
                restart=interval + start,
                saturation=0.5 + (account.spent + start) / (SETTINGS.settling_reports * interval),
            )
        return forecasts

    def _judge_proof(self, age: float, time_left: float) -> None:
        """Bounds fall in leaps, and a prover that is behind may leap next. So each keeps a share by its promise."""
        provers = {
            name: one for name, one in self.accounts.items() if one.proof_promise and one.decisive and not one.idle
        }
        waits = {engine: wait for engine, one in provers.items() if (wait := self._wait_for_proof(one)) is not None}
        soonest = self._soonest = min(waits.values(), default=math.inf)
        gaps = {engine: gap for engine, one in provers.items() if 0 < (gap := one.outlook.bound - self.goal) < math.inf}
        never = SETTINGS.never * max(time_left, SETTINGS.soonest)
        weights = {}
        for engine, account in provers.items():
            speed = min(soonest, never) / min(waits[engine], never) if engine in waits else 1.0
            nearness = min(gaps.values()) / gaps[engine] if engine in gaps else 1.0
            weights[engine] = account.proof_promise * (SETTINGS.outsider + speed**SETTINGS.confidence * nearness**0.5)
        total = sum(weights.values())
        self.proof_shares = {engine: weight / total for engine, weight in weights.items()}
        self.stall = 1 - self._raised_at / age if age else 0.0
        self._timeliness = min(1.0, max(0.0, time_left) / soonest)
        # Until a promising prover has had its trial, the forecasts of the others cannot rule a proof out.
        untried = max((one.proof_promise**2 for name, one in provers.items() if name not in waits), default=0.0)
        forecast = min(1.0, SETTINGS.overestimate * max(0.0, time_left) / soonest) ** 0.5 if waits else bool(provers)
        self.reach = max(float(forecast), untried)

    def is_in_reach(self, engine: str, time_left: float) -> bool:
        """Whether the engine's own proof is in reach by a forecast, and not only for want of one."""
        account = self.accounts[engine]
        known = account.foreseen or account.outlook.seconds_to(self.goal, account.lifetime)
        return bool(known) and (self._wait_for_proof(account) or 0.0) <= SETTINGS.overestimate * time_left

    def _wait_for_proof(self, account: Account) -> float | None:
        """By the engine's own word and by the fall of its bound. None while it is on trial."""
        foreseen = account.foreseen
        extrapolated = account.outlook.seconds_to(self.goal, account.lifetime)
        if extrapolated is None:
            if foreseen is None and account.lifetime < SETTINGS.trial_starts * account.start_time:
                return None
            wait = foreseen or SETTINGS.untried * account.lifetime / account.speed_up
        else:
            wait = extrapolated / account.speed_up
            # A last pass lowers no bound until it ends, so the engine is believed when it says sooner.
            wait = wait if foreseen is None else min(foreseen, math.sqrt(wait * min(foreseen, SETTINGS.doubt * wait)))
        return max(SETTINGS.soonest, wait)

    def _fade(self, age: float) -> None:
        if age <= self._age:
            return
        ratio, self._age = (self._age + SETTINGS.youngest) / (age + SETTINGS.youngest), age
        kept = ratio**SETTINGS.fading
        for account in self.accounts.values():
            account.spent *= kept
            account.raised *= kept
            account.lowered *= kept
            account.raises *= kept
            account.reports *= kept
            account.helpful *= kept


def _prior_credit(account: Account) -> float:
    on_trial = account.lifetime < SETTINGS.trial_starts * account.start_time
    trial = SETTINGS.trial_credit * min(0.1 + account.promise, 4 * account.promise)
    return SETTINGS.promise_credit * account.promise + trial * on_trial


def _due_gain(account: Account, interval: float, time_left: float, soonest: float) -> float:
    if not 0 < account.due <= time_left:
        return 0.0
    last_chance = time_left < SETTINGS.last_chance * account.due < SETTINGS.last_chance**2 * soonest
    wait = 0.0 if last_chance else account.due
    return account.decisive * account.due_worth * SETTINGS.proof_credit * interval / (interval + wait)
