"""Lotteries in which each person is treated with exactly their own probability."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ...base import fields
from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from ...tables.table import Table

METHODS = ("hard-budget", "independent")
ROUNDING = 1e-6  # a total this close to whole is whole

Toss = Callable[[Floats], Flags]  # true with each of the given chances


def lottery(
    probabilities: ArrayLike,
    seed: int | np.random.Generator | None = None,
    *,
    method: str = "hard-budget",
    strata: ArrayLike | None = None,
    order: ArrayLike | None = None,
    costs: ArrayLike | None = None,
) -> Ints:
    """Draw who is treated, so that each person has exactly their own probability.

    Args:
        probabilities: Each person's chance, from 0 to 1.
        seed: A whole number or a NumPy generator. By default the draw cannot be replayed.
        method: `"hard-budget"` (the default) treats Σp people, rounded down or up.
            `"independent"` tosses a coin for each, and takes none of the arguments below.
        strata: A label for each person. Each stratum's total is also its Σp, rounded.
        order: A number for each person. People compete with their neighbours in it, which
            balances the arms along it.
        costs: What each person costs. What is held fixed is then Σ cost × p, to within one
            person's cost.

    Returns:
        1 for each person who is treated, and 0 for the rest.

    Raises:
        InputError: A value is missing or out of range, or the lengths differ.

    Example:
        >>> int(lottery([0.9, 0.6, 0.5], seed=1).sum())
        2
    """
    given = {"strata": strata, "order": order, "costs": costs}
    used = {name: values for name, values in given.items() if values is not None}
    people = Table.of({"probabilities": probabilities} | used)
    p = chances(people, "probabilities")
    if not isinstance(seed, np.random.Generator | None):
        seed = fields.whole("seed", seed)
    rng = np.random.default_rng(seed)

    def toss(chance: Floats) -> Flags:
        return rng.random(len(chance)) < chance

    if fields.choice("method", method, METHODS) == "independent":
        if extras := people.names[1:]:
            raise InputError(f"an independent lottery takes no {extras[0]}. Use hard-budget.")
        return toss(p).astype(np.intp)
    cost = np.ones(len(p)) if costs is None else people.numbers("costs")
    if (cost < 0).any():
        raise people.fault("costs", int(cost.argmin()), "is negative")
    stratum = np.zeros(len(p), np.intp) if strata is None else people.groups("strata")[0]
    queue = queued(rng, stratum, None if order is None else people.numbers("order"))
    treated = np.empty(len(p), np.intp)
    treated[queue] = pivotal(p[queue], stratum[queue], cost[queue], toss)
    return treated


def chances(people: Table, name: str) -> Floats:
    """A column of probabilities."""
    p = people.numbers(name)
    if (bad := (p < 0) | (p > 1)).any():
        raise people.fault(name, int(bad.argmax()), "is not a probability from 0 to 1")
    return p


def queued(rng: np.random.Generator, stratum: Ints, order: Floats | None) -> Ints:
    """People by stratum, then by `order`, then at random, so the file's order plays no part."""
    queue = np.argsort(rng.random(len(stratum)))
    if order is not None:
        queue = queue[np.argsort(order[queue], kind="stable")]
    narrow = stratum.astype(np.min_scalar_type(stratum.max(initial=0)))  # sorts by radix
    return queue[np.argsort(narrow[queue], kind="stable")]


def pivotal(p: Floats, stratum: Ints, cost: Floats, toss: Toss, draw: Ints | None = None) -> Flags:
    """Deville and Tillé's pivotal method, played as a knockout so that each round is one array.

    Neighbours duel until each stratum has one undecided person left. Those duel in turn, and a
    coin decides the last. To run several lotteries at once, give each person's `draw`, in order.
    """
    p = p.copy()
    undecided = (p > 0) & (p < 1)
    free = np.flatnonzero(undecided & (cost == 0))
    p[free] = toss(p[free])
    left = _knockout(p, np.flatnonzero(undecided & (cost > 0)), stratum, cost, toss)
    last = _knockout(p, left, np.zeros_like(stratum) if draw is None else draw, cost, toss)
    last = last[(p[last] > ROUNDING) & (p[last] < 1 - ROUNDING)]
    p[last] = toss(p[last])
    return p > 0.5


def _knockout(p: Floats, left: Ints, stratum: Ints, cost: Floats, toss: Toss) -> Ints:
    """Decide all but one person of each stratum, in `p`, and return those who are left."""
    while (together := stratum[left[1:]] == stratum[left[:-1]]).any():
        # Pair each stratum's first person with its second, its third with its fourth, and so on.
        place = np.arange(len(together))
        start = np.maximum.accumulate(np.where(np.r_[False, together[:-1]], 0, place))
        first = np.flatnonzero(together & ((place - start) % 2 == 0))
        left[first] = _duel(p, left[first], left[first + 1], cost, toss)
        left = np.delete(left, first + 1)
    return left


def _duel(p: Floats, one: Ints, other: Ints, cost: Floats, toss: Toss) -> Ints:
    """Shift spending within each pair until one is at 0 or 1, and return the other.

    The odds make the expected shift zero, which is what keeps every marginal.
    """
    a, b, cost_a, cost_b = p[one], p[other], cost[one], cost[other]
    gain = np.minimum((1 - a) * cost_a, b * cost_b)
    loss = np.minimum(a * cost_a, (1 - b) * cost_b)
    odds = np.divide(loss, gain + loss, out=np.zeros(len(a)), where=gain + loss > 0)
    shift = np.where(toss(odds), gain, -loss)
    p[one] = a = np.clip(a + shift / cost_a, 0, 1)
    p[other] = b = np.clip(b - shift / cost_b, 0, 1)
    return np.where(np.abs(a - 0.5) < np.abs(b - 0.5), one, other)
