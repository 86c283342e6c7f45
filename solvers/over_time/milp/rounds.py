"""Bounds that rule out most steps before a MILP with `max-rounds` is built.

At any price λ, a backward sweep that may treat only at a given set of steps bounds every plan that
uses those steps. Sets with the same later steps share that part of the sweep, so one pass bounds
them all. Other constraints only lower the objective, so the bounds hold under them too.
"""

from dataclasses import replace
from math import comb

import numpy as np

from ....base.arrays import Floats, Ints
from ....base.deadline import check_time
from ....models.over_time.constraints import MaxRounds
from ....models.over_time.lattice import Lattice
from ....models.over_time.problem import OverTimeAllocation
from ..pricing.search import find_price

_MOST_WORK = 1e8  # partial sets times states; beyond it, branching is quicker
_MOST_PRICES = 12


def step_ceilings(problem: OverTimeAllocation) -> Floats | None:
    """For each step, a bound on every plan that treats anyone then. None if out of reach."""
    limits = [r.count for r in problem.rules if type(r) is MaxRounds and r.penalty is None]
    if not limits or problem.progress or problem.scenarios or problem.objective != "total":
        return None
    lattice, horizon, rounds = problem.lattice, problem.horizon, min(limits)
    work = max(comb(horizon, min(rounds - 1, horizon // 2)), 1) if rounds else np.inf
    if rounds >= horizon or work > _MOST_WORK / lattice.size:
        return None

    # Each pass tightens every set's bound, at the price that is right for the leading set.
    budget = min(problem.budget, float(problem.sizes @ problem.treatment_costs.max(axis=(0, 2))))
    price = find_price(lattice, budget).price
    ceiling: Floats = np.array(np.inf)
    tried: set[float] = set()
    while price not in tried and len(tried) < _MOST_PRICES:
        tried.add(price)
        reward = (lattice.gains - price * lattice.costs).max(axis=0)
        sets, totals = _every_set(lattice, rounds, reward)
        ceiling = np.minimum(ceiling, totals + price * budget)
        gains = np.where(np.isin(lattice.step, sets[:, ceiling.argmax()]), lattice.gains, -1.0)
        price = find_price(replace(lattice, gains=gains), budget).price
    by_step = np.full(horizon, -np.inf)
    for steps in sets:
        np.maximum.at(by_step, steps - 1, ceiling)
    return by_step


def _every_set(lattice: Lattice, rounds: int, reward: Floats) -> tuple[Ints, Floats]:
    """Each set of that many steps, as a column, and the best total reward on those steps alone."""
    # For each set of r later steps, values[r] holds a column of the states' values, entrants[r]
    # the total value of those who enter later, and chosen[r] the steps.
    last = lattice.layer(lattice.horizon)
    values = [np.zeros((last.stop - last.start, int(r == 0))) for r in range(rounds)]
    entrants = [np.zeros(int(r == 0)) for r in range(rounds)]
    chosen = [np.zeros((r, int(r == 0)), dtype=np.intp) for r in range(rounds)]
    sets, totals = [], []
    for step in range(lattice.horizon, 0, -1):
        check_time()
        layer = lattice.layer(step)
        if step < lattice.horizon:
            moves, arrivals = lattice.moves(step), lattice.arrivals[lattice.layer(step + 1)]
            entrants = [later + arrivals @ own for later, own in zip(entrants, values, strict=True)]
            values = [moves @ own for own in values]
        for r in reversed(range(rounds)):
            treating = np.maximum(values[r], reward[layer, None])
            steps = np.vstack([np.full(chosen[r].shape[1], step), chosen[r]])
            if r + 1 < rounds:
                values[r + 1] = np.hstack([values[r + 1], treating])
                entrants[r + 1] = np.r_[entrants[r + 1], entrants[r]]
                chosen[r + 1] = np.hstack([chosen[r + 1], steps])
            else:
                sets.append(steps)
                totals.append(lattice.mass[layer] @ treating + entrants[r])
    return np.hstack(sets), np.concatenate(totals)
