"""Each engine's record in one job, and the forecast that comes of it.

A forecast is credit earned per second spent, and an engine's prior promise is a small credit that
never fades. So an engine that pays gets nearly all the time, while in a stall the engines share it
by their promise. Everything fades with the job's age: what happened at half the present age
counts a quarter, at any time scale.
"""

from dataclasses import dataclass

from overmind.agents.control.factors import Factors

_FADING = 2.0
_YOUNGEST = 0.003  # added to the age, so that the first reports do not fade at once
_PROMISE_CREDIT = 0.15
_TRIAL_CREDIT = 0.6  # for an engine that has not yet had the time to show what it can do
_TRIAL_STARTS = 2.0
_LASTING_CREDIT = 0.1  # in a stall, for the engines that raised the answer last
_TELLING_SHARE = 0.5  # of the gap: a bound that has lately fallen this far earns full credit
_PROOF_CREDIT = 2.0  # for a proof that is due at a known time
_PROOF_TRIAL = 0.1  # seconds, before which the bound has had no time to show its pace
_PROOF_PACE = 0.25  # of the gap: a bound that has lately fallen this far may yet close it


@dataclass
class Account:
    promise: float
    start_time: float
    space: float
    certain: bool = False
    """When its next result is due, that result ends the job."""
    due: float = 0.0
    started: bool = False
    lifetime: float = 0.0
    # The rest fade.
    spent: float = 0.0
    raised: float = 0.0
    lowered: float = 0.0
    raises: float = 0.0
    reports: float = 0.0
    helpful: float = 0.0


class Ledger:
    def __init__(self) -> None:
        self.accounts: dict[str, Account] = {}
        self._age = 0.0

    def enter(self, engine: str, age: float, spent: float, raised: float, lowered: float) -> None:
        """Record a report: by how much the engine raised the answer and lowered the bound."""
        self._fade(age)
        account = self.accounts[engine]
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
        return closed * (_FADING + 1) / (age + _YOUNGEST)

    def proof_in_sight(self, age: float, gap: float) -> bool:
        self._fade(age)
        return age < _PROOF_TRIAL or sum(account.lowered for account in self.accounts.values()) > _PROOF_PACE * gap

    def forecast(self, age: float, interval: float, time_left: float, gap: float) -> dict[str, Factors]:
        self._fade(age)
        raised = sum(account.raised for account in self.accounts.values())
        freshness = min(1.0, _LASTING_CREDIT + sum(account.raises for account in self.accounts.values()))
        forecasts = {}
        for engine, account in self.accounts.items():
            # Answers are judged against each other, and bounds against the gap: a bound that falls
            # fast but stays far off brings neither a proof nor a better answer.
            credit = freshness * account.raised / raised if raised else 0.0
            credit += min(1.0, (account.lowered / gap / _TELLING_SHARE) ** 2)
            start = 0.0 if account.started else account.start_time
            if account.lifetime < _TRIAL_STARTS * account.start_time:
                credit += _TRIAL_CREDIT * min(0.1 + account.promise, 4 * account.promise)
            rate = (credit + _PROMISE_CREDIT * account.promise) / (account.spent + start + interval / 100)
            if account.certain and 0 < account.due <= time_left:
                last_chance = time_left < 3 * account.due
                rate += _PROOF_CREDIT / (interval + (0.0 if last_chance else account.due))
            forecasts[engine] = Factors(
                gain=rate * interval,
                chance=(account.helpful + account.promise / 2) / (account.reports + 1),
                frequency=(account.helpful + 1) / (account.reports + 1),
                time=max(interval, account.due, start),
                space=account.space,
                resources=1.0,
                restart=interval + start,
            )
        return forecasts

    def _fade(self, age: float) -> None:
        if age <= self._age:
            return
        kept = ((self._age + _YOUNGEST) / (age + _YOUNGEST)) ** _FADING
        self._age = age
        for account in self.accounts.values():
            account.spent *= kept
            account.raised *= kept
            account.lowered *= kept
            account.raises *= kept
            account.reports *= kept
            account.helpful *= kept
