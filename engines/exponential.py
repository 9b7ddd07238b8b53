"""Powers and logarithms for kernels. A call to the maths library would keep the loop around it from vectorising."""

import math

import numpy as np

from overmind.engines.compiler import inner

_LEAST_EXPONENT = -300.0
_ROUNDER = 1.5 * 2.0**52  # adding it rounds a float to a whole number, which its low bits then hold
_TAYLOR_TERMS = tuple(math.log(2) ** power / math.factorial(power) for power in range(11, -1, -1))
_ODD_TERMS = tuple(2 / math.log(10) / power for power in range(17, 0, -2))
_ROOT_OF_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))  # its bits


@inner
def power_of_ten(exponent: float) -> float:
    """Right to 13 digits up to 1e300. It is zero for NaN, as from the difference of two impossible values."""
    binary = exponent * math.log2(10)
    rounded = binary + _ROUNDER
    fraction, mantissa = binary - (rounded - _ROUNDER), 0.0
    for term in _TAYLOR_TERMS:
        mantissa = mantissa * fraction + term
    scale = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return float(mantissa * scale) if exponent > _LEAST_EXPONENT else 0.0


@inner
def log_of(number: float) -> float:
    """The log10 of a positive number from 1e-300 on, right to 14 digits. It is exactly zero for 1."""
    bits = np.float64(number).view(np.int64)
    binary = (bits - _ROOT_OF_HALF) >> 52
    mantissa = np.int64(bits - (binary << 52)).view(np.float64)
    ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
    for term in _ODD_TERMS:
        series = series * (ratio * ratio) + term
    return float(np.int32(binary) * math.log10(2) + ratio * series)
