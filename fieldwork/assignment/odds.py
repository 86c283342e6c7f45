"""The probabilities that a lottery draws with: a table's or a design's, fitted to the budget."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from ...models.targeting import columns
from ...models.targeting.design import Design
from ...models.targeting.problem import LearningTargeting
from ...solvers import solve
from ...tables.table import Table
from .budget import MOST_WASTE, Allowance, check_affordable, fitted, planned_spend
from .draw import Draw, strata_of
from .entrants import Entrants
from .lottery import chances
from .options import TableBudget


class Unsolved(InputError):
    """A problem that gave no probabilities to draw with.

    Attributes:
        design: The result of solving it, whose `status` and `message` say why.
    """

    def __init__(self, design: Design) -> None:
        super().__init__(f"there is nothing to draw: {design.status}. {design.message}".strip())
        self.design = design


@dataclass(frozen=True, eq=False)
class Odds:
    """What a lottery needs to know of each entrant, and what it may spend.

    Attributes:
        entrants: The people or clusters.
        p: Each entrant's probability.
        costs: What it costs to treat each entrant.
        stratum: Each entrant's stratum.
        budget: This draw's own budget, before rounding and before anything is carried over.
        limit: What no draw exceeds, or None if the last place goes by lot.
        counts_clusters: Whether the number of clusters treated is fixed, whatever they cost.
        reserve: The share of the dearest entrant's cost that is kept back from a hard budget.
    """

    entrants: Entrants
    p: Floats
    costs: Floats
    stratum: Ints
    budget: float
    limit: float | None = None
    counts_clusters: bool = False
    reserve: float = 1.0

    def allows(self, spend: Floats) -> Flags:
        """Whether each amount is within the limit."""
        return spend <= (math.inf if self.limit is None else self.limit * (1 + 1e-12))


def as_given(people: Table, p: Floats, draw: Draw, cost: str | None, reserve: float) -> Odds:
    """The odds with no budget to keep. A cluster's probability is the mean of its members'."""
    entrants = Entrants.of(people, p, draw.cluster)
    for name in draw.strata if draw.cluster else ():
        if (row := entrants.first_split(people.groups(name)[0])) is not None:
            reason = f"differs within one {draw.cluster}. A cluster must lie in one stratum"
            raise people.fault(name, row, reason)
    stratum = entrants.one_member(strata_of(people, draw.strata))
    person_costs = costs_of(people, cost)
    costs, means = entrants.totals(person_costs), entrants.means(p)
    if draw.cluster and cost:  # a mean by cost keeps the planned spend
        shift = entrants.totals(person_costs * (p - means[entrants.of_person]))
        means = means + np.divide(shift, costs, out=np.zeros(len(costs)), where=costs > 0)
    return Odds(entrants, means, costs, stratum, planned_spend(means, costs), reserve=reserve)


def of_table(
    people: Table, draw: Draw, funds: TableBudget, carried: float | None, reserve: float
) -> tuple[Floats, Odds]:
    """A table's probabilities, and the odds that keep its budget."""
    p, budget = chances(people, funds.column), funds.amount(costs_of(people, funds.cost))
    odds = as_given(people, p, draw, funds.cost, reserve)
    if draw.method == "independent":
        return p, odds
    if carried is not None:
        return p, within_series(odds, budget, carried)
    if budget is None and funds.cost is None:
        return p, within_own_total(odds)
    budget = odds.budget if budget is None else budget
    pays_for_everyone = budget >= odds.costs.sum() * (1 - 1e-12)
    return p, within_budget(odds, None if pays_for_everyone else budget)


def within_own_total(odds: Odds) -> Odds:
    """The odds for a table with no budget, no costs and no earlier draws.

    Its total is rounded down if that wastes little. A small table, such as one week's arrivals,
    would lose much of its share that way, so its last place goes by lot.
    """
    ones = np.ones(len(odds.p))
    total = planned_spend(odds.p, ones)
    places = math.floor(total)
    odds = replace(odds, counts_clusters=True)
    if total - places > MOST_WASTE * total:
        return odds
    limit = None if np.ptp(odds.costs) else places * float(odds.costs[0])
    return replace(odds, p=fitted(odds.p, ones, odds.stratum, places), limit=limit)


