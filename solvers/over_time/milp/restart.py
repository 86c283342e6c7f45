"""Warm starts for `milp` where there are no integers: from a basis, or from prices alone."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ....base.arrays import Flags, Floats
from ....models.language.affine import Block
from ....models.over_time.problem import OverTimeAllocation
from ...certify.charges import charge_for, cost_row
from ...interface import Answer, Settings
from ...lp.program import LinearProgram, Solved
from ..columns.choosing import suits_descent
from ..columns.generation import ColumnGeneration
from ..pricing.search import best_policy
from ..reading import read_policy
from ..warm import NewLimits, fitting_prices
from .formulation import Formulation

_OPTIONS = {"simplex_iteration_limit": 1500}  # past that, a new start is quicker
_WORTH_INTERIOR_POINTS = 100_000  # coefficients, where there are no prices to start from


class Attempt(NamedTuple):
    """One solve of the MILP on some of the states."""

    formulation: Formulation
    solved: Solved


def prices_by_descent(problem: OverTimeAllocation, settings: Settings) -> Mapping[str, Floats]:
    """Nearly the best prices, with integers as fractions. None where a descent would not pay."""
    if not suits_descent(problem):
        return {}
    return fitting_prices(problem.program, ColumnGeneration(problem, settings).estimated_prices())


def solve_from_prices(
    formulation: Formulation,
    program: LinearProgram,
    prices: Mapping[str, Floats],
    settings: Settings,
    part: Attempt | None = None,
) -> Solved:
    """Solve in HiGHS from these prices, or from nothing if there are none or they do not help.

    If they are the prices of a solve on a `part` of the states, those states keep its basis.
    """
    if prices and len(formulation.states):
        prices = fitting_prices(formulation.problem.program, prices)
        basic = basis_at(formulation, prices)
        if part is None:
            program.start_at_prices(prices, basic)
        else:
            new_columns, new_rows = formulation.beyond(part.formulation)
            program.start_from_part(part.solved.program, new_columns, new_rows, basic)
        as_from_nothing = {"simplex_iteration_limit": len(program.limits)}
        solved = program.solve_relaxation(replace(settings, options=as_from_nothing))
        if solved.outcome in ("finished", "time_limit"):
            return solved
        program = LinearProgram(formulation.program)
    options = {"solver": "ipm"} if program.matrix.nnz > _WORTH_INTERIOR_POINTS else {}
    return program.solve_relaxation(replace(settings, options=options))


def basis_at(formulation: Formulation, prices: Mapping[str, Floats]) -> dict[Block, Flags]:
    """The basis of the policy that is best at these prices.

    From nothing, the simplex method pivots about once for each state. From here it pivots only
    where that policy is wrong.
    """
    problem, states = formulation.problem, formulation.states
    _, charges = charge_for(problem.program, prices, {}, in_full=cost_row(problem.program))
    rewards = problem.decision.rewards(charges)[1][:, states]
    is_kept = np.zeros(problem.lattice.size, bool)
    is_kept[states] = True
    treat = best_policy(problem.lattice.restricted_to(is_kept), rewards)[0]

    rows = formulation.program
    defined = (block for block in rows.blocks if not (block in rows.variables or block.integer))
    basic: dict[Block, Any] = {block: np.ones(block.size, bool) for block in defined}
    basic |= {formulation.share: treat.ravel(), formulation.left: ~treat.any(axis=0)}
    return basic


@dataclass(frozen=True, eq=False)
class KeptBasis(NewLimits):
    """A linear program at its optimum.

    Attributes:
        formulation: The rows of `problem`.
        program: Their matrices, with the latest limits.
        enough: The gap that is not worth a further solve with rarer states.
    """

    solver = "milp"

    formulation: Formulation
    program: LinearProgram
    enough: float

    @property
    def gap(self) -> float:
        return self.enough

    def resume(self, problem: OverTimeAllocation, settings: Settings) -> Answer:
        formulation, program = self.formulation, self.program.with_limits(problem.program.rows)
        solved = program.solve_relaxation(replace(settings, options=_OPTIONS))
        if solved.values is None or solved.outcome != "finished":
            return Answer(None, outcome=solved.outcome)
        shares, left = solved.values[formulation.share], solved.values[formulation.left]
        policy, _ = read_policy(problem, formulation.states, shares, left)
        answer = solved.answer(policy, self.problem.program)
        return replace(answer, restart=replace(self, program=program))
