"""Re-planning: solve the steps that remain from the counts observed, and act on the first.

Amounts here are in people. The problem keeps its own units, in which one is `scale` people, so that
a budget and constraints written as shares apply to a cohort of any size.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...base import fields
from ...base.arrays import Flags, Floats, Ints
from ...base.errors import Refusal
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.progress import Progress
from ...models.over_time.theorem import beyond_the_budget, outside_theorem
from ...solvers import Settings
from ...solvers.parts import solve_dp
from .adapting import for_records, shared_schedule, weightiest_scenario
from .checks import check_single_steps
from .constrained import best_plan
from .prices import PriceSearch
from .snapshot import Snapshot, cost_of
from .waiting_list import SLIVER, WaitingList

# Rates are estimated state by state, so the later states that look best are partly the lucky ones.
# With rates, waiting must therefore promise this much more than acting now.
CAUTION = 0.05


@dataclass(frozen=True, eq=False)
class Planner:
    """A problem, applied to real or simulated cohorts one step at a time.

    The problem's `timing` says how. "replan" acts on the first step of the best plan for what
    remains. "at-once" counts later benefit as nothing, and "evenly" also holds each step to an
    equal part of the money left. With scenarios, each step spends its part of their schedule.

    Args:
        problem: The problem. One with scenarios is replaced by its weightiest scenario, whose
            states then describe the people.
        scale: The people in one unit of the problem's size. By default 1.
        whole: Whether people are whole, as by default. If not, ties are shared out in fractions of
            people. Under constraints they are always whole.
        caution: The share by which "replan" marks down the benefit of every later step. By default
            0.05 with `rates`, and otherwise 0. It applies only to total utility.
        schedule: The money for each step, in the problem's units, to follow in place of `timing`.

    Raises:
        Refusal: Re-planning cannot honour part of the problem, which the message names.
    """

    problem: OverTimeAllocation
    scale: float = 1.0
    whole: bool = True
    caution: float | None = None
    schedule: Floats | None = None
    _lists: dict[int, WaitingList] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.problem.scenarios:
            weightiest = weightiest_scenario(self.problem)
            schedule = shared_schedule(self.problem) if self.schedule is None else self.schedule
            fields.store(self, problem=weightiest, schedule=schedule)
        problem = self.problem
        usual = CAUTION if any(group.rates for group in problem.all_groups) else 0.0
        given = usual if self.caution is None else self.caution
        fields.store(self, caution=fields.share("caution", given))
        if problem.repeatable_treatments:  # these follow an index, and are never re-planned
            return
        if problem.objective != "total" and not self.looks_ahead:
            what = f"the timing {problem.timing!r}" if self.schedule is None else "a schedule"
            raise Refusal(f"re-planning can follow {what} only with the objective 'total'.")
        if beyond_the_budget(problem):
            check_single_steps(problem)

    @classmethod
    def of(
        cls, problem: OverTimeAllocation, entered: Ints, scale: float, caution: float | None = None
    ) -> Planner:
        """The planner for a cohort of which `entered[step − 1, group]` people are on record.

        Arrivals after the last step of `entered` stay as the problem expects them if its amounts
        are in people, and are dropped if they are shares. The states depend on who enters when, so
        read them from the planner's own `problem`. Floors and ramps end at the cohort's last step.
        """
        return cls(for_records(problem, np.atleast_2d(entered), scale), scale, caution=caution)

    def replan(self, snapshot: Snapshot) -> Floats:
        """How many to treat now, by cohort, treatment and state. Nobody, if there is no plan."""
        if not snapshot.waiting.any() or not self.money_left(snapshot).any():
            return self.waiting_list(snapshot.step).nobody(len(snapshot.waiting))
        return self._by_price(snapshot) if self.budget_only else self._under_constraints(snapshot)

    @cached_property
    def budget_only(self) -> bool:
        """Whether the budget's price decides everything."""
        return not beyond_the_budget(self.problem) and self._order_is_free

    @cached_property
    def rounds_a_linear_program(self) -> bool:
        """Whether the constraints have no integers, and read only totals, so that it is quick."""
        program = self.problem.program
        totals = {*self.problem.decision.tallies, *program.variables}
        return program.is_linear and totals.issuperset(program.blocks) and self._order_is_free

    @property
    def looks_ahead(self) -> bool:
        """Whether the benefit of later steps counts in today's choice."""
        return self.schedule is None and self.problem.timing == "replan"

    @property
    def markdown(self) -> float:
        """The share of later benefit that does not count."""
        return (self.caution or 0.0) if self.looks_ahead else 1.0

    def waiting_list(self, step: int) -> WaitingList:
        """A step's states in the order in which they are served."""
        if step not in self._lists:
            self._lists[step] = WaitingList(self.problem.lattice, step, self._ranked, self.whole)
        return self._lists[step]

    def money_left(self, snapshot: Snapshot) -> Floats:
        """What each cohort can still spend. At a single cost, that is a whole number of people."""
        left = np.maximum(self.problem.budget * self.scale - snapshot.spent, 0)
        costs = self.problem.treatment_costs[snapshot.step - 1 :]
        if self.whole and costs.min() == costs.max():
            return np.asarray(np.floor(left / costs.min() + SLIVER) * costs.min())
        return left

    def allowance(self, snapshot: Snapshot) -> Floats | None:
        """The most that each cohort should spend at this step in all, if the timing limits it."""
        step, spent_before = snapshot.step, snapshot.spent - snapshot.spent_today
        if self.schedule is not None:
            # Whole people leave change, which later steps may use for one more person.
            planned = self.schedule[:step] * self.scale
            dearest = self.problem.treatment_costs[step - 1].max()
            change = np.clip(planned[:-1].sum() - spent_before, 0, dearest * (1 - 1e-6))
            return np.asarray(planned[-1] + change * (self.whole and planned[-1] > 0))
        if self.problem.timing == "evenly":
            left = np.maximum(self.problem.budget * self.scale - spent_before, 0)
            return np.asarray(left / max(self.problem.horizon - step, 1))
        return None

    def remaining(self, step: int, waiting: Floats, treated: Floats) -> OverTimeAllocation:
        """The problem that one cohort has left, with its earlier treatments as constants."""
        progress = Progress(step, waiting / self.scale, treated / self.scale)
        return self.problem.with_changes(progress=progress)

    @cached_property
    def _ranked(self) -> Flags:
        """By group, whether places go to the highest ranks."""
        populations = (group.population for group in self.problem.all_groups)
        own = [getattr(population, "treats_in_rank_order", False) for population in populations]
        by_choice = not beyond_the_budget(self.problem) and self.problem.lattice.treatments == 1
        return np.asarray(bool(self.problem.ranked) | (np.array(own) & by_choice))

    @cached_property
    def _order_is_free(self) -> bool:
        """Whether the best plan under the budget alone treats in rank order of its own accord."""
        if not self.problem.ranked or outside_theorem(self.problem) is None:
            return True
        try:
            solve_dp(self.problem.with_changes(constraints=(), objective="total"), Settings())
        except Refusal:
            return False
        return True

    @cached_property
    def _prices(self) -> PriceSearch:
        return PriceSearch(self.problem, self.scale, self.markdown)

    def _by_price(self, snapshot: Snapshot) -> Floats:
        line, money = self.waiting_list(snapshot.step), self.money_left(snapshot)
        if (allowance := self.allowance(snapshot)) is not None:
            money = np.clip(allowance - snapshot.spent_today, 0, money)
        wanted = self._prices.treated(snapshot, money)
        if not self.whole:
            return line.in_rank_order(snapshot.waiting, wanted)
        treated = line.within(money, line.rounded(wanted))
        treated += self._with_the_change(snapshot, wanted, treated, money)
        return line.in_rank_order(snapshot.waiting, treated)

    def _with_the_change(
        self, snapshot: Snapshot, wanted: Floats, treated: Floats, money: Floats
    ) -> Floats:
        """Money too little for the next in line may pay for another group, or another treatment."""
        line = self.waiting_list(snapshot.step)
        extra = line.nobody(len(treated))
        if np.ptp(line.costs) == 0:
            return extra
        change = money - cost_of(treated, line.costs)
        too_dear = line.costs > change[:, None, None] + SLIVER * line.costs
        turned_away = (too_dear & (wanted > treated + SLIVER)).any(axis=(1, 2))
        cohorts = np.flatnonzero(turned_away & ~too_dear.all(axis=(1, 2)))
        if not len(cohorts):
            return extra
        others = (snapshot.waiting - treated.sum(axis=1)) * ~too_dear.all(axis=1)
        rest = replace(snapshot, waiting=others[cohorts])
        again = self._prices.treated(rest, change[cohorts])
        # Whoever is still wanted gets the best treatment that the change pays for.
        people = np.minimum(np.ceil(again.sum(axis=1) - SLIVER), rest.waiting)
        best = np.where(too_dear[cohorts], -np.inf, line.gains).argmax(axis=1)
        is_best = np.arange(len(line.gains))[:, None] == best[:, None]
        extra[cohorts] = line.within(change[cohorts], people[:, None] * is_best)
        return extra

    def _under_constraints(self, snapshot: Snapshot) -> Floats:
        from .rounding import whole_treatments  # these import HiGHS
        from .step_program import StepProgram

        step, line = snapshot.step, self.waiting_list(snapshot.step)
        allowance, treated = self.allowance(snapshot), line.nobody(len(snapshot.waiting))
        can_pay = self.money_left(snapshot) >= line.costs.min() * (1 - SLIVER)
        undecided = np.flatnonzero(can_pay & snapshot.waiting.any(axis=1)).tolist()
        if not undecided:
            return treated
        history, program = snapshot.history(len(line.costs)), None
        if self.rounds_a_linear_program:
            program = StepProgram(self.problem, self.scale, self.markdown, snapshot, allowance)
        for cohort in undecided:
            if program is not None:
                program.select(cohort)
                if (
                    counts := whole_treatments(program, line, snapshot.waiting[cohort])
                ) is not None:
                    treated[cohort] = counts
                    continue
            rest = self.remaining(step, snapshot.waiting[cohort], history[cohort])
            limit = None if allowance is None else allowance[cohort] / self.scale
            if plan := best_plan(rest, self.scale, self.markdown, limit):
                today = np.atleast_2d(plan.treated)[:, rest.lattice.layer(step)]
                treated[cohort] = np.round(today * self.scale)
        return treated
