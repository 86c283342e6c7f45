"""The solver: which problems it takes, and its search as an `Answer`."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ....base.deadline import GRACE
from ....base.errors import Refusal
from ....models.over_time.problem import OverTimeAllocation
from ...features import Feature
from ...interface import Answer, Outcome, Settings
from ...method import Method
from ..pricing.scope import budget_left
from ..pricing.search import find_price
from ..rare_states import COARSE, NEGLIGIBLE
from .batches import BatchSearch, has_only_batches, least_batches
from .bounds import NodeBounds
from .fixed import OUT_OF_ORDER, ByColumns, ByPriceSearch, has_only_a_budget
from .jumps import Jumps
from .next_date import NextDateSearch
from .proof import bound_of_tree
from .rows import DateRows
from .search import Search

MOST_STATES_TIMES_STEPS = 100_000_000  # one table of bounds then takes seconds

_FEW_STEPS = 20  # up to here, no least batch makes the search long
_FEW_DATES, _FEW_LIMITS = 4, 6  # under running totals; they make few patterns to find prices for
_MANY_STATES = 3_000  # past this, `milp` is slow too, and its early plans are far worse
_MANY_ROWS = 400  # for each group; column generation is slow with more
_CLOSE = 5e-7  # the gap that is not worth a second search


def solve_dates(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Limits on rounds, set-up costs and least batches, beside any affine rows.

    Args:
        problem: A problem whose only integers are `view.rounds`.
        settings: The deadline, and where to report progress. It takes no backend.

    Returns:
        The best plan, its prices with the dates fixed, and the tree that bounds all other dates.

    Raises:
        Refusal: The problem is too large, or has an optimum that breaks `ranked`.
    """
    if (size := _size(problem)) > MOST_STATES_TIMES_STEPS:
        raise Refusal(
            f"dates takes up to {MOST_STATES_TIMES_STEPS:,} states times steps and this has"
            f" {size:,}. Use longer steps or fewer groups."
        )
    search, outcome = _search(DateRows(problem), settings)
    answer = replace(
        _best_plan(search, must_be_best=outcome == "finished"),
        outcome=outcome,
        integers_fixed=True,
        nodes=search.nodes,
    )
    if settings.any_feasible and search.plans:
        return answer
    # After Ctrl-C there is no time to recheck a large tree, so it is cut down.
    allowed, needed = settings.seconds_left + 2 * GRACE, search.seconds_to_recheck
    return replace(answer, tree=search.tree(1.0 if needed <= allowed else allowed / needed))


def is_worth_branching(problem: OverTimeAllocation) -> bool:
    """A guess at whether this solver is faster than `branch` and `milp`.

    It is not where the prices of one set of dates say little about the next: with scenarios, with
    running totals such as `funding-release` and many dates or releases, or where most batches must
    be made up to size.
    """
    if _size(problem) > MOST_STATES_TIMES_STEPS or problem.scenarios:
        return False
    if has_only_a_budget(problem):
        return True
    rows = DateRows(problem)
    if sum(len(row.excess) for row in rows.rows) > _MANY_ROWS * problem.lattice.parts:
        return False
    dates, limits = max(rows.counts, default=0), rows.limits_across_steps
    if limits and (dates > _FEW_DATES or limits > _FEW_LIMITS):
        return False
    return not _many_batches_bind(rows)


DATES = Method(
    "dates",
    OverTimeAllocation,
    solve_dates,
    takes={
        *(Feature.CONSTRAINTS, Feature.SINGLE_STATES, Feature.OWN_VARIABLES),
        *(Feature.SCENARIOS, Feature.SEVERAL_TREATMENTS, Feature.ROUNDS),
    },
    needs=(Feature.ROUNDS, "max-rounds, setup-cost, min-batch or another rule on view.rounds"),
    worth_trying=is_worth_branching,
    worth_checking=is_worth_branching,
)


def _many_batches_bind(rows: DateRows) -> bool:
    """Whether, under the budget alone, most people would be treated in batches too small."""
    problem, lattice = rows.problem, rows.problem.lattice
    least = least_batches(problem)
    if len(lattice.open_steps) <= _FEW_STEPS or lattice.size > _MANY_STATES or not least.any():
        return False
    policy = find_price(lattice, budget_left(problem)).best.treat.astype(float)
    people = lattice.by_cell(policy * lattice.present(policy)).sum(axis=1)
    has_dates_to_spare = max(rows.counts, default=0) * least.max() > people.sum() / 2
    return bool(has_dates_to_spare and people[people < least].sum() > people.sum() / 2)


def _size(problem: OverTimeAllocation) -> int:
    return problem.lattice.size * problem.horizon


def _search(rows: DateRows, settings: Settings) -> tuple[Search[Any], Outcome]:
    problem = rows.problem
    if has_only_batches(problem):
        return _search_batches(rows, settings)
    jumps = Jumps(problem.lattice)
    fixed = ByPriceSearch(rows, jumps) if has_only_a_budget(problem) else ByColumns(rows, settings)
    search = NextDateSearch(NodeBounds(rows, jumps), fixed, settings)
    return search, search.run()


def _search_batches(rows: DateRows, settings: Settings) -> tuple[Search[Any], Outcome]:
    """Search without the rare states, and again with them if the tree shows that they matter."""
    search = BatchSearch(rows, settings, COARSE)
    outcome = search.run()
    if outcome == "time_limit" or (search.plans and settings.any_feasible):
        return search, outcome
    allowed = search.objective + _CLOSE * abs(search.objective) if search.plans else -np.inf
    if outcome != "failed" and bound_of_tree(rows.problem, search.tree()) <= allowed:
        return search, outcome
    finer = BatchSearch(rows, settings, NEGLIGIBLE)
    finer.plans, finer.nodes = search.plans, search.nodes
    return finer, finer.run()


def _best_plan(search: Search[Any], must_be_best: bool) -> Answer:
    """The best plan that was found or, if the search was cut short, the best in rank order."""
    for solved in reversed(search.plans):
        with suppress(Refusal):
            return solved.answer()
        if must_be_best:
            raise Refusal(OUT_OF_ORDER)
    return Answer(None)
