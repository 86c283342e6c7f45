"""What the results of all three problems have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Self

import numpy as np

from ..base.arrays import Floats, FrozenMapping, frozen
from ..base.errors import unknown
from ..base.fields import store
from ..base.report import Columns, Report
from .language.layout import Labels, Layout
from .language.row import Row
from .problem import Problem

FEASIBILITY = 1e-7  # a row may be off by this much of the terms in it
OPTIMALITY = 1e-6  # the largest relative gap that counts as optimal


class Status(StrEnum):
    """How a solve ended. Only a recheck from the problem's own data awards `optimal`."""

    OPTIMAL = "optimal"
    FEASIBLE = "feasible"  # meets every constraint, with no proof that nothing is better
    INFEASIBLE = "infeasible"
    TIME_LIMIT = "time_limit"
    INTERRUPTED = "interrupted"  # stopped by Ctrl-C
    INACCURATE = "inaccurate"  # the solver's answer failed the recheck


@dataclass(frozen=True, eq=False)
class RowReport:
    """How one named relation stands, entry by entry.

    `slack` is the room left, negative where it is broken. `price` is how much the objective
    improves for each unit by which the relation is loosened or, for an equality, its right side
    is raised. Both are flat, with every entry of the relation, whose shape is `layout`. An entry
    with no limit has infinite slack, one that only past steps bear on has NaN, and both cost 0.
    """

    name: str
    constraint: str
    slack: Floats
    price: Floats | None
    labels: Labels = None
    layout: Layout | None = None

    @classmethod
    def of(cls, row: Row, slack: Floats) -> Self:
        """The report on a `row` whose own entries have this `slack`, as yet with no price."""
        if row.relation is None:
            return cls(row.name, row.owner, frozen(slack), None, row.excess.labels)
        layout, is_unlimited = row.relation.layout, np.isneginf(row.as_written.constant)
        slack = row.in_full(slack, np.where(is_unlimited, np.inf, np.nan))
        return cls(row.name, row.owner, frozen(slack), None, layout.labels, layout)

    def compact(self, entries: Floats) -> float | Floats:
        """A figure for each entry: a table if the relation is one, a number if one, else flat."""
        if self.layout is not None and len(self.layout.shape) > 1:
            return entries.reshape(self.layout.shape)
        return float(entries[0]) if len(entries) == 1 else entries


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Report):
    """An answer and the evidence for it.

    Attributes:
        problem: The problem that was solved.
        solver: The name of the method that found the decision, or that gave the verdict.
        tried: Every method that ran, in order. Only `auto` runs more than one.
        status: How the solve ended.
        objective: The decision's value, with any penalties. None if there is no decision.
        bound: No feasible decision does better than this.
        proof: What the bound rests on. "prices": it was recomputed by Lagrangian duality.
            "tree": every leaf of a search over dates was recomputed in that way. "search": it is
            a built-in solver's own, as from branching on integers. A verdict of infeasible rests
            on one of the same three.
        penalty: What the soft constraints that are broken cost.
        violation: The worst breach of a hard constraint, relative to its size.
        constraints: The slack and the price of each named relation.
        row_prices: The prices of all the rows of `problem.program`, its definitions among them.
        variables: The values of the variables that constraints and the objective made, by name
            and in their own shapes.
        layouts: Those variables' shapes and labels.
        integers_fixed: Whether the prices hold only with the integers fixed at their values.
        conflict: If infeasible, a minimal set of constraints that cannot hold together.
        message: The reason for the status in words, where it needs one.
        nodes: How many nodes a branch-and-bound search visited. None if there was no search.
        build_seconds: Time spent building the model.
        solve_seconds: Time spent solving and rechecking.
        restart: The solver's basis and columns, which `solve(other, start=result)` carries on from.
            It is not saved or pickled.
    """

    maximises: ClassVar[bool] = False

    problem: Problem
    solver: str
    status: Status
    tried: tuple[str, ...] = ()
    objective: float | None = None
    bound: float | None = None
    proof: str | None = None
    penalty: float = 0.0
    violation: float = 0.0
    constraints: tuple[RowReport, ...] = ()
    row_prices: Mapping[str, Floats] = field(default_factory=FrozenMapping)
    variables: Mapping[str, Floats] = field(default_factory=FrozenMapping)
    layouts: Mapping[str, Any] = field(default_factory=FrozenMapping)
    integers_fixed: bool = False
    conflict: tuple[str, ...] = ()
    message: str = ""
    nodes: int | None = None
    build_seconds: float = 0.0
    solve_seconds: float = 0.0
    restart: object | None = None

    def __post_init__(self) -> None:
        if self.constraints and not self.problem.has_budget:  # its row has a limit that cannot bind
            stated = tuple(row for row in self.constraints if row.constraint != "budget")
            store(self, constraints=stated)

    @property
    def gap(self) -> float | None:
        """The distance from the objective to the bound, relative to the larger."""
        if self.objective is None or self.bound is None:
            return None
        size = max(abs(self.objective), abs(self.bound))
        if np.isinf(size):  # as the logarithm of 0 is
            return np.inf
        return abs(self.bound - self.objective) / size if size else 0.0

    @property
    def short_of_its_bound(self) -> bool:
        """Whether the bound leaves room for better, as opposed to being met or disproved."""
        if self.objective is None or self.bound is None:
            return False
        return self.objective < self.bound if self.maximises else self.objective > self.bound

    @property
    def prices(self) -> dict[str, Any]:
        """Each relation's price by name: a number, or an array in the relation's shape."""
        return {r.name: r.compact(r.price) for r in self.constraints if r.price is not None}

    @property
    def slacks(self) -> dict[str, Any]:
        """Each relation's slack, in the same form as `prices`."""
        return {row.name: row.compact(row.slack) for row in self.constraints}

    def variable_frame(self, name: str) -> Any:
        """The variable with this `name` under its labels: a DataFrame if a table, else a Series."""
        if name not in self.variables:
            raise unknown("variable", name, self.variables)
        return self.layouts[name].to_pandas(self.variables[name], name)

    def price_frame(self, name: str) -> Any:
        """The shadow prices of the relation with this `name`, as in `variable_frame`."""
        return self._frame(name, {row.name: row.price for row in self.constraints})

    def slack_frame(self, name: str) -> Any:
        """The slacks of the relation with this `name`, as in `variable_frame`."""
        return self._frame(name, {row.name: row.slack for row in self.constraints})

    def _frame(self, name: str, by_name: Mapping[str, Floats | None]) -> Any:
        if (entries := by_name.get(name)) is None:
            raise unknown("relation", name, (n for n, own in by_name.items() if own is not None))
        row = next(row for row in self.constraints if row.name == name)
        return (row.layout or Layout.plain(len(entries))).to_pandas(entries.copy(), name)

    @property
    def succeeded(self) -> bool:
        return self.status in (Status.OPTIMAL, Status.FEASIBLE)

    def facts(self) -> Mapping[str, object]:
        gap = self.gap
        return {
            "status": self.status,
            "why": self.message or None,
            "objective": self.objective,
            "penalty in it": self.penalty or None,
            "bound": self.bound,
            "gap": None if gap is None else f"{gap:.1e}, by {self.proof}",
            "solver": f"{self.solver}, built in {self.build_seconds:.3f} s"
            f" and solved in {self.solve_seconds:.3f} s",
            "solvers tried": ", ".join(self.tried) if self.tried[1:] else None,
        }

    def tables(self) -> Mapping[str, Columns]:
        shown = [(row, place) for row in self.constraints for place in _worth_showing(row)]
        held = " and ".join(self._held_fixed())
        caption = f"Constraints (prices with {held} fixed)" if held else "Constraints"
        return {
            caption: {
                "name": [_entry_name(row, place) for row, place in shown],
                "slack": [row.slack[place] for row, place in shown],
                "price": [None if row.price is None else row.price[place] for row, place in shown],
            }
        }

    def _held_fixed(self) -> list[str]:
        """What a price takes as given, though it might change with the constraint."""
        return ["the integers"] * self.integers_fixed

    def fields(self) -> Mapping[str, object]:
        names = (
            "status solver tried objective bound gap proof penalty violation prices slacks "
            "variables integers_fixed conflict message nodes build_seconds solve_seconds"
        )
        labels = {row.name: row.labels for row in self.constraints if row.labels}
        return {**{name: getattr(self, name) for name in names.split()}, "labels": labels}


def _worth_showing(row: RowReport) -> list[int]:
    """The entries that are broken or carry a price, or else the tightest; a dozen at most."""
    priced = np.zeros(len(row.slack)) if row.price is None else np.abs(row.price)
    places = np.flatnonzero((priced > 1e-9 * priced.max()) | (row.slack < 0))
    dearest = places[np.argsort(-priced[places], kind="stable")[:12]]
    tightest = np.argsort(row.slack, kind="stable")[:1]  # NaN comes last
    return sorted(dearest.tolist()) or tightest[~np.isnan(row.slack[tightest])].tolist()


def _entry_name(row: RowReport, place: int) -> str:
    if row.labels:
        return f"{row.name}[{row.labels[place]}]"
    return row.name if len(row.slack) == 1 else f"{row.name}[{place + 1}]"
