"""The objective and every row of a program, at one decision."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ...base import fields
from ...base.arrays import Floats, FrozenMapping, frozen
from ...base.errors import InputError
from ...models.language.affine import Affine, Block, entry_of
from ...models.language.envelope import Tangents
from ...models.language.functions import Function
from ...models.language.program import Program, Row
from ...models.language.row import Derived
from ...models.result import FEASIBILITY, RowReport
from .auxiliaries import best_auxiliaries

SURELY_BROKEN = 10 * FEASIBILITY  # the least violation to report of a rule with a finer tolerance

_NOISE = 1e-3  # terms count as at least this much of their typical size, so `x <= 0` can pass
_NO_SLACK = 1e-11  # of a row's size: less slack than this is rounding, and is reported as 0
_IN_A_CONSTANT = 1e-8  # of a constant that integers cancel: its share in the row's size


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What one decision achieves, and what it breaks.

    Attributes:
        values: The value of every block, the auxiliaries included.
        cost: The objective with its penalties, as something to minimise.
        penalty: What the soft constraints that are broken cost.
        reports: Each row's slack.
        violations: The breach of each hard constraint, relative to its size.
        variables: The values of the constraints' own variables, by name.
        miswritten: The constraints whose rows disagree with their own run on plain numbers.
        decision: The decision, as the fields of a result.
    """

    values: Mapping[Block, Floats]
    cost: float
    penalty: float
    reports: tuple[RowReport, ...]
    violations: Mapping[str, float]
    variables: Mapping[str, Floats]
    miswritten: tuple[str, ...] = ()
    decision: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        program: Program[Any],
        values: Mapping[Block, Floats],
        auxiliaries: Mapping[str, Floats] | None = None,
        cost: float = 0.0,
    ) -> Self:
        """Evaluate a program.

        Args:
            program: The rows and the objective.
            values: The value of each block that the decision determines.
            auxiliaries: A solver's values for the others, by name. Any that are missing are chosen.
            cost: The objective before penalties, if the program holds no expression for it.
        """
        values = program.completed({**values, **_auxiliaries(program, values, auxiliaries or {})})
        if program.objective is not None:
            cost = float(program.objective.value(values)[0]) * (-1 if program.view.maximises else 1)
        sizes = {row.name: _size(program, row, values) for row in program.rows}
        reports, violations = dict[str, RowReport](), dict[str, float]()
        statements = {row.name: row for row in program.statements}
        switched_off = {switch.row: switch.is_off(values) for switch in program.switches}
        penalty = within_tolerance = 0.0
        for row in program.rows:
            size = sizes[row.name]
            slack = _slack(row, values, size)
            # A big-M rests on the other rows, so a decision that breaks one of those can pass it.
            breach = np.where(switched_off.get(row.name, False), 0.0, np.maximum(-slack, 0))
            if row.penalty is None:
                worst = np.max(breach / size, initial=violations.get(row.owner, 0))
                violations[row.owner] = float(worst)
            else:
                is_slight = breach <= FEASIBILITY * size
                penalty += row.penalty * float(breach[~is_slight].sum())
                within_tolerance += row.penalty * float(breach[is_slight].sum())
            if row.statement is None and not row.defining:
                reports[row.name] = RowReport.of(row, slack)
            elif not row.defining and row.statement not in reports:
                whole = statements[str(row.statement)]
                slack = _slack(whole, values, _gross(whole.excess, values))
                reports[whole.name] = RowReport.of(whole, slack)
        for row in program.left_out:
            if not row.defining:
                reports[row.name] = RowReport.of(row, np.zeros(0))
        if within_tolerance > FEASIBILITY * abs(cost):  # at a steep penalty, even that is a cost
            penalty += within_tolerance
        miswritten = _miswritten(program, values, sizes)
        violations |= dict.fromkeys(miswritten, 1.0)
        own = FrozenMapping((b.name, _in_shape(b, values[b])) for b in program.named_variables)
        listed = tuple(reports.values())
        return cls(values, cost + penalty, penalty, listed, violations, own, miswritten)

    def with_violations(self, others: Mapping[str, float]) -> Self:
        """The same, with the breaches of constraints that are not rows of the program."""
        return replace(self, violations={**self.violations, **others})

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


