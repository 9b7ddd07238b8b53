import numpy as np
import pyagrum
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

import overmind

EVEN = np.array([[0.9, 0.8, 0.7], [0.6, 0.5, 0.3]])
STATES = {"Clay": ["red", "white"], "Heat": ["low", "mid", "high"], "Glaze": ["even", "crazed"]}


def from_pgmpy():
    """The child's table lists Clay's states the other way round."""
    network, flipped = DiscreteBayesianNetwork([("Clay", "Glaze"), ("Heat", "Glaze")]), EVEN[::-1].ravel()
    network.add_cpds(
        TabularCPD("Clay", 2, [[0.25], [0.75]], state_names={"Clay": STATES["Clay"]}),
        TabularCPD("Heat", 3, [[0.2], [0.3], [0.5]], state_names={"Heat": STATES["Heat"]}),
        TabularCPD("Glaze", 2, [flipped, 1 - flipped], ["Clay", "Heat"], [2, 3], STATES | {"Clay": ["white", "red"]}),
    )
    return network


def from_pyagrum():
    network = pyagrum.fastBN("Clay{red|white}->Glaze{even|crazed}<-Heat{low|mid|high}")
    network.cpt("Clay").fillWith([0.25, 0.75])
    network.cpt("Heat").fillWith([0.2, 0.3, 0.5])
    for (clay, heat), even in np.ndenumerate(EVEN):
        network.cpt("Glaze")[{"Clay": clay, "Heat": heat}] = [even, 1 - even]
    return network


@pytest.mark.parametrize("make", [from_pgmpy, from_pyagrum])
def test_a_peers_object_is_a_model(make):
    result = overmind.solve(make(), {"Glaze": "crazed"}, top=6)
    found = {(one.assignment["Clay"], one.assignment["Heat"]): 10**one.log10_probability for one in result.explanations}
    joint = np.outer([0.25, 0.75], [0.2, 0.3, 0.5]) * (1 - EVEN)
    assert found == pytest.approx({(STATES["Clay"][c], STATES["Heat"][h]): p for (c, h), p in np.ndenumerate(joint)})


def test_anything_else_is_refused():
    with pytest.raises(overmind.InputError, match="A dict is not a model"):
        overmind.solve({})
