"""Re-planning: solve the steps that remain from the counts observed, and act on the first.

Amounts here are in people. The problem keeps its own units, in which one is `scale` people, so that
a budget and constraints written as shares apply to a cohort of any size.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ...models import fields
from ...models.arrays import Floats, Ints
from ...models.errors import InputError
from ...models.over_time.constraints import WholeTreatments
from ...models.over_time.problem import OverTimeAllocation, Progress
from ...models.over_time.utilities import Utility
from .checks import check_rules
from .prices import PricePolicies
from .rules import next_plan

SLIVER = 1e-9  # of a person: 0.29 of 100 people is 29, though the product falls just short

# Rates are estimated state by state, so the later states that look best are partly the lucky ones.
# With rates, waiting must therefore promise this much more than acting now.
CAUTION = 0.05


@dataclass(frozen=True, eq=False)
class Standing:
    """Where some cohorts stand at one step: a row for each cohort, and a column for each state."""

    step: int
    waiting: Floats  # active and untreated
    spent: Floats  # on treatments, by each cohort
    earlier: tuple[csr_array, ...] = ()  # those treated at each earlier step

    @classmethod
    def at_start(cls, waiting: Floats) -> Standing:
        """Step 1, with nothing spent."""
        return cls(1, waiting, np.zeros(len(waiting)))

    def after(self, treated: Floats, cost: Floats, waiting: Floats) -> Standing:
        """The next step, once these were treated at this cost."""
        earlier = (*self.earlier, csr_array(treated))
        return Standing(self.step + 1, waiting, self.spent + treated @ cost, earlier)

    def history(self, cohort: int) -> Floats:
        """One cohort's treatments in every state of the earlier steps."""
        return np.concatenate([[], *(step[[cohort]].toarray()[0] for step in self.earlier)])


Policy = Callable[[Standing], Floats]  # how many to treat now, in the shape of `waiting`


