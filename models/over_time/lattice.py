"""The layered graph that solvers read. It knows nothing of priors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats, frozen
from .grid import Grid
from .passes import Backward, forward

ORDER_TOLERANCE = 1e-9  # the share of those treated who may be out of order, through rounding


@dataclass(frozen=True, eq=False)
class Lattice:
    """Each state's gain, cost and moves, and who is there at the first step to be decided.

    `gain` is the posterior mean utility of treating one person, and `risk` the posterior mean of p.
    `move[branch]` is the chance of surviving and going up that many positions.
    """

    grid: Grid
    move: Floats
    risk: Floats
    gain: Floats
    cost: Floats
    arrivals: Floats
    first_step: int = 1
    error: float = 0.0  # of the integrals behind it, estimated by refinement

    def __post_init__(self) -> None:
        for array in (self.move, self.risk, self.gain, self.cost, self.arrivals):
            frozen(array)

    @cached_property
    def mass(self) -> Floats:
        """Who would be in each state if nobody were treated."""
        return frozen(forward(self.grid, self.move, self.first_step, self.arrivals))

    def present(self, policy: Floats) -> Floats:
        """Who is in each state if `policy` is the fraction treated of those who reach it."""
        return forward(self.grid, self.move * (1 - policy), self.first_step, self.arrivals)

    def by_rank(self, people: Floats) -> Floats:
        """The policy that treats up to `people[step − 1, group]`, highest counts first."""
        policy = np.zeros(self.grid.size)

        def left(step: int, here: Floats) -> Floats:
            states, layer = self.grid.by_rank(step), self.grid.layer(step)
            policy[states] = fill(here[states - layer.start], people[step - 1])
            return here * (1 - policy[layer])

        forward(self.grid, self.move, self.first_step, self.arrivals, left)
        return policy

    def out_of_order(self, treated: Floats, left: Floats) -> Floats:
        """In each state, how many are treated while as many of a higher rank are left."""
        grid, passed = self.grid, np.zeros(self.grid.size)
        chosen = np.flatnonzero(treated)
        if not grid.memory:  # only a cell with someone left beyond a treated state needs a look
            waiting = np.flatnonzero(left)
            last = np.full(grid.horizon * grid.groups, -1)
            np.maximum.at(last, grid.cell[waiting], waiting)
            chosen = chosen[chosen < last[grid.cell[chosen]]]
        for step in np.unique(grid.step[chosen]).tolist():
            states = grid.by_rank(step)
            passed[states[1:]] = left[states[:-1]].cumsum(axis=0)
        return np.minimum(passed, treated)

    def disorder(self, policy: Floats, present: Floats) -> float:
        """The share of those treated who go ahead of someone of higher rank."""
        treated = present * policy
        passing = self.out_of_order(treated, present - treated).sum()
        return float(passing / treated.sum()) if passing else 0.0

    def by_cell(self, amounts: Floats) -> Floats:
        """Amounts by state, totalled into a table of steps by groups."""
        grid = self.grid
        firsts = np.array(grid.starts[: grid.horizon]) // grid.groups
        return np.add.reduceat(amounts.reshape(-1, grid.groups, *amounts.shape[1:]), firsts)

    def best_total(self, reward: Floats) -> float:
        """The most that any policy collects if treating one person in each state pays `reward`."""
        value = Backward(self.grid, self.move)(reward)
        return float(self.arrivals @ value[self.grid.layer(self.first_step)])


def fill(queue: Floats, places: Floats) -> Floats:
    """The fraction of each row of the queue that the places cover, from the top, column by column.

    Slivers are rounded away, so that a solver's last digits do not split a state.
    """
    room = places - (queue.cumsum(axis=0) - queue)
    sliver = 1e-10 * places
    taken = np.where(room <= sliver, 0.0, np.where(room >= queue - sliver, queue, room))
    return np.divide(taken, queue, out=np.zeros_like(taken), where=queue > 0)
