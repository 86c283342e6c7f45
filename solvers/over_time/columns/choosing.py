"""Guesses at whether column generation will be quick, for `auto` and `check`.

A round adds one column for each part, and each binding row needs a few columns. So the method gains
with many groups, which share the rows, and where the states far outnumber the rows. Each scenario
brings rows of its own, so many scenarios do not help it.
"""

import numpy as np

from ....models.over_time.problem import OverTimeAllocation
from ..rare_states import COARSE, MOST_STATES, common_states


def is_faster_than_milp(problem: OverTimeAllocation) -> bool:
    """Whether it is likely to beat `milp`."""
    return _has_few_rows(problem, for_each_group=min(20 + 12 * problem.lattice.groups, 100))


def is_quick_enough_to_check(problem: OverTimeAllocation) -> bool:
    """Whether it is likely to take at most about ten times as long as `milp`."""
    return _has_few_rows(problem, for_each_group=300 if problem.scenarios else 200)


def count_rows(problem: OverTimeAllocation) -> int:
    """The number of rows in the master program, besides one for each part."""
    return sum(len(row.excess) for row in problem.program.rows)


def _has_few_rows(problem: OverTimeAllocation, for_each_group: int) -> bool:
    lattice, rows = problem.lattice, count_rows(problem)
    if rows <= for_each_group * lattice.groups:
        return True
    common = np.count_nonzero(common_states(problem.decision, COARSE))
    return bool(common * lattice.treatments > rows**2 or common > MOST_STATES)
