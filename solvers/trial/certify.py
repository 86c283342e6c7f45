"""The recheck of a trial over time: roll it out, evaluate every row, and bound the optimum."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...base.arrays import Floats, frozen
from ...base.errors import InputError
from ...models.language.affine import Block
from ...models.over_time.quadrature import accuracy_note
from ...models.result import Status
from ...models.trial.decision import Arms
from ...models.trial.design import TrialDesign
from ...models.trial.problem import OverTimeTrial
from ..certify.audit import Audit, price_rows, verdict, without_decision
from ..interface import Answer

NOISE = 1e-9  # a gap this small, as a share of `program.unit`, is the solvers' rounding


def certify(problem: OverTimeTrial, answer: Answer, solver: str) -> TrialDesign:
    """Turn a solver's claim into a result, trusting nothing that can be recomputed.

    The answer's decision has two rows: the fraction enrolled in each state, and their chance.
    """
    if answer.decision is None:
        status = without_decision(answer)
        return TrialDesign(problem=problem, solver=solver, status=status, message=answer.message)
    program, decision = problem.program, problem.decision
    enrolment, chances = _checked(problem, answer.decision)
    waiting = problem.lattice.present(enrolment)
    enrolled = enrolment * waiting
    arms = Arms(enrolled * chances, enrolled * (1 - chances))
    audit = Audit.of(program, decision.trial_values(arms, program.blocks_read), answer)
    if (beyond := np.max(np.abs(chances - 0.5) - (0.5 - problem.gamma))) > 1e-12:
        audit = replace(audit, violations={**audit.violations, "gamma": max(beyond, 1e-6)})

    design = TrialDesign(
        problem=problem,
        solver=solver,
        status=Status.FEASIBLE,
        enrolment=frozen(enrolment),
        chances=frozen(chances),
        waiting=frozen(waiting),
        fees=float(program.fees.value(audit.values).max()),
    )
    design = replace(design, objective=design.variance + audit.penalty)
    if answer.prices:
        design = replace(
            design, bound=bound_at(problem, answer.prices, audit.values), proof="prices"
        )
    design = verdict(design, audit, answer, NOISE * program.unit)
    if design.succeeded and (doubt := accuracy_note(problem.lattice.error)):
        return replace(design, status=Status.INACCURATE, message=doubt)
    return design


def bound_at(
    problem: OverTimeTrial, prices: Mapping[str, Floats], values: Mapping[Block, Floats]
) -> float:
    """No design has less variance than this, whatever the `prices` are.

    With each row replaced by a charge, every state has its best chance in closed form. When to
    enrol a person is then optimal stopping, which one backward pass solves.
    """
    decision = problem.decision
    charged, charges = price_rows(problem.program, prices, values)
    constant, _, reward = decision.enrolment_rewards({**charges, decision.variance: np.ones(1)})
    return max(charged - constant - problem.lattice.best_total(reward), 0.0)


def given_design(problem: OverTimeTrial, enrolment: Any, chances: Any) -> Floats:
    """A user's fractions enrolled and chances, as an answer's decision."""
    size = problem.lattice.size
    if np.shape(enrolment) != (size,) or np.shape(chances) not in ((), (size,)):
        raise InputError(
            f"policy must hold {size} fractions, one for each state, and probabilities as many"
            " or just one."
        )
    return np.array(np.broadcast_arrays(enrolment, chances), dtype=float)


def _checked(problem: OverTimeTrial, given: Floats) -> tuple[Floats, Floats]:
    """The fractions enrolled and their chances. Where nobody is enrolled, the chance is a half."""
    table, size = np.array(given, dtype=float), problem.lattice.size
    if table.shape != (2, size) or not (table.min() >= 0 and table.max() <= 1):
        raise InputError(
            f"a design must hold {size} fractions enrolled and {size} chances, each from 0 to 1."
        )
    enrolment, chances = table[0], np.where(table[0] > 0, table[1], 0.5)
    if chances.max() == 1:
        raise InputError("a chance of 1 leaves no control, so nothing could be estimated.")
    return enrolment, chances
