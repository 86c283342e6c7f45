"""A linear Pyomo model as matrices."""

from collections.abc import Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.repn import generate_standard_repn
from scipy.sparse import csr_array

from ....base.arrays import Flags, Floats
from ....base.errors import Refusal
from ..highs import Highs

_PLAIN_COMPONENTS = {
    *(pyo.Var, pyo.Constraint, pyo.Objective, pyo.Expression),
    *(pyo.Block, pyo.Param, pyo.Set, pyo.RangeSet, pyo.Suffix),
}
_TOLERANCE = 1e-9  # by which a constraint with no free variable may be off


class NotLinear(Refusal):
    """The model holds something that matrices cannot express. The message says what."""


@dataclass(frozen=True, eq=False)
class LinearProgram:
    """Maximise `objective @ x + constant`, with `row_lower <= matrix @ x <= row_upper`.

    Attributes:
        variables: The Pyomo variable of each column. Those that are fixed or unused have none.
        constraints: The Pyomo constraint of each row. One with two limits has two rows.
        contradictory: Whether a constraint with no free variable, which has no row, is broken.
    """

    variables: list[Any]
    constraints: list[Any]
    objective: Floats
    constant: float
    lower: Floats
    upper: Floats
    integer: Flags
    matrix: csr_array
    row_lower: Floats
    row_upper: Floats
    contradictory: bool

    def in_highs(self, cost: Floats, options: Mapping[str, Any] | None = None) -> Highs:
        """The program loaded into HiGHS, to minimise `cost @ x`."""
        rows = self.matrix, self.row_lower, self.row_upper
        return Highs(cost, self.lower, self.upper, *rows, integer=self.integer, options=options)


def compile_model(model: Any, deadline: float) -> LinearProgram:
    """Read a model that is maximised, one constraint at a time so that it can stop at `deadline`.

    Raises:
        NotLinear: The model holds a nonlinear constraint, or a component such as an SOS.
        TimeoutError: The deadline passed.
    """
    if others := model.collect_ctypes(active=True) - _PLAIN_COMPONENTS:
        raise NotLinear(f"the model holds a {min(kind.__name__ for kind in others)}")
    constraints, limits, contradictory = [], [], False
    coefficients: list[float] = []
    variables: list[Any] = []  # one for each coefficient
    starts = [0]
    for constraint in model.component_data_objects(pyo.Constraint, active=True):
        if perf_counter() > deadline:
            raise TimeoutError
        lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
        terms = _linear_terms(body, constraint)
        lower = -np.inf if lower is None else lower - terms.constant
        upper = np.inf if upper is None else upper - terms.constant
        if not terms.linear_vars:
            contradictory |= lower > _TOLERANCE or upper < -_TOLERANCE
            continue
        for side in _sides(lower, upper):
            constraints.append(constraint)
            limits.append(side)
            coefficients += terms.linear_coefs
            variables += terms.linear_vars
            starts.append(len(variables))

    (objective,) = model.component_data_objects(pyo.Objective, active=True)
    terms = _linear_terms(objective.expr, objective)
    coefficients += terms.linear_coefs
    variables += terms.linear_vars
    starts.append(len(variables))

    # Pyomo's variables cannot be keys, so they are told apart by identity.
    distinct = dict(zip(map(id, variables), variables, strict=True))
    column_of = dict(zip(distinct, range(len(distinct)), strict=True))
    columns = np.fromiter(map(column_of.__getitem__, map(id, variables)), np.int32, len(variables))
    shape = len(starts) - 1, len(distinct)
    rows_then_objective = csr_array((np.array(coefficients, dtype=float), columns, starts), shape)
    bounds = np.array([v.bounds for v in distinct.values()], dtype=float).reshape(-1, 2)
    row_lower, row_upper = np.array(limits, dtype=float).reshape(-1, 2).T
    return LinearProgram(
        variables=list(distinct.values()),
        constraints=constraints,
        objective=rows_then_objective[-1:].toarray()[0],
        constant=float(terms.constant),
        lower=np.nan_to_num(bounds[:, 0], nan=-np.inf),  # Pyomo's None has become NaN
        upper=np.nan_to_num(bounds[:, 1], nan=np.inf),
        integer=np.array([variable.is_integer() for variable in distinct.values()], dtype=bool),
        matrix=rows_then_objective[:-1],
        row_lower=row_lower,
        row_upper=row_upper,
        contradictory=contradictory,
    )


def _linear_terms(expression: Any, owner: Any) -> Any:
    terms = generate_standard_repn(expression, quadratic=False)
    if terms.nonlinear_expr is not None:
        raise NotLinear(f"{owner.parent_component().name!r} is not linear")
    return terms


def _sides(lower: float, upper: float) -> list[tuple[float, float]]:
    """An equation, or one row for each finite limit: some solvers add a column for a range."""
    if lower == upper:
        return [(lower, upper)]
    return [(lower, np.inf)] * (lower > -np.inf) + [(-np.inf, upper)] * (upper < np.inf)