def within_budget(odds: Odds, budget: float | None) -> Odds:
    """The odds, lowered if need be so that no draw exceeds the budget. None is no budget."""
    planned, limit = odds.budget, None
    if budget is not None:
        check_affordable(odds.p, odds.costs, Allowance.of(budget, odds.costs))
        allowance = Allowance.of(budget, odds.costs, reserve=odds.reserve)
        planned, limit = min(planned, allowance.planned), allowance.limit
        odds = replace(odds, budget=min(odds.budget, budget))
    return replace(odds, p=fitted(odds.p, odds.costs, odds.stratum, planned), limit=limit)


def within_series(odds: Odds, budget: float | None, carried: float) -> Odds:
    """The odds, rounded down or up as the remainder that earlier draws `carried` over allows."""
    if budget is not None and budget < odds.budget:
        check_affordable(odds.p, odds.costs, Allowance(budget, budget))
        odds = replace(odds, budget=budget)
    allowance = Allowance.of(odds.budget, odds.costs, carried, odds.reserve)
    p = fitted(odds.p, odds.costs, odds.stratum, allowance.planned)
    return replace(odds, p=p, limit=allowance.limit)


def of_instance(
    source: LearningTargeting | Design, draw: Draw, carried: float, reserve: float
) -> tuple[Floats, Odds]:
    """Each person's probability in the design, and the odds that keep the instance's budget.

    A problem is solved for as much of its budget as no draw can exceed.
    """
    problem = source.problem if isinstance(source, Design) else source
    if problem.weight is not None:
        raise InputError("a lottery needs one row for each person, but these rows have a weight.")
    people, share = problem.table, problem.budget_share
    if draw.method == "independent" or problem.budget_penalty is not None or share >= 1:
        p = _probabilities(source if isinstance(source, Design) else solve(problem))
        return p, as_given(people, p, draw, problem.cost, reserve)

    everyone = as_given(people, np.full(len(people), 0.5), draw, problem.cost, reserve)
    full_cost = float(everyone.costs.sum())
    allowance = Allowance.of(share * full_cost, everyone.costs, carried, reserve)
    design = source if isinstance(source, Design) else _solved(problem, allowance, full_cost)
    p = _probabilities(design)
    odds = as_given(people, p, draw, problem.cost, reserve)
    if isinstance(source, Design) and carried:
        return p, within_series(odds, share * full_cost, carried)
    odds = within_budget(odds, allowance.limit)
    return p, replace(odds, budget=share * full_cost)


def in_clusters(
    source: LearningTargeting | Design, cluster: str | None
) -> LearningTargeting | Design:
    """The source or, if it does not know of these clusters, its problem with them.

    To average a design's probabilities over each cluster would break its constraints.
    """
    problem = source.problem if isinstance(source, Design) else source
    name_of = problem.table.name_of
    if cluster is None or (problem.cluster and name_of(problem.cluster) == name_of(cluster)):
        return source
    return replace(problem, cluster=cluster, icc=problem.icc or 0.0)


def costs_of(people: Table, name: str | None) -> Floats:
    """What it costs to treat each person: the column `name`, or 1."""
    costs = np.broadcast_to(columns.read(people, name or 1.0, least=0), len(people))
    return costs if costs.any() else np.ones(len(people))


def _solved(problem: LearningTargeting, allowance: Allowance, full_cost: float) -> Design:
    share = min(allowance.planned / full_cost, 1.0)
    design = solve(replace(problem, budget=share, budget_people=None))
    if design.succeeded or math.isclose(share, problem.budget_share):
        return design
    why = f"So that no draw exceeds {allowance.limit:,.7g}, the budget was taken as {share:.4g}."
    return replace(design, message=f"{design.message} {why}".strip())


def _probabilities(design: Design) -> Floats:
    if design.probabilities is None or not design.succeeded:
        raise Unsolved(design)
    return design.probabilities
