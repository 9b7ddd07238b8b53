import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import overmind
from overmind import InputError, NetworkBuilder
from tests.samples import random_knowledge, random_network, random_noisy_max


@pytest.mark.parametrize(
    ("make", "name"),
    [
        *((random_network, name) for name in ("a.bif", "a.UAI", "a.json.gz")),
        *((make, "a.json") for make in (random_knowledge, random_noisy_max)),
    ],
)
@given(seed=st.integers(0, 2**32))
def test_round_trip(tmp_path, make, name, seed):
    model = make(seed).model
    overmind.save(model, tmp_path / name)
    again = overmind.load(tmp_path / name)
    assert all(np.allclose(one, other, atol=1e-11) for one, other in zip(model.arrays, again.arrays, strict=True))
    assert name.endswith("UAI") or (again.variables, again.states) == (model.variables, model.states)


@given(name=st.text(min_size=1, max_size=6))
def test_any_name_comes_back_or_is_refused(tmp_path, name):
    model = NetworkBuilder().variable(name, [name, "another state"]).table(name, [0.5, 0.5]).build()
    for path in (tmp_path / "a.json", tmp_path / "a.bif"):
        try:
            overmind.save(model, path)
        except InputError:
            assert path.suffix == ".bif"
        else:
            assert overmind.load(path).digest == model.digest


def test_a_refused_save_leaves_the_file_as_it_was(tmp_path):
    (path := tmp_path / "a.bif").write_text("precious")
    with pytest.raises(InputError, match=r"Only \.json"):
        overmind.save(random_knowledge(0).model, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["precious"]
