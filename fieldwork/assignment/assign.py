"""From a targeting problem, or a table of probabilities, to who is treated."""

import math
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ...models import fields
from ...models.arrays import Floats, Ints, frozen
from ...models.errors import InputError, require
from ...models.over_time.problem import OverTimeAllocation
from ...models.report import Columns, Report
from ...models.table import Table
from ...models.targeting import columns
from ...models.targeting.columns import PROBABILITY, RECORD, TREATED
from ...models.targeting.design import Design
from ...models.targeting.problem import LearningTargeting
from ...solvers.solving import solve
from .draw import Draw, column_names, strata_of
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
    trimmed: float = 0.0  # what was taken off the sum of the probabilities to keep it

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
    def repeated_ids(self) -> int:
        """How many rows repeat an earlier row's `id`. Such a person can land in both arms."""
        if "id" not in self.table:
            return 0
        return len(self.table) - len(set(self.table.texts("id").tolist()))

    @property
    def title(self) -> str:
        return f"Lottery for {len(self.table):,} people"

    def facts(self) -> Mapping[str, object]:
        return {
            "treated": self.treated.sum(),
            "expected": self.probabilities.sum(),
            "trimmed to fit": round(self.trimmed, 4) or None,
            "spent": self.spent,
            "budget": self.limit,
            "lottery": str(self.draw),
            "seed": str(self.draw.seed),
            "repeated ids, each drawn afresh": self.repeated_ids or None,
        }

    def tables(self) -> Mapping[str, Columns]:
        return {f"By {name}": self._by(name) for name in self.draw.strata}

    def fields(self) -> Mapping[str, object]:
        counts = {"treated": self.treated.sum(), "expected": self.probabilities.sum()}
        budget = {"spent": self.spent, "limit": self.limit, "trimmed": self.trimmed}
        return asdict(self.draw) | counts | budget | {"repeated_ids": self.repeated_ids}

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
    cost: str | None = None,
) -> Assignment:
    """Draw from a `LearningTargeting` problem, its `Design`, or a table with probabilities.

    A hard budget is never exceeded. `strata` are by default the groups that the problem's
    constraints name. A table's `budget` is a share of its people or of its `cost` column; by
    default, the share that its probabilities add up to.
    """
    if isinstance(source, OverTimeAllocation):
        require(source, LearningTargeting, "a lottery", "Over time, use `roster`.")
    seed = secrets.randbits(48) if seed is None else fields.whole("seed", seed)
    draw = Draw(seed=seed, method=method, strata=column_names("strata", strata), order=order)
    hard = draw.method == "hard-budget"
    if isinstance(source, LearningTargeting | Design):
        if (probability, budget, cost) != (None, None, None):
            raise InputError("probability, budget and cost are for a table, not an instance.")
        problem, p = _solved(source, hard)
        table, budget, cost = problem.table, _hard_budget(problem), problem.cost
        draw = replace(draw, risk=problem.utility if isinstance(problem.utility, str) else None)
        if hard and strata is None:
            named = (getattr(constraint, "group", None) for constraint in problem.constraints)
            draw = replace(draw, strata=tuple(n for n in named if isinstance(n, str)))
    else:
        if not hard and (budget, cost) != (None, None):
            raise InputError("an independent lottery cannot keep to a budget. Use hard-budget.")
        p = chances(table := Table.of(source), probability or PROBABILITY)
        if not len(p):
            raise InputError("the table has no rows, so there is nobody to draw.")
        if budget is None:
            budget = min(float(np.average(p, weights=_costs(table, cost))), 1.0)
        budget = fields.share("budget", budget)
    costs = _costs(table, cost)
    draw = replace(draw, costs=None if costs is None else cost)
    return _drawn(table, p, draw, *((budget, costs) if hard else (None, None)))


def _drawn(
    table: Table, p: Floats, draw: Draw, budget: float | None, costs: Floats | None
) -> Assignment:
    limit, asked = None, p.sum()
    if budget is not None and budget < 1:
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
    table = table.with_columns({TREATED: treated, RECORD: record})
    return Assignment(table, draw, limit, float(asked - p.sum()))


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
    design = source if isinstance(source, Design) else _solved_to_fit(problem, hard)
    if design.probabilities is None or not design.succeeded:
        raise Unsolved(design)
    return problem, design.probabilities


def _solved_to_fit(problem: LearningTargeting, hard: bool) -> Design:
    """The design for as much of the budget as no draw can exceed."""
    if not hard or (budget := _hard_budget(problem)) is None:
        return solve(problem)
    size, costs = len(problem.table), _costs(problem.table, problem.cost)
    limit, planned = _allowance(budget, size, costs)
    share = planned / (size if costs is None else float(costs.sum()))
    design = solve(replace(problem, budget=share))
    if design.succeeded or math.isclose(share, budget):
        return design
    why = f"So that no draw exceeds {limit:,.7g}, the budget was taken as {share:.4g}."
    return replace(design, message=f"{design.message} {why}".strip())


def _hard_budget(problem: LearningTargeting) -> float | None:
    return problem.budget if problem.budget_penalty is None and problem.budget < 1 else None


def _costs(table: Table, name: str | None) -> Floats | None:
    """Each person's cost, where costs differ."""
    costs = columns.read(table, name or 1.0, least=0)
    return np.asarray(costs) if np.ptp(costs) else None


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
    if excess > costs.max() + ROUNDING * planned or excess >= movable - ROUNDING:
        raise InputError(
            f"the probabilities plan for {planned + excess:,.7g}, and the budget allows "
            f"{planned:,.7g}. Solve for that budget, or give a larger one."
        )
    return np.where(open_, p * (1 - excess / movable), p)
