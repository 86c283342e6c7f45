"""The exact optimum: find the budget's price, then a plan of Theorem 5.1's form that meets it."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from ...base.arrays import Flags, Ints
from .weights import Integers, Weights


@dataclass(frozen=True, eq=False, repr=False)
class Optimum:
    """A candidate of Algorithm 1, its totals, and the price that shows that none is better."""

    thresholds: tuple[int, ...]
    split_step: int
    rho: Fraction
    spend: Fraction
    objective: Fraction
    price: Fraction


class _Totals(NamedTuple):
    """What a policy spends and gains, in the units of `Weights`."""

    spend: int
    gain: int


def find_optimum(weights: Weights, budget: Fraction) -> Optimum:
    """Treat where that pays at the budget's price, then add tied states until the budget is spent.

    Tied states are added from the highest count and the earliest step, and the last one is split.
    """
    limit = budget / weights.spend_unit
    price, signs = _find_price(weights, limit)
    horizon = len(signs)
    steps = np.arange(1, horizon + 1)
    first_tied, first_paying = _threshold_range(signs)
    ties = [
        (count, int(step))
        for count in range(horizon, -1, -1)
        for step in steps[(first_tied <= count) & (count < first_paying)]
    ]

    def thresholds_with(added: int) -> Ints:
        count, step = ties[added - 1] if added else (horizon + 1, 0)
        return np.asarray(np.minimum(first_paying, np.maximum(first_tied, count + (steps > step))))

    @cache
    def totals_with(added: int) -> _Totals:
        thresholds = thresholds_with(added)
        return _totals(weights, lambda step, *_: np.arange(step + 1) >= thresholds[step - 1])

    added = 0
    if price:  # at a price of 0, a tied state gains nothing
        added = bisect_left(range(len(ties)), True, key=lambda n: totals_with(n).spend >= limit)
    spend, gain = map(Fraction, totals_with(added))
    split_step, rho = horizon, Fraction()
    if spend > limit and added:
        before = totals_with(added - 1)
        _, split_step = ties[added - 1]
        rho = (spend - limit) / (spend - before.spend)
        spend, gain = limit, gain - rho * (gain - before.gain)
    return Optimum(
        _least_rises(thresholds_with(added), split_step),
        split_step,
        rho,
        spend * weights.spend_unit,
        gain * weights.gain_unit,
        price * weights.gain_unit / weights.spend_unit,
    )


def _threshold_range(signs: list[Ints]) -> tuple[Ints, Ints]:
    """By step, the least count at which treating does not lose, and the least at which it pays.

    Both only rise. A threshold that is never met is past every count.
    """
    never = len(signs) + 1
    not_losing = [np.flatnonzero(sign < 0).max(initial=-1) + 1 for sign in signs]
    paying = [np.flatnonzero(sign > 0).min(initial=never) for sign in signs]
    return np.maximum.accumulate(not_losing), np.minimum.accumulate(paying[::-1])[::-1]


def _find_price(weights: Weights, limit: Fraction) -> tuple[Fraction, list[Ints]]:
    """Intersect the lines of an overspending and an underspending policy until none lies above."""
    price, under = Fraction(), _Totals(0, 0)
    over, signs = _best_at_price(weights, price)
    while over.spend > limit:
        price = Fraction(over.gain - under.gain, over.spend - under.spend)
        best, signs = _best_at_price(weights, price)
        if best.gain - under.gain == price * (best.spend - under.spend):
            break
        if best.spend > limit:
            over = best
        else:
            under = best
    return price, signs


def _best_at_price(weights: Weights, price: Fraction) -> tuple[_Totals, list[Ints]]:
    """The best policy's totals at a price, and the sign of each state's advantage in treating."""
    signs: list[Ints] = []
    numerator, denominator = price.as_integer_ratio()
    leading_bits = (numerator << 64) // denominator

    def sign(cost: int, gain: int) -> int:
        # The price's first digits nearly always decide, and spare two long multiplications.
        advantage = (gain << 64) - leading_bits * cost
        if 0 <= advantage <= cost:
            advantage = gain * denominator - numerator * cost
        return (advantage > 0) - (advantage < 0)

    def choose(_: int, costs: Integers, gains: Integers) -> Flags:
        signs.insert(0, np.array(list(map(sign, costs, gains))))
        return signs[0] > 0

    return _totals(weights, choose), signs


def _totals(weights: Weights, choose: Callable[[int, Integers, Integers], Flags]) -> _Totals:
    """One backward sweep. `choose(step, extra spend, extra gain)` says where to treat, not wait."""
    horizon = len(weights.active)
    later = np.zeros((2, horizon + 2), dtype=object)
    for step in range(horizon, 0, -1):
        treating = np.array([weights.active[step - 1], weights.gain[step - 1]])
        waiting = later[:, :-1] + later[:, 1:]
        later = np.where(choose(step, *(treating - waiting)), treating, waiting)
    return _Totals(*later.sum(axis=1))


def _least_rises(thresholds: Ints, split_step: int) -> tuple[int, ...]:
    """The same plan, with each threshold at most one above the highest count present."""
    lowered = [min(int(thresholds[0]), 2)]
    for step, threshold in enumerate(thresholds[1:].tolist(), 1):
        lowered.append(min(threshold, lowered[-1] + 1 + (step == split_step)))
    return tuple(lowered)
