"""The half of the recheck that both problems share: rows, penalties, duality and the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ..models.affine import Affine, Block
from ..models.arrays import Floats, frozen
from ..models.program import Program, Row
from ..models.result import OPTIMALITY, Result, RowReport, Status
from .auxiliaries import best_auxiliaries
from .interface import Answer

FEASIBILITY = 1e-7  # a row may be off by this much of the terms in it
_NOISE = 1e-3  # terms count as at least this much of their typical size, so `x <= 0` can pass

AnyResult = TypeVar("AnyResult", bound=Result)


@dataclass(frozen=True, eq=False)
class Audit:
    """Every row of a program, evaluated at one decision."""

    values: Mapping[Block, Floats]
    reports: tuple[RowReport, ...]
    penalty: float
    violations: Mapping[str, float]  # of each hard constraint, relative to its size

    @classmethod
    def of(cls, program: Program[Any], values: Mapping[Block, Floats], answer: Answer) -> "Audit":
        """Evaluate the rows, given the view's blocks. Missing auxiliaries are chosen here."""
        values = {**values, **_auxiliaries(program, values, answer)}
        reports, penalty, violations = [], 0.0, dict(answer.native_violations)
        for row in program.rows:
            violation = row.violation(values)
            relative = violation / _size(program, row, values)
            if row.penalty is None:
                violations[row.owner] = float(
                    np.max(relative, initial=violations.get(row.owner, 0))
                )
            else:
                penalty += row.penalty * violation[~(relative <= FEASIBILITY)].sum()
            if not row.defining:
                reports.append(_report(program, row, values, answer))
        return cls(values, tuple(reports), float(penalty), violations)

    @property
    def broken(self) -> list[str]:
        """The hard constraints that do not hold."""
        return [name for name, size in self.violations.items() if not size <= FEASIBILITY]


def price_rows(
    program: Program[Any], prices: Mapping[str, Floats], values: Mapping[Block, Floats]
) -> tuple[float, dict[Block, Floats]]:
    """Σ price · excess, minimised over the auxiliaries: a constant and a charge on each block.

    This is at most the penalty of any feasible decision. So the best objective with these charges
    and no rows bounds the optimum, whatever the prices are.
    """
    constant, charges = 0.0, dict[Block, Floats]()
    for row in program.rows:
        if row.name in prices:
            price = np.clip(prices[row.name], *row.price_range)
            constant += float(price @ row.excess.constant)
            for block, matrix in row.excess.terms.items():
                charges[block] = charges.get(block, 0.0) + matrix.T @ price
    for block in program.variables:
        if block in charges:
            # Rounding leaves a trace of a charge on an unbounded variable. It is paid over a wide
            # range rather than an infinite one; a real charge still ruins the bound.
            reach = 100 * (np.abs(values[block]) + program.scales[block])
            lower = block.lower if np.isfinite(block.lower) else -reach
            upper = block.upper if np.isfinite(block.upper) else reach
            charge = charges.pop(block)
            constant += np.minimum(charge * lower, charge * upper).sum()
    return float(constant), charges


def without_decision(answer: Answer) -> Status:
    """The status of an answer that holds no decision."""
    if answer.stopped_early or answer.outcome == "infeasible":
        return Status(answer.outcome)
    return Status.INACCURATE


def verdict(result: AnyResult, audit: Audit, answer: Answer, noise: float = 0.0) -> AnyResult:
    """Give a result its status and rows, once its objective and bound have been recomputed.

    A gap no larger than `noise`, the rounding in the bound, counts as none.
    """
    if result.objective is not None and result.bound is not None:
        settled = abs(result.bound - result.objective) <= noise
        result = replace(result, bound=result.objective) if settled else result
    gap, message = result.gap, answer.message
    if audit.broken:
        status = Status.INACCURATE
        sizes = (f"{name} by {audit.violations[name]:.1e} of its size" for name in audit.broken)
        message = f"the decision breaks {', '.join(sizes)}."
    elif gap is not None and gap <= OPTIMALITY:
        status = Status.OPTIMAL
    elif answer.stopped_early:
        status = Status(answer.outcome)
    elif answer.outcome == "failed":
        status, message = Status.INACCURATE, message or "the solver failed on a feasible problem."
    elif answer.integers_fixed and result.short_of_its_bound:
        status = Status.FEASIBLE
        message = message or "the search stopped before it closed the gap."
    elif answer.prices or answer.bound is not None:
        status = Status.INACCURATE
        message = (
            message or "the decision is feasible, but the solver's proof does not close the gap."
        )
    else:
        status = Status.FEASIBLE
    return replace(
        result,
        status=status,
        message=message,
        penalty=audit.penalty,
        violation=max(audit.violations.values(), default=0.0),
        constraints=audit.reports,
        integers_fixed=answer.integers_fixed,
    )


def _auxiliaries(
    program: Program[Any], values: Mapping[Block, Floats], answer: Answer
) -> dict[Block, Floats]:
    missing = [block for block in program.variables if block not in values]
    if any(block.name not in answer.auxiliaries for block in missing):
        return best_auxiliaries(program, values)
    given = {block: answer.auxiliaries[block.name] for block in missing}
    return {
        block: np.clip(np.round(value) if block.integer else value, block.lower, block.upper)
        for block, value in given.items()
    }


def _size(program: Program[Any], row: Row, values: Mapping[Block, Floats]) -> Floats:
    """The sum of an entry's terms. Integers are exact, so a big-M on one buys no tolerance."""
    fixed, terms = row.excess.constant, dict(row.excess.terms)
    for block in [block for block in terms if block.integer]:
        fixed = fixed + terms.pop(block) @ values[block]
    rest = replace(row, excess=Affine(terms, fixed))
    inexact = rest.excess.holds_variables()
    size = np.abs(fixed) + _NOISE * program.magnitude(rest)
    size += np.abs(row.excess.constant) * np.where(inexact, 1e-8, 1)  # for its own rounding
    return sum((abs(matrix) @ np.abs(values[block]) for block, matrix in terms.items()), size)


def _report(
    program: Program[Any], row: Row, values: Mapping[Block, Floats], answer: Answer
) -> RowReport:
    slack = -row.violation(values) if row.equality else -row.excess.value(values)
    slack[np.abs(slack) <= 1e-11 * _size(program, row, values)] = 0.0
    price = answer.prices.get(row.name)
    if price is not None:
        price = frozen(np.clip(price, *row.price_range) + 0.0)
    return RowReport(row.name, row.owner, frozen(slack), price, row.excess.labels)
