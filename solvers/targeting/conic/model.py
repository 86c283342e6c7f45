"""Program (1), written in CVXPY. Importing this module imports CVXPY."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Floats, Ints
from ....models.language.affine import Affine, Block
from ....models.language.program import Row
from ....models.targeting.people import MomentTerm, People, pick
from ....models.targeting.problem import LearningTargeting
from ....models.targeting.response import Values
from ...interface import Settings
from ..blocks import blocks_in_use, decision_from
from ..cuts import NativeCut
from ..natives import native_rows
from .backend import BackendResult, run

_USUAL_P = 0.05, 0.5  # the range of a first guess: p spreads too widely for a more extreme scale
_LARGEST_CONSTANT = 10  # in a row's unit; solvers measure every row's error against the largest


@dataclass(frozen=True, eq=False)
class Scaled:
    """A CVXPY object that stands for `unit` times as much in the problem's own terms."""

    native: Any
    unit: float | Floats


class ConvexModel:
    """The objective and constraints, scaled so that each person's part is of order 1.

    Args:
        problem: The problem to write.
        merge: Whether people who are alike in every way share one variable.
        integers: Whether integer variables are declared so. Otherwise they may be fractions.
        fixed: Values for some variables, by name. If given, the native constraints are written on
            a copy of p, so that the price of keeping it equal to p gives a cut.
        near: A guess at p, around which the model is most accurate.

    Attributes:
        objective: The CVXPY expression to minimise, in the problem's own units.
        unit: The size of one person's part in it.
    """

    def __init__(
        self,
        problem: LearningTargeting,
        *,
        merge: bool = True,
        integers: bool = False,
        fixed: Mapping[str, Floats] | None = None,
        near: Floats | None = None,
    ) -> None:
        self.problem, self.program = problem, problem.program
        program, blocks = problem.program, blocks_in_use(problem.program)
        people = program.view.people(blocks)
        self.cells: Ints | slice = slice(None)
        told_apart = program.natives or program.view.individual in blocks
        if merge and not told_apart and (cells := _identical(people)) is not None:
            people, self.cells = people.merged(cells)[0], cells
        self.people = people
        self.p = cp.Variable(people.size, name="p")
        self.constraints: list[Any] = [
            (self.p >= people.lower).set_label("lower bound"),
            (self.p <= people.upper).set_label("upper bound"),
        ]
        self._near = np.clip(problem.budget_share, *_USUAL_P) if near is None else near
        self._entries = {b: self._moments(t) for b, t in zip(blocks, people.terms, strict=True)}
        for block in program.variables:
            given = (fixed or {}).get(block.name)
            made = self._variable(block, integers) if given is None else cp.Constant(given)
            self._entries[block] = made

        self._penalties = [cp.Constant(0.0)]
        self._native_penalties = [cp.Constant(0.0)]
        self.rows = {row.name: self._row(row, fixed or {}) for row in program.rows}
        if program.natives:
            self.rows |= self._natives(on_a_copy=fixed is not None)
        if program.objective is None:
            goal, size = (
                cp.sum(self._moments(MomentTerm(of_variance=True))),
                people.outcome_variance,
            )
            size = size if near is None else people.measure(near)[0]
        else:
            goal, size = cp.sum(self._expression(program.objective)), program.unit
        self.objective = goal + cp.sum(self._penalties) + cp.sum(self._native_penalties)
        self.unit = size / people.size

    def solve(self, settings: Settings, *, tight: bool = False) -> BackendResult:
        """Minimise the objective, in multiples of `unit`."""
        model = cp.Problem(cp.Minimize(self.objective / self.unit), self.constraints)
        return run(model, settings, tight=tight)

    def solution(self) -> Floats:
        """The last value of `p`, within its bounds."""
        return np.clip(self.p.value, self.people.lower, self.people.upper)  # type: ignore[no-any-return]

    def decision(self) -> Floats:
        """Everyone's probability at the last solution."""
        return decision_from(self.problem, self.solution()[self.cells])

    def variables(self) -> dict[str, Floats]:
        """The last values of the user's own variables. One that no row holds is near 0."""
        values = {block: self._entries[block].value for block in self.program.variables}
        return {b.name: np.zeros(b.size) if v is None else v for b, v in values.items()}

    def prices(self) -> dict[str, Floats]:
        """The last solution's prices, in the problem's own units."""
        return {
            name: _dual(row.native) * self.unit / row.unit
            for name, row in self.rows.items()
            if all(constraint.dual_value is not None for constraint in row.native)
        }

    def native_cut(self) -> NativeCut | None:
        """The tangent to the native constraints' penalty, at the last solution."""
        if self._link.dual_value is None:
            return None
        slopes = self._link.dual_value * self.unit
        penalty = float(cp.sum(self._native_penalties).value)
        return NativeCut(slopes, penalty - float(slopes @ self._copy.value), hard=False)

    def separating_cut(self, settings: Settings) -> NativeCut | None:
        """A plane between the p that the native constraints allow and the p that the rest do."""
        distance = cp.Variable(self.people.size)
        link = self.p - self._copy == distance
        others = [constraint for constraint in self.constraints if constraint is not self._link]
        nearest = cp.Problem(cp.Minimize(cp.norm1(distance)), [*others, link])
        if not run(nearest, settings, tight=True).solved or link.dual_value is None:
            return None
        slopes = link.dual_value * self.unit  # in the same units as this solve's `prices`
        return NativeCut(slopes, -float(slopes @ self._copy.value), hard=True)

    @cached_property
    def _reciprocals(self) -> list[tuple[Floats, Ints, Any]]:
        """For 1/(1 − p) and then 1/p: factors, the people concerned, and a variable to multiply."""
        people = self.people
        outcomes = [
            (people.a0, people.a1),
            *(term.outcome for term in people.terms if term.outcome),
        ]
        a0, a1 = (sum(arm) for arm in zip(*outcomes, strict=True))
        treated = self._reciprocal(a1, self.p, self._near)
        return [self._reciprocal(a0, 1 - self.p, 1 - self._near), treated]

    def _reciprocal(self, a: Values, x: Any, near: Values) -> tuple[Floats, Ints, Any]:
        """1/x for those whose a is not 0.

        The variable is at least near/x. A cone is accurate where its two sides are alike in size.
        """
        a, near = (np.broadcast_to(values, self.people.size) for values in (a, near))
        if not len(who := np.flatnonzero(a)):
            return a[who], who, None
        x = cp.multiply(1 / near[who], x if a.all() else x[who])
        inverse = cp.Variable(len(who), name="reciprocal")
        sides = cp.vstack([inverse - x, np.full(len(who), 2.0)])
        self.constraints.append(cp.SOC(inverse + x, sides).set_label("variance"))
        return 1 / near[who], who, inverse

    def _moments(self, term: MomentTerm) -> Any:
        size = self.people.size
        codes = np.zeros(size, np.intp) if term.codes is None else term.codes
        shares = np.broadcast_to(self.people.weight * term.values, size)

        def total(factors: Values, who: Ints, variable: Any) -> Any:
            places = (codes[who], np.arange(len(who)))
            return csr_array((shares[who] * factors, places), (term.size, len(who))) @ variable

        if not term.of_variance:
            return total(1.0, np.arange(size), self.p)
        both = zip(self.people.outcome_of(term), self._reciprocals, strict=True)
        arms = [total(pick(a, who) * unit, who, x) for a, (unit, who, x) in both if x is not None]
        return cp.sum(arms) if arms else cp.Constant(np.zeros(term.size))

    def _variable(self, block: Block, integers: bool) -> Any:
        unit = self.program.scales[block]
        variable = cp.Variable(block.size, name=block.name, integer=integers and block.integer)
        if np.isfinite(block.lower):
            self.constraints.append(variable >= block.lower / unit)
        if np.isfinite(block.upper):
            self.constraints.append(variable <= block.upper / unit)
        return cp.multiply(unit, variable)

    def _expression(self, affine: Affine) -> Any:
        # CVXPY sorts a matrix's entries in place, and an expression's are read-only.
        parts = [matrix.copy() @ self._entries[block] for block, matrix in affine.terms.items()]
        return cp.sum([cp.Constant(affine.constant), *parts])

    def _row(self, row: Row, fixed: Mapping[str, Floats]) -> Scaled:
        """The row's constraints: one, or for a soft equality one for each side."""
        terms, constant = dict(row.excess.terms), row.excess.constant
        for block in self.program.variables:
            if block.name in fixed and block in terms:  # so that a big-M does not set the unit
                constant = constant + terms.pop(block) @ fixed[block.name]
        rest = Affine(terms, constant)
        unit = self.program.magnitude(Row(row.name, row.owner, rest if terms else row.excess))
        unit = np.maximum(unit, np.abs(constant) / _LARGEST_CONSTANT)
        if self.program.view.individual not in terms:
            unit = unit / self.people.size
        excess = self._expression(rest / unit)
        if row.penalty is None:
            made = [excess == 0 if row.equality else excess <= 0]
        else:
            over = cp.Variable(len(unit), name=f"{row.name} overshoot", nonneg=True)
            self._penalties.append((row.penalty * unit) @ over)
            made = [excess <= over, -excess <= over] if row.equality else [excess <= over]
        self.constraints += [constraint.set_label(row.name) for constraint in made]
        return Scaled(made, unit)

    def _natives(self, on_a_copy: bool) -> dict[str, Scaled]:
        """The hard native rows. Soft ones go into the penalty."""
        view, p, hard = self.program.view, self.p, {}
        if on_a_copy:
            p = self._copy = cp.Variable(self.people.size)
            self._link = self.p == p
            self.constraints += [self._link, p >= 0, p <= 1]
        if view.trial_share < 1:
            p = view.p.affine.terms[view.individual].copy() @ p + view.p.affine.constant
        for row in native_rows(self.problem, p):
            if row.rule.penalty is None:
                self.constraints.append(row.scaled().set_label(row.name))
                hard[row.name] = Scaled(self.constraints[-1:], row.unit)
            else:
                self._native_penalties.append(row.rule.penalty * cp.sum(row.overshoot))
        return hard


def _dual(constraints: list[Any]) -> Floats:
    """A soft equality's price is that of its upper side less that of its lower."""
    first, *others = (np.ravel(constraint.dual_value).astype(float) for constraint in constraints)
    return first - others[0] if others else first


def _identical(people: People) -> Ints | None:
    """A number for each person that only their exact likes share; None if nobody has any."""
    cells = np.zeros(people.size, np.intp)
    for trait in people.traits():
        distinct, codes = np.unique(trait, return_inverse=True)
        if cells.any():
            codes = np.unique(cells * len(distinct) + codes, return_inverse=True)[1]
        cells = codes
        if cells.max() + 1 == people.size:
            return None
    return cells
