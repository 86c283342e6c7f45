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

Wholes = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Histories:
    """By step and count: the weight of one history, and that times its utility of treatment.

    Totals of the first are money at `spend_unit` each, and of the second utility at `gain_unit`.
    """

    active: list[Wholes]
    gain: list[Wholes]
    spend_unit: Fraction
    gain_unit: Fraction

    @classmethod
    def of(cls, statement: Mapping[str, Any]) -> "Histories":
        """From the instance that a certificate states."""
        horizon, prior = statement["horizon"], statement["prior"]
        plain = (statement["noise"], statement["polynomial"]) == ("0", ["0", "1"])
        layers = _conjugate if plain and prior["kind"] == "beta" else _by_moments
        up, down = Fraction(statement["discount"]).as_integer_ratio()
        active, gain = [], []
        for step, (here, lasting) in enumerate(layers(statement), 1):
            active.append(here)
            gain.append((here - lasting) * (up ** (step - 1) * down ** (horizon - step)))  # Eq. (2)
        people = Fraction(statement["size"]) / active[0].sum()
        worth = Fraction(statement["efficacy"]) / down ** (horizon - 1)
        return cls(active, gain, people * Fraction(statement["cost"]), people * worth)


def _conjugate(statement: Mapping[str, Any]) -> Iterator[tuple[Wholes, Wholes]]:
    """At each step, who is active and who would last to the horizon, as Beta functions."""
    horizon, start, prior = statement["horizon"], statement["prior_step"], statement["prior"]
    alpha, beta, one = _wholes([Fraction(prior["alpha"]), Fraction(prior["beta"]), Fraction(1)])
    terms = np.arange(2 * horizon).astype(object) * one
    warned, quiet = (np.r_[1, np.cumprod(first + terms)] for first in (alpha, beta))
    rest = np.r_[np.cumprod((alpha + beta + terms)[::-1])[::-1], 1]  # clears the denominator
    for step in range(1, horizon + 1):
        now, last = (
            warned[: step + 1] * quiet[n - step : n + 1][::-1] * rest[n]
            for n in (2 * step - start, horizon + step - start)
        )
        yield now, last


def _by_moments(statement: Mapping[str, Any]) -> Iterator[tuple[Wholes, Wholes]]:
    """The same for any prior: each state carries the moments of 1 − p that its future needs."""
    horizon, noise = statement["horizon"], Fraction(statement["noise"])
    f = [Fraction(c) for c in statement["polynomial"]]
    chance = np.array([Fraction()])
    for coefficient in f[::-1]:  # Horner's rule, with p = 1 − (1 − p)
        chance = np.r_[chance, 0] - np.r_[0, chance]
        chance[0] += (1 - 2 * noise) * coefficient
    chance[0] += noise
    *warning, one = _wholes([*chance[:-1], Fraction(1)])
    moments = _wholes(list(_moments(statement["prior"], horizon * len(f) + 1)))[None, :]
    for step in range(1, horizon + 1):
        moments = moments[:, 0 if step == statement["prior_step"] else 1 :]
        width = moments.shape[1] - len(f) + 1
        warned: Any = sum(c * moments[:, i : i + width] for i, c in enumerate(warning))
        quiet = one * moments[0, :width] - warned[0]
        moments, scale = np.vstack([quiet, warned]), one ** (horizon - step)
        yield moments[:, 0] * scale, moments[:, horizon - step] * scale


def _moments(prior: Mapping[str, Any], count: int) -> NDArray[np.object_]:
    """The first moments of 1 − p, from the zeroth."""
    if prior["kind"] == "beta":
        later = Fraction(prior["beta"]) + np.arange(count - 1).astype(object)
        ratios = np.r_[Fraction(1), later / (later + Fraction(prior["alpha"]))]
        return np.array(np.cumprod(ratios), dtype=object)
    weights = _wholes([Fraction(weight) for weight in prior["weights"]])
    if prior["kind"] == "mixture":
        parts = np.array([_moments(part, count) for part in prior["components"]])
        return np.asarray(weights @ parts / weights.sum())
    staying = _wholes([Fraction(1), *(1 - Fraction(risk) for risk in prior["risks"])])
    terms, moments = np.r_[weights.sum(keepdims=True), weights], []
    for _ in range(count):
        moments.append(Fraction(terms[1:].sum(), terms[0]))
        terms = terms * staying
    return np.array(moments)


def _wholes(numbers: list[Fraction]) -> Wholes:
    """The numbers, times their common denominator."""
    common = lcm(*(number.denominator for number in numbers))
    return np.array([n.numerator * (common // n.denominator) for n in numbers], dtype=object)
