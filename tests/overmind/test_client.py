from concurrent.futures import ThreadPoolExecutor

import pytest

import overmind
from overmind.broker.inprocess import InProcessTransport
from tests.samples import GREENHOUSE, hard_network


@pytest.fixture(params=["embedded", "rabbitmq"])
def client(request, kernels):
    url = request.getfixturevalue("service").url if request.param == "rabbitmq" else None
    with overmind.connect(url) if url else overmind.EmbeddedClient(cores=1) as opened:
        yield opened


def test_a_job_can_be_watched_and_cancelled(client):
    job = client.submit(hard_network(), time=300)
    seen = next(progress for progress in job.watch() if progress.trace)
    with pytest.raises(TimeoutError):
        job.wait(0.01)
    result = job.cancel()
    assert result == job.wait() == client.job(job.id).wait()
    assert seen.log10_probability <= result.log10_probability < result.log10_upper_bound


def test_threads_share_a_client_and_a_model_and_no_query_affects_another(client):
    model = overmind.load(GREENHOUSE)
    cases = [{"Weather": state} for state in model.states[0]] * 40
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda case: client.solve(model, case), cases))
    assert [result.assignment["Weather"] for result in results] == [case["Weather"] for case in cases]
    assert [10**result.log10_evidence for result in results] == pytest.approx([0.25, 0.5, 0.25] * 40)
    assert [answer.assignment for answer in client.batch(model, cases)] == [result.assignment for result in results]


def test_errors_reach_the_caller(client):
    with pytest.raises(overmind.InputError, match="no state 'blue'"):
        client.solve(GREENHOUSE, {"Leaves": "blue"})
    with pytest.raises(overmind.InputError, match="deadline"):
        client.solve(GREENHOUSE, deadline=1)
    client.close()
    with pytest.raises(overmind.ServiceError, match="closed"):
        client.solve(GREENHOUSE)


def test_a_silent_service_is_reported():
    with (
        overmind.Client(InProcessTransport(), patience=1.2) as client,
        pytest.raises(overmind.ServiceError, match="No overseer"),
    ):
        client.solve(GREENHOUSE)
