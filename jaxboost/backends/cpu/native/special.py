"""The gamma and error functions on vectors, which most likelihoods need. See the NIST Digital Library, 5.11 and 7.6."""

import math
from collections.abc import Callable

import numpy as np

from jaxboost.backends.cpu.native.elementary import exp, log, polynomial
from jaxboost.backends.cpu.native.lanes import Lanes

_LARGE = 8  # from which the asymptotic series are exact to rounding
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6, 16: -3617 / 510}
_PIVOT, _DEGREE = 3.0, 24  # of the polynomial for erfc
_VANISHED = 27.0  # where erfc has underflowed


def lgamma(x: Lanes) -> Lanes:
    """log |Γ(x)|."""
    w, is_small, z = _moved_up(x)
    product = w
    for step in range(1, _LARGE):
        product = product * (w + float(step))
    inverse = 1.0 / z
    series = inverse * polynomial(inverse * inverse, [b / (n * (n - 1)) for n, b in _BERNOULLI.items()])
    found = (z - 0.5) * (log(z) - 1.0) + (math.log(2 * math.pi) - 1) / 2 + series - log(is_small.choose(product, 1.0))
    return _reflected(x, found, lambda sine, _: log(math.pi / abs(sine)) - found)


def digamma(x: Lanes) -> Lanes:
    """ψ(x)."""
    w, is_small, z = _moved_up(x)
    inverse = 1.0 / z
    series = inverse * (0.5 + inverse * polynomial(inverse * inverse, [b / n for n, b in _BERNOULLI.items()]))
    found = log(z) - series - is_small.choose(_sum_of_reciprocals([w + float(step) for step in range(_LARGE)]), 0.0)
    return _reflected(x, found, lambda sine, cosine: sine.equals(0.0).choose(math.nan, found - math.pi * cosine / sine))


def trigamma(x: Lanes) -> Lanes:
    """ψ₁(x)."""
    w, is_small, z = _moved_up(x)
    inverse, terms = 1.0 / z, [w + float(step) for step in range(_LARGE)]
    series = inverse * (1.0 + inverse * (0.5 + inverse * polynomial(inverse * inverse, list(_BERNOULLI.values()))))
    found = series + is_small.choose(_sum_of_reciprocals([term * term for term in terms]), 0.0)
    return _reflected(x, found, lambda sine, _: math.pi**2 / (sine * sine) - found)


def erfc(x: Lanes) -> Lanes:
    """1 − erf(x)."""
    size = (abs(x) > _VANISHED).choose(_VANISHED, abs(x))
    inverse = 1.0 / (size + _PIVOT)
    tail = exp(-(size * size)) * inverse * polynomial((size - _PIVOT) * inverse, _erfc_coefficients())
    return (x < 0.0).choose(2.0 - tail, tail)


def erf(x: Lanes) -> Lanes:
    """The error function."""
    taylor = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(13)]
    return (abs(x) < 0.5).choose(x * polynomial(x * x, taylor), 1.0 - erfc(x))


def _erfc_coefficients() -> list[float]:
    """(x + p)·exp(x²)·erfc(x) is smooth in t = (x − p)/(x + p), from −1 to 1."""
    from scipy.special import erfcx  # slow to import, and needed only to compile

    t = np.polynomial.chebyshev.chebpts1(8 * _DEGREE)
    x = _PIVOT * (1 + t) / (1 - t)
    return np.polynomial.chebyshev.cheb2poly(
        np.polynomial.chebyshev.chebfit(t, (x + _PIVOT) * erfcx(x), _DEGREE)
    ).tolist()


def _moved_up(x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """x, or 1 − x if that is the positive one; whether it is too small for a series; and it made large enough."""
    w = (x <= 0.0).choose(1.0 - x, x)
    is_small = w < float(_LARGE)
    return w, is_small, is_small.choose(w + float(_LARGE), w)


def _sum_of_reciprocals(terms: list[Lanes]) -> Lanes:
    """With one division."""
    above, below = terms[0].like(1.0), terms[0]
    for term in terms[1:]:
        above, below = above.call("fmuladd", term, below), below * term
    return above / below


def _reflected(x: Lanes, found: Lanes, mirror: Callable[[Lanes, Lanes], Lanes]) -> Lanes:
    """Where x is not positive, what `mirror` makes of ± the sine and cosine of πx."""

    def mirrored() -> Lanes:
        angle = math.pi * (x - x.call("rint"))
        return mirror(angle.call("sin"), angle.call("cos"))

    return (x <= 0.0).rarely(mirrored, found)