def _auxiliaries(
    program: Program[Any], values: Mapping[Block, Floats], named: Mapping[str, Floats]
) -> dict[Block, Floats]:
    """The solver's own values, put within their bounds, and the best choice for any others."""
    given = {}
    for block in program.variables:
        if block not in values and block.name in named and not isinstance(block, Derived):
            value = fields.array(f"the variable {block.name!r}", named[block.name]).ravel()
            if value.shape != (block.size,):
                raise InputError(f"the variable {block.name!r} needs {block.size} values.")
            given[block] = np.clip(
                value.round() if block.integer else value, block.lower, block.upper
            )
    if all(isinstance(b, Derived) or b in values or b in given for b in program.variables):
        return given  # the rest follow from these
    if program.envelopes:
        program = program.with_tangents(map(Tangents.first, program.envelopes))
    return given | best_auxiliaries(program, {**values, **given})


def _in_shape(block: Block, value: Floats) -> Floats:
    return frozen(np.reshape(value + 0.0, block.layout.shape if block.layout else -1))


def _slack(row: Row, values: Mapping[Block, Floats], size: Floats) -> Floats:
    slack = -row.violation(values) if row.equality else -row.excess.value(values)
    slack[(np.abs(slack) <= _NO_SLACK * size) & np.isfinite(slack)] = 0.0
    return slack


def _gross(expression: Affine, values: Mapping[Block, Floats]) -> Floats:
    """The sum of the sizes of each entry's terms, and of the terms within its functions."""
    total = np.abs(expression.constant)
    for block, matrix in expression.terms.items():
        sizes = np.abs(values[block])
        if isinstance(block, Function):
            sizes = sizes + _gross(block.inner, values).reshape(block.size, -1).max(axis=1)
        total = total + abs(matrix) @ sizes
    return total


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
    size += np.abs(row.excess.constant) * np.where(inexact, _IN_A_CONSTANT, 1)
    size = sum((gross_product(matrix, values[block]) for block, matrix in terms.items()), size)
    return np.where(np.isfinite(size), size, 1.0)  # an infinite logarithm buys no tolerance


def gross_product(matrix: csr_array, values: Floats) -> Floats:
    """`abs(matrix) @ abs(values)`, without the cost of building a second matrix."""
    terms = np.abs(matrix.data * values[matrix.indices])
    return np.bincount(entry_of(matrix), terms, matrix.shape[0]).astype(float, copy=False)


def _miswritten(
    program: Program[Any], values: Mapping[Block, Floats], sizes: Mapping[str, Floats]
) -> tuple[str, ...]:
    """Run every constraint again on plain numbers, and name those that come out differently."""
    if program.on_numbers is None:
        return ()
    twin = program.on_numbers(values)
    plain = {row.name: row.as_written.constant for row in twin.statements}
    owners = []
    for row in program.statements:
        entries = plain.pop(row.name, np.zeros(0))
        if row.places is not None and len(row.as_written) == len(entries):
            entries = entries[row.places]
        if not _agree(row, values, entries, sizes.get(row.name, 0.0)):
            owners.append(row.owner)
    past = {row.name for row in program.left_out if np.isfinite(row.as_written.constant).any()}
    owners += [row.owner for row in twin.rows if row.name in plain.keys() - past]
    if program.objective is not None and twin.objective is not None:
        goal = Row("objective", "objective", program.objective)
        if not _agree(goal, values, twin.objective.constant, _size(program, goal, values)):
            owners.append("objective")
    return tuple(dict.fromkeys(owners))


def _agree(row: Row, values: Mapping[Block, Floats], plain: Floats, size: Floats | float) -> bool:
    built = row.excess.value(values)
    if built.shape != plain.shape:
        return False
    sides = built, plain
    if row.equality:  # either side may come first
        sides = np.abs(built), np.abs(plain)
    if any(isinstance(block, Function) for block in row.excess.terms):
        size = size + _gross(row.excess, values)
    with np.errstate(invalid="ignore"):  # a logarithm may be infinite on both sides
        return bool(
            ((sides[0] == sides[1]) | (np.abs(sides[0] - sides[1]) <= FEASIBILITY * size)).all()
        )
