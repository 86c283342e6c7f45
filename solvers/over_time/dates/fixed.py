"""The best plan on one set of dates, which is a linear program."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ....base.arrays import Flags, Floats
from ....base.errors import Refusal
from ....models.over_time.constraints import MaxRounds, SetupCost
from ....models.over_time.problem import OverTimeAllocation
from ...interface import Answer, Outcome, Settings
from ..columns.generation import ColumnGeneration
from ..order import in_order_at_no_loss
from ..pricing.dp import spend_exactly
from ..pricing.search import Bracket, Cohort, find_price
from .jumps import Dates, Jumps
from .rows import DateRows, Multipliers

_PROHIBITIVE = 1e6  # times the objective's unit, for a row's largest term
OUT_OF_ORDER = (
    "dates cannot honour 'ranked': its optimum treats lower ranks before higher ones."
    " Use milp, or set ranked to false."
)


@dataclass(frozen=True, eq=False)
class Solved:
    """What came of solving on one set of dates.

    Attributes:
        multipliers: Those that bound this set most tightly.
        objective: The best plan's value, in any order of ranks. It is −inf if there is no plan.
        answer: Builds that plan. Raises `Refusal` if it cannot be put in rank order.
        outcome: How the solve ended.
    """

    multipliers: Multipliers
    objective: float = -np.inf
    answer: Callable[[], Answer] = lambda: Answer(None)
    outcome: Outcome = "finished"


class Stop(Exception):
    """The search cannot go on. `outcome` says why."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.outcome = outcome


class FixedDates(Protocol):
    """A way to solve a problem on given dates."""

    def first_multipliers(self) -> Multipliers:
        """Prices from which a search can start."""

    def solve(self, dates: Dates, cutoff: float) -> Solved:
        """Solve on these dates. It may stop once it has shown that no plan beats the `cutoff`."""


def has_only_a_budget(problem: OverTimeAllocation) -> bool:
    """Whether the budget is the only row that is left once the dates are fixed."""
    plain = (
        type(rule) in (MaxRounds, SetupCost) and rule.penalty is None for rule in problem.rules
    )
    return all(plain) and problem.objective == "total" and not problem.scenarios


class ByPriceSearch:
    """Solves a problem that `has_only_a_budget` as `dp` does, on a lattice of the dates alone."""

    def __init__(self, rows: DateRows, jumps: Jumps) -> None:
        self._rows, self._jumps = rows, jumps
        # A set-up cost's row defines its fees, so it takes the budget's price, with its own sign.
        rows_by_name = {row.name: row for row in rows.rows}
        budget = rows_by_name.pop("budget")
        self._signs, self._fees = {"budget": 1.0}, {}
        for name, row in rows_by_name.items():
            (block,) = row.excess.terms.keys() & budget.excess.terms.keys()
            self._signs[name] = -float(row.excess.terms[block][0, 0])
            self._fees[block.name] = row.excess * self._signs[name], block
        self._money = rows.payoffs(replace(self._at_price(1.0), of_infeasibility=True))

    def first_multipliers(self) -> Multipliers:
        """The price on a few dates that are dense at first, as good dates tend to be."""
        steps, count = self._jumps.lattice.open_steps, min(max(self._rows.counts, default=0), 6)
        offsets = np.geomspace(1, max(len(steps) / 2, 1), count).astype(int) - 1
        dates = tuple(steps[offset] for offset in np.unique(offsets)) or (steps[0],)
        lattice = self._jumps.lattice_of(dates)[0]
        return self._at_price(find_price(lattice, max(self._money.constant, 0.0)).price)

    def solve(self, dates: Dates, cutoff: float) -> Solved:
        """Take the fees off the budget, and find its price."""
        whole, money = self._jumps.lattice, self._money
        budget = money.constant + sum(money.opening[date - 1] for date in dates)
        if budget < -1e-12 * self._rows.problem.budget:
            scale = self._rows.problem.program.unit / -budget
            return Solved(replace(self._at_price(scale), of_infeasibility=True))
        budget, policy = max(budget, 0.0), np.zeros(whole.gains.shape)
        if not dates:
            return Solved(self._at_price(0.0), self._past, lambda: self._answer((), policy, 0.0))
        lattice, states = self._jumps.lattice_of(dates)
        bracket = find_price(lattice, budget)

        def answer() -> Answer:
            policy[:, states] = spend_exactly(lattice, bracket, budget)
            return self._answer(dates, policy, bracket.price)

        objective = self._past + _optimum(bracket, Cohort.entering(lattice), budget)
        return Solved(self._at_price(bracket.price), objective, answer)

    @property
    def _past(self) -> float:
        """The utility that earlier steps have gained."""
        objective = self._rows.problem.program.objective
        assert objective is not None
        return float(objective.constant[0])

    def _at_price(self, price: float) -> Multipliers:
        return Multipliers({name: np.array([sign * price]) for name, sign in self._signs.items()})

    def _answer(self, dates: Dates, by_treatment: Floats, price: float) -> Answer:
        problem, lattice = self._rows.problem, self._jumps.lattice
        policy: Floats | None = lattice.as_policy(by_treatment)
        if problem.ranked:
            policy = in_order_at_no_loss(lattice, lattice.as_policy(by_treatment))
        if policy is None:
            raise Refusal(OUT_OF_ORDER)
        rounds = np.isin(np.arange(problem.horizon) + 1, dates).astype(float)
        auxiliaries = {problem.decision.rounds.name: rounds}
        for name, (excess, block) in self._fees.items():
            auxiliaries[name] = excess.value({self._rows.dates: rounds, block: np.zeros(1)})
        return Answer(policy, self._at_price(price).prices, auxiliaries)


