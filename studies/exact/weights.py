"""The lattice in whole numbers, for the prover. The checker builds its own, by another route.

Every history of t signals with k warnings is equally likely. Counted for one history, a state's
future is the plain sum of its two successors', so a pass over the lattice only adds.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import lcm
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.object_]  # Python's own, of any length


@dataclass(frozen=True, eq=False)
class Weights:
    """The weight of one history of signals in each state, all times one common denominator.

    Attributes:
        active: By step and count, the weight of those who are still active.
        gain: The same, times the utility of treating them.
        spend_unit: The money that it takes to treat one unit of `active`.
        gain_unit: The utility of one unit of `gain`.
    """

    active: list[Integers]
    gain: list[Integers]
    spend_unit: Fraction
    gain_unit: Fraction

    @classmethod
    def of(cls, statement: Mapping[str, Any]) -> "Weights":
        """The weights of the instance that a certificate states."""
        horizon, prior = statement["horizon"], statement["prior"]
        signal_is_risk = (statement["noise"], statement["polynomial"]) == ("0", ["0", "1"])
        layers = _conjugate if signal_is_risk and prior["kind"] == "beta" else _by_moments
        numerator, denominator = Fraction(statement["discount"]).as_integer_ratio()
        active, gain = [], []
        for step, (now, at_horizon) in enumerate(layers(statement), 1):
            discount = numerator ** (step - 1) * denominator ** (horizon - step)
            active.append(now)
            gain.append((now - at_horizon) * discount)  # Eq. (2)
        people = Fraction(statement["size"]) / active[0].sum()
        utility = Fraction(statement["efficacy"]) / denominator ** (horizon - 1)
        return cls(active, gain, people * Fraction(statement["cost"]), people * utility)


def _conjugate(statement: Mapping[str, Any]) -> Iterator[tuple[Integers, Integers]]:
    """At each step, by count: who is active, and who of them would be active at the horizon.

    Under a Beta prior, E[p^k (1 − p)^(n − k)] is the rising factorials of α to k terms and of β to
    n − k, over that of α + β to n.
    """
    horizon, prior_step, prior = statement["horizon"], statement["prior_step"], statement["prior"]
    alpha, beta, one = _integers([Fraction(prior["alpha"]), Fraction(prior["beta"]), Fraction(1)])
    offsets = np.arange(2 * horizon).astype(object) * one
    rising_alpha = np.r_[1, np.cumprod(alpha + offsets)]
    rising_beta = np.r_[1, np.cumprod(beta + offsets)]
    # The common denominator, divided by the rising factorial of α + β.
    cofactor = np.r_[np.cumprod((alpha + beta + offsets)[::-1])[::-1], 1]

    def by_count(step: int, factors: int) -> Integers:
        quiet = rising_beta[factors - step : factors + 1][::-1]
        return np.asarray(rising_alpha[: step + 1] * quiet * cofactor[factors])

    for step in range(1, horizon + 1):
        yield by_count(step, 2 * step - prior_step), by_count(step, horizon + step - prior_step)


def _by_moments(statement: Mapping[str, Any]) -> Iterator[tuple[Integers, Integers]]:
    """The same for any prior: each state carries the moments of 1 − p that its future needs."""
    horizon = statement["horizon"]
    *warning, one = _integers([*_warning_polynomial(statement), Fraction(1)])
    moments = _integers(list(_moments(statement["prior"], horizon * len(warning) + 1)))[None, :]
    for step in range(1, horizon + 1):
        if step != statement["prior_step"]:  # surviving to this step is one more factor of 1 − p
            moments = moments[:, 1:]
        width = moments.shape[1] - len(warning) + 1
        warned: Any = sum(c * moments[:, power : power + width] for power, c in enumerate(warning))
        never_warned = one * moments[0, :width] - warned[0]
        moments = np.vstack([never_warned, warned])
        scale = one ** (horizon - step)
        yield moments[:, 0] * scale, moments[:, horizon - step] * scale


def _warning_polynomial(statement: Mapping[str, Any]) -> list[Fraction]:
    """p̃ of Eq. (1), as coefficients of the powers of 1 − p."""
    noise = Fraction(statement["noise"])
    chance = np.array([Fraction()])
    for coefficient in statement["polynomial"][::-1]:  # Horner's rule, with p = 1 − (1 − p)
        chance = np.r_[chance, 0] - np.r_[0, chance]
        chance[0] += (1 - 2 * noise) * Fraction(coefficient)
    chance[0] += noise
    return list(chance[:-1])


def _moments(prior: Mapping[str, Any], count: int) -> NDArray[np.object_]:
    """The first moments of 1 − p, from the zeroth."""
    if prior["kind"] == "beta":
        betas = Fraction(prior["beta"]) + np.arange(count - 1).astype(object)
        ratios = np.r_[Fraction(1), betas / (betas + Fraction(prior["alpha"]))]
        return np.array(np.cumprod(ratios), dtype=object)
    weights = _integers([Fraction(weight) for weight in prior["weights"]])
    if prior["kind"] == "mixture":
        parts = np.array([_moments(part, count) for part in prior["components"]])
        return np.asarray(weights @ parts / weights.sum())
    one, *survival = _integers([Fraction(1), *(1 - Fraction(risk) for risk in prior["risks"])])
    terms, denominator, moments = weights, weights.sum(), []
    for _ in range(count):
        moments.append(Fraction(terms.sum(), denominator))
        terms, denominator = terms * np.array(survival, dtype=object), denominator * one
    return np.array(moments)


def _integers(numbers: list[Fraction]) -> Integers:
    """The numbers, times their common denominator."""
    common = lcm(*(number.denominator for number in numbers))
    return np.array([n.numerator * (common // n.denominator) for n in numbers], dtype=object)
