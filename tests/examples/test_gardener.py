import pytest

import overmind
from examples.gardener import consult


@pytest.mark.parametrize(
    ("seen", "advice"),
    [
        ({"Leaves": "firm"}, []),
        ({"Leaves": "wilted", "Probe": "dry", "Weather": "mild"}, ["repair the pump"]),
        ({"Leaves": "spotted", "Probe": "wet", "Panes": "misted"}, ["blight"]),
    ],
)
def test_the_rules_gather_findings_ask_the_service_and_act(service, seen, advice):
    unasked = dict(seen)
    with overmind.connect(service.url) as client:
        given = consult(client, lambda variable, states: unasked.pop(variable))
    assert unasked == {}
    assert len(given) == len(advice)
    assert all(words in line for words, line in zip(advice, given, strict=True))


def test_a_failed_question_is_not_taken_for_good_news(service):
    with overmind.connect(service.url) as client, pytest.raises(overmind.ServiceError):
        consult(client, lambda variable, states: "no such state")