class ByColumns:
    """Solves under any affine rows, by column generation."""

    def __init__(self, rows: DateRows, settings: Settings) -> None:
        self._rows, program = rows, rows.problem.program
        priced = tuple(row for row in program.rows if row.name in rows.steps)
        quiet = Settings(deadline=settings.deadline)
        self._relaxed = ColumnGeneration(rows.problem, quiet, replace(program, rows=priced))

    def first_multipliers(self) -> Multipliers:
        """The prices with every step open, and the rounds free to be fractions."""
        every_step = self._rows.problem.lattice.open_steps
        solved = self._solved(self._relaxed, tuple(every_step))
        if solved.outcome == "time_limit":
            raise Stop(solved.outcome)
        return solved.multipliers

    def solve(self, dates: Dates, cutoff: float) -> Solved:
        """Fix the rounds, and mix policies that treat at these dates alone."""
        is_date = np.isin(np.arange(self._rows.problem.horizon) + 1, dates)
        return self._solved(self._relaxed.on_dates(is_date, is_date, cutoff), dates)

    def disproof(self, is_open: Flags, is_closed: Flags) -> Multipliers:
        """Prices that show that no plan has a round at each open step, and none at a closed one."""
        generation = self._relaxed.on_dates(~is_closed, is_open, cutoff=np.inf)
        if (outcome := generation.run()) != "infeasible":
            raise Stop("failed" if outcome == "finished" else outcome)
        return Multipliers(generation.prices, of_infeasibility=True)

    def _solved(self, generation: ColumnGeneration, dates: Dates) -> Solved:
        outcome = generation.run()
        prices = self._at_other_steps_too(generation.prices, dates)
        if generation.mix is None:
            return Solved(Multipliers(prices, of_infeasibility=True), outcome=outcome)
        objective = generation.mix.objective * generation.matrices.unit
        return Solved(Multipliers(prices), objective, lambda: generation.answer(outcome), outcome)

    def _at_other_steps_too(self, prices: Mapping[str, Floats], dates: Dates) -> dict[str, Floats]:
        """Fill in the prices that these dates leave open, so that they bound other sets well."""
        filled, program = dict(prices), self._rows.problem.program
        for row in self._rows.rows if prices else ():
            steps, price = self._rows.steps[row.name], prices[row.name].copy()
            is_free = self._rows.depends_on_opening(row)
            known = is_free & np.isin(steps, dates)
            if all(m.min() >= 0 for m in row.excess.terms.values()) and not row.equality:
                # A blackout's price costs nothing in the bound, so it may as well be prohibitive.
                price[is_free] = _PROHIBITIVE * program.unit / program.magnitude(row)[is_free]
            elif known.any() and (np.diff(steps[is_free]) > 0).all():
                price[is_free] = np.interp(steps[is_free], steps[known], price[known])
            filled[row.name] = price
        return filled


def _optimum(bracket: Bracket, cohort: Cohort, budget: float) -> float:
    best = bracket.best
    return cohort.utility(best) + best.price * (budget - cohort.spend(best))
