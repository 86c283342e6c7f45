"""Many problems that share one linear program, each solved from the last one's basis.

Passing a model through Pyomo takes ten times as long as solving it, and a study may need hundreds.
So the program is handed to HiGHS once. Each plan is rechecked against its own problem, and one that
its prices do not prove optimal is replaced by `solve`'s.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...models import fields
from ...models.arrays import Flags
from ...models.over_time.constraints import Blackout
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.result import Status
from ..interface import Answer
from ..solving import solve
from .certify import certify
from .formulation import Extent, Formulation, formulate
from .matrices import Matrices
from .reading import read_policy

_CLOSED = "the other steps"
_SMALL_GAP = 1e-9  # a gap that solving afresh would not improve on
_MOST_PIVOTS = 1500  # from the last basis; past that, presolve and a new start are quicker
_OPTIONS = {
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
    "simplex_dual_edge_weight_strategy": 1,  # Devex, which starts sooner from a given basis
}


class WarmStarts:
    """`solve`, for problems whose rows have the same terms, such as one at many budgets."""

    def __init__(self, time_limit: float | None = None) -> None:
        self._time_limit = time_limit
        self._linear: _LinearProgram | None = None

    def solve(self, problem: OverTimeAllocation) -> Plan:
        """From the last basis; or else on this problem's own scale; or else in the usual way."""
        if problem.program.is_linear:
            if self._linear and _is_proved(plan := self._rechecked(problem, self._linear)):
                return plan
            self._linear = _LinearProgram(formulate(problem, Extent()))
            plan = self._rechecked(problem, self._linear)
            if _is_proved(plan) or plan.status == Status.INFEASIBLE:
                return plan
        return solve(problem, time_limit=self._time_limit)

    def _rechecked(self, problem: OverTimeAllocation, linear: "_LinearProgram") -> Plan:
        return certify(problem, linear.answer(problem, self._time_limit), "milp")


class SingleSteps:
    """`solve`, with nothing spent at any step but one.

    Nobody was treated before that step, so each state holds its `mass` and the flows are left out.
    """

    def __init__(self, problem: OverTimeAllocation) -> None:
        self._problem, self._linear = problem, None
        if problem.program.is_linear:
            whole = formulate(problem, Extent())
            rows = tuple(row for row in whole.program.rows if whole.left not in row.excess.terms)
            self._linear = _LinearProgram(replace(whole, program=replace(whole.program, rows=rows)))

    def solve(self, step: int) -> Plan:
        """The best plan that treats only at this step."""
        others = [t for t in range(1, self._problem.horizon + 1) if t != step]
        closed = [Blackout(others, name=_CLOSED)] if others else []
        problem = replace(self._problem, constraints=(*self._problem.rules, *closed))
        if self._linear:
            self._linear.allow(problem.grid.step == step)
            answer = self._linear.answer(problem, None)
            prices = {**answer.prices, _CLOSED: np.full(len(others), fields.LARGEST)}
            plan = certify(problem, replace(answer, prices=prices), "milp")
            if _is_proved(plan) or plan.status == Status.INFEASIBLE:
                return plan
        return solve(problem)


class _LinearProgram:
    """A formulation's matrices, held in HiGHS."""

    def __init__(self, formulation: Formulation) -> None:
        import highspy

        self._formulation, self._matrices = formulation, Matrices(formulation)
        self._highs: Any = highspy.Highs()
        self._highs.silent()
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)
        self._highs.setMaximize()
        worth, rows = self._matrices.worth, self._matrices.matrix
        lower, upper = np.hstack([self._matrices.bounds(block) for block in self._matrices.columns])
        self._highs.addVars(len(lower), lower, upper)
        self._highs.changeColsCost(worth.nnz, worth.indices, worth.data)
        zeros = np.zeros(rows.shape[0])
        self._highs.addRows(
            len(zeros), zeros, zeros, rows.nnz, rows.indptr[:-1], rows.indices, rows.data
        )

    def allow(self, states: Flags) -> None:
        """Let only these states of the grid be treated."""
        share = self._formulation.share
        columns = np.r_[self._matrices.columns[share]]
        upper = self._matrices.bounds(share)[1] * states[self._formulation.states]
        self._highs.changeColsBounds(len(columns), columns, 0 * upper, upper)

    def answer(self, problem: OverTimeAllocation, seconds: float | None) -> Answer:
        """Solve with this problem's right sides."""
        matrices, formulation = self._matrices, self._formulation
        own = {row.name: row for row in problem.program.rows}
        rows = [own.get(row.name, row) for row in matrices.rows]
        limits = -np.concatenate([row.excess.constant for row in rows]) / matrices.sizes
        equal = np.repeat([row.equality for row in rows], [len(row.excess) for row in rows])
        floors = np.where(equal, limits, -np.inf)
        self._highs.changeRowsBounds(len(limits), np.arange(len(limits)), floors, limits)
        self._highs.setOptionValue("time_limit", self._highs.getRunTime() + (seconds or np.inf))
        self._highs.run()
        self._highs.setOptionValue("simplex_iteration_limit", _MOST_PIVOTS)  # from now on
        if self._highs.getModelStatus().name == "kInfeasible":
            return Answer(None, outcome="infeasible")
        solution = self._highs.getSolution()
        if not (solution.value_valid and solution.dual_valid):
            return Answer(None, outcome="failed")

        values = matrices.values(np.array(solution.col_value))
        values.setdefault(formulation.left, 1 - values[formulation.share])
        return Answer(
            read_policy(problem, formulation, values)[0],
            prices=matrices.prices(np.array(solution.row_dual), problem.program.rows),
            auxiliaries={block.name: values[block] for block in formulation.program.variables},
        )


def _is_proved(plan: Plan) -> bool:
    return plan.status == Status.OPTIMAL and (plan.gap or 0) <= _SMALL_GAP
