"""Re-planning under the budget alone: the budget's price, for many cohorts at once.

A state's value at a given price does not depend on who is in it. So one sweep serves every cohort,
and sorts them into those that would overspend at that price and those that would not. The search
ends for a set of cohorts once the prices on either side agree about today.
"""

from dataclasses import replace

import numpy as np

from ...models.arrays import Floats
from ...models.over_time.lattice import Lattice
from ...models.over_time.problem import OverTimeAllocation
from ...solvers.over_time.pricing import Cohort, PricedPolicy, best_at, narrow, treating_nobody
from .snapshot import Snapshot


def treated_at_own_price(
    problem: OverTimeAllocation, scale: float, caution: float, snapshot: Snapshot, money: Floats
) -> Floats:
    """The first step of each cohort's best plan, by cohort, treatment and state.

    Args:
        problem: The problem, with no constraints.
        scale: The people in one unit of its size.
        caution: The share by which the benefit of later steps is marked down.
        snapshot: The cohorts. Each also expects the problem's later arrivals.
        money: What each cohort has left.
    """
    lattice = _from_step(problem.lattice, snapshot.step, caution)
    today, waiting = lattice.layer(snapshot.step), snapshot.waiting
    entering = today.stop + np.flatnonzero(lattice.arrivals[today.stop :])
    entrants = Cohort(entering, lattice.arrivals[entering] * scale)
    # Unless waiting can cost more, a state that waits at two prices waits at all between them.
    costs = problem.treatment_costs[snapshot.step - 1 :]
    costs_never_rise = (costs[1:].max(axis=2) <= costs[:-1].min(axis=2) * (1 + 1e-12)).all()

    def spend(people: Floats, policy: PricedPolicy) -> Floats:
        return np.asarray(people @ policy.spend[today] + entrants.spend(policy))

    def between(people: Floats, under: PricedPolicy, over: PricedPolicy) -> PricedPolicy | None:
        """A third policy between these two, if there is one and it could matter today."""
        mean = people.mean(axis=0)
        differ = (under.treat[:, today] != over.treat[:, today]).any(axis=0)
        if costs_never_rise and not mean @ differ:
            return None
        cohort = Cohort(np.r_[today, entering], np.r_[mean, entrants.people])
        best, is_between = narrow(lattice, cohort, under, over)
        return best if is_between else None

    free = best_at(lattice, 0.0)
    treated = waiting[:, None] * free.treat[:, today] * (money > 0)[:, None, None]
    short_of_money = np.flatnonzero((spend(waiting, free) > money) & (money > 0))
    brackets = [(short_of_money, treating_nobody(lattice), free)]
    while brackets:
        cohorts, under, over = brackets.pop()
        if not len(cohorts):
            continue
        people = waiting[cohorts]
        if middle := between(people, under, over):
            overspent = spend(people, middle) > money[cohorts]
            brackets.append((cohorts[overspent], under, middle))
            brackets.append((cohorts[~overspent], middle, over))
        else:  # follow each of the two policies in the proportion that spends the money
            least, most = spend(people, under), spend(people, over)
            share = np.clip((money[cohorts] - least) / np.maximum(most - least, 1e-300), 0, 1)
            change = np.subtract(over.treat[:, today], under.treat[:, today], dtype=float)
            fractions = under.treat[:, today] + share[:, None, None] * change
            treated[cohorts] = people[:, None] * fractions
    return np.asarray(treated)


def _from_step(lattice: Lattice, step: int, caution: float) -> Lattice:
    """The lattice with earlier steps closed, and the benefit of later ones marked down."""
    gains = lattice.gains * (1 - caution * (lattice.step > step)) if caution else lattice.gains
    return replace(lattice, gains=gains, first_step=step)
