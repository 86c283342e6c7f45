"""A trial over time, as the recheck sees it.

With every row replaced by a charge, each state has its best chance in closed form. When to enrol a
person is then optimal stopping, so the best response is one backward pass.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Floats, frozen
from ...base.errors import InputError
from ...models.language.affine import Block
from ...models.language.program import Row
from ...models.over_time.quadrature import accuracy_note
from ...models.trial.decision import Arms
from ...models.trial.design import TrialDesign
from ...models.trial.problem import OverTimeTrial
from ..interface import Answer
from .charges import Prices
from .evaluation import SURELY_BROKEN, Evaluation
from .evaluator import Evaluator

_PAST_GAMMA = 1e-12  # by which a chance may pass its limit, through rounding


class TrialEvaluator(Evaluator[OverTimeTrial]):
    """The decision has two rows: the fraction enrolled in each state, and their chance."""

    result_type = TrialDesign
    decision_fields = ("enrolment", "chances", "waiting")
    precision = 1e-9

    def evaluate(self, answer: Answer) -> Evaluation:
        problem, program = self.problem, self.program
        enrolment, chances = _checked(problem, answer.decision)
        waiting = problem.lattice.present(enrolment)
        enrolled = enrolment * waiting
        arms = Arms(enrolled * chances, enrolled * (1 - chances))
        values = problem.decision.trial_values(arms, program.blocks_read)
        evaluation = Evaluation.of(program, values, answer.auxiliaries)
        if (beyond := np.max(np.abs(chances - 0.5) - (0.5 - problem.gamma))) > _PAST_GAMMA:
            evaluation = evaluation.with_violations({"gamma": max(beyond, SURELY_BROKEN)})
        decision = {
            "enrolment": frozen(enrolment),
            "chances": frozen(chances),
            "waiting": frozen(waiting),
            "fees": float(program.fees.value(evaluation.values).max()),
        }
        return replace(evaluation, decision=decision)

    def best_response(self, charges: Mapping[Block, Floats], with_objective: bool) -> float:
        constant, _, reward = self.problem.decision.enrolment_rewards(charges)
        return -(constant + self.problem.lattice.best_total(reward))

    def least_cost(self, prices: Prices, values: Mapping[Block, Floats], *more: Row) -> float:
        return max(super().least_cost(prices, values, *more), 0.0)  # as any variance is

    @property
    def doubt(self) -> str:
        return accuracy_note(self.problem.lattice.error) or ""


def given_design(problem: OverTimeTrial, enrolment: Any, chances: Any) -> Floats:
    """A user's fractions enrolled and chances, as an answer's decision."""
    size = problem.lattice.size
    enrolment, chances = fields.array("policy", enrolment), fields.array("probabilities", chances)
    if enrolment.shape != (size,) or chances.shape not in ((), (size,)):
        raise InputError(
            f"policy must hold {size} fractions, one for each state, and probabilities as many"
            " or just one."
        )
    return np.array(np.broadcast_arrays(enrolment, chances))


def _checked(problem: OverTimeTrial, given: Floats | None) -> tuple[Floats, Floats]:
    """The fractions enrolled and their chances. Where nobody is enrolled, the chance is a half."""
    table, size = fields.array("a design", given), problem.lattice.size
    if table.shape != (2, size) or not (table.min() >= 0 and table.max() <= 1):
        raise InputError(
            f"a design must hold {size} fractions enrolled and {size} chances, each from 0 to 1."
        )
    enrolment, chances = table[0], np.where(table[0] > 0, table[1], 0.5)
    if chances.max() == 1:
        raise InputError("a chance of 1 leaves no control, so nothing could be estimated.")
    return enrolment, chances
