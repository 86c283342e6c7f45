"""A warm start for `milp` on a problem with no integers: the dual simplex, from the last basis."""

from dataclasses import dataclass, replace

from ....models.over_time.problem import OverTimeAllocation
from ...interface import Answer, Settings
from ...lp.program import LinearProgram
from ..reading import read_policy
from ..warm import NewLimits
from .formulation import Formulation

_OPTIONS = {
    "simplex_iteration_limit": 1500,  # past that, presolve and a new start are quicker
    "simplex_dual_edge_weight_strategy": 1,  # Devex, which starts sooner from a given basis
}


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
