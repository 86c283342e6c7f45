"""Whether a problem can be applied to a cohort of whole people as its author meant."""

import numpy as np

from ...models.arrays import Ints
from ...models.errors import InputError, require
from ...models.over_time.constraints import BUILT_IN, BenefitParity, TreatmentParity
from ...models.over_time.problem import OverTimeAllocation

_AMOUNTS = ("limit", "minimum", "amounts", "up", "down", "cost", "people")  # of the constraints
_LARGEST_LOT = 20  # people who may have to be treated together, to keep shares exactly equal


def in_shares(problem: OverTimeAllocation) -> bool:
    """Whether the problem describes one person, so that its amounts are shares of any cohort."""
    return bool(problem.sizes.sum() <= 1 + 1e-6)


def over_time(field: str, problem: object) -> OverTimeAllocation:
    """The problem, once it is known to be an over-time allocation that starts at step 1."""
    problem = require(problem, OverTimeAllocation, f"re-planning ({field})")
    if problem.progress is not None:
        raise InputError(f"{field} must describe a cohort from step 1. Leave out its progress.")
    return problem


def check_share(problem: OverTimeAllocation, what: str, amount: float) -> None:
    """Refuse an amount that was meant in people, and would be multiplied by the cohort's size."""
    if in_shares(problem) and amount > max(problem.costs.max(), 1):
        raise InputError(
            f"the instance's amounts are shares of the cohort, but {what} has {amount:g}, which is"
            " more than everyone. Write it as a share, or give the instance a size and write every"
            " amount in people."
        )


def check_rules(problem: OverTimeAllocation, sizes: Ints) -> None:
    """Refuse a constraint in the wrong units, or a parity so exact that it would list nobody."""
    uneven = sizes.sum() > _LARGEST_LOT * np.gcd.reduce(sizes)
    for rule in (rule for rule in problem.rules if isinstance(rule, BUILT_IN)):
        what = f"constraint {rule.title!r}"
        check_share(problem, what, max(np.max(getattr(rule, name, 0) or 0) for name in _AMOUNTS))
        if isinstance(rule, BenefitParity | TreatmentParity):
            exact = rule.tolerance == 0 and rule.penalty is None
            if exact and (uneven or isinstance(rule, BenefitParity)):
                raise InputError(
                    f"{what} has a tolerance of 0, which whole people cannot meet. Give it one: a"
                    f" person is {1 / sizes[sizes > 0].min():.2g} of the smallest group."
                )
