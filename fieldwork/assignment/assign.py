"""From a targeting problem, or a table of probabilities, to who is treated."""

import math
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ...models import fields
from ...models.arrays import Floats, Ints, frozen
from ...models.errors import InputError
from ...models.report import Columns, Report
from ...models.table import Table
from ...models.targeting.design import Design
from ...models.targeting.problem import LearningTargeting
from ...solvers.solving import solve
from .draw import PROBABILITY, RECORD, TREATED, Draw, column_names, strata_of
from .lottery import ROUNDING, chances, lottery


class Unsolved(InputError):
    """A problem that gave no probabilities to draw with. `design` says why."""

    def __init__(self, design: Design) -> None:
        super().__init__(f"there is nothing to draw: {design.status}. {design.message}".strip())
        self.design = design


@dataclass(frozen=True, eq=False, repr=False)
class Assignment(Report):
    """A draw. `table` is the input with each person's probability, treatment and the record."""

    table: Table
    draw: Draw
    limit: float | None = None  # the hard budget, in places or, with costs, in their units

    @property
    def probabilities(self) -> Floats:
        """The chance that each person had."""
        return self.table.numbers(PROBABILITY)

    @property
    def treated(self) -> Ints:
        """1 for each person who is treated, and 0 for the rest."""
        return frozen(self.table.flags(TREATED).astype(np.intp))

    @property
    def spent(self) -> float | None:
        """What the treatments cost, where costs differ."""
        costs = self.draw.costs
        return float(self.table.numbers(costs) @ self.treated) if costs else None

    @property
    def title(self) -> str:
        return f"Lottery for {len(self.table):,} people"

    def facts(self) -> Mapping[str, object]:
        return {
            "treated": self.treated.sum(),
            "expected": self.probabilities.sum(),
            "spent": self.spent,
            "budget": self.limit,
            "lottery": str(self.draw),
            "seed": str(self.draw.seed),
        }

    def tables(self) -> Mapping[str, Columns]:
        return {f"By {name}": self._by(name) for name in self.draw.strata}

    def fields(self) -> Mapping[str, object]:
        counts = {"treated": self.treated.sum(), "expected": self.probabilities.sum()}
        return {**asdict(self.draw), **counts, "spent": self.spent, "limit": self.limit}

    def columns(self) -> Columns:
        return self.table.columns

    def _by(self, name: str) -> Columns:
        codes, labels = self.table.groups(name)
        return {
            "stratum": labels,
            "people": np.bincount(codes),
            "expected": np.bincount(codes, self.probabilities),
            "treated": np.bincount(codes, self.treated).astype(int),
        }


def assign(
    source: Any,
    *,
    seed: int | None = None,
    method: str = "hard-budget",
    strata: str | Iterable[str] | None = None,
    order: str | None = None,
    probability: str | None = None,
    budget: float | None = None,
) -> Assignment:
    """Draw from a `LearningTargeting` problem, its `Design`, or a table with probabilities.

    A hard budget is never exceeded. `strata` are by default the groups that the problem's
    constraints name. A table has no budget but Σp, unless `budget` gives it as a share.
    """
    seed = secrets.randbits(48) if seed is None else fields.whole("seed", seed)
    draw = Draw(seed=seed, method=method, strata=column_names("strata", strata), order=order)
    hard = draw.method == "hard-budget"
    if isinstance(source, LearningTargeting | Design):
        if probability is not None or budget is not None:
            raise InputError("probability and budget are for a table: an instance sets its own.")
        problem, p = _solved(source, hard)
        table, budget = problem.table, _hard_budget(problem) if hard else None
        risk = problem.utility if isinstance(problem.utility, str) else None
        draw = replace(draw, risk=risk, costs=_costs(problem))
        if hard and strata is None:
            named = (getattr(constraint, "group", None) for constraint in problem.constraints)
            draw = replace(draw, strata=tuple(n for n in named if isinstance(n, str)))
    else:
        p = chances(table := Table.of(source), probability or PROBABILITY)
        if budget is not None and not hard:
            raise InputError("an independent lottery cannot keep to a budget. Use hard-budget.")
    return _drawn(table, p, draw, None if budget is None else fields.share("budget", budget))


