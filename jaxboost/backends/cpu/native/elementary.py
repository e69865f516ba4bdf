"""exp, log and their kin on vectors, to a few units in the last place. The C library's take one number at a time.

Much as in XLA, results and arguments below about 3e-308 count as zero.
"""

import math
import sys
from collections.abc import Sequence

from jaxboost.backends.cpu.native.lanes import Lanes

_FRACTION_BITS, _BIAS = 52, 1023
_WHOLE = 1.5 * 2.0**_FRACTION_BITS  # adding this rounds to an integer, which then fills the lowest bits
# ln 2 in two parts. The first is short, so that its product with an exponent is exact.
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10
_LOWEST_POWER, _HIGHEST_POWER = -708.3, 710.0  # at which exp gives zero and infinity


def exp(x: Lanes) -> Lanes:
    """eˣ."""
    half_scale, excess = _split_power(x)
    return 2.0 * half_scale.call("fmuladd", excess, half_scale)


def expm1(x: Lanes) -> Lanes:
    """eˣ − 1."""
    half_scale, excess = _split_power(x)
    return 2.0 * half_scale.call("fmuladd", excess, half_scale - 0.5)


def tanh(x: Lanes) -> Lanes:
    """The hyperbolic tangent."""
    shortfall = expm1(-2.0 * abs(x))
    return (shortfall / (2.0 + shortfall)).call("copysign", x)


def log(x: Lanes) -> Lanes:
    """The natural logarithm."""
    exponent, mantissa = _split_float(x)
    return _at_the_ends(x, _log_of_parts(exponent, mantissa - 1.0))


def log1p(x: Lanes) -> Lanes:
    """log(1 + x)."""
    exponent, mantissa = _split_float(1.0 + x)
    return _at_the_ends(1.0 + x, _log_of_parts(exponent, exponent.equals(0.0).choose(x, mantissa - 1.0)))


def _split_power(x: Lanes) -> tuple[Lanes, Lanes]:
    """2ⁿ⁻¹ and eʳ − 1, where x = n ln 2 + r and r is least. 2ⁿ itself could overflow before eˣ does."""
    x = (x < _LOWEST_POWER).choose(_LOWEST_POWER, x)
    x = (x > _HIGHEST_POWER).choose(_HIGHEST_POWER, x)
    shifted = x.call("fmuladd", 1 / math.log(2), _WHOLE + _BIAS - 1)
    n = shifted - (_WHOLE + _BIAS - 1)
    r = n.call("fmuladd", -_LN2_LOW, n.call("fmuladd", -_LN2_HIGH, x))
    series = polynomial(r, [1 / math.factorial(power) for power in range(2, 14)])
    return (shifted.recast() << _FRACTION_BITS).recast(), series.call("fmuladd", r * r, r)


def _split_float(x: Lanes) -> tuple[Lanes, Lanes]:
    """n and m, where x = 2ⁿm and m lies between √½ and √2."""
    biased = (x.recast() >> _FRACTION_BITS | x.like(_WHOLE).recast()).recast() - _WHOLE
    mantissa = (x.recast() & (2**_FRACTION_BITS - 1) | _BIAS << _FRACTION_BITS).recast()
    is_high = mantissa > math.sqrt(2)
    return biased - is_high.choose(_BIAS - 1.0, float(_BIAS)), mantissa * is_high.choose(0.5, 1.0)


def _log_of_parts(exponent: Lanes, excess: Lanes) -> Lanes:
    """log(2ⁿ(1 + u)), from log(1 + u) = 2 artanh s with s = u/(2 + u), and 2s = u − su."""
    s = excess / (2.0 + excess)
    series = polynomial(s * s, [-2 / power for power in range(3, 23, 2)])
    return exponent.call("fmuladd", math.log(2), excess - s * series.call("fmuladd", s * s, excess))


def _at_the_ends(x: Lanes, logarithm: Lanes) -> Lanes:
    finite = (x >= sys.float_info.min).choose(logarithm, (x >= 0.0).choose(-math.inf, math.nan))
    return x.equals(math.inf).choose(x, finite)


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    """By Horner's rule. The constant comes first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.call("fmuladd", x, coefficient)
    return total
