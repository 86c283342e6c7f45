"""A formulation as a Pyomo model with readable names. This module imports Pyomo."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from pyomo.repn import generate_standard_repn
from scipy.sparse import csr_array

from ...models.affine import Block, Labels
from ...models.arrays import Floats
from ...models.constraint import NativeConstraint, unique
from ...models.errors import InputError, Refusal
from ...models.program import Row
from .formulation import Formulation
from .matrices import Matrices


class PyomoModel:
    """The model. Whoever reads it finds `spend[t]` and the rest in the user's units."""

    def __init__(self, formulation: Formulation, natural: bool = False) -> None:
        matrices = self.matrices = Matrices(formulation, natural)
        self.model = pyo.ConcreteModel("forestall")
        self._natural, self._natives = natural, formulation.program.natives
        self._variables = [v for block in matrices.columns for v in self._add_variables(block)]
        bodies = self._bodies(matrices.matrix)
        self._rows = [entry for row in matrices.rows for entry in self._add_row(row, bodies)]
        self._native_rows = [(rule, r) for rule in self._natives for r in self._add_native(rule)]
        (total,) = self._bodies(matrices.worth)
        self._add("utility", pyo.Objective(expr=total + matrices.constant, sense=pyo.maximize))

    @property
    def has_integers(self) -> bool:
        """Whether the model is a MILP, as opposed to a linear program."""
        return next(self._integers(), None) is not None

    def fix_integers(self) -> None:
        """Hold them at their solution, which leaves a linear program."""
        for variable in self._integers():
            variable.domain = pyo.Reals
            variable.fix(round(variable.value or 0))

    def values(self) -> dict[Block, Floats]:
        """The solution. A variable that no row uses takes the value nearest to 0."""
        return self.matrices.values(np.array([v.value or 0.0 for v in self._variables]))

    def duals(self, by_row: Mapping[Any, float]) -> Floats:
        """A solver's duals, in the order of the matrix."""
        return np.array([0.0 if row is None else by_row.get(row, 0.0) for row in self._rows])

    def native_violations(self) -> dict[str, float]:
        """How far each native constraint is from holding, at the variables' present values."""
        worst: dict[str, float] = {}
        for constraint, row in self._native_rows:
            size = max(abs(pyo.value(row.body)), *(abs(b or 0) for b in (row.lb, row.ub)), 1e-3)
            worst[constraint.title] = max(worst.get(constraint.title, 0.0), -row.slack() / size)
        return worst

    def set_value(self, block: Block, value: Floats) -> None:
        """Give a block's variables these values, if the model has it."""
        if block in self.matrices.columns:
            scaled = (value / self.matrices.units[block]).tolist()
            for variable, entry in zip(
                self._variables[self.matrices.columns[block]], scaled, strict=True
            ):
                variable.set_value(entry, skip_validation=True)

    def _integers(self) -> Iterator[Any]:
        return (v for v in self.model.component_data_objects(pyo.Var) if v.is_integer())

    def _add_variables(self, block: Block) -> list[Any]:
        index = _index(block.labels, block.size)
        units = dict(zip(index, self.matrices.units[block].tolist(), strict=True))
        twinned = (self._natural or self._natives) and set(units.values()) != {1}
        variables = pyo.Var(index, domain=pyo.Integers if block.integer else pyo.Reals)
        self._add(f"scaled_{block.name}" if twinned else block.name, variables)
        for key, bounds in zip(index, self.matrices.bounds(block).T.tolist(), strict=True):
            variables[key].bounds = bounds
        if twinned and self._natural:
            own = self._add(block.name, pyo.Var(index))
            links = {key: own[key] / u**0.5 == u**0.5 * variables[key] for key, u in units.items()}
            self._add(f"units_{block.name}", pyo.Constraint(index, rule=links))
        elif twinned:
            amounts = {key: unit * variables[key] for key, unit in units.items()}
            self._add(block.name, pyo.Expression(index, rule=amounts))
        return [variables[key] for key in index]

    def _add_row(self, row: Row, bodies: Sequence[Any]) -> list[Any]:
        index, entries = _index(row.excess.labels, len(row.excess)), self.matrices.entries[row.name]
        limits = self.matrices.limits[entries].tolist()
        relations = {
            key: (limit if row.equality else None, body, limit)
            for key, body, limit in zip(index, bodies[entries], limits, strict=True)
            if row.equality or limit < 1e18  # beyond which solvers see no limit at all
        }
        rows = self._add(row.name, pyo.Constraint(index, rule=relations))
        return [rows[key] if key in relations else None for key in index]

    def _add_native(self, constraint: NativeConstraint) -> Iterator[Any]:
        if constraint.penalty is not None:
            raise Refusal(f"milp cannot soften the native constraint {constraint.title!r}.")
        rows = self._add(constraint.title, pyo.ConstraintList())
        for relation in constraint.native(self.model):
            try:
                row = rows.add(relation)
            except ValueError as error:
                raise InputError(f"constraint {constraint.title!r}: {error}") from error
            terms = generate_standard_repn(row.body, quadratic=False)
            if terms.is_linear() and (largest := max(map(abs, terms.linear_coefs), default=0)):
                lower, upper = (None if end is None else end / largest for end in (row.lb, row.ub))
                row.set_value((lower, row.body / largest, upper))
            yield row

    def _bodies(self, matrix: csr_array) -> list[Any]:
        """An expression for each row. Pyomo needs a term even in one that is empty."""
        variables = map(self._variables.__getitem__, matrix.indices.tolist())
        terms = list(map(MonomialTermExpression, zip(matrix.data.tolist(), variables, strict=True)))
        nothing = MonomialTermExpression((0.0, self._variables[0]))
        return [
            LinearExpression(terms[a:b] or [nothing]) for a, b in pairwise(matrix.indptr.tolist())
        ]

    def _add(self, name: str, component: Any) -> Any:
        self.model.add_component(_safe(unique(_safe(name), dir(self.model))), component)
        return component


def _safe(name: str) -> str:
    """Only what every model file format reads as one plain name."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:60] or "unnamed"


def _index(labels: Labels, size: int) -> list[Any]:
    """Keys such as 3 or (3, 1, "north") where the labels allow it, and else 1, 2, …"""
    keys = [
        tuple(
            int(part) if part.isascii() and part.isdigit() else _safe(part)
            for part in label.split(",")
        )
        for label in labels or ()
    ]
    if len(set(keys)) != size or len({len(key) for key in keys}) != 1:
        return list(range(1, size + 1))
    return keys if len(keys[0]) > 1 else [key[0] for key in keys]
