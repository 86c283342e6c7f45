"""The problem's own objective and rows in the Pyomo model, in the user's names and units.

They are (1) and (9) in the manual's MILP. Importing this module imports Pyomo.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.gc_manager import PauseGC
from pyomo.core.expr import LinearExpression, MonomialTermExpression
from pyomo.repn import generate_standard_repn

from ....base.deadline import check_time
from ....base.errors import InputError, Refusal
from ....models.language.affine import Affine, Block, Labels
from ....models.language.constraint import NativeConstraint
from ....models.language.program import Row
from ....models.over_time.problem import OverTimeAllocation
from ...lp.big_m import tightened_rows
from ..rare_states import NEGLIGIBLE, states_for_a_program
from .pyomo_data import Data, numbered, plain_keys, plain_name
from .pyomo_model import add_equations, add_rank_order, declare

_NO_LIMIT = 1e90  # a row whose limit is past this has none, as in a problem without its budget
# Names that are added later, and so are not free for users' rows and variables
_RESERVED = {"utility", "negative_utility", "dual", "scaling_factor", "ranks", "reached"}
_RESERVED |= {"rank_open", "rank_clear", "rank_chain"}


class PyomoProblem:
    """A problem as a Pyomo model, and the way between its components and the problem's blocks.

    Args:
        problem: The problem.
        ranked: Whether to write the rank binaries.
        variables_only: Whether to leave out every row and the objective.

    Attributes:
        model: The `ConcreteModel`. Its objective, `utility`, is maximised.
        data: Its sets and parameters.
        variables: For each block, the Pyomo variable of each entry, by its place in the block.
        units: What 1 in those variables stands for, for each total.
        constraints: For each of the problem's rows, the Pyomo constraint of each entry likewise,
            and the sign that turns its dual into a price.
        violations: The variables by which soft rows are broken, with the row of each.
        natives: Each constraint that a native rule yielded, with that rule's title.

    Raises:
        OutOfTime: The deadline of the enclosing `giving_up_at` passed.
        Refusal: There are too many states. Or a native constraint is soft, stands beside scenarios,
            or reads a step or a state that is not in the model.
    """

    def __init__(
        self, problem: OverTimeAllocation, ranked: bool, variables_only: bool = False
    ) -> None:
        program = problem.program
        if program.natives and problem.scenarios:
            title = program.natives[0].title
            raise Refusal(f"milp-full cannot honour {title!r}, which is native, with scenarios.")
        self.problem = problem
        self.data = Data(problem, states_for_a_program(problem, NEGLIGIBLE))
        self.units = {block: self.data.units[block.name] for block in problem.decision.tallies}
        self.constraints: dict[str, dict[int, tuple[Any, int]]] = {}
        self.violations: list[tuple[Row, Any]] = []
        with PauseGC():  # millions of small objects, and none is garbage
            check_time()
            self.model = declare(self.data)
            if not variables_only:
                add_equations(self.model, self.data)
            check_time()
            if ranked:
                add_rank_order(self.model, self.data)
            self.variables = self._built_in_variables()
            self._add_amounts_to_read()
            for block in program.variables:
                self._add_variables(block)
            if variables_only:
                return
            for row in tightened_rows(program):
                self._add_row(row)
        self.natives = [
            (rule.title, row) for rule in program.natives for row in self.add_native(rule)
        ]
        assert program.objective is not None
        (total,) = self._sums(program.objective)
        penalties = sum(sum(over.values()) * (row.penalty or 0) for row, over in self.violations)
        utility = total + float(program.objective.constant[0]) - penalties
        self.model.utility = pyo.Objective(expr=utility, sense=pyo.maximize)

    def _built_in_variables(self) -> dict[Block, dict[int, Any]]:
        model, decision, states = self.model, self.problem.decision, self.data.numbers
        lattice = decision.lattice
        choices = (states + lattice.size * np.arange(lattice.treatments)[:, None]).ravel()
        components = [
            (decision.share, model.share, choices),
            (decision.left, model.scaled_left, states),
        ]
        for block in decision.tallies:
            name = block.name if self.units[block] == 1 else f"scaled_{block.name}"
            components.append((block, model.component(name), np.arange(block.size)))
        if hasattr(model, "unprotected"):
            components.append((decision.unprotected, model.unprotected, states))
        return {
            block: dict(zip(places.tolist(), component.values(), strict=True))
            for block, component, places in components
        }

    def _add_amounts_to_read(self) -> None:
        """`left` in people; and the totals by step and group, where a cell is something else."""
        model, decision = self.model, self.problem.decision
        model.left = pyo.Expression(model.states, rule=lambda m, *s: m.mass[s] * m.scaled_left[s])
        if decision.past is None and not decision.scenarios and len(decision.treatments) == 1:
            return
        steps, groups = range(1, decision.lattice.horizon + 1), plain_keys(decision.groups)
        index = [(step, group) for step in steps for group in groups] if groups[1:] else steps
        for block in decision.tallies:
            by_cell = getattr(model, block.name)
            model.del_component(by_cell)
            model.add_component(f"{block.name}_in_cell", by_cell)
            total = getattr(self.problem.program.view.by_step_and_group, block.name).affine
            sums = zip(index, self._sums(total), total.constant.tolist(), strict=True)
            entries = {key: terms + constant for key, terms, constant in sums}
            model.add_component(block.name, pyo.Expression(list(index), rule=entries))

    def _add_variables(self, block: Block) -> None:
        domain = pyo.Integers if block.integer else pyo.Reals
        index, bounds = _index(block.labels, block.size), (block.lower, block.upper)
        component = self._add(block.name, pyo.Var(index, domain=domain, bounds=bounds))
        self.variables[block] = dict(enumerate(component.values()))

    def _add_row(self, row: Row) -> None:
        """Write `excess <= 0` with its constant on the right, turned round if that reads better."""
        index = _index(row.excess.labels, len(row.excess))
        terms = row.excess.terms.values()
        is_floor = not row.equality and all(matrix.data.max(initial=0) <= 0 for matrix in terms)
        sign = -1 if is_floor else 1
        sums = list(self._sums(row.excess * sign))
        ways = {"over": -sign, "under": sign} if row.equality else {"over": -sign}
        for way, direction in ways.items() if row.penalty is not None else ():
            broken = self._add(f"{row.name} {way}", pyo.Var(index, domain=pyo.NonNegativeReals))
            self.violations.append((row, broken))
            sums = [total + direction * broken[key] for total, key in zip(sums, index, strict=True)]
        component = self._add(row.name, pyo.Constraint(index))
        added = self.constraints[row.name] = {}
        for place, limit in enumerate((0.0 - sign * row.excess.constant).tolist()):
            lower, upper = (limit, None) if is_floor else (None, limit)
            relation = (sums[place], limit) if row.equality else (lower, sums[place], upper)
            if row.equality or sign * limit < _NO_LIMIT:
                added[place] = component.add(index[place], relation), sign

    def add_native(self, constraint: NativeConstraint) -> Iterator[Any]:
        """Run a native constraint, and add each row that it yields."""
        if constraint.penalty is not None:
            raise Refusal(f"milp-full cannot soften the native constraint {constraint.title!r}.")
        rows = self._add(constraint.title, pyo.ConstraintList())
        for relation in self._relations(constraint):
            check_time()
            try:
                row = rows.add(relation)
            except ValueError as error:
                raise InputError(f"constraint {constraint.title!r}: {error}") from error
            if row is None:  # it was `Constraint.Skip`
                continue
            if self.problem.progress and generate_standard_repn(row.body).is_constant():
                row.deactivate()  # what is already done cannot be held against the plan
                continue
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
            past = " Re-planning leaves out the states of past steps." * bool(self.problem.progress)
            example = next(iter(getattr(self.model, name, ())), None)
            raise Refusal(
                f"constraint {constraint.title!r} reads {name}[{key}], which is not in the model."
                f"{past} Its keys look like {example!r}. Test with `if key in model.{name}`."
            ) from error

    def _sums(self, expression: Affine) -> Iterator[Any]:
        """Each entry's terms. Pyomo needs a variable even in one that has none."""
        terms: list[list[Any]] = [[] for _ in range(len(expression))]
        for block, matrix in expression.terms.items():
            check_time()
            listed, variables, unit = (
                matrix.tocoo(),
                self.variables[block],
                self.units.get(block, 1),
            )
            entries = listed.row.tolist(), listed.col.tolist(), (unit * listed.data).tolist()
            for entry, place, coefficient in zip(*entries, strict=True):
                if coefficient and place in variables:  # a rare state has no variable
                    terms[entry].append(MonomialTermExpression((coefficient, variables[place])))
        nothing = MonomialTermExpression((0.0, self.variables[self.problem.decision.spend][0]))
        return (LinearExpression(own or [nothing]) for own in terms)

    def _add(self, name: str, component: Any) -> Any:
        """Add a component, under the nearest name that is free and that a model file can hold."""
        stem = plain_name(name)
        if re.match(r"[eE]?\d", stem):  # an LP file would read it as a number
            stem = f"n{stem}"
        free = next(n for n in numbered(stem) if n not in _RESERVED and not hasattr(self.model, n))
        self.model.add_component(free, component)
        return component


def _index(labels: Labels, size: int) -> list[Any]:
    """Keys such as 3 or (3, "north") from labels such as "3,north"; with none, 1, 2, …"""
    split = [label.split(",") for label in labels or ()]
    if len(set(labels or ())) != size or len(set(map(len, split))) != 1:
        return list(range(1, size + 1))
    columns = [plain_keys(column) for column in zip(*split, strict=True)]
    return list(zip(*columns, strict=True)) if columns[1:] else list(columns[0])
