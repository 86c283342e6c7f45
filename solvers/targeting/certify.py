"""From what a solver claims to a checked design, with a reason where there is none."""

from dataclasses import replace

from ...models.result import Status
from ...models.targeting.design import Design
from ...models.targeting.problem import LearningTargeting
from ..interface import Answer
from .reach import why_infeasible
from .recheck import recheck


def certify(problem: LearningTargeting, answer: Answer, solver: str) -> Design:
    """Recheck an answer. If the budget or the target is out of reach, say what is not."""
    design = recheck(problem, answer, solver)
    if design.status is Status.INFEASIBLE:
        return replace(design, message=why_infeasible(problem) or design.message)
    return design
