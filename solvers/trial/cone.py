"""`cvxpy`: the trial as a cone program. It shares no passes and no closed form with `prices`.

In the treated x = y·p and the controls w = y − x, the variance is Σ a₁·x + a₀·x²/w. The variables
are shares of each state's mass, since masses fall far below any solver's tolerance.
"""

from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse

from ...base.arrays import Floats
from ...base.errors import Refusal
from ...models.language.affine import Block
from ...models.result import Status
from ...models.trial.decision import Arms
from ...models.trial.problem import OverTimeTrial
from ..certify.recheck import certify
from ..features import Feature
from ..interface import Answer, Settings
from ..lp.program import LinearProgram
from ..method import Method, always
from ..over_time.rare_states import MOST_STATES, NEGLIGIBLE, common_states


def solve_cone(problem: OverTimeTrial, settings: Settings) -> Answer:
    """Solve with a conic solver: Clarabel, unless the settings name another backend."""
    began = perf_counter()
    model = ConeModel(problem)
    building = perf_counter() - began
    answer = model.solve(settings)
    if answer.decision is not None and not (settings.out_of_time or answer.message):
        design = certify(problem, answer, "cvxpy")
        if design.status == Status.INACCURATE and design.objective:
            rescaled = model.solve(settings, design.objective)
            if rescaled.decision is not None:
                answer = rescaled
            elif rescaled.stopped_early:
                answer = replace(answer, outcome=rescaled.outcome)
    return replace(answer, build_seconds=building + answer.build_seconds)


CONE = Method(
    "cvxpy",
    OverTimeTrial,
    solve_cone,
    takes={Feature.OWN_VARIABLES},
    worth_trying=always,
    takes_backend=always,
)


class ConeModel:
    """The CVXPY variables and constraints of a trial, on the states that anyone reaches."""

    def __init__(self, problem: OverTimeTrial) -> None:
        import cvxpy as cp

        self._problem, self._matrices = problem, LinearProgram(problem.program)
        decision, lattice = problem.decision, problem.lattice
        self._states = np.flatnonzero(common_states(decision, NEGLIGIBLE))
        if (count := len(self._states)) > MOST_STATES:
            raise Refusal(f"cvxpy takes up to {MOST_STATES:,} states and this has {count:,}.")
        self._mass = lattice.mass[self._states]
        self._unit = np.asarray(decision.share.scale)[self._states]  # of x and w, as a share

        x, w, self._x_squared_over_w = (cp.Variable(count) for _ in range(3))
        self._treated, self._controls = x, w
        self._constraints = [
            cp.SOC(self._x_squared_over_w + w, cp.vstack([2 * x, self._x_squared_over_w - w])),
            problem.gamma * w <= (1 - problem.gamma) * x,
            problem.gamma * x <= (1 - problem.gamma) * w,
        ]
        self._constraints.append(self._remaining(x + w) >= 0)

        self._columns = cp.hstack([self._scaled(block) for block in self._matrices.columns])
        rows, limits = self._matrices.matrix, self._matrices.limits
        self._rows = []
        for row in self._matrices.rows:
            entries = self._matrices.entries[row.name]
            excess = rows[entries] @ self._columns - limits[entries]
            self._rows.append(excess == 0 if row.equality else excess <= 0)

    def solve(self, settings: Settings, expected: float | None = None) -> Answer:
        """Solve, with the objective in units of its `expected` value if that is known."""
        import cvxpy as cp

        from ..targeting.conic.backend import run

        matrices, program = self._matrices, self._problem.program
        weight = matrices.unit / expected if expected else 1.0
        objective = cp.Minimize(-weight * cp.sum(matrices.objective @ self._columns))
        ended = run(cp.Problem(objective, self._constraints + self._rows), settings, tight=True)
        answer = Answer(
            None, outcome=ended.outcome, message=ended.message, build_seconds=ended.compile_seconds
        )
        if not ended.solved:
            return answer
        people = np.zeros((2, self._problem.lattice.size))
        shares = np.maximum([self._treated.value, self._controls.value], 0) * self._unit
        people[:, self._states] = shares * self._mass
        values, duals = matrices.values(self._columns.value), [r.dual_value for r in self._rows]
        has_duals = all(dual is not None for dual in duals)
        return replace(
            answer,
            decision=self._problem.decision.as_design(Arms(*people)),
            prices=matrices.prices(np.hstack(duals) / weight, program.rows) if has_duals else {},
            auxiliaries={block.name: values[block] for block in program.variables},
        )

    def _scaled(self, block: Block) -> Any:
        """A block's columns, in the units of the matrices."""
        import cvxpy as cp

        decision, units = self._problem.decision, self._matrices.units[block]
        if block in decision.remainders:
            lost = cp.multiply(decision.remainders[block][0, self._states], self._treated)
            elsewhere = self._problem.lattice.mass > 0  # nobody is treated in the other states
            elsewhere[self._states] = False
            return self._into(self._states, 1.0, units) @ self._remaining(lost) + elsewhere
        if block is decision.share or block is decision.controls:
            arm = self._treated if block is decision.share else self._controls
            return self._into(self._states, self._unit, units) @ arm
        people = self._unit * self._mass
        if block in decision.tallies:
            amounts = people * decision.tallies[block][0, self._states]
            return self._into(decision.tally_index[0, self._states], amounts, units) @ self._treated
        if block is decision.variance:
            group, own = decision.lattice.part[self._states], decision.outcomes.at(self._states)
            return (
                self._into(group, people * own.treated_variance, units) @ self._treated
                + self._into(group, people * own.control_variance, units) @ self._x_squared_over_w
            )
        return cp.Variable(block.size, bounds=list(self._matrices.bounds(block)))

    def _into(self, entries: Any, amounts: Floats | float, units: Floats) -> sparse.csr_array:
        """The matrix that adds each state's amount into its entry of a block."""
        count = len(self._states)
        places = entries, np.arange(count)
        return sparse.csr_array((amounts / units[entries], places), (len(units), count))

    def _remaining(self, removed: Any) -> Any:
        """The share of each state that goes on, if this much is taken out of each."""
        import cvxpy as cp

        lattice, states, mass = self._problem.lattice, self._states, self._mass
        moves = lattice.transition[states][:, states]
        inflow = sparse.diags_array(1 / mass) @ (sparse.diags_array(mass) @ moves).T
        remaining = cp.Variable(len(states))
        # Whoever does not come from a state with variables is an arrival, or has not been enrolled.
        reached = inflow @ remaining + 1 - inflow.sum(axis=1)
        self._constraints.append(remaining + cp.multiply(self._unit, removed) == reached)
        return remaining
