"""Guesses at whether column generation will be quick, for `auto` and `check`.

Its work grows about as the square of the rows, and that of `milp` with the common states.
A round adds a column for each group, so many groups pay for many rows. Each scenario brings rows of
its own, so many scenarios do not.
"""

import numpy as np

from ....models.over_time.problem import OverTimeAllocation
from ..rare_states import COARSE, MOST_STATES, ROUGH, worth_a_variable


def is_faster_than_milp(problem: OverTimeAllocation) -> bool:
    """Whether it is likely to beat `milp`."""
    lattice, rows = problem.lattice, count_rows(problem)
    if rows <= 2 * lattice.groups**2:  # as many as compare every group with every other
        return True
    variables = np.count_nonzero(worth_a_variable(problem, ROUGH)) * lattice.treatments
    return bool(variables > rows**2 / 5 or _count_states(problem) > MOST_STATES)


def is_quick_enough_to_check(problem: OverTimeAllocation) -> bool:
    """Whether it is likely to take at most about ten times as long as `milp`."""
    lattice, rows = problem.lattice, count_rows(problem)
    if rows <= (300 if problem.scenarios else 200) * lattice.groups:
        return True
    states = _count_states(problem)
    return states * lattice.treatments > rows**2 or states > MOST_STATES


def count_rows(problem: OverTimeAllocation) -> int:
    """The number of rows in the master program, besides one for each part."""
    return sum(len(row.excess) for row in problem.program.rows)


def _count_states(problem: OverTimeAllocation) -> int:
    return int(np.count_nonzero(worth_a_variable(problem, COARSE)))
