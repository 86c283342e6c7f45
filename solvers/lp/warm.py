"""Many problems that share one linear program, each solved from the last one's basis.

Passing a model through Pyomo takes ten times as long as solving it, and a study may need hundreds.
So the program is handed to HiGHS once. Each plan is rechecked against its own problem, and one that
its prices do not prove optimal is replaced by `solve`'s.
"""

from dataclasses import replace

import numpy as np

from ...base import fields
from ...base.arrays import Flags
from ...models.over_time.constraints import Blackout
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.result import Status
from ..interface import Answer, Settings
from ..over_time.certify import certify
from ..over_time.milp.formulation import Formulation, Submodel, formulate
from ..over_time.milp.reading import read_policy
from ..solving import prepared, solve_with
from .matrices import Matrices

_CLOSED = "the other steps"
_SMALL_GAP = 1e-9  # a gap that solving afresh would not improve on
_MOST_PIVOTS = 1500  # from the last basis; past that, presolve and a new start are quicker
_OPTIONS = {
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "simplex_dual_edge_weight_strategy": 1,  # Devex, which starts sooner from a given basis
}


class WarmStarts:
    """`solve`, for problems whose rows have the same terms, such as one at many budgets."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._linear: _LinearProgram | None = None

    def solve(self, problem: OverTimeAllocation) -> Plan:
        """From the last basis; or else on this problem's own scale; or else in the usual way."""
        if not self._settings.out_of_time and problem.program.is_linear:
            if self._linear and _is_proved(plan := self._rechecked(problem, self._linear)):
                return plan
            self._linear = _LinearProgram(formulate(problem, Submodel()))
            plan = self._rechecked(problem, self._linear)
            if _is_proved(plan) or plan.status == Status.INFEASIBLE:
                return plan
        return solve_with(problem, "auto", self._settings)

    def _rechecked(self, problem: OverTimeAllocation, linear: "_LinearProgram") -> Plan:
        return certify(problem, linear.answer(problem, self._settings), "milp")


class SingleSteps:
    """`solve`, with nothing spent at any step but one.

    Nobody was treated before that step, so each state holds its `mass` and the flows are left out.
    """

    def __init__(self, problem: OverTimeAllocation) -> None:
        self._problem, self._linear = prepared(problem, Settings()), None
        if self._problem.program.is_linear:
            whole = formulate(self._problem, Submodel())
            rows = whole.program.rows
            if (
                problem.lattice.treatments == 1
                and problem.decision.left not in self._problem.program.blocks
            ):
                rows = tuple(row for row in rows if row.name != "_flow")
            self._linear = _LinearProgram(replace(whole, program=replace(whole.program, rows=rows)))

    def solve(self, step: int) -> Plan:
        """The best plan that treats only at this step."""
        others = [t for t in range(1, self._problem.horizon + 1) if t != step]
        closed = [Blackout(others, name=_CLOSED)] if others else []
        problem = self._problem.with_changes(constraints=(*self._problem.rules, *closed))
        if (optima := self._problem.scenario_optima) is not None:
            problem = problem.with_scenario_optima(optima.tolist())
        if self._linear:
            self._linear.allow(problem.lattice.step == step)
            answer = self._linear.answer(problem, Settings())
            prices = {**answer.prices, _CLOSED: np.full(len(others), fields.LARGEST)}
            plan = certify(problem, replace(answer, prices=prices), "milp")
            if _is_proved(plan) or plan.status == Status.INFEASIBLE:
                return plan
        return solve_with(problem, "auto", Settings())


class _LinearProgram:
    """A formulation's matrices, held in HiGHS."""

    def __init__(self, formulation: Formulation) -> None:
        from .highs import Highs

        self._formulation = formulation
        matrices = self._matrices = Matrices(formulation.program)
        lower, upper = np.hstack([matrices.bounds(block) for block in matrices.columns])
        cost = matrices.objective.toarray()[0]
        self._highs = Highs(cost, lower, upper, matrices.matrix, maximize=True, options=_OPTIONS)

    def allow(self, states: Flags) -> None:
        """Let only these states of the lattice be treated."""
        share, allowed = self._formulation.share, states[self._formulation.states]
        upper = self._matrices.bounds(share)[1] * np.resize(allowed, share.size)
        self._highs.set_bounds(0.0, upper, np.r_[self._matrices.columns[share]])

    def answer(self, problem: OverTimeAllocation, settings: Settings) -> Answer:
        """Solve with this problem's right sides."""
        matrices, formulation = self._matrices, self._formulation
        own = {row.name: row for row in problem.program.rows}
        rows = [own.get(row.name, row) for row in matrices.rows]
        limits = -np.concatenate([row.excess.constant for row in rows]) / matrices.sizes
        equal = np.repeat([row.equality for row in rows], [len(row.excess) for row in rows])
        self._highs.set_row_bounds(np.where(equal, limits, -np.inf), limits)
        solution = self._highs.run(settings.seconds_left)
        self._highs.set_options({"simplex_iteration_limit": _MOST_PIVOTS})  # from now on
        if solution.outcome == "interrupted":
            raise KeyboardInterrupt
        if solution.values is None or solution.duals is None:
            return Answer(
                None, outcome="infeasible" if solution.outcome == "infeasible" else "failed"
            )

        values = matrices.values(solution.values)
        if formulation.left not in values:
            values[formulation.left] = 1 - values[formulation.share]
        return Answer(
            read_policy(problem, formulation, values)[0],
            prices=matrices.prices(solution.duals, problem.program.rows),
            auxiliaries={block.name: values[block] for block in formulation.program.variables},
        )


def _is_proved(plan: Plan) -> bool:
    return plan.status == Status.OPTIMAL and (plan.gap or 0) <= _SMALL_GAP
