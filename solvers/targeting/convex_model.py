"""Program (1), written in CVXPY. Importing this module imports CVXPY."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.sparse import csr_array

from ...models.affine import Block
from ...models.arrays import Floats, Ints
from ...models.program import Row
from ...models.targeting.population import Population, Term
from ...models.targeting.problem import LearningTargeting
from ...models.targeting.response import Values
from .blocks import blocks_in_use
from .natives import native_rows


@dataclass(frozen=True, eq=False)
class Scaled:
    """A CVXPY object that stands for `unit` times as much in the problem's own terms."""

    native: Any
    unit: float | Floats


class ConvexModel:
    """The objective and constraints, scaled so that each person's part is of order 1.

    People who are alike in every way share one variable, unless `merge` is false. Integer
    variables are continuous unless `integers` is true, since the search is `branching`'s. `near`
    is a guess at `p`, around which the model is most accurate.
    """

    def __init__(
        self,
        problem: LearningTargeting,
        *,
        merge: bool = True,
        integers: bool = False,
        near: Floats | None = None,
    ) -> None:
        program = self.program = problem.program
        blocks = blocks_in_use(program)
        people = program.view.population(blocks)
        self.cells: Ints | slice = slice(None)
        alone = program.natives or program.view.individual in blocks
        if merge and not alone and (cells := _identical(people)) is not None:
            people, self.cells = people.merged(cells)[0], cells
        self.people = people
        self.p = cp.Variable(people.size, name="p")
        self.constraints: list[Any] = [
            (self.p >= people.lower).set_label("lower bound"),
            (self.p <= people.upper).set_label("upper bound"),
        ]
        self._near = np.clip(problem.budget, 0.05, 0.5) if near is None else near
        self._entries = {b: self._moments(t) for b, t in zip(blocks, people.terms, strict=True)}
        self.auxiliaries = {block: self._auxiliary(block, integers) for block in program.variables}

        self.unit = people.typical_variance / people.size  # of the objective
        self._penalties = [cp.Constant(0.0)]
        self.rows = {row.name: self._row(row) for row in program.rows}
        if program.natives:
            self.rows |= self._natives(problem)
        self.penalty = cp.sum(self._penalties)

    def objective(self) -> Any:
        """The variance and the penalties. Call it before reading `constraints`: it adds cones."""
        return cp.sum(self._moments(Term(of_variance=True))) + self.penalty

    def solution(self) -> Floats:
        """The last value of `p`, within its bounds."""
        return np.clip(self.p.value, self.people.lower, self.people.upper)  # type: ignore[no-any-return]

    def decision(self) -> Floats:
        """Everyone's probability at the last solution."""
        return self.program.view.interval.complete(self.solution()[self.cells])

    def prices(self) -> dict[str, Floats]:
        """The last solution's prices, in the problem's own units."""
        return {
            name: _dual(row.native) * self.unit / row.unit
            for name, row in self.rows.items()
            if all(constraint.dual_value is not None for constraint in row.native)
        }

    @cached_property
    def _variances(self) -> list[tuple[Floats, Ints, Any]]:
        treated = self._reciprocal(self.people.a1, self.p, self._near)
        return [treated, self._reciprocal(self.people.a0, 1 - self.p, 1 - self._near)]

    def _reciprocal(self, a: Values, x: Any, near: Values) -> tuple[Floats, Ints, Any]:
        """a/x for those whose a is not 0: factors, those people, and a variable to multiply.

        The variable is at least near/x. A cone is accurate where its two sides are alike in size.
        """
        a, near = (np.broadcast_to(values, self.people.size) for values in (a, near))
        if not len(who := np.flatnonzero(a)):
            return a[who], who, None
        x = cp.multiply(1 / near[who], x if a.all() else x[who])
        over = cp.Variable(len(who), name="reciprocal")
        sides = cp.vstack([over - x, np.full(len(who), 2.0)])
        self.constraints.append(cp.SOC(over + x, sides).set_label("variance"))
        return a[who] / near[who], who, over

    def _moments(self, term: Term) -> Any:
        size = self.people.size
        codes = np.zeros(size, np.intp) if term.codes is None else term.codes

        shares = np.broadcast_to(self.people.weight * term.values, size)

        def total(factors: Values, who: Ints, variable: Any) -> Any:
            places = (codes[who], np.arange(len(who)))
            return csr_array((shares[who] * factors, places), (term.size, len(who))) @ variable

        if term.of_variance:
            return cp.sum([total(*side) for side in self._variances if side[2] is not None])
        return total(1.0, np.arange(size), self.p)

    def _auxiliary(self, block: Block, integers: bool) -> Scaled:
        unit = self.program.scales[block]
        variable = cp.Variable(block.size, name=block.name, integer=integers and block.integer)
        if np.isfinite(block.lower):
            self.constraints.append(variable >= block.lower / unit)
        if np.isfinite(block.upper):
            self.constraints.append(variable <= block.upper / unit)
        self._entries[block] = cp.multiply(unit, variable)
        return Scaled(variable, unit)

    def _row(self, row: Row) -> Scaled:
        """The row's constraints: one, or for a soft equality one for each side."""
        unit = self.program.magnitude(row)
        if self.program.view.individual not in row.excess.terms:
            unit = unit / self.people.size
        scaled = row.excess / unit
        parts = [matrix @ self._entries[block] for block, matrix in scaled.terms.items()]
        excess = cp.sum([cp.Constant(scaled.constant), *parts])
        if row.penalty is None:
            made = [excess == 0 if row.equality else excess <= 0]
        else:
            over = cp.Variable(len(unit), name=f"{row.name} overshoot", nonneg=True)
            self._penalties.append((row.penalty * unit) @ over)
            made = [excess <= over, -excess <= over][: 1 + row.equality]
        self.constraints += [constraint.set_label(row.name) for constraint in made]
        return Scaled(made, unit)

    def _natives(self, problem: LearningTargeting) -> dict[str, Scaled]:
        """The hard native rows. Soft ones go into the penalty."""
        view, p, hard = self.program.view, self.p, {}
        if view.trial_share < 1:
            p = view.p.terms[view.individual] @ p + view.p.constant
        for row in native_rows(problem, p):
            if row.rule.penalty is None:
                self.constraints.append(row.scaled().set_label(row.name))
                hard[row.name] = Scaled(self.constraints[-1:], row.unit)
            else:
                self._penalties.append(row.rule.penalty * cp.sum(row.overshoot))
        return hard


def _dual(constraints: list[Any]) -> Floats:
    """A soft equality's price is that of its upper side less that of its lower."""
    first, *others = (np.ravel(constraint.dual_value).astype(float) for constraint in constraints)
    return first - others[0] if others else first


def _identical(people: Population) -> Ints | None:
    """A number for each person that only their exact likes share; None if nobody has any."""
    cells = np.zeros(people.size, np.intp)
    for trait in people.traits():
        distinct, codes = np.unique(trait, return_inverse=True)
        cells = (
            np.unique(cells * len(distinct) + codes, return_inverse=True)[1]
            if cells.any()
            else codes
        )
        if cells.max() + 1 == people.size:
            return None
    return cells
