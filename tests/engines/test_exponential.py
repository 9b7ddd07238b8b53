"""The powers and logarithms that kernels use in place of the maths library's."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from overmind.engines.exponential import log_of, power_of_ten


@given(st.floats(-299, 299))
def test_they_agree_with_the_maths_library(exponent):
    assert power_of_ten(exponent) == pytest.approx(10**exponent, rel=1e-12, abs=0)
    assert log_of(10**exponent) == pytest.approx(math.log10(10**exponent), rel=1e-14, abs=0)


def test_a_sum_of_one_term_is_exact():
    assert (log_of(1.0), power_of_ten(-math.inf), power_of_ten(math.nan)) == (0, 0, 0)
