"""The solver: the search over schedules, from the fractional optimum, and then prices."""

from collections.abc import Mapping
from dataclasses import replace

from ....base.arrays import Floats
from ....base.deadline import OutOfTime, giving_up_at, grace
from ....base.errors import Refusal
from ....models.over_time.problem import OverTimeAllocation
from ...features import Feature, whole_treatment_rules
from ...interface import Answer, Settings
from ...lp.program import LinearProgram
from ...method import Method
from ..dates.solver import is_worth_branching
from ..milp.formulation import formulate
from ..rare_states import FINE
from .planning import find_plan


def solve_whole(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Whole treatments, beside affine rows on spending, people treated, benefit and rounds.

    `settings.start` is the plan for the problem's `relaxation`. The answer may leave a gap.
    """
    answer = replace(find_plan(problem, settings), integers_fixed=True)
    if answer.decision is None or settings.any_feasible:
        return answer
    try:
        with giving_up_at(settings.deadline), grace():
            return replace(answer, prices=_prices(problem, answer, settings))
    except (OutOfTime, Refusal):  # or there are too many states for one linear program
        return answer


def relaxation(problem: OverTimeAllocation) -> OverTimeAllocation:
    """The problem with treatments that may be split, and given in any order."""
    return problem.without(*whole_treatment_rules(problem), "ranked")


def _is_relaxation_quick(problem: OverTimeAllocation) -> bool:
    relaxed = relaxation(problem)
    return not relaxed.program.has_integers or is_worth_branching(relaxed)


WHOLE = Method(
    "whole",
    OverTimeAllocation,
    solve_whole,
    takes={
        *(Feature.CONSTRAINTS, Feature.OWN_VARIABLES),
        *(Feature.WHOLE_TREATMENTS, Feature.ROUNDS),
    },
    needs=(Feature.WHOLE_TREATMENTS, "the constraint 'whole-treatments', with no penalty"),
    worth_trying=_is_relaxation_quick,
    worth_checking=_is_relaxation_quick,
    relaxation=relaxation,
)


def _prices(
    problem: OverTimeAllocation, answer: Answer, settings: Settings
) -> Mapping[str, Floats]:
    """The duals of the linear program with the answer's integers fixed, if it is solved in time."""
    program = LinearProgram(formulate(problem, FINE).program)
    for block in problem.program.variables:
        if block.integer:
            program.set_bounds(
                block, answer.auxiliaries[block.name], answer.auxiliaries[block.name]
            )
    return program.solve_relaxation(settings).prices(problem.program.rows)
