"""Guesses at whether column generation will be quick, for `auto` and `check`.

Its work grows about as the square of the rows, and that of `milp` with the common states.
A round adds a column for each group, so many groups pay for many rows. Each scenario brings rows of
its own, so many scenarios do not.
"""

import numpy as np

from ....models.over_time.problem import OverTimeAllocation
from ....models.problem import Problem
from ..rare_states import COARSE, MOST_STATES, ROUGH, worth_a_variable

MOST_ROWS = 20_000

_WORTH_A_DESCENT = 500  # states, whose pivots from nothing take as long as its passes
_FEW_STATES = 1_000  # which the simplex method solves from nothing in a few hundredths of a second
_STATES_FOR_A_ROUND = 50  # on which it spends as long as a round takes, and a row takes a round
_ROUNDS_TO_BUILD = 10  # which take as long as building its program
# The variables for each squared row at which `milp` is as quick, after a descent and without one.
_LEVEL_AFTER_A_DESCENT, _LEVEL = 8.0, 0.2
_ROWS_TO_CHECK, _ROWS_TO_CHECK_WITH_SCENARIOS = 200, 300  # for each group


def is_faster_than_milp(problem: OverTimeAllocation) -> bool:
    """Whether it is likely to beat `milp`."""
    states, rows = _count_states(problem), count_rows(problem)
    if states > MOST_STATES:
        return True
    if suits_descent(problem) and not problem.program.variables:  # which blunt a descent
        return states * problem.lattice.treatments > _LEVEL_AFTER_A_DESCENT * rows**2
    is_small = states < min(_FEW_STATES, _STATES_FOR_A_ROUND * (rows - _ROUNDS_TO_BUILD))
    return not is_small and has_few_rows(problem)


def has_few_rows(problem: OverTimeAllocation) -> bool:
    """Whether its rounds are likely to take less than the simplex method from nothing."""
    lattice, rows = problem.lattice, count_rows(problem)
    if rows <= 2 * lattice.groups**2:  # as many as compare every group with every other
        return True
    variables = np.count_nonzero(worth_a_variable(problem, ROUGH)) * lattice.treatments
    return bool(variables > _LEVEL * rows**2 or _count_states(problem) > MOST_STATES)


def suits_descent(problem: OverTimeAllocation) -> bool:
    """Whether the simplex method should start from the prices of a descent.

    A chain spreads people over its states. Under a prior most are in a few, which makes the bound's
    kinks sharp, and a solve on those few gives better prices.
    """
    if "state" not in problem.lattice.labels or count_rows(problem) > MOST_ROWS:
        return False
    return _count_states(problem) >= _WORTH_A_DESCENT


def is_quick_enough_to_check(problem: OverTimeAllocation) -> bool:
    """Whether it is likely to take at most about ten times as long as `milp`."""
    lattice, rows = problem.lattice, count_rows(problem)
    for_each_group = _ROWS_TO_CHECK_WITH_SCENARIOS if problem.scenarios else _ROWS_TO_CHECK
    if rows <= for_each_group * lattice.groups:
        return True
    states = _count_states(problem)
    return states * lattice.treatments > rows**2 or states > MOST_STATES


def count_rows(problem: Problem) -> int:
    """The number of rows in the master program, besides one for each part."""
    return sum(len(row.excess) for row in problem.program.rows)


def _count_states(problem: OverTimeAllocation) -> int:
    return int(np.count_nonzero(worth_a_variable(problem, COARSE)))
