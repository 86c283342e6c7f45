"""`roster`: whom to treat now, from the histories so far."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...models import fields
from ...models.affine import Relation
from ...models.arrays import Flags, Floats, Ints
from ...models.constraint import Rule
from ...models.errors import InputError
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.view import OverTimeView
from ...models.table import Table
from ..panel import Panel
from ..replanning.checks import check_share, in_shares, over_time
from ..replanning.replanner import Planner, Standing
from ..replanning.rules import audit_of, obstacle
from . import records
from .report import ADDED, Roster


def roster(
    problem: OverTimeAllocation,
    panel: Any,
    *,
    earlier: Any = (),
    budget_left: float | None = None,
    at: int | None = None,
    caution: float | None = None,
    seed: int = 0,
    treated: str | None = None,
    **columns: Any,
) -> Roster:
    """Re-plan from the records, and list the people to treat at their latest step.

    `earlier` holds the rosters so far, or tables of ids and steps; `treated` names a column of the
    panel that says the same. `at` winds back to a step, ignoring all that followed its signals.
    A budget that is a share applies to everyone in the panel. One in people stays as it is,
    whatever the cohort's size. `columns` are those of `Panel.of`, and `caution` that of `Planner`.
    """
    problem, seed = over_time("problem", problem), fields.whole("seed", seed)
    panel = _read(problem, panel, columns)
    names = _column_names(panel)
    now, groups = _step(problem, panel, at), records.group_numbers(problem, panel)
    scale = len(panel.ids) if in_shares(problem) else 1
    sizes = np.bincount(groups, minlength=problem.grid.groups)
    planner = Planner.of(problem, sizes, scale, caution)
    if budget_left is None:
        check_share(problem, "the budget", problem.budget)

    needs_steps = not planner.budget_only or bool(np.ptp(problem.costs, axis=0).any())
    given = _tables(earlier)
    when = records.treatments(panel, treated, given, names, needs_steps)
    rows, done = records.rows_at(panel, now), when <= now
    states = records.states_at(problem.grid, panel, groups, np.minimum(when, now))
    # Wound back to a step, the failures that followed its signals have not yet happened.
    gone = panel.failed[rows] & ((panel.step[rows] < now) | (at is None))
    waiting = (panel.step[rows] == now) & ~gone & ~done

    standing, today = _standing(planner, now, states[waiting], states[done])
    spent = _spent(planner, standing, today)
    if budget_left is not None:
        budget = spent + fields.number("budget_left", budget_left, least=0)
        planner = replace(planner, problem=replace(planner.problem, budget=budget / scale))
    counts, blocked = _decide(planner, standing, today)
    first = problem.grid.layer(now).start
    chosen = _draw(planner.queue(now), states - first, waiting, counts, [seed, now])
    return Roster(
        problem=planner.problem,
        step=now,
        seed=seed,
        names=names,
        ids=panel.table.columns[panel.table.name_of(panel.names["id"])][panel.row[rows[chosen]]],
        groups=[panel.groups[g] for g in panel.group[chosen]] if panel.grouped else None,
        states=states[chosen],
        waiting=standing.waiting[0].astype(np.intp),
        people=len(panel.ids),
        planned_for=float(problem.sizes.sum() * scale),
        treated_before=int(done.sum()),
        unaccounted=records.steps_unaccounted(given, when, now),
        unseen=int((~waiting & ~gone & ~done).sum()),
        budget=planner.problem.budget * scale,
        spent_before=spent,
        spent_now=_spent(planner, standing, today + counts) - spent,
        obstacle=blocked,
    )


def _read(problem: OverTimeAllocation, table: Any, columns: dict[str, Any]) -> Panel:
    """The panel. If the problem has groups, a column named "group" is read unasked."""
    if problem.groups and not columns.get("group") and not isinstance(table, Panel):
        table = Table.of(table)
        columns = {**columns, "group": "group" if "group" in table else None}
    return Panel.of(table, **columns)


def _column_names(panel: Panel) -> dict[str, str]:
    """A roster's id, step and group go by the panel's names, unless those clash with its own."""
    names = {role: panel.names.get(role, role) for role in ("id", "step", "group")}
    return {role: role if fields.plain(name) in ADDED else name for role, name in names.items()}


def _step(problem: OverTimeAllocation, panel: Panel, at: int | None) -> int:
    now = panel.last_step if at is None else fields.whole("at", at, least=1, most=panel.last_step)
    if now > problem.horizon:
        raise InputError(
            f"step {now} is past the horizon, {problem.horizon}. Set it to this cohort's last step"
            " plus one: for a fitted model, fit again with --horizon."
        )
    return now


def _tables(earlier: Any) -> list[Table]:
    parts = earlier if isinstance(earlier, list | tuple) else [earlier]
    return [Table.of(part.columns() if isinstance(part, Roster) else part) for part in parts]


def _standing(planner: Planner, now: int, waiting: Ints, done: Ints) -> tuple[Standing, Floats]:
    """The counts at this step, and those who have been treated at it already."""
    grid = planner.problem.grid
    here, past = (np.bincount(s, minlength=grid.size).astype(float)[None] for s in (waiting, done))
    standing = Standing.at_start(here[:, grid.layer(1)])
    for step in range(1, now):
        later = here[:, grid.layer(step + 1)]
        standing = standing.after(past[:, grid.layer(step)], planner.cost(step), later)
    return standing, past[:, grid.layer(now)]


def _spent(planner: Planner, standing: Standing, today: Floats) -> float:
    """Everything that has come out of the budget, with set-up costs, once `today` are treated."""
    spent = float((standing.spent + today @ planner.cost(standing.step))[0])
    if planner.problem.rules:
        past = np.r_[standing.history(0), today[0]] / planner.scale
        spent += audit_of(planner.problem.without("budget"), past)[1] * planner.scale
    return float(f"{spent:.12g}")  # without the solver's last digits


def _decide(planner: Planner, standing: Standing, today: Floats) -> tuple[Floats, str | None]:
    """How many more to treat in each state, or what stands in the way."""
    if planner.budget_only:
        spent = standing.spent + today @ planner.cost(standing.step)
        return planner.replan(replace(standing, spent=spent)), None
    bound, everyone = planner, replace(standing, waiting=standing.waiting + today)
    if today.any():  # they count toward this step's caps and floors, whatever their rank

        def treated_already(view: OverTimeView) -> Relation:
            now = view.grid.layer(standing.step)
            least: Floats = today[0] / planner.scale
            return view.share[now] * view.lattice.mass[now] >= least

        rules = [*planner.problem.rules, Rule(treated_already)]
        bound = replace(planner, problem=replace(planner.problem, constraints=rules, ranked=False))
    counts = np.maximum(bound.replan(everyone) - today, 0)
    if not counts.any():
        return counts, obstacle(bound.remaining(everyone), planner.scale)
    return planner.in_order(standing, counts), None


def _draw(queue: Ints, states: Ints, waiting: Flags, counts: Floats, seed: list[int]) -> Ints:
    """Those chosen, best first. People come in order of id, so the rows' order plays no part."""
    ticket = np.random.default_rng(seed).random(len(states))
    chosen = [np.empty(0, np.intp)]
    for state in queue[counts[0, queue] > 0]:
        tied = np.flatnonzero(waiting & (states == state))
        chosen.append(np.sort(tied[np.argsort(ticket[tied])[: round(counts[0, state])]]))
    return np.concatenate(chosen)
