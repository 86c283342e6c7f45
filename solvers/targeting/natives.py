"""Constraints written in CVXPY's own terms: what they are handed, and how they are rechecked."""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from ...base.arrays import Floats, frozen
from ...base.errors import InputError, Refusal
from ...models.language.constraint import NativeConstraint
from ...models.language.view import unique
from ...models.result import RowReport
from ...models.targeting.problem import LearningTargeting
from ...tables.table import Table
from ..certify.evaluation import Evaluation
from .native_units import rescaled, unit_of


@dataclass(frozen=True, eq=False)
class NativeModel:
    """What `native` is given: the table, and a CVXPY vector `p` and a weight for each row of it."""

    p: Any
    table: Table
    weights: Floats


@dataclass(frozen=True, eq=False)
class NativeRow:
    """`excess <= 0` or `excess == 0`, for a CVXPY expression whose typical size is `unit`."""

    name: str
    rule: NativeConstraint
    excess: Any
    equality: bool
    unit: float

    @property
    def overshoot(self) -> Any:
        """By how much it is broken. The solver's own variable for it is then of order 1."""
        return self.unit * (cp.abs if self.equality else cp.pos)(self.excess / self.unit)

    def scaled(self) -> Any:
        """The CVXPY constraint, freed of its units."""
        return self.excess / self.unit == 0 if self.equality else self.excess / self.unit <= 0


def native_rows(problem: LearningTargeting, p: Any) -> list[NativeRow]:
    """Every native comparison on these probabilities, each with a name of its own."""
    taken, rows = [row.name for row in problem.program.rows], []
    weights = frozen(np.full(len(problem.table), problem.weights))
    probe = cp.Variable(len(problem.table))
    for rule in problem.program.natives:
        made, probed = (rule.native(NativeModel(x, problem.table, weights)) for x in (p, probe))
        for constraint, twin in zip(made, probed, strict=True):
            _check(rule, twin)
            taken.append(unique(rule.title, taken))
            equality = isinstance(twin, cp.constraints.Equality)
            rows.append(NativeRow(taken[-1], rule, constraint.expr, equality, unit_of(twin)))
    excesses = rescaled([row.excess for row in rows], p)
    return [replace(row, excess=excess) for row, excess in zip(rows, excesses, strict=True)]


def with_natives(problem: LearningTargeting, p: Floats, evaluation: Evaluation) -> Evaluation:
    """Add the native constraints, evaluated afresh at these probabilities."""
    rows = native_rows(problem, cp.Constant(p))
    _choose_own_variables([row for row in rows if row.excess.variables()])
    reports, violations, penalty = list(evaluation.reports), dict[str, float](), 0.0
    for row in rows:
        over, title = np.ravel(row.overshoot.value), row.rule.title
        slack = -over if row.equality else -np.ravel(row.excess.value)
        reports.append(RowReport(row.name, title, frozen(slack), None))
        if row.rule.penalty is None:
            violations[title] = float(np.max(over / row.unit, initial=violations.get(title, 0.0)))
        else:
            penalty += row.rule.penalty * float(over.sum())
    return replace(
        evaluation.with_violations(violations),
        reports=tuple(reports),
        cost=evaluation.cost + penalty,
        penalty=evaluation.penalty + penalty,
    )


def _check(rule: NativeConstraint, constraint: Any) -> None:
    if not isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
        raise InputError(
            f"constraint {rule.title!r} must yield CVXPY comparisons, written with <=, >= or ==, "
            f"not a {type(constraint).__name__}."
        )
    refusal = f"cvxpy cannot honour {rule.title!r}"
    if not constraint.is_dcp():
        raise Refusal(f"{refusal}: CVXPY's rules do not show it to be convex.")
    if any(v.attributes["boolean"] or v.attributes["integer"] for v in constraint.variables()):
        raise Refusal(f"{refusal}: it makes integer variables. Write that part with view.binary.")


def _choose_own_variables(rows: list[NativeRow]) -> None:
    """Give any variables that the rules made their best values: hard rules first, then soft."""
    if rows:
        dearest = max((row.rule.penalty or 0.0) * row.unit for row in rows) or 1.0
        rates = (1e4 / r.unit if r.rule.penalty is None else r.rule.penalty / dearest for r in rows)
        costs = [rate * cp.sum(row.overshoot) for rate, row in zip(rates, rows, strict=True)]
        cp.Problem(cp.Minimize(cp.sum(costs))).solve(solver=cp.CLARABEL)
