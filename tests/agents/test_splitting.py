"""Proofs that the control law splits over hosts, on the fake clock, with the real engines."""

from functools import cache

import pytest

from overmind.agents.consumer import Consumer
from overmind.agents.pacing import slice_seconds
from overmind.broker.messages import News, Tasks
from overmind.lab.simulation import Simulation
from overmind.models.generator import Recipe, generate
from overmind.models.updates import unpack_updates

ENGINES = ["andor", "anneal"]


@cache
def model():
    return generate(Recipe(variables=100, arcs=3, seed=1))


@cache
def on_one_slot():
    return Simulation().solve(model(), engines=ENGINES, time=100)


def standing(service):
    (job,) = service.consumer._jobs.values()
    return job.controller.standing, job.controller.progress(service.now, 1)


def test_more_slots_prove_sooner():
    one, eight = on_one_slot(), Simulation(8).solve(model(), engines=ENGINES, time=100)
    assert (one.status, one.closed_share, one.seconds > 1) == ("optimal", None, True)
    assert (eight.status, eight.closed_share) == ("optimal", 1)
    assert eight.log10_probability == pytest.approx(one.log10_probability)
    assert eight.seconds < one.seconds / 2


def test_a_search_that_hands_over_its_stack_repeats_little_work():
    hard = generate(Recipe(variables=110, arcs=3, seed=1))
    one, many = (Simulation(slots).solve(hard, engines=["branch", "reinforce"], time=100) for slots in (1, 8))
    assert (one.status, many.status, many.closed_share) == ("optimal", "optimal", 1)
    assert many.log10_probability == pytest.approx(one.log10_probability)
    assert many.seconds < one.seconds / 4.5
    assert many.engine_seconds["branch"] < 1.5 * one.engine_seconds["branch"]


def test_only_the_slot_that_takes_a_piece_hears_what_is_known_of_it(monkeypatch):
    sent, send = [], Consumer.send
    monkeypatch.setattr(Consumer, "send", lambda self, to, message: (sent.append(message), send(self, to, message)))
    Simulation(8).solve(generate(Recipe(variables=110, arcs=3, seed=1)), engines=["branch", "reinforce"], time=100)
    news = [update for message in sent if isinstance(message, News) for update in message.updates]
    tasks = [task for message in sent if isinstance(message, Tasks) for _, task in message.tasks if task.part]
    briefed = [(task.part, update.part) for task in tasks for update in unpack_updates(task.briefing)]
    assert news
    assert not any(getattr(update, "part", ()) for update in news)
    assert len(briefed) > 0.9 * len(tasks) > 0
    assert all(part[: len(about)] == about for part, about in briefed)


def test_many_slots_report_less_often_than_they_end_a_slice_and_lose_no_time():
    service = Simulation(0)
    service.add_producer(40, speed=3e7)
    result = service.solve(model(), engines=["anneal"], time=1)
    assert service.traffic["slice_report"] < 0.4 * 40 / slice_seconds(1, 40)
    assert result.engine_seconds["anneal"] > 0.9 * 40


def test_a_host_that_joins_holds_a_part_within_a_second_and_its_death_costs_no_answer():
    service = Simulation(0)
    service.add_producer(1, speed=2e8)
    call = service.submit(model(), engines=ENGINES, time=100)
    service.run_for(1.5)
    newcomer = service.add_producer(4, speed=1e8)
    service.run_for(0.9)
    held = [part for part in standing(service)[1].parts if part.host == newcomer.address]
    assert len(held) >= 3
    assert all(part.engine == "andor" and set(part.states) < set(model().variables) for part in held)
    service.kill(newcomer)
    result = service.result(call)
    assert (result.status, result.log10_probability) == ("optimal", pytest.approx(on_one_slot().log10_probability))


def test_a_resumed_proof_keeps_its_closed_parts():
    service = Simulation(0)
    service.add_producer(4, speed=1e8)  # slow, so that a checkpoint comes before the end
    call = service.submit(model(), engines=ENGINES, time=100)
    service.run_for(0.05)
    service.run_until(lambda: (standing(service)[0].closed_share or 0) > 0.3)
    service.run_for(0.11)
    service.kill(service.consumer)
    service.consumer = service.add_consumer()
    service.run_until(lambda: any(job.controller for job in service.consumer._jobs.values()))
    assert standing(service)[0].closed_share > 0.3
    assert not call.reply.done()


@pytest.mark.parametrize(
    ("variables", "query"), [(66, {"top": 3}), (44, {"over": [f"V{n}" for n in range(0, 44, 2)]})], ids=["top", "over"]
)
def test_rankings_are_split_too(variables, query):
    ranked = generate(Recipe(variables=variables, arcs=3, seed=1))
    one, eight = (Simulation(slots).solve(ranked, time=100, **query) for slots in (1, 8))
    assert (one.status, eight.status, eight.closed_share) == ("optimal", "optimal", 1)
    assert eight.log10_probability == pytest.approx(one.log10_probability)
    assert [each.assignment for each in eight.explanations] == [each.assignment for each in one.explanations]
