import math

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from overmind.agents.control.ledger import Account, Ledger


@given(due=st.floats(0, 1e30), age=st.floats(0, 1e6))
@example(due=1e-200, age=1.0)
def test_a_forecast_is_finite_however_soon_or_late_a_proof_is_due(due, age):
    ledger = Ledger()
    for engine, own_due in (("sure", due), ("other", 0.0)):
        ledger.accounts[engine] = Account(0.1, 0.001, 1e6, proof_promise=0.5, due_worth=1.0, due=own_due)
    forecasts = ledger.forecast(age, interval=0.01, time_left=10.0, gap=1.0, slots=1)
    assert all(math.isfinite(forecast.proof_gain) for forecast in forecasts.values())
    assert math.isclose(sum(ledger.proof_shares.values()), 1)
    assert ledger.proof_shares["sure"] >= ledger.proof_shares["other"]


@pytest.mark.parametrize(("other_due", "rushed"), [(1.0, False), (500.0, True)])
def test_a_proof_that_only_just_fits_is_rushed_unless_another_comes_long_before(other_due, rushed):
    ledger = Ledger()
    for engine, due in (("late", 100.0), ("other", other_due)):
        ledger.accounts[engine] = Account(0.1, 0.001, 1e6, proof_promise=0.5, due_worth=1.0, due=due)
        ledger.enter(engine, age=1.0, spent=0.5, raised=0.0, lowered=0.0)
    forecasts = ledger.forecast(1.0, interval=0.01, time_left=120.0, gap=1.0, slots=1)
    assert (forecasts["late"].proof_gain > forecasts["other"].proof_gain) == rushed


def prover(bound_at, seconds=1.0):
    account = Account(0.1, 0.001, 1e6, proof_promise=0.5, lifetime=seconds)
    for step in range(1, 1001):
        account.outlook.enter(seconds * step / 1000, bound_at(seconds * step / 1000))
    return account


def test_a_bound_that_falls_alike_with_each_doubling_is_extrapolated():
    assert prover(lambda seconds: math.log(50 / seconds)).outlook.seconds_to(0, 1.0) == pytest.approx(49, rel=0.05)


def test_the_prover_whose_bound_will_arrive_first_gets_most_of_the_time():
    ledger = Ledger()
    ledger.goal = 0.0
    ledger.accounts = {
        "quick": prover(lambda seconds: 2 * math.log(5 / seconds)),
        "tighter but slow": prover(lambda seconds: 0.2 * math.log(1e5 / seconds)),
    }
    ledger.forecast(2.0, interval=0.01, time_left=10.0, gap=1.0, slots=1)
    assert (ledger.reach, ledger.proof_shares["quick"] > 0.8) == (1, True)
    del ledger.accounts["quick"]
    ledger.forecast(2.0, interval=0.01, time_left=10.0, gap=1.0, slots=1)
    assert ledger.reach < 0.1
