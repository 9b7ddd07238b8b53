"""Characteristics, the generator that aims at them, and the audit of a knowledge base."""

import pytest

from overmind import KnowledgeBase, KnowledgeBuilder, NetworkBuilder
from overmind.models.characteristics import characterise
from overmind.models.generator import Recipe, generate
from overmind.models.knowledge.audit import audit
from tests.samples import williams_figure_2_2


def coin(heads):
    return NetworkBuilder().variable("Coin", ["heads", "tails"]).table("Coin", [heads, 1 - heads]).build()


def test_values_worked_out_by_hand():
    assert [characterise(coin(heads)).skewness for heads in (0.5, 0.9, 1)] == pytest.approx([0, 0.8, 1])
    assert [characterise(coin(heads)).extremeness for heads in (0.9, 1)] == [pytest.approx(10), None]
    assert (characterise(coin(1)).zero_share, characterise(coin(1)).cyclomatic_complexity) == (0.5, 2)


def test_a_network_and_its_rules_have_the_same_characteristics():
    network = williams_figure_2_2()
    assert dict(characterise(KnowledgeBase.from_network(network))) == pytest.approx(dict(characterise(network)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("variables", 45),
        ("skewness", 0.8),
        ("extremeness", 2.0),
        ("completeness", 0.5),
        ("cyclomatic_complexity", 1500),
    ],
)
def test_the_generator_reaches_what_is_asked(name, value):
    assert getattr(characterise(generate(Recipe(**{name: value}))), name) == pytest.approx(value, rel=0.12)


def test_the_generator_is_seeded():
    first, again, other = (generate(Recipe(seed=seed, cycles=2)).digest for seed in (1, 1, 2))
    assert first == again != other


def test_the_audit_names_each_fault():
    builder = KnowledgeBuilder().variable("A", ["a", "b"]).variable("B", ["x", "y"])
    builder.rule("A", "a", 0.7).rule("A", "b", 0.6).rule("B", "x", 0.5).rule("B", "x", 0.4, {"A": "a"})
    found = audit(builder.build())
    assert found.not_exclusive == ("P(B=x | A=a) = 0.4 and P(B=x) = 0.5",)
    assert found.sums_above_one == ("P(A=a) = 0.7 + P(A=b) = 0.6 sum to 1.3",)
    assert found.unsupported_states == ("B=y",)
    assert not any(dict(audit(KnowledgeBase.from_network(williams_figure_2_2()))).values())
