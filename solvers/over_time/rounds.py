"""Bounds that rule out most steps before a MILP with `max-rounds` is built.

At any price λ, a backward sweep that may treat only at a given set of steps bounds every plan that
uses those steps. Sets with the same later steps share that part of the sweep, so one pass bounds
them all. Other constraints only lower the objective, so the bounds hold under them too.
"""

from dataclasses import replace
from math import comb

import numpy as np

from ...models.arrays import Floats, Ints
from ...models.over_time.constraints import MaxRounds
from ...models.over_time.lattice import Lattice
from ...models.over_time.problem import OverTimeAllocation
from .pricing import find_price

_MOST_WORK = 1e8  # partial sets times states; beyond it, branching is quicker
_MOST_PRICES = 12


def step_ceilings(problem: OverTimeAllocation) -> Floats | None:
    """For each step, a bound on every plan that treats anyone then. None if out of reach."""
    limits = [r.count for r in problem.rules if type(r) is MaxRounds and r.penalty is None]
    if not limits or problem.progress or problem.objective != "total":
        return None
    lattice, grid, rounds = problem.lattice, problem.grid, min(limits)
    work = max(comb(grid.horizon, min(rounds - 1, grid.horizon // 2)), 1) if rounds else np.inf
    if rounds >= grid.horizon or work > _MOST_WORK / grid.size:
        return None

    # Each pass tightens every set's bound, at the price that is right for the leading set.
    budget = min(problem.budget, float(problem.sizes @ problem.costs.max(axis=0)))
    price = find_price(lattice, budget).price
    ceiling: Floats = np.array(np.inf)
    tried: set[float] = set()
    while price not in tried and len(tried) < _MOST_PRICES:
        tried.add(price)
        sets, totals = _every_set(lattice, rounds, lattice.gain - price * lattice.cost)
        ceiling = np.minimum(ceiling, totals + price * budget)
        gain = np.where(np.isin(grid.step, sets[:, ceiling.argmax()]), lattice.gain, -1.0)
        price = find_price(replace(lattice, gain=gain), budget).price
    by_step = np.full(grid.horizon, -np.inf)
    for steps in sets:
        np.maximum.at(by_step, steps - 1, ceiling)
    return by_step


def _every_set(lattice: Lattice, rounds: int, reward: Floats) -> tuple[Ints, Floats]:
    """Each set of that many steps, as a column, and the best total reward on those steps alone."""
    grid = lattice.grid
    layers, successors = grid.slices
    width = grid.starts[-1] - grid.starts[-2]
    # values[r] holds a column for each set of r later steps, and chosen[r] lists those steps.
    values = [np.zeros((width, int(r == 0))) for r in range(rounds)]
    chosen = [np.zeros((r, int(r == 0)), dtype=np.intp) for r in range(rounds)]
    sets, totals = [], []
    for step in range(grid.horizon, 0, -1):
        layer = layers[step - 1]
        shifts = [
            slice(s[step - 1].start - layer.stop, s[step - 1].stop - layer.stop) for s in successors
        ]
        for r in reversed(range(rounds)):
            moves = zip(lattice.move[:, layer, None], shifts, strict=True)
            values[r] = np.add.reduce([chance * values[r][shift] for chance, shift in moves])
            treating = np.maximum(values[r], reward[layer, None])
            steps = np.vstack([np.full(chosen[r].shape[1], step), chosen[r]])
            if r + 1 < rounds:
                values[r + 1] = np.hstack([values[r + 1], treating])
                chosen[r + 1] = np.hstack([chosen[r + 1], steps])
            else:
                sets.append(steps)
                totals.append(lattice.mass[layer] @ treating)
    return np.hstack(sets), np.concatenate(totals)
