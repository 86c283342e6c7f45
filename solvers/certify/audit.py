"""The half of the recheck that both problems share: rows, penalties, duality and the verdict."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ...base.arrays import Floats, FrozenMapping, frozen
from ...base.errors import InputError
from ...models.language.affine import Affine, Block
from ...models.language.program import Program, Row
from ...models.result import OPTIMALITY, Result, RowReport, Status
from ..interface import Answer
from .auxiliaries import best_auxiliaries

FEASIBILITY = 1e-7  # a row may be off by this much of the terms in it
_NOISE = 1e-3  # terms count as at least this much of their typical size, so `x <= 0` can pass

AnyResult = TypeVar("AnyResult", bound=Result)


@dataclass(frozen=True, eq=False)
class Audit:
    """Every row of a program, evaluated at one decision.

    Attributes:
        values: The value of every block, the auxiliaries included.
        reports: Each row's slack and price.
        penalty: What the soft constraints that are broken cost.
        violations: The breach of each hard constraint, relative to its size.
        variables: The values of the constraints' own variables, by name.
        miswritten: The constraints whose rows disagree with their own run on plain numbers.
    """

    values: Mapping[Block, Floats]
    reports: tuple[RowReport, ...]
    penalty: float
    violations: Mapping[str, float]
    variables: Mapping[str, Floats]
    miswritten: tuple[str, ...] = ()

    @classmethod
    def of(cls, program: Program[Any], values: Mapping[Block, Floats], answer: Answer) -> "Audit":
        """Evaluate the rows, given the view's blocks. Missing auxiliaries are chosen here."""
        values = {**values, **_auxiliaries(program, values, answer)}
        sizes = {row.name: _size(program, row, values) for row in program.rows}
        reports, penalty, violations = [], 0.0, dict(answer.native_violations)
        for row in program.rows:
            violation = row.violation(values)
            relative = violation / sizes[row.name]
            if row.penalty is None:
                worst = np.max(relative, initial=violations.get(row.owner, 0))
                violations[row.owner] = float(worst)
            else:
                penalty += row.penalty * violation[~(relative <= FEASIBILITY)].sum()
            if not row.defining:
                reports.append(_report(row, values, sizes[row.name], answer))
        miswritten = _miswritten(program, values, sizes)
        violations |= dict.fromkeys(miswritten, 1.0)
        own = FrozenMapping((b.name, frozen(values[b] + 0.0)) for b in program.own_variables)
        return cls(values, tuple(reports), float(penalty), violations, own, miswritten)

    def with_prices(self, program: Program[Any], prices: Mapping[str, Floats]) -> "Audit":
        """The same audit, reporting other prices."""
        rows = {row.name: row for row in program.rows}
        reports = (replace(r, price=_valid_price(rows[r.name], prices)) for r in self.reports)
        return replace(self, reports=tuple(reports))

    @property
    def broken(self) -> list[str]:
        """The hard constraints that do not hold."""
        return [name for name, size in self.violations.items() if not size <= FEASIBILITY]

    @property
    def complaint(self) -> str:
        """What is wrong with the decision or its rows, in words. Empty if nothing is."""
        if self.miswritten:
            return (
                f"the rows built for {', '.join(map(repr, self.miswritten))} disagree with a second"
                " run on plain numbers. A constraint must yield the same relations every time."
            )
        sizes = [f"{name} by {self.violations[name]:.1e} of its size" for name in self.broken]
        return f"the decision breaks {', '.join(sizes)}." if sizes else ""


def price_rows(
    program: Program[Any],
    prices: Mapping[str, Floats],
    values: Mapping[Block, Floats],
    rows: Iterable[Row] | None = None,
) -> tuple[float, dict[Block, Floats]]:
    """Σ price · excess, minimised over the auxiliaries: a constant and a charge on each block.

    This is at most the penalty of any feasible decision. So the best objective with these charges
    and no rows bounds the optimum, whatever the prices are. `rows` replaces the program's own.
    """
    constant, charges = 0.0, dict[Block, Floats]()
    for row in program.rows if rows is None else rows:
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
        status, message = Status.INACCURATE, audit.complaint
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
        variables=audit.variables,
        integers_fixed=answer.integers_fixed,
    )


def _auxiliaries(
    program: Program[Any], values: Mapping[Block, Floats], answer: Answer
) -> dict[Block, Floats]:
    """The answer's own values, put within their bounds, and the best choice for any others."""
    given = {}
    for block in program.variables:
        if block not in values and block.name in answer.auxiliaries:
            value = np.asarray(answer.auxiliaries[block.name], dtype=float)
            if value.shape != (block.size,):
                raise InputError(f"the variable {block.name!r} needs {block.size} values.")
            given[block] = np.clip(
                value.round() if block.integer else value, block.lower, block.upper
            )
    return given | best_auxiliaries(program, {**values, **given})


def _size(program: Program[Any], row: Row, values: Mapping[Block, Floats]) -> Floats:
    """The size against which each entry's breach is measured: the sum of its terms' sizes.

    Integers are exact, so they join the constant first, and a big-M on one buys no tolerance. A
    small floor is added, so that an entry whose terms are all near 0 can still pass.
    """
    fixed, terms = row.excess.constant, dict(row.excess.terms)
    for block in [block for block in terms if block.integer]:
        fixed = fixed + terms.pop(block) @ values[block]
    rest = replace(row, excess=Affine(terms, fixed))
    inexact = rest.excess.holds_variables()
    size = np.abs(fixed) + _NOISE * program.magnitude(rest)
    size += np.abs(row.excess.constant) * np.where(inexact, 1e-8, 1)  # for its own rounding
    return sum((abs(matrix) @ np.abs(values[block]) for block, matrix in terms.items()), size)


def _miswritten(
    program: Program[Any], values: Mapping[Block, Floats], sizes: Mapping[str, Floats]
) -> tuple[str, ...]:
    """Run every constraint again on plain numbers, and name those that come out differently."""
    if program.on_numbers is None:
        return ()
    twin = program.on_numbers(values)
    plain = {row.name: row.excess.constant for row in twin.rows}
    owners = []
    for row in program.rows:
        entries = plain.pop(row.name, np.zeros(0))
        if row.entries is not None and len(row.entries) == len(entries):
            entries = entries[row.entries]
        if not _agree(row, values, entries, sizes[row.name]):
            owners.append(row.owner)
    owners += [row.owner for row in twin.rows if row.name in plain.keys() - program.settled]
    if program.objective is not None and twin.objective is not None:
        goal = Row("objective", "objective", program.objective)
        if not _agree(goal, values, twin.objective.constant, _size(program, goal, values)):
            owners.append("objective")
    return tuple(dict.fromkeys(owners))


def _agree(row: Row, values: Mapping[Block, Floats], plain: Floats, size: Floats) -> bool:
    built = row.excess.value(values)
    if built.shape != plain.shape:
        return False
    sides = built, plain
    if row.equality:  # either side may come first
        sides = np.abs(built), np.abs(plain)
    return bool((np.abs(sides[0] - sides[1]) <= FEASIBILITY * size).all())


def _report(row: Row, values: Mapping[Block, Floats], size: Floats, answer: Answer) -> RowReport:
    slack = -row.violation(values) if row.equality else -row.excess.value(values)
    slack[np.abs(slack) <= 1e-11 * size] = 0.0
    price = _valid_price(row, answer.prices)
    return RowReport(row.name, row.owner, frozen(slack), price, row.excess.labels)


def _valid_price(row: Row, prices: Mapping[str, Floats]) -> Floats | None:
    return frozen(np.clip(prices[row.name], *row.price_range) + 0.0) if row.name in prices else None
