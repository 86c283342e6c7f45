"""Whether a problem can be applied to a cohort of whole people as its author meant."""

import numpy as np

from ...base.arrays import Floats
from ...base.errors import InputError, Refusal, require
from ...models.language.affine import Affine
from ...models.language.functions import Function
from ...models.over_time.constraints import BUILT_IN, BenefitParity, TreatmentParity
from ...models.over_time.problem import OverTimeAllocation

_AMOUNTS = ("limit", "minimum", "amounts", "up", "down", "cost", "people")  # of the constraints
_LARGEST_LOT = 20  # people who may have to be treated together, to keep shares exactly equal


def in_shares(problem: OverTimeAllocation) -> bool:
    """Whether the problem describes one person, so that its amounts are shares of any cohort."""
    return bool(problem.sizes.sum() <= 1 + 1e-6)


def over_time(field: str, problem: object, may_stay: bool = False) -> OverTimeAllocation:
    """The problem, once it is known to be an over-time allocation that starts at step 1.

    Unless people `may_stay`, it must also treat each of them at most once.
    """
    problem = require(problem, OverTimeAllocation, f"re-planning ({field})")
    if problem.progress is not None:
        raise InputError(f"{field} must describe a cohort from step 1. Leave out its progress.")
    if not may_stay:
        problem.require_that_the_treated_leave("re-planning, as in a roster or a backtest,")
    return problem


def check_share(problem: OverTimeAllocation, what: str, amount: float) -> None:
    """Refuse an amount that was meant in people, and would be multiplied by the cohort's size."""
    if not in_shares(problem):
        return
    chances = problem.horizon if problem.repeatable_treatments else 1  # to treat one person
    if amount > chances * max(problem.treatment_costs.max(), 1):
        raise InputError(
            f"the instance's amounts are shares of the cohort, but {what} has {amount:g}, which is"
            " more than everyone. Write it as a share, or give the instance a size and write every"
            " amount in people."
        )


def check_constraints(problem: OverTimeAllocation, sizes: Floats) -> None:
    """Refuse a constraint in the wrong units, or one that groups of these `sizes` cannot meet."""
    for rule in problem.rules:
        if isinstance(rule, BUILT_IN):
            amounts = (np.max(getattr(rule, name, 0) or 0) for name in _AMOUNTS)
            check_share(problem, f"constraint {rule.title!r}", max(amounts))
    parities = [rule for rule in problem.rules if isinstance(rule, BenefitParity | TreatmentParity)]
    own_rules = any(not isinstance(rule, BUILT_IN) for rule in problem.rules)
    if not sizes.all() and (parities or own_rules or problem.objective != "total"):
        raise InputError(
            f"the cohort has nobody in group {problem.all_groups[sizes.argmin()].name!r}, so rules"
            " that compare groups have no meaning. Take the group out of the instance, or give it"
            " arrivals in people."
        )
    for rule in parities:
        if rule.tolerance == 0 and rule.penalty is None:
            _check_exact_parity(problem, rule, sizes)


def check_single_steps(problem: OverTimeAllocation) -> None:
    """Refuse a constraint that adds up `present`, `left` or `failures` over several steps.

    Re-planning knows who was treated in the past, but not who was there or who failed. Those steps
    would count as 0, and the constraint would not hold.
    """
    for row in problem.program.statements:
        first, last = _steps_of_people_read(row.excess, problem)
        if (first < last).any():
            raise Refusal(
                f"re-planning cannot honour {row.owner!r}, which adds up the people present or"
                " failing over several steps. Write it step by step, or on `benefit`."
            )


def _steps_of_people_read(expression: Affine, problem: OverTimeAllocation) -> tuple[Floats, Floats]:
    """For each entry, the first and the last step at which it reads who is present or fails."""
    first, last = np.full(len(expression), np.inf), np.full(len(expression), -np.inf)
    for block, matrix in expression.terms.items():
        if isinstance(block, Function):
            early, late = _steps_of_people_read(block.inner, problem)
            spans = early.reshape(block.size, -1).min(1), late.reshape(block.size, -1).max(1)
        elif block in problem.decision.remainders:
            spans = problem.lattice.step, problem.lattice.step
        else:
            continue
        entries, columns = matrix.nonzero()
        np.minimum.at(first, entries, spans[0][columns])
        np.maximum.at(last, entries, spans[1][columns])
    return first, last


def _check_exact_parity(
    problem: OverTimeAllocation, rule: BenefitParity | TreatmentParity, sizes: Floats
) -> None:
    if rule.by != "group":
        values = [group.labels.get(rule.by, "") for group in problem.all_groups]
        sizes = np.bincount(np.unique(values, return_inverse=True)[1], sizes).astype(float)
    people = np.ceil(sizes).astype(np.intp)
    if isinstance(rule, BenefitParity) or people.sum() > _LARGEST_LOT * np.gcd.reduce(people):
        raise InputError(
            f"constraint {rule.title!r} has a tolerance of 0, which whole people cannot meet. Give"
            f" it one: a person is {1 / people.min():.2g} of the smallest group."
        )
