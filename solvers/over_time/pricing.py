"""The budget's price, by Lagrangian duality.

At a price λ the problem is optimal stopping for one person, V = max(gain − λ·cost, E[next V]),
which one backward sweep solves. Each policy is a line in λ, utility + λ·(budget − spend), and the
lowest point of their upper envelope is the optimum under the budget alone.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...models.arrays import Flags
from ...models.over_time.lattice import Lattice
from ...models.over_time.passes import Backward

_TIE = 1e-12


@dataclass(frozen=True, eq=False)
class Stopping:
    """A policy that treats all or none of each state, with its totals."""

    treat: Flags
    utility: float
    spend: float


@dataclass(frozen=True, eq=False)
class Bracket:
    """Two policies that are both best at `price`: one within the budget, and one over it if any.

    At that price it is best to treat the `sure` states, and either way for the `tied` ones.
    """

    price: float
    under: Stopping
    over: Stopping | None
    sure: Flags
    tied: Flags


class Sweeper:
    """The best policy at any price.

    A complex number carries each state's value and, negated, its expected cost. NumPy orders
    complex numbers by their real part first, so one sweep yields both, and ties go to the cheaper.
    """

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice
        self._backward = Backward(lattice.grid, lattice.move.astype(complex))
        self._reward = lattice.cost * -1j

    def __call__(self, price: float) -> Stopping:
        lattice = self.lattice
        self._reward.real = lattice.gain - price * lattice.cost
        value = self._backward(self._reward)
        total = lattice.arrivals @ value[lattice.grid.layer(lattice.first_step)]
        return Stopping(value == self._reward, total.real - price * total.imag, -total.imag)

    @property
    def value(self) -> NDArray[np.complex128]:
        """Each state's value and negated cost in the latest sweep."""
        return self._backward.value

    def tied(self, disputed: Flags) -> Flags:
        """The ties of the latest sweep. Rounding in the price aside, a disputed state is one."""
        advantage = np.abs(self._reward.real - self._backward.waiting.real)
        closest = advantage[disputed].min(initial=np.inf)
        tolerance = np.maximum(_TIE * np.abs(self.lattice.gain), closest if closest < 1e-7 else 0)
        return np.asarray(advantage <= tolerance)


def find_price(lattice: Lattice, budget: float) -> Bracket:
    """Intersect the lines of an overspending and an underspending policy until none lies above."""
    sweep = Sweeper(lattice)
    over = sweep(0.0)
    if over.spend <= budget:
        return Bracket(0.0, over, None, over.treat, np.zeros_like(over.treat))
    under = Stopping(np.zeros(lattice.grid.size, dtype=bool), 0.0, 0.0)
    low, high = 0.0, float((lattice.gain / lattice.cost).max())
    while True:
        price = min(max((over.utility - under.utility) / (over.spend - under.spend), low), high)
        best = sweep(price)
        if not (under.spend < best.spend < over.spend and low < price < high):
            tied = sweep.tied(under.treat != over.treat)
            return Bracket(price, under, over, best.treat & ~tied, tied)
        if best.spend > budget:
            over, low = best, price
        else:
            under, high = best, price
