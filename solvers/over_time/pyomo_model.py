"""A formulation as a Pyomo model with readable names. This module imports Pyomo."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from pyomo.repn import generate_standard_repn
from scipy import sparse

from ...models.affine import Affine, Block, Labels
from ...models.arrays import Floats
from ...models.constraint import NativeConstraint, unique
from ...models.errors import InputError, Refusal
from ...models.program import Row
from .formulation import Formulation

_SMALLEST = 1e-12  # of a row's largest term; smaller ones are not worth writing


class PyomoModel:
    """The model, and the way back from its solution to the problem's own units.

    Every row is divided by its largest term. To solve, the variables and the objective are scaled
    to about 1 as well. A `natural` model, for export, keeps the user's units where that is safe.
    Either way, whoever reads the model finds `spend[t]` and the rest in the user's units.
    """

    def __init__(self, formulation: Formulation, natural: bool = False) -> None:
        program = self._program = formulation.program
        self._natural = natural
        self.model = pyo.ConcreteModel("forestall")
        self._units = {
            block: np.ones(block.size) if natural and _is_moderate(scale) else scale
            for block, scale in program.scales.items()
        }
        self._variables = {block: self._add_variables(block) for block in self._units}
        self._rows: dict[str, list[Any]] = {}
        self._native_rows: list[tuple[NativeConstraint, Any]] = []

        goal = Row("", "", formulation.objective)
        self.objective_unit = 1.0 if natural else float(program.magnitude(goal)[0])
        constant = float(formulation.objective.constant[0]) / self.objective_unit
        (terms,) = self._terms(formulation.objective, np.array([self.objective_unit]))
        self._penalties: list[Any] = []
        for row in program.rows:
            self._add_row(row)
        for constraint in program.natives:
            self._add_native(constraint)
        total = LinearExpression([*terms, *self._penalties, constant])
        self._add("utility", pyo.Objective(expr=total, sense=pyo.maximize))

    @property
    def has_integers(self) -> bool:
        """Whether the model is a MILP, as opposed to a linear program."""
        return next(self._integers(), None) is not None

    def fix_integers(self) -> None:
        """Hold them at their solution, which leaves a linear program."""
        for variable in self._integers():
            variable.domain = pyo.Reals
            variable.fix(round(variable.value or 0))

    def value(self, block: Block) -> Floats:
        """A block's solution. A variable that no row uses takes the value nearest to 0."""
        raw = np.array([variable.value or 0.0 for variable in self._variables[block]])
        return np.asarray(np.clip(raw * self._units[block], block.lower, block.upper))

    def prices(self, duals: Mapping[Any, float], rows: Iterable[Row]) -> dict[str, Floats]:
        """Duals, which are the objective's slopes in each right side, in the user's units."""
        prices = {}
        for row in rows:
            slopes = [0.0 if r is None else duals.get(r, 0.0) for r in self._rows[row.name]]
            prices[row.name] = np.array(slopes) * self.objective_unit / self._program.magnitude(row)
        return prices

    def native_violations(self) -> dict[str, float]:
        """How far each native constraint is from holding, at the variables' present values."""
        worst: dict[str, float] = {}
        for constraint, row in self._native_rows:
            size = max(abs(pyo.value(row.body)), *(abs(b or 0) for b in (row.lb, row.ub)), 1e-3)
            worst[constraint.title] = max(worst.get(constraint.title, 0.0), -row.slack() / size)
        return worst

    def set_value(self, block: Block, value: Floats) -> None:
        """Give a block's variables these values, if the model has it."""
        if block in self._variables:
            for variable, entry in zip(
                self._variables[block], value / self._units[block], strict=True
            ):
                variable.set_value(float(entry), skip_validation=True)

    def _integers(self) -> Iterator[Any]:
        return (v for v in self.model.component_data_objects(pyo.Var) if v.is_integer())

    def _add_variables(self, block: Block) -> list[Any]:
        index = _index(block.labels, block.size)
        units = dict(zip(index, self._units[block].tolist(), strict=True))
        twinned = (self._natural or self._program.natives) and (self._units[block] != 1).any()
        variables = pyo.Var(index, domain=pyo.Integers if block.integer else pyo.Reals)
        self._add(f"scaled_{block.name}" if twinned else block.name, variables)
        for key, unit in units.items():
            variables[key].bounds = block.lower / unit, block.upper / unit
        if twinned and self._natural:
            own = self._add(block.name, pyo.Var(index))
            links = {key: own[key] / u**0.5 == u**0.5 * variables[key] for key, u in units.items()}
            self._add(f"units_{block.name}", pyo.Constraint(index, rule=links))
        elif twinned:
            amounts = {key: unit * variables[key] for key, unit in units.items()}
            self._add(block.name, pyo.Expression(index, rule=amounts))
        return [variables[key] for key in index]

    def _add_row(self, row: Row) -> None:
        magnitude = self._program.magnitude(row)
        index = _index(row.excess.labels, len(magnitude))
        bodies = list(self._terms(row.excess, magnitude))
        if row.penalty is not None:
            for name, sign in [("over", -1.0), ("under", 1.0)][: 1 + row.equality]:
                breach = pyo.Var(index, domain=pyo.NonNegativeReals)
                self._add(f"{row.name}_{name}", breach)
                for body, key, size in zip(bodies, index, magnitude.tolist(), strict=True):
                    body.append(MonomialTermExpression((sign, breach[key])))
                    cost = row.penalty * size / self.objective_unit
                    self._penalties.append(MonomialTermExpression((-cost, breach[key])))
        limits = (-row.excess.constant / magnitude).tolist()
        anchor = MonomialTermExpression(
            (0.0, next(v for vs in self._variables.values() for v in vs))
        )
        relations = {
            key: (limit if row.equality else None, LinearExpression(body or [anchor]), limit)
            for key, body, limit in zip(index, bodies, limits, strict=True)
            if row.equality or limit < 1e18  # beyond which solvers see no limit at all
        }
        rows = pyo.Constraint(index, rule=relations)
        self._add(row.name, rows)
        self._rows[row.name] = [rows[key] if key in relations else None for key in index]

    def _add_native(self, constraint: NativeConstraint) -> None:
        if constraint.penalty is not None:
            raise Refusal(f"milp cannot soften the native constraint {constraint.title!r}.")
        rows = pyo.ConstraintList()
        self._add(constraint.title, rows)
        for relation in constraint.native(self.model):
            try:
                row = rows.add(relation)
            except ValueError as error:
                raise InputError(f"constraint {constraint.title!r}: {error}") from error
            terms = generate_standard_repn(row.body, quadratic=False)
            if terms.is_linear() and (largest := max(map(abs, terms.linear_coefs), default=0)):
                lower, upper = (None if end is None else end / largest for end in (row.lb, row.ub))
                row.set_value((lower, row.body / largest, upper))
            self._native_rows.append((constraint, row))

    def _terms(self, expression: Affine, divisor: Floats) -> Iterator[list[Any]]:
        """Each entry's terms, over its divisor."""
        blocks = list(expression.terms)
        variables = [variable for block in blocks for variable in self._variables[block]]
        parts = [expression.terms[block].multiply(self._units[block]) for block in blocks]
        matrix = sparse.hstack([sparse.csr_array((len(expression), 0)), *parts], format="csr")
        data = matrix.data / divisor.repeat(np.diff(matrix.indptr))
        entries = list(zip(data.tolist(), matrix.indices.tolist(), strict=True))
        for first, last in zip(
            matrix.indptr[:-1].tolist(), matrix.indptr[1:].tolist(), strict=True
        ):
            yield [
                MonomialTermExpression((coefficient, variables[column]))
                for coefficient, column in entries[first:last]
                if abs(coefficient) > _SMALLEST
            ]

    def _add(self, name: str, component: Any) -> Any:
        self.model.add_component(_safe(unique(_safe(name), dir(self.model))), component)
        return component


def _is_moderate(scale: Floats) -> bool:
    """Beyond this range, HiGHS at its defaults returns wrong optima."""
    return bool(((scale > 1e-3) & (scale < 1e4)).all())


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
