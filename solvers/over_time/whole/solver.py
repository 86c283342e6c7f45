"""The solver: the search over schedules, then `milp` if a gap is left, and then prices."""

from dataclasses import replace

import numpy as np

from ....models.errors import Refusal
from ....models.over_time.problem import OverTimeAllocation
from ...interface import Answer, Settings
from ..formulation import Submodel, formulate
from ..matrices import Matrices
from ..milp import solve_milp_from
from ..runs import SECONDS_TO_CLEAN_UP
from .planning import find_plan, why_not


def solve_whole(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Whole treatments, beside affine rows on spending, people treated, benefit and rounds."""
    settings.require_no_backend("whole")
    if reason := why_not(problem):
        raise Refusal(f"whole {reason}")
    answer, is_enough = find_plan(problem, settings)
    if not is_enough and answer.outcome != "interrupted":
        answer = solve_milp_from(answer, problem, settings)
    if answer.decision is None or answer.prices or settings.any_feasible:
        return answer
    return _with_prices(problem, replace(answer, integers_fixed=True), settings)


def _with_prices(problem: OverTimeAllocation, answer: Answer, settings: Settings) -> Answer:
    """Add the duals of the linear program in which the answer's integers are fixed."""
    from ...highs import Highs

    if not answer.auxiliaries:
        return answer
    try:
        matrices = Matrices(formulate(problem, Submodel()).program)
    except Refusal:  # too many states for one linear program
        return answer
    lower, upper = np.hstack([matrices.bounds(block) for block in matrices.columns])
    for block, columns in matrices.columns.items():
        if block.integer:
            lower[columns] = upper[columns] = answer.auxiliaries[block.name]
    sizes = [len(row.excess) for row in matrices.rows]
    is_equality = np.repeat([row.equality for row in matrices.rows], sizes)
    row_lower = np.where(is_equality, matrices.limits, -np.inf)
    cost = matrices.objective.toarray()[0]
    program = Highs(cost, lower, upper, matrices.matrix, row_lower, matrices.limits, maximize=True)
    solution = program.run(max(settings.seconds_left, SECONDS_TO_CLEAN_UP))
    if solution.outcome == "interrupted":
        return replace(answer, outcome="interrupted")
    if solution.duals is None:
        return answer
    return replace(answer, prices=matrices.prices(solution.duals, problem.program.rows))
