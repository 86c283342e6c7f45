"""A formulation as a Pyomo model with readable names. This module imports Pyomo."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count, islice
from typing import Any, TypeVar

import numpy as np
import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from pyomo.repn import generate_standard_repn
from scipy.sparse import csr_array

from ....base.arrays import Floats
from ....base.deadline import check_time
from ....base.errors import InputError, Refusal
from ....models.language.affine import Affine, Block, Labels
from ....models.language.constraint import NativeConstraint
from ....models.language.program import Row
from ...lp.matrices import Matrices
from .formulation import Formulation

Item = TypeVar("Item")

_NO_LIMIT = 1e18  # solvers take a limit beyond this for none at all
_RESERVED = ("utility", "negative_utility", "mass", "dual")  # not for users' rows and variables


class PyomoModel:
    """The Pyomo model of a formulation, and the way between its variables and the blocks.

    A model that users read, in a native rule or through `to_pyomo`, has these in their units:
    `spend[t]` in money, `treated[t]` in people and `benefit[t]` in utility; and by state, `mass` in
    people, `share` as the part of `mass` that is treated, and `left` in people. Where the solver
    needs other units, its own variable is called `scaled_spend` and so on.

    Args:
        formulation: The rows and the objective.
        natural: Whether the model is for export, and keeps the user's units where that is safe.

    Attributes:
        model: The `ConcreteModel`. Its objective, `utility`, is maximised.
        matrices: The same model as numbers, without the native constraints.

    Raises:
        OutOfTime: The deadline of the enclosing `giving_up_at` passed.
        Refusal: A native constraint is soft, or reads a step or a state that is not in the model.
    """

    def __init__(self, formulation: Formulation, natural: bool = False) -> None:
        self._natural = natural
        natives, view = formulation.program.natives, formulation.program.view
        self._is_read = natural or bool(natives)
        self._is_replanned = view.decision.past is not None
        matrices = self.matrices = Matrices(formulation.program, natural)
        self.model = pyo.ConcreteModel("forestall")
        mass = view.lattice.mass[formulation.states]
        self._amounts = self._amounts_to_read(formulation, mass) if self._is_read else {}
        with PauseGC():  # millions of small objects, and none is garbage
            self._variables = [v for block in matrices.columns for v in self._add_variables(block)]
            if self._is_read:
                self._add_amounts()
                index = _index(formulation.left.labels, len(mass))
                by_state = dict(zip(index, mass.tolist(), strict=True))
                self.model.mass = pyo.Param(index, initialize=by_state)
            self._rows = [entry for row in matrices.rows for entry in self._add_row(row)]
        self._native_rows = [(rule, row) for rule in natives for row in self._add_native(rule)]
        (total,) = self._sums(matrices.objective)
        self.model.utility = pyo.Objective(expr=total + matrices.constant, sense=pyo.maximize)

    @property
    def has_integers(self) -> bool:
        """Whether the model is a MILP, as opposed to a linear program."""
        return next(self._integers(), None) is not None

    def fix_integers(self) -> None:
        """Hold the integer variables at their solution, which leaves a linear program."""
        for variable in self._integers():
            variable.domain = pyo.Reals
            variable.fix(round(variable.value or 0))

    def values(self) -> dict[Block, Floats]:
        """The solution, by block. A variable that no row uses takes the value nearest to 0."""
        return self.matrices.values(np.array([v.value or 0.0 for v in self._variables]))

    def duals(self, by_row: Mapping[Any, float]) -> Floats:
        """A solver's duals by Pyomo constraint, put in the order of the matrix's rows."""
        return np.array([0.0 if row is None else by_row.get(row, 0.0) for row in self._rows])

    def native_violations(self) -> dict[str, float]:
        """By title, each native constraint's relative breach at the variables' present values."""
        worst: dict[str, float] = {}
        for constraint, row in self._native_rows:
            size = max(abs(pyo.value(row.body)), abs(row.lb or 0), abs(row.ub or 0), 1e-3)
            worst[constraint.title] = max(worst.get(constraint.title, 0.0), -row.slack() / size)
        return worst

    def set_value(self, block: Block, value: Floats) -> None:
        """Give a block's variables these values, in the block's own units, if the model has it."""
        if block in self.matrices.columns:
            variables = self._variables[self.matrices.columns[block]]
            scaled = (value / self.matrices.units[block]).tolist()
            for variable, entry in zip(variables, scaled, strict=True):
                variable.set_value(entry, skip_validation=True)

    def _integers(self) -> Iterator[Any]:
        return (v for v in self.model.component_data_objects(pyo.Var) if v.is_integer())

    def _amounts_to_read(self, formulation: Formulation, mass: Floats) -> dict[str, Affine]:
        """What users read under each name, where that is not simply the block of that name."""
        left, totals = formulation.left, formulation.program.view.by_step_and_group
        amounts = {"left": (Affine.of(left) * mass).labelled(left.labels or ())}
        for name in ("spend", "treated", "benefit"):
            total: Affine = getattr(totals, name)  # which counts the past, when re-planning
            blocks = [(block.name, block.labels) for block in total.terms]
            if self._is_replanned or blocks != [(name, total.labels)]:
                amounts[name] = total
        return amounts

    def _add_variables(self, block: Block) -> list[Any]:
        """A block's columns. If users read it in other units, it gets a second form in those."""
        index, units = _index(block.labels, block.size), self.matrices.units[block]
        has_amount = block.name in self._amounts
        is_scaled = has_amount or (self._is_read and bool((units != 1).any()))
        columns = pyo.Var(index, domain=pyo.Integers if block.integer else pyo.Reals)
        self._add(f"scaled_{block.name}" if is_scaled else block.name, columns)
        variables = list(columns.values())
        all_bounds = self._in_time(self.matrices.bounds(block).T.tolist())
        for variable, bounds in zip(variables, all_bounds, strict=True):
            variable.bounds = bounds
        if is_scaled and not has_amount:
            entries = self._in_time(zip(index, units.tolist(), variables, strict=True))
            if self._natural:
                # A file holds only variables. The link's scale is split between its two sides.
                own = self._add(block.name, pyo.Var(index))
                links = {key: own[key] / u**0.5 == u**0.5 * scaled for key, u, scaled in entries}
                self._add(f"units_{block.name}", pyo.Constraint(index, rule=links))
            else:
                products = {key: unit * scaled for key, unit, scaled in entries}
                self._add(block.name, pyo.Expression(index, rule=products))
        return variables

    def _add_amounts(self) -> None:
        for name, amount in self._amounts.items():
            index, sums = _index(amount.labels, len(amount)), self._sums(self.matrices.of(amount))
            entries = zip(index, sums, amount.constant.tolist(), strict=True)
            expressions = {key: total + constant for key, total, constant in entries}
            self._add(name, pyo.Expression(index, rule=expressions))

    def _add_row(self, row: Row) -> list[Any]:
        """A row's Pyomo constraints, with None for an entry that has no limit."""
        index, entries = _index(row.excess.labels, len(row.excess)), self.matrices.entries[row.name]
        sums, limits = self._sums(self.matrices.matrix[entries]), self.matrices.limits[entries]
        constraints = self._add(row.name, pyo.Constraint(index))
        added = []
        for key, total, limit in zip(index, sums, limits.tolist(), strict=True):
            if row.equality:
                added.append(constraints.add(key, (total, limit)))
            else:
                is_limited = limit < _NO_LIMIT
                added.append(constraints.add(key, (None, total, limit)) if is_limited else None)
        return added

    def _add_native(self, constraint: NativeConstraint) -> Iterator[Any]:
        """A native rule's constraints, each divided by its largest term or, if nonlinear, limit."""
        if constraint.penalty is not None:
            raise Refusal(f"milp cannot soften the native constraint {constraint.title!r}.")
        rows = self._add(constraint.title, pyo.ConstraintList())
        for relation in self._in_time(self._relations(constraint)):
            try:
                row = rows.add(relation)
            except ValueError as error:
                raise InputError(f"constraint {constraint.title!r}: {error}") from error
            if row is None:  # it was `Constraint.Skip`
                continue
            terms = generate_standard_repn(row.body, quadratic=False)
            if self._is_replanned and terms.is_constant():
                row.deactivate()  # what is already done cannot be held against the plan
                continue
            numbers = terms.linear_coefs if terms.is_linear() else (row.lb or 0, row.ub or 0)
            if largest := max(map(abs, numbers), default=0):
                lower, upper = (None if end is None else end / largest for end in (row.lb, row.ub))
                row.set_value((lower, row.body / largest, upper))
            yield row

    def _relations(self, constraint: NativeConstraint) -> Iterator[Any]:
        try:
            yield from constraint.native(self.model)
        except KeyError as error:
            absent = re.search(r"Index '\(?(.*?)\)?' is not valid for .* '(\w+)'", str(error))
            if absent is None:
                error.add_note(f"This happened in the constraint {constraint.title!r}.")
                raise
            key, name = absent.groups()
            past = " Re-planning leaves out the states of past steps." if self._is_replanned else ""
            example = next(iter(getattr(self.model, name, ())), None)
            raise Refusal(
                f"constraint {constraint.title!r} reads {name}[{key}], which is not in the model."
                f"{past} Its keys look like {example!r}. Test with `if key in model.{name}`."
            ) from error

    def _sums(self, matrix: csr_array) -> Iterator[Any]:
        """An expression for each row. Pyomo needs a term even in one that is empty."""
        variables = map(self._variables.__getitem__, matrix.indices.tolist())
        terms = map(MonomialTermExpression, zip(matrix.data.tolist(), variables, strict=True))
        nothing = MonomialTermExpression((0.0, self._variables[0]))
        for length in self._in_time(np.diff(matrix.indptr).tolist()):
            yield LinearExpression(list(islice(terms, length)) or [nothing])

    def _in_time(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items, until the deadline passes."""
        for item in items:
            check_time()
            yield item

    def _add(self, name: str, component: Any) -> Any:
        """Add a component, under the nearest name that is free and that a model file can hold."""
        stem = _safe(name)
        if re.match(r"[eE]?\d", stem):  # an LP file would read it as a number
            stem = f"n{stem}"
        free = next(n for n in _numbered(stem) if n not in _RESERVED and not hasattr(self.model, n))
        self.model.add_component(free, component)
        return component


def _safe(name: str) -> str:
    """Only what every model file format reads as one plain name."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:60] or "unnamed"


def _index(labels: Labels, size: int) -> list[Any]:
    """Keys such as 3 or (3, 1, "north") from labels such as "3,1,north"; with none, 1, 2, …"""
    if labels is None:
        return list(range(1, size + 1))
    split = [label.split(",") for label in labels]
    key_of = _distinct_keys(dict.fromkeys(chain.from_iterable(split)))
    keys = [tuple(map(key_of.__getitem__, parts)) for parts in split]
    if len(set(keys)) != size or len(set(map(len, keys))) != 1:  # a name holds a comma
        return [f"entry_{number}" for number in range(1, size + 1)]  # never mistaken for a step
    return keys if len(keys[0]) > 1 else [key[0] for key in keys]


def _distinct_keys(parts: Iterable[str]) -> dict[str, int | str]:
    """Each part of a label as a number or a plain name. Names that come out alike are numbered."""
    keys: dict[str, int | str] = {}
    taken: set[str] = set()
    for part in parts:
        if part.isascii() and part.isdigit():
            keys[part] = int(part)
        else:
            name = next(n for n in _numbered(_safe(part) if part else "none") if n not in taken)
            keys[part] = name
            taken.add(name)
    return keys


def _numbered(stem: str) -> Iterator[str]:
    return chain([stem], (f"{stem}_{number}" for number in count(2)))
