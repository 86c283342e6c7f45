"""`sweep`: one instance, solved at every point of a grid of its fields."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..base import fields
from ..base.errors import InputError, Refusal
from ..base.report import Columns, Report, records
from ..instances.typed import MOST_VALUES
from ..instances.variants import Route, changed_along, routes_of
from ..models.over_time.passes import expect_passes
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.problem import Problem, require_problem
from ..models.result import Result, Status
from ..models.targeting.design import Design
from ..models.trial.design import TrialDesign
from ..solvers import Settings, Solver
from ..solvers.parts import Series
from ..tables.table import Table
from .jobs import run_jobs

Figures = Mapping[str, Any]  # of one point, by column

_PASSES_IN_A_SOLVE = 30


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Report):
    """The result of `sweep`.

    Attributes:
        grid: Each varied field's values.
        rows: The figures of each point. The last field changes fastest.
    """

    grid: Mapping[str, tuple[Any, ...]]
    rows: tuple[Figures, ...]

    @property
    def objectives(self) -> np.ndarray:
        """The objective, with one axis for each field, and NaN where a point was not solved."""
        values = [row["objective"] if _solved(row) else np.nan for row in self.rows]
        return np.array(values, float).reshape([len(axis) for axis in self.grid.values()])

    @property
    def succeeded(self) -> bool:
        return all(map(_solved, self.rows))

    @property
    def title(self) -> str:
        return f"Sweep over {', '.join(self.grid)}"

    def facts(self) -> Mapping[str, object]:
        counts = Counter(row["status"] for row in self.rows)
        reasons = (row["message"] for row in self.rows if not _solved(row))
        steps = sorted({row["prior_step"] for row in self.rows if "prior_step" in row})
        return {
            "points": len(self.rows),
            **counts,
            "first failure": next(reasons, None) or None,
            "prior at step": " and ".join(map(str, steps)) or None,
        }

    def tables(self) -> Mapping[str, Columns]:
        hidden = {"bound", "gap", "message", "prior_step"} - set(self.grid)
        return {"Points": {k: v for k, v in self.columns().items() if k not in hidden}}

    def columns(self) -> Columns:
        names = dict.fromkeys(name for row in self.rows for name in row if name != "message")
        figures = {name: [row.get(name) for row in self.rows] for name in (*names, "message")}
        points = zip(*itertools.product(*map(labels, self.grid.values())), strict=True)
        # The field `objective` would otherwise take the place of the figure with that name.
        varied = (name + "_input" * (name == "objective") for name in self.grid)
        given = dict(zip(varied, map(list, points), strict=True))
        return given | {name: column for name, column in figures.items() if name not in given}

    def fields(self) -> Mapping[str, object]:
        return {"fields": list(self.grid), "points": records(self.columns())}


def sweep(
    problem: Problem,
    grid: Mapping[str, Iterable[Any]],
    solver: str | Solver = "auto",
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    **settings: Any,
) -> Sweep:
    """Solve a problem at every combination of values of some of its fields.

    Within one process, each point is a warm start for the next.

    Args:
        problem: The problem to vary.
        grid: Each field's values. Fields are named as for `variant`. Up to 100,000 points.
        solver: As for `solve`.
        workers: The number of local processes, as for `run_jobs`.
        executor: Where to solve instead, as for `run_jobs`.
        **settings: `time_limit`, `backend` and `options`, as for `solve`. Each point has the whole
            time limit.

    Returns:
        A row of figures for each point. One that is infeasible, refused or out of time is a row
        like any other.

    Raises:
        InputError: If a field or a value is bad. Every point is checked before any is solved.
        Refusal: If the solver refuses every point.

    Example:
        >>> from forestall.instances import load
        >>> sweep(load("dropout"), {"horizon": [5, 12], "budget": [0.05, 0.1]}).objectives.shape
        (2, 2)
    """
    require_problem(problem)
    axes = _axes(grid)
    routes = routes_of(problem, list(axes))
    places = list(itertools.product(*(range(len(values)) for values in axes.values())))
    points = _Points(problem, axes, routes)
    for place in places:  # a bad value is reported before any time is spent
        points.problem_at(place)
    given = {name: value for name, value in settings.items() if value is not None}
    job = partial(points.solve_at, series=Series(), solver=solver, settings=given)
    rows = tuple(run_jobs(job, places, workers=workers, executor=executor, label="sweep"))
    if all(row["status"] == "refused" for row in rows):
        raise Refusal(rows[0]["message"])
    return Sweep(axes, rows)


def labels(values: Sequence[Any]) -> list[Any]:
    """Return a field's values for a table: numbers as they are, and anything else in words."""
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    if all(isinstance(value, int | float | None) for value in plain):
        return plain
    return [_in_words(value) for value in plain]


