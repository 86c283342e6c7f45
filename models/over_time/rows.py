"""Writing an over-time allocation as rows: its constraints, its objective and its budget."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...base.arrays import Floats
from ..language.affine import Affine
from ..language.constraint import Constraint, Rule
from ..language.expression import Expression, concatenate
from ..language.program import Program
from ..language.relation import Relation
from ..language.view import unique
from ..language.writing import Objective, Writer
from .view import OverTimeView

BUILT_IN_NAMES = ("budget", "max-min", "worst-share", "rounds", "ranked", "schedule", "objective")


def write_rows(
    view: OverTimeView,
    constraints: Sequence[Constraint],
    objective: str | Objective,
    optima: Floats | None = None,
) -> Program[OverTimeView]:
    """The program, with the budget listed first. "worst-share" needs each scenario's optimum."""
    decision, writer = view.decision, Writer(view)
    fees: list[Expression] = []  # each has one entry, or one for each scenario if they differ
    for constraint in constraints:
        if (charged := _add_in_every_scenario(writer, constraint)) is not None:
            fees.append(charged)
    goal = _add_objective(writer, objective, optima)
    if decision.rounds in writer.blocks_read:
        _add_in_every_scenario(writer, Rule(_define_rounds, name="rounds"))
    if view.scenarios:
        writer.add(Rule(_keep_to_the_schedule, name="schedule"))
    writer.add(Rule(lambda own: sum(fees, own.spend.sum()) <= decision.budget, name="budget"))

    writer.variables += [block for block in writer.blocks_read if block.name.startswith("_")]
    rows = [writer.rows[-1], *writer.rows[:-1]]
    if decision.past is not None and view.numbers is None:
        rows = [row.where_decided() for row in rows]  # what is done cannot be held against a plan
    writer.rows = rows
    return writer.program(
        goal,
        fees=sum((fee.affine for fee in fees), Affine.of(0.0)),
        on_numbers=lambda values: write_rows(
            view.on_numbers(values), constraints, objective, optima
        ),
    )


def _add_in_every_scenario(
    writer: Writer[OverTimeView], constraint: Constraint
) -> Expression | None:
    """Write a constraint once for each scenario, or just once if it reads none of their amounts.

    Returns the fees that it charges, with an entry for each time that it was written.
    """
    view, fees = writer.view, []
    for number, weight in enumerate(view.decision.weights):
        rows, record = writer.add(constraint, view.in_scenario(number))
        fees.append(record.fees)
        if not record.reads_scenario:
            break
        del writer.rows[len(writer.rows) - len(rows) :]
        for row in rows:
            name = unique(f"{row.name} in {view.scenarios[number]}", (r.name for r in writer.rows))
            writer.rows.append(
                replace(row, name=name, penalty=row.penalty and row.penalty * weight)
            )
    return concatenate(sum(own) for own in fees) if any(fees) else None


def _add_objective(
    writer: Writer[OverTimeView], objective: str | Objective, optima: Floats | None
) -> Expression:
    """What is maximised, before penalties."""
    if not isinstance(objective, str):
        return writer.add_objective(objective)
    if objective == "total":
        return writer.add_objective(lambda view: view.by().benefit)
    decision = writer.view.decision
    worst = decision.worst if objective == "max-min" else decision.worst_share
    writer.add(Rule(lambda view: attainments(view, optima) >= view.read(worst), name=objective))
    return writer.add_objective(lambda view: view.read(worst))


def attainments(view: OverTimeView, optima: Floats | None) -> Expression:
    """Each group's benefit per person or, given their `optima`, each scenario's share of it."""
    if optima is None:
        per_person: Expression = view.by_group.benefit / view.decision.sizes
        return per_person
    # A scenario in which nothing can be gained has all that it could have.
    hopeless = optima <= 0
    benefit = view.by_scenario.benefit
    reached = benefit * ~hopeless / np.where(hopeless, 1, optima) + hopeless
    return view.amount("share of its own optimum", reached.affine, benefit.layout)


def _define_rounds(view: OverTimeView) -> Relation:
    decision = view.decision
    by_scenario = decision.most.max(axis=2).reshape(view.horizon, -1, len(view.groups)).sum(axis=2)
    most = np.minimum(by_scenario.max(axis=1), decision.budget / decision.costs.min(axis=(1, 2)))
    allowed: Expression = view.rounds * (most * decision.open)
    return (view.treated * decision.open <= allowed).as_definition()


def _keep_to_the_schedule(view: OverTimeView) -> Relation:
    spend = view.by("scenario", "step", "group", "treatment").spend
    each = spend.layout.only([1, 2, 3])
    schedule = view.amount("schedule", view.read(view.decision.schedule).affine, each)
    return (spend <= schedule).as_definition()
