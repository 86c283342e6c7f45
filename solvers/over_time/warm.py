"""Many problems that share one linear program, each solved from the last one's basis.

Passing a model through Pyomo takes ten times as long as solving it, and a study may need hundreds.
So the program is handed to HiGHS once. Each plan is rechecked against its own problem, and one that
its prices do not prove optimal is replaced by `solve`'s.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...models import fields
from ...models.affine import Affine
from ...models.arrays import Flags, Floats
from ...models.over_time.constraints import Blackout
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.program import Row
from ...models.result import Status
from ..interface import Answer
from ..solving import solve
from .certify import certify
from .formulation import Extent, Formulation, formulate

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
        if _is_linear(problem):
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
        if _is_linear(problem):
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
    """The formulation in HiGHS, with its variables, rows and objective scaled to about 1."""

    def __init__(self, formulation: Formulation) -> None:
        import highspy

        self._formulation, program, goal = formulation, formulation.program, formulation.objective
        self._rows, self._scales = program.rows, program.scales
        self._sizes = np.concatenate([program.magnitude(row) for row in self._rows])
        self._unit = float(program.magnitude(Row("", "", goal))[0])
        self._highs: Any = highspy.Highs()
        self._highs.silent()
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)
        self._highs.setMaximize()

        ends = [(b.lower / scale, b.upper / scale) for b, scale in self._scales.items()]
        lower, upper = np.concatenate(ends, axis=1)
        self._highs.addVars(len(lower), lower, upper)
        worth = self._matrix(goal).toarray()[0] / self._unit
        self._highs.changeColsCost(len(worth), np.arange(len(worth)), worth)
        stacked = sparse.vstack([self._matrix(row.excess) for row in self._rows])
        rows = sparse.csr_array(sparse.diags_array(1 / self._sizes) @ stacked)
        zeros = np.zeros(len(self._sizes))
        self._highs.addRows(
            len(zeros), zeros, zeros, rows.nnz, rows.indptr[:-1], rows.indices, rows.data
        )
        self._add_breaches()

    def allow(self, states: Flags) -> None:
        """Let only these states of the grid be treated."""
        share, sizes = self._formulation.share, [block.size for block in self._scales]
        columns = _split(np.arange(sum(sizes)), sizes)[list(self._scales).index(share)]
        upper = states[self._formulation.states] / self._scales[share]
        self._highs.changeColsBounds(len(columns), columns, 0 * upper, upper)

    def answer(self, problem: OverTimeAllocation, seconds: float | None) -> Answer:
        """Solve with this problem's right sides."""
        own = {row.name: row for row in problem.program.rows}
        limits = -np.concatenate([own.get(r.name, r).excess.constant for r in self._rows])
        limits /= self._sizes
        floors = np.where(self._by_entry([row.equality for row in self._rows]), limits, -np.inf)
        self._highs.changeRowsBounds(len(limits), np.arange(len(limits)), floors, limits)
        self._highs.setOptionValue("time_limit", self._highs.getRunTime() + (seconds or np.inf))
        self._highs.run()
        self._highs.setOptionValue("simplex_iteration_limit", _MOST_PIVOTS)  # from now on
        if self._highs.getModelStatus().name == "kInfeasible":
            return Answer(None, outcome="infeasible")
        solution = self._highs.getSolution()
        if not (solution.value_valid and solution.dual_valid):
            return Answer(None, outcome="failed")

        parts = _split(np.array(solution.col_value), [block.size for block in self._scales])
        values = {
            block: np.clip(part * scale, block.lower, block.upper)
            for (block, scale), part in zip(self._scales.items(), parts, strict=True)
        }
        duals = np.array(solution.row_dual) * self._unit / self._sizes
        prices = zip(self._rows, _split(duals, [len(r.excess) for r in self._rows]), strict=True)
        share = values[self._formulation.share]
        return Answer(
            self._policy(problem, share, values.get(self._formulation.left, 1 - share)),
            prices={row.name: price for row, price in prices if row.name in own},
            auxiliaries={b.name: values[b] for b in self._formulation.program.variables},
        )

    def _policy(self, problem: OverTimeAllocation, share: Floats, left: Floats) -> Floats:
        lattice, shares = problem.lattice, np.zeros((2, problem.grid.size))
        shares[:, self._formulation.states] = share, left
        if problem.ranked:
            return lattice.by_rank(lattice.by_cell(lattice.mass * shares[0]))
        return np.asarray(shares[0] / np.where(shares[0] > 0, shares.sum(axis=0), 1))

    def _matrix(self, expression: Affine) -> Any:
        return sparse.hstack(
            [
                expression.terms[block].multiply(scale)
                if block in expression.terms
                else sparse.csr_array((len(expression), block.size))
                for block, scale in self._scales.items()
            ]
        )

    def _add_breaches(self) -> None:
        """A variable for each way in which a soft row can be broken, at its penalty."""
        for sign, ends in zip(
            (1, -1), np.transpose([r.price_range for r in self._rows]), strict=True
        ):
            penalties = np.abs(self._by_entry(ends)) * self._sizes / self._unit
            for entry in np.flatnonzero(np.isfinite(penalties) & (penalties > 0)):
                self._highs.addCol(-penalties[entry], 0, np.inf, 1, [entry], [sign])

    def _by_entry(self, by_row: Any) -> Any:
        return np.repeat(by_row, [len(row.excess) for row in self._rows])


def _is_linear(problem: OverTimeAllocation) -> bool:
    program = problem.program
    return not program.natives and not any(block.integer for block in program.variables)


def _is_proved(plan: Plan) -> bool:
    return plan.status == Status.OPTIMAL and (plan.gap or 0) <= _SMALL_GAP


def _split(values: Any, sizes: list[int]) -> list[Any]:
    return np.split(values, np.cumsum(sizes))[:-1]
