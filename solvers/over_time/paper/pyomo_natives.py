"""Linear native constraints as plain rules, so that every solver can take them.

The natives run on a Pyomo model that has only the variables. Importing this module imports Pyomo.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.repn import generate_standard_repn
from scipy.sparse import csr_array

from ....base.arrays import Floats
from ....models.language.constraint import Constraint, NativeConstraint
from ....models.language.expression import Expression
from ....models.language.layout import Layout
from ....models.language.relation import Relation
from ....models.over_time.problem import OverTimeAllocation
from ....models.over_time.view import OverTimeView
from .pyomo_rows import PyomoProblem


@dataclass(frozen=True, eq=False, kw_only=True)
class _Rows(Constraint):
    """lower <= Σ matrix · block <= upper. Each matrix is under the name of a decision's block."""

    source: NativeConstraint
    matrices: dict[str, csr_array]
    lower: Floats
    upper: Floats

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        yield from self.source.relations(view)
        terms = (
            view.read(getattr(view.decision, name)).affine.transform(matrix)
            for name, matrix in self.matrices.items()
        )
        total = Expression(reduce(add, terms), Layout.plain(len(self.lower)))
        is_equality = self.lower == self.upper
        if (chosen := is_equality).any():
            yield total[chosen] == self.upper[chosen]
        if (chosen := np.isfinite(self.upper) & ~is_equality).any():
            yield total[chosen] <= self.upper[chosen]
        if (chosen := np.isfinite(self.lower) & ~is_equality).any():
            yield total[chosen] >= self.lower[chosen]


def with_natives_as_rules(problem: OverTimeAllocation) -> OverTimeAllocation:
    """The same problem with no native constraints, or else the problem itself.

    Each native must be linear in the plan's own variables, and leave the model as it found it.
    """
    written = PyomoProblem(problem, ranked=False, variables_only=True)
    before = _contents(written.model)
    try:
        natives = {rule.title: list(written.add_native(rule)) for rule in problem.program.natives}
    except AttributeError:  # it reads a row, which only the whole model has
        return problem
    for rows in natives.values():
        if not rows:
            return problem
        written.model.del_component(rows[0].parent_component())
    if _contents(written.model) != before:
        return problem
    constraints: list[Any] = [
        _as_rule(rule, natives[rule.title], written) if isinstance(rule, NativeConstraint) else rule
        for rule in problem.rules
    ]
    return problem if None in constraints else problem.with_changes(constraints=constraints)


def _contents(model: Any) -> list[object]:
    """What a native could change, besides yielding rows."""
    variables = model.component_data_objects(pyo.Var)
    limits = [(own.fixed, own.lower, own.upper, own.domain) for own in variables]
    return [list(model.component_map()), limits]


def _as_rule(rule: NativeConstraint, rows: list[Any], written: PyomoProblem) -> _Rows | None:
    """A native's Pyomo constraints as matrices, if they are linear."""
    places = {
        id(variable): (block, place)
        for block, variables in written.variables.items()
        if block not in written.problem.program.variables
        for place, variable in variables.items()
    }
    entries: dict[Any, list[tuple[float, int, int]]] = {}
    limits = np.empty((2, len(rows)))
    for number, row in enumerate(rows):
        terms = generate_standard_repn(row.body, quadratic=False)
        if terms.is_constant() or not terms.is_linear():
            return None
        for coefficient, variable in zip(terms.linear_coefs, terms.linear_vars, strict=True):
            if id(variable) not in places:
                return None
            block, place = places[id(variable)]
            unit = written.units.get(block, 1)
            entries.setdefault(block, []).append((coefficient / unit, number, place))
        lower = -np.inf if row.lb is None else row.lb
        upper = np.inf if row.ub is None else row.ub
        limits[:, number] = lower - terms.constant, upper - terms.constant
    matrices = {}
    for block, own in entries.items():
        values, down, across = map(np.array, zip(*own, strict=True))
        matrices[block.name] = csr_array((values, (down, across)), (len(rows), block.size))
    return _Rows(name=rule.title, source=rule, matrices=matrices, lower=limits[0], upper=limits[1])
