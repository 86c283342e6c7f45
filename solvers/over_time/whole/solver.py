"""The solver: the search over schedules, then `milp` if a gap is left, and then prices."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ....base.arrays import Floats
from ....base.deadline import OutOfTime
from ....base.errors import Refusal
from ....models.over_time.problem import OverTimeAllocation
from ...interface import GRACE, Answer, Settings
from ...lp.matrices import Matrices
from ..milp.formulation import Submodel, formulate
from ..milp.solver import solve_milp_from
from .planning import find_plan, why_not

_LEAST_MASS = 1e-7  # of one step's treatments. Rarer states are left out when prices are found.


def solve_whole(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Whole treatments, beside affine rows on spending, people treated, benefit and rounds."""
    settings.require_no_backend("whole")
    if reason := why_not(problem):
        raise Refusal(f"whole {reason}")
    answer, is_enough = find_plan(problem, settings)
    is_final = is_enough or (answer.stopped_early and answer.decision is not None)
    if not is_final and answer.outcome != "interrupted":
        answer = solve_milp_from(answer, problem, settings)
    answer = replace(answer, integers_fixed=True)
    if answer.prices or not answer.auxiliaries or settings.any_feasible:
        return answer
    seconds = 0.0 if answer.stopped_early else settings.seconds_left
    try:
        with settings.giving_up_late():
            prices = _prices(problem, answer, max(seconds, GRACE))
    except OutOfTime:
        return answer
    except KeyboardInterrupt:
        return replace(answer, outcome="interrupted")
    return replace(answer, prices=prices)


def _prices(problem: OverTimeAllocation, answer: Answer, seconds: float) -> Mapping[str, Floats]:
    """The duals of the linear program with the answer's integers fixed, if it is solved in time."""
    from ...lp.highs import Highs

    try:
        matrices = Matrices(formulate(problem, Submodel(least_mass=_LEAST_MASS)).program)
    except Refusal:  # too many states for one linear program
        return {}
    lower, upper = np.hstack([matrices.bounds(block) for block in matrices.columns])
    for block, columns in matrices.columns.items():
        if block.integer:
            lower[columns] = upper[columns] = answer.auxiliaries[block.name]
    sizes = [len(row.excess) for row in matrices.rows]
    is_equality = np.repeat([row.equality for row in matrices.rows], sizes)
    row_lower = np.where(is_equality, matrices.limits, -np.inf)
    cost = matrices.objective.toarray()[0]
    program = Highs(cost, lower, upper, matrices.matrix, row_lower, matrices.limits, maximize=True)
    solution = program.run(seconds)
    if solution.outcome == "interrupted":
        raise KeyboardInterrupt
    return {} if solution.duals is None else matrices.prices(solution.duals, problem.program.rows)
