"""Constraints written in CVXPY's own terms: what they are handed, and how they are rechecked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import cvxpy as cp
import numpy as np

from ...models.arrays import Floats
from ...models.constraint import NativeConstraint, unique
from ...models.errors import InputError, Refusal
from ...models.result import RowReport
from ...models.table import Table
from ...models.targeting.problem import LearningTargeting
from ..audit import Audit
from ..interface import Answer


@dataclass(frozen=True, eq=False)
class NativeModel:
    """What `native` is given: the table, and a CVXPY vector `p` and a weight for each row of it."""

    p: Any
    table: Table
    weights: Floats

    @classmethod
    def of(cls, problem: LearningTargeting, p: Any) -> Self:
        """The handle on a problem's probabilities."""
        return cls(p, problem.table, np.full(len(problem.table), problem.weights))


def native_constraints(
    problem: LearningTargeting, model: NativeModel
) -> Iterator[tuple[str, NativeConstraint, Any]]:
    """Each CVXPY constraint, with a name of its own and the rule that made it."""
    taken = [row.name for row in problem.program.rows]
    for rule in problem.program.natives:
        for constraint in rule.native(model):
            if not isinstance(constraint, cp.Constraint):
                raise InputError(
                    f"constraint {rule.title!r} must yield CVXPY constraints, not {constraint!r}."
                )
            taken.append(unique(rule.title, taken))
            yield taken[-1], rule, constraint


def overshoot(rule: NativeConstraint, constraint: Any) -> Any:
    """By how much a comparison is broken, as a CVXPY expression."""
    if isinstance(constraint, cp.constraints.Inequality):
        return cp.pos(constraint.expr)
    if isinstance(constraint, cp.constraints.Equality):
        return cp.abs(constraint.expr)
    raise Refusal(f"cvxpy cannot honour {rule.title!r}: write it with <=, >= or ==.")


def audit_natives(problem: LearningTargeting, p: Floats, answer: Answer, audit: Audit) -> Audit:
    """Add the native constraints, evaluated afresh at these probabilities."""
    made = list(native_constraints(problem, NativeModel.of(problem, cp.Constant(p))))
    _choose_own_variables(made)
    reports, violations, penalty = list(audit.reports), dict(audit.violations), audit.penalty
    for name, rule, constraint in made:
        over = np.ravel(overshoot(rule, constraint).value)
        equality = isinstance(constraint, cp.constraints.Equality)
        slack = -over if equality else -np.ravel(constraint.expr.value)
        reports.append(RowReport(name, rule.title, slack, answer.prices.get(name)))
        if rule.penalty is None:
            worst = float(over.max() / _size(constraint))
            violations[rule.title] = max(worst, violations.get(rule.title, 0.0))
        else:
            penalty += rule.penalty * float(over.sum())
    return replace(audit, reports=tuple(reports), violations=violations, penalty=penalty)


def _choose_own_variables(made: list[tuple[str, NativeConstraint, Any]]) -> None:
    """Give any variables that the rules made their best values: hard rules first, then soft."""
    own = [(rule, constraint) for _, rule, constraint in made if constraint.variables()]
    if not own:
        return
    dearest = max(rule.penalty or 0.0 for rule, _ in own) or 1.0
    costs = [
        (1e4 if rule.penalty is None else rule.penalty / dearest) * cp.sum(overshoot(rule, c))
        for rule, c in own
    ]
    cp.Problem(cp.Minimize(cp.sum(costs))).solve(solver=cp.CLARABEL)


def _size(constraint: Any) -> float:
    """The larger side; or for a comparison with 0, which has no size of its own, 1."""
    sides = [float(np.abs(side.value).max()) for side in constraint.args]
    return max(sides) if min(sides) > 0 else max(*sides, 1.0)