def _in_words(value: Any) -> str:
    if isinstance(value, Table) and value.source:
        return str(value.source)
    if isinstance(value, Mapping):
        return " ".join(str(v) if k == "kind" else f"{k}={v}" for k, v in value.items())
    return str(getattr(value, "__name__", value))


@dataclass(frozen=True)
class _Points:
    """The points of a grid. A point's `place` is its index along each axis."""

    problem: Problem
    axes: Mapping[str, tuple[Any, ...]]
    routes: Sequence[Route]

    def problem_at(self, place: tuple[int, ...]) -> Any:
        values = [axis[at] for axis, at in zip(self.axes.values(), place, strict=True)]
        try:
            return changed_along(self.problem, self.routes, values)
        except InputError as error:
            raise self._located(error, place) from error

    def solve_at(
        self,
        place: tuple[int, ...],
        series: Series,
        solver: str | Solver,
        settings: Mapping[str, Any],
    ) -> Figures:
        problem = self.problem_at(place)
        if isinstance(problem, OverTimeAllocation):
            points = math.prod(map(len, self.axes.values()))
            expect_passes(_PASSES_IN_A_SOLVE * points, problem.horizon)
        try:
            return _figures(series.solve(problem, solver, Settings(**settings)))
        except Refusal as refusal:
            return {"status": "refused", "objective": None, "message": str(refusal)}
        except InputError as error:
            raise self._located(error, place) from error

    def _located(self, error: InputError, place: tuple[int, ...]) -> InputError:
        pairs = zip(self.axes.items(), place, strict=True)
        where = ", ".join(f"{name} = {labels(axis)[at]}" for (name, axis), at in pairs)
        return InputError(f"at {where}: {error}")


def _axes(grid: Mapping[str, Iterable[Any]]) -> dict[str, tuple[Any, ...]]:
    if not isinstance(grid, Mapping) or not grid:
        raise InputError("the grid must name a field and its values, as in {'budget': [0.1, 0.2]}.")
    axes = {}
    for name, given in grid.items():
        values = itertools.islice(given, MOST_VALUES + 1) if fields.is_list(given) else [given]
        axes[name] = tuple(values)
        if not axes[name]:
            raise InputError(f"{name} has no values.")
    if math.prod(map(len, axes.values())) > MOST_VALUES:
        raise InputError(f"the grid has over {MOST_VALUES:,} points. Take fewer values.")
    return axes


def _figures(result: Result) -> Figures:
    """Return what a sweep keeps of a result: not its decision, or memory would grow."""
    row = {name: getattr(result, name) for name in ("objective", "bound", "gap", "solver")}
    if isinstance(result, Plan):
        if result.problem.uses_a_prior:
            row["prior_step"] = result.problem.prior_step
        if result.policy is not None:
            spend, total = result.spend, float(result.spend.sum())
            mean_step = float(spend @ np.arange(1, len(spend) + 1)) / total if total else None
            row |= {"spent": total + result.fees, "mean_step": mean_step}
    elif isinstance(result, Design):
        row |= {"spent": result.spend, "reached_utility": result.utility}
        row |= {"reached_share": result.utility_share}
    elif isinstance(result, TrialDesign) and result.enrolment is not None:
        row |= {"spent": float(result.spend.sum()), "reached_utility": result.benefit}
        row |= {"reached_share": result.utility_share, "controls": float(result.controls.sum())}
    prices = {f"{name} price": p for name, p in result.prices.items() if isinstance(p, float)}
    return {"status": str(result.status), **row, **prices, "message": result.message}


def _solved(row: Figures) -> bool:
    return row["status"] in (Status.OPTIMAL, Status.FEASIBLE)
