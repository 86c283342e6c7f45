"""A problem's rows, evaluated on what was really done."""

from dataclasses import replace

import numpy as np

from ...base.arrays import Floats
from ...models.over_time.problem import OverTimeAllocation
from ...solvers.parts import Evaluation


class Recheck:
    """Evaluates one problem's rows on any number of cohorts, in the problem's own units."""

    def __init__(self, problem: OverTimeAllocation) -> None:
        self._decision = problem.decision
        # Solving has shown that the rows agree with plain numbers, so no cohort repeats that.
        self._program = replace(problem.program, on_numbers=None)

    def evaluate(self, treated: Floats, present: Floats | None = None) -> Evaluation:
        """Every row of one cohort.

        Args:
            treated: Those treated, by treatment and state.
            present: Those who were in each state. By default, just those treated.
        """
        program, decision = self._program, self._decision
        present = treated.sum(axis=0) if present is None else present
        policy = np.divide(treated, present, np.zeros(treated.shape), where=present > 0)
        values = decision.values(policy, present, program.blocks_read)
        if decision.rounds in program.variables:
            values[decision.rounds] = decision.lattice.by_cell(treated).any(axis=1).astype(float)
        return Evaluation.of(program, values)

    def fees(self, evaluation: Evaluation) -> float:
        """What set-up costs and the like took from the budget of one cohort."""
        return float(self._program.fees.value(evaluation.values)[0])
