"""Eq. (3): the probability that is best for one person, once the constraints have prices."""

import numpy as np

from ...base.arrays import Floats

Values = float | Floats  # one number for everyone, or one for each person

_TINY = 1e-60  # stands in for a variance of zero, so that nothing is divided by zero
_LAST_STEP = 1e-6  # relative; Newton's error is about the square of its last step
_MOST_STEPS = 80


def variance(a0: Values, a1: Values, p: Floats) -> Floats:
    """The integrand of program (1): a1/p + a0/(1 − p)."""
    return a1 / p + a0 / (1 - p)


def derivatives(a0: Values, a1: Values, charge: Values, p: Floats) -> tuple[Floats, Floats]:
    """The first and second derivatives of a1/p + a0/(1 − p) + charge · p."""
    q = 1 - p
    treated, control = (a1 + _TINY) / (p * p), (a0 + _TINY) / (q * q)
    return control - treated + charge, 2 * (treated / p + control / q)


def best_probability(
    a0: Values, a1: Values, charge: Values, lower: Values, upper: Values, start: Floats
) -> Floats:
    """Eq. (3): the p from `lower` to `upper` that minimises a1/p + a0/(1 − p) + charge · p.

    With q = 1 − p and the charge split by sign, the derivative is zero where

        q / √(a0 + charge⁺ q²) = p / √(a1 + charge⁻ p²).

    One side is linear and the other concave and nearly so. Newton's method on their difference
    therefore converges from any start, in far fewer steps than on the derivative itself.
    """
    a0, a1 = a0 + _TINY, a1 + _TINY
    tax = np.maximum(charge, 0.0)
    subsidy = tax - charge
    p, q = start, 1 - start
    for _ in range(_MOST_STEPS):
        left_square, right_square = tax * q * q + a0, subsidy * p * p + a1
        left, right = np.sqrt(left_square), np.sqrt(right_square)
        step = (q * right - p * left) * left_square * right_square
        step /= a0 * right_square * right + a1 * left_square * left
        before, p = p, (p + step).clip(lower, upper)
        q = 1 - p
        if (np.abs(p - before) <= _LAST_STEP * p * q).all():
            break
    return p
