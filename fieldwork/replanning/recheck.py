"""A problem's rows, evaluated on what was really done."""

import numpy as np

from ...models.arrays import Floats
from ...models.over_time.problem import OverTimeAllocation
from ...solvers.audit import Audit
from ...solvers.interface import Answer


def audit_of(
    problem: OverTimeAllocation, treated: Floats, present: Floats | None = None
) -> tuple[Audit, float]:
    """Every row at these treatments, and the fees that they bring. All is in the problem's units.

    Args:
        problem: The problem.
        treated: Those treated, by treatment and state.
        present: Those who were in each state. By default, just those treated.
    """
    program, decision = problem.program, problem.decision
    present = treated.sum(axis=0) if present is None else present
    policy = np.divide(treated, present, np.zeros(treated.shape), where=present > 0)
    values = decision.values(policy, present, program.blocks_read)
    if decision.rounds in program.variables:
        values[decision.rounds] = problem.lattice.by_cell(treated).any(axis=1).astype(float)
    audit = Audit.of(program, values, Answer(None))
    return audit, float(program.fees.value(audit.values)[0])
