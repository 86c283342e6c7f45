"""The exact optimum: find the budget's price, then a plan of Theorem 5.1's form that meets it."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from ...models.arrays import Flags, Ints
from .histories import Histories, Wholes


@dataclass(frozen=True, eq=False, repr=False)
class Optimum:
    """A candidate of Algorithm 1, its totals, and the price that shows that none is better."""

    thresholds: tuple[int, ...]
    split_step: int
    rho: Fraction
    spend: Fraction
    objective: Fraction
    price: Fraction


def find_optimum(histories: Histories, budget: Fraction) -> Optimum:
    """Add the states that are tied at the price, highest counts first, and split the last."""
    room = budget / histories.spend_unit
    price, signs = _find_price(histories, room)
    horizon = len(signs)
    steps = np.arange(1, horizon + 1)
    # A threshold that is never met is past every count, so that both sequences only rise.
    sure = np.array([np.flatnonzero(sign > 0).min(initial=horizon + 1) for sign in signs])
    sure = np.minimum.accumulate(sure[::-1])[::-1]
    tied = np.maximum.accumulate([np.flatnonzero(sign < 0).max(initial=-1) + 1 for sign in signs])
    walk = [(k, t) for k in range(horizon, -1, -1) for t in steps[(tied <= k) & (k < sure)]]

    def adding(count: int) -> Ints:
        k, step = walk[count - 1] if count else (horizon + 1, 0)
        return np.asarray(np.minimum(sure, np.maximum(tied, k + (steps > step))))

    @cache
    def totals(count: int) -> tuple[int, int]:
        thresholds = adding(count)
        return _totals(histories, lambda t, *_: np.arange(t + 1) >= thresholds[t - 1])

    count = bisect_left(range(len(walk)), True, key=lambda n: totals(n)[0] >= room) if price else 0
    (spend, gain), split, rho = map(Fraction, totals(count)), horizon, Fraction()
    if spend > room and count:
        (less_spend, less_gain), split = totals(count - 1), int(walk[count - 1][1])
        rho = (spend - room) / (spend - less_spend)
        spend, gain = room, gain - rho * (gain - less_gain)
    return Optimum(
        _least_rises(adding(count), split),
        split,
        rho,
        spend * histories.spend_unit,
        gain * histories.gain_unit,
        price * histories.gain_unit / histories.spend_unit,
    )


def _find_price(histories: Histories, room: Fraction) -> tuple[Fraction, list[Ints]]:
    """Intersect the lines of an overspending and an underspending policy until none lies above."""
    price, under = Fraction(), (0, 0)
    over, signs = _sweep(histories, price)
    while over[0] > room:
        price = Fraction(over[1] - under[1], over[0] - under[0])
        best, signs = _sweep(histories, price)
        if best[1] - under[1] == price * (best[0] - under[0]):
            break
        over, under = (best, under) if best[0] > room else (over, best)
    return price, signs


def _sweep(histories: Histories, price: Fraction) -> tuple[tuple[int, int], list[Ints]]:
    """The best policy's totals at a price, and the sign of each state's advantage in treating."""
    signs: list[Ints] = []
    up, down = price.as_integer_ratio()
    rough = (up << 64) // down

    def sign(cost: int, gain: int) -> int:
        # The price's first digits nearly always settle it, and spare two long multiplications.
        advantage = (gain << 64) - rough * cost
        if 0 <= advantage <= cost:
            advantage = gain * down - up * cost
        return (advantage > 0) - (advantage < 0)

    def choose(_: int, costs: Wholes, gains: Wholes) -> Flags:
        signs.insert(0, np.array(list(map(sign, costs, gains))))
        return signs[0] > 0

    return _totals(histories, choose), signs


def _totals(
    histories: Histories, choose: Callable[[int, Wholes, Wholes], Flags]
) -> tuple[int, int]:
    """People treated and gain, if `choose(step, extra people, extra gain)` says where to treat."""
    later = np.zeros((2, len(histories.active) + 2), dtype=object)
    for step in range(len(histories.active), 0, -1):
        now = np.array([histories.active[step - 1], histories.gain[step - 1]])
        waiting = later[:, :-1] + later[:, 1:]
        later = np.where(choose(step, *(now - waiting)), now, waiting)
    return later[0].sum(), later[1].sum()


def _least_rises(thresholds: Ints, split: int) -> tuple[int, ...]:
    """The same plan, with each threshold at most one above the highest count present."""
    lowered = [min(int(thresholds[0]), 2)]
    for step, threshold in enumerate(thresholds[1:].tolist(), 1):
        lowered.append(min(threshold, lowered[-1] + 1 + (step == split)))
    return tuple(lowered)