def _drawn(table: Table, p: Floats, draw: Draw, budget: float | None) -> Assignment:
    costs = table.numbers(draw.costs) if draw.costs and draw.method == "hard-budget" else None
    limit = None
    if budget is not None:
        limit, planned = _allowance(budget, len(p), costs)
        p = _trimmed(p, np.ones(len(p)) if costs is None else costs, planned)
    table = table.with_columns({PROBABILITY: p}) if _differs(table, p) else table
    strata = tuple(dict.fromkeys(map(table.name_of, draw.strata)))
    draw = replace(
        draw, people=len(p), strata=strata, order=draw.order and table.name_of(draw.order)
    )
    if clash := {TREATED, RECORD} & {fields.plain(name) for name in (*strata, draw.order or "")}:
        raise InputError(f"the draw writes a column {clash.pop()!r}. Rename yours to draw by it.")
    treated = lottery(
        p,
        draw.seed,
        method=draw.method,
        strata=strata_of(table, strata) if strata else None,
        order=table.numbers(draw.order) if draw.order else None,
        costs=costs,
    )
    record = np.full(len(p), draw.record(), object)
    return Assignment(table.with_columns({TREATED: treated, RECORD: record}), draw, limit)


def _differs(table: Table, p: Floats) -> bool:
    """Whether the table lacks these probabilities under their usual name."""
    try:
        return not np.array_equal(table.numbers(PROBABILITY), p)
    except InputError:
        return True


def _solved(source: LearningTargeting | Design, hard: bool) -> tuple[LearningTargeting, Floats]:
    problem = source.problem if isinstance(source, Design) else source
    if problem.weight is not None:
        raise InputError("a lottery needs one row for each person, but these rows have a weight.")
    if isinstance(source, LearningTargeting):
        if hard and (budget := _hard_budget(problem)) is not None:
            name, size = _costs(problem), len(problem.table)
            costs = problem.table.numbers(name) if name else None
            whole = size if costs is None else costs.sum()
            source = replace(problem, budget=_allowance(budget, size, costs)[1] / whole)
        source = solve(source)
    if source.probabilities is None or not source.succeeded:
        raise Unsolved(source)
    return problem, source.probabilities


def _hard_budget(problem: LearningTargeting) -> float | None:
    return problem.budget if problem.budget_penalty is None and problem.budget < 1 else None


def _costs(problem: LearningTargeting) -> str | None:
    return problem.cost if np.ptp(problem.costs) else None


def _allowance(budget: float, size: int, costs: Floats | None) -> tuple[float, float]:
    """The budget, and the most that can be planned so that no draw exceeds it.

    That is its whole places or, since the last coin can add one person, all but the dearest cost.
    """
    if costs is None:
        places = math.floor(budget * size + ROUNDING)
        return places, places
    limit = budget * float(costs.sum())
    return limit, max(limit - float(costs.max()), 0.0)


def _trimmed(p: Floats, costs: Floats, planned: float) -> Floats:
    """Probabilities without what a solver's tolerance, or part of a place, puts over the plan."""
    excess, open_ = float(costs @ p) - planned, (p < 1) & (costs > 0)
    if excess <= ROUNDING / 10 * costs[costs > 0].min(initial=1):
        return p
    movable = float(costs[open_] @ p[open_])
    if excess > min(costs.max() + ROUNDING * planned, movable * (1 + 1e-12)):
        raise InputError(
            f"the probabilities plan for {planned + excess:,.7g}, and the budget allows "
            f"{planned:,.7g}. Solve for that budget, or assign from the instance."
        )
    return np.where(open_, p * max(1 - excess / movable, 0), p)