@dataclass(frozen=True, eq=False)
class Planner:
    """A problem, applied to cohorts of known size.

    Without `whole`, which is for the budget alone, ties are shared out in fractions of people.
    `caution` is the share by which re-planning marks down the benefit of every later step.
    """

    problem: OverTimeAllocation
    scale: float = 1.0
    whole: bool = True
    caution: float | None = None  # by default, `CAUTION` with rates and 0 with a prior

    def __post_init__(self) -> None:
        usual = CAUTION if "latest" in self.problem.lattice.labels else 0.0
        given = usual if self.caution is None else self.caution
        fields.settle(self, caution=fields.share("caution", given))

    @classmethod
    def of(
        cls, problem: OverTimeAllocation, sizes: Ints, scale: float, caution: float | None
    ) -> Planner:
        """The planner for cohorts that begin with `sizes` people in the problem's groups."""
        check_rules(problem, sizes)
        # People are whole here anyway, and the problem's own units may not be people.
        rules = [rule for rule in problem.rules if not isinstance(rule, WholeTreatments)]
        problem = replace(problem, constraints=rules)
        if not problem.groups:
            return cls(replace(problem, size=sizes[0] / scale), scale, caution=caution)
        groups = []
        for group, size in zip(problem.groups, sizes.tolist(), strict=True):
            if not size and (problem.rules or problem.objective != "total"):
                raise InputError(
                    f"the cohort has nobody in group {group.name!r}, so rules that compare groups"
                    " have no meaning. Take the group out of the instance."
                )
            groups.append(replace(group, size=size / scale) if size else group)
        return cls(replace(problem, groups=groups), scale, caution=caution)

    @cached_property
    def budget_only(self) -> bool:
        """Whether one price decides everything, with no need of the MILP."""
        problem = self.problem
        assert isinstance(problem.utility, Utility)
        if problem.rules or problem.objective != "total":
            return False
        return not problem.ranked or (  # Theorem 5.1: the order then costs nothing
            "latest" not in problem.lattice.labels and problem.utility.is_monotone(problem.horizon)
        )

    def replan(self, standing: Standing) -> Floats:
        """The first step of the best plan for what remains. Nobody, if there is no such plan."""
        if not self.budget_only:
            return np.array([self._by_rules(standing, c) for c in range(len(standing.waiting))])
        wanted = self.in_order(standing, self._by_price(standing))  # changes only how ties fall
        if not self.whole:
            return wanted
        treated = self.within_budget(standing, self._rounded(standing.step, wanted))
        # Change that is too small for the next in line may still pay for someone in another group.
        cost = self.cost(standing.step)
        rest = replace(standing, spent=standing.spent + treated @ cost)
        too_dear = cost > self.left(rest)[:, None] + SLIVER * cost
        cut = np.asarray((too_dear & (wanted > treated + SLIVER)).any(axis=1))
        stuck = cut & ~too_dear.all(axis=1)
        if stuck.any():
            others = np.where(too_dear | ~stuck[:, None], 0, standing.waiting - treated)
            treated += self.replan(replace(rest, waiting=others))
        return treated

    def remaining(self, standing: Standing, cohort: int = 0) -> OverTimeAllocation:
        """The problem that one cohort has left, with its past treatments as constants."""
        counts = standing.waiting[cohort] / self.scale, standing.history(cohort) / self.scale
        return replace(self.problem, progress=Progress(standing.step, *counts))

    def cost(self, step: int) -> Floats:
        """What a treatment costs in each state of a step."""
        return self.problem.lattice.cost[self.problem.grid.layer(step)]

    def left(self, standing: Standing) -> Floats:
        """What each cohort can still spend. At a single cost, that is a whole number of people."""
        left = np.maximum(self.problem.budget * self.scale - standing.spent, 0)
        costs = self.problem.costs[standing.step - 1 :]
        if self.whole and costs.min() == costs.max():
            return np.asarray(np.floor(left / costs.min() + SLIVER) * costs.min())
        return left

    def queue(self, step: int) -> Ints:
        """A step's states in order of benefit for the money, never against a required ranking."""
        lattice, states = self.problem.lattice, np.r_[self.problem.lattice.layer(step)]
        states = states[np.argsort(-lattice.rank[states], kind="stable")].reshape(
            -1, lattice.groups
        )
        worth = lattice.gain[states] / lattice.cost[states]
        if self.problem.ranked:
            worth = np.minimum.accumulate(worth)
        return np.asarray(states.ravel()[np.argsort(-worth.ravel(), kind="stable")] - states.min())

    def within_budget(self, standing: Standing, wanted: Floats) -> Floats:
        """As many of those wanted as the budget pays for, from the head of the queue."""
        left, cost, treated = self.left(standing), self.cost(standing.step), np.zeros_like(wanted)
        queue = self.queue(standing.step)
        for state in queue[wanted[:, queue].any(axis=0)]:
            places = np.maximum(left, 0) / cost[state]
            places = np.floor(places + SLIVER) if self.whole else places
            treated[:, state] = np.minimum(wanted[:, state], places)
            left = left - treated[:, state] * cost[state]
        return treated

    def from_the_top(self, standing: Standing, places: Floats) -> Floats:
        """Fill `places[cohort, group]`, each group's from the head of its own queue."""
        queue, groups = self.queue(standing.step), self.problem.grid.groups
        states = queue[np.argsort(queue % groups, kind="stable")].reshape(groups, -1).T
        lined_up = standing.waiting.T[states]
        treated = np.zeros_like(standing.waiting)
        treated.T[states] = np.clip(places.T - (lined_up.cumsum(axis=0) - lined_up), 0, lined_up)
        return treated

    def in_order(self, standing: Standing, counts: Floats) -> Floats:
        """As many in each group, but highest counts first if the problem is ranked."""
        if not self.problem.ranked:
            return counts
        by_group = counts.reshape(len(counts), -1, self.problem.grid.groups).sum(axis=1)
        return self.from_the_top(standing, by_group)

    @cached_property
    def _prices(self) -> PricePolicies:
        return PricePolicies(self.problem.lattice)

    def _by_price(self, standing: Standing) -> Floats:
        lattice, prices = self.problem.lattice, self._prices
        if self.caution:
            later = lattice.step > standing.step
            prices = PricePolicies(
                replace(lattice, gains=lattice.gains * (1 - self.caution * later))
            )
        return prices.treated(standing.step, standing.waiting, self.left(standing))

    def _by_rules(self, standing: Standing, cohort: int) -> Floats:
        rest = self.remaining(standing, cohort)
        able = self.left(standing)[cohort] > 0 and standing.waiting[cohort].any()
        plan = next_plan(rest, self.scale, self.caution or 0) if able else None
        if plan is None:
            return np.zeros(standing.waiting.shape[1])
        return np.round(plan.treated[self.problem.grid.layer(standing.step)] * self.scale)

    def _rounded(self, step: int, wanted: Floats) -> Floats:
        """The nearest whole total, shared along the queue."""
        queue, rounded = self.queue(step), np.floor(wanted + SLIVER)
        parts = np.maximum(wanted - rounded, 0)[:, queue]
        rounded[:, queue] += np.diff(np.floor(parts.cumsum(axis=1) + 0.5), axis=1, prepend=0)
        return np.asarray(rounded)
