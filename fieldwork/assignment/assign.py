"""From a targeting problem, or a table of probabilities, to who is treated."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Floats, Ints
from ...base.errors import InputError, require, unknown
from ...models.over_time.problem import MOST_STEPS, OverTimeAllocation
from ...models.targeting.columns import PROBABILITY, RECORD, TREATED
from ...models.targeting.design import Design
from ...models.targeting.problem import LearningTargeting
from ...models.trial.problem import OverTimeTrial
from ...tables.column import column_of
from ...tables.records import holds_a_draw
from ...tables.spelling import label_key
from ...tables.table import Table
from ..ledger import Ledger
from ..ledger.ledger import skipped_steps
from .draw import Draw, column_names, fresh_seed
from .entrants import Entrants
from .ids import check_distinct, id_column
from .lottery import chances, lottery
from .odds import Odds, costs_of, in_clusters, of_instance, of_table
from .options import TableBudget, with_options
from .packing import MOST_CLUSTERS, packed_lottery
from .recording import DrawnList, Draws
from .report import Assignment, tables_of

OPTIONS = ("seed", "method", "strata", "order", "cluster", "id", *vars(TableBudget()))

_ROW, _STEP = "row", "step"  # a row's number stands in for an id
_RESERVES = (0.0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)  # shares of the dearest cluster's cost


def assign(
    source: Any,
    *,
    draw: Draw | None = None,
    funds: TableBudget | None = None,
    ledger: Any = None,
    earlier: Any = None,
    at: int | None = None,
    skipped: Iterable[int] = (),
    keep: str | Iterable[str] | bool | None = None,
    **options: Any,
) -> Assignment:
    """Draw who is treated, by a lottery that records each person's chance.

    Args:
        source: A `LearningTargeting` problem, its `Design`, or a table with probabilities.
        draw: How to run the lottery. The `draw` of an earlier result replays it, if the other
            arguments are as they were then, including the ledger from before that draw.
        funds: For a table, its probabilities, its costs and its budget.
        ledger: The `Ledger` of a programme with several draws, or a table of one. What its draws
            left of their budgets is carried over, and their people are refused. It is not
            changed: the result has the ledger after this draw.
        earlier: Draws to bring into the ledger, as a list of `Assignment`s or tables.
        at: The programme's step, such as its week. By default the latest in the table's column
            `step`, or else the next. A new ledger needs one of the two, since it could stand in
            for one that was mislaid.
        skipped: Earlier steps at which nobody was drawn. Every earlier step must be here, in the
            ledger or in `earlier`.
        keep: The input's columns to keep, beside the id and those that the draw used, or True for
            all. By default there are none, since they may hold outcomes or private details.
        **options: The same one by one: a `Draw`'s `seed`, `method`, `strata`, `order`, `cluster`
            and `id`, and a `TableBudget`'s `probability`, `budget`, `budget_people` and `cost`.

    Returns:
        An `Assignment`, whose `table` has the columns `probability`, `treated` and `lottery`.

    Raises:
        Unsolved: The problem has no feasible design.
        InputError: An id is repeated or was drawn before, an earlier step has no history, the
            probabilities do not fit the budget, a cluster spans strata, or an argument does not
            suit the source.

    Example:
        >>> people = {"id": range(6), "home": list("aabbcc"), "probability": [1 / 3] * 6}
        >>> int(assign(people, seed=1, cluster="home").treated.sum())
        2
    """
    if isinstance(source, OverTimeAllocation | OverTimeTrial):
        require(source, LearningTargeting, "a lottery", "Over time, use `roster`.")
    for name in options.keys() - OPTIONS:
        raise unknown("option", name, OPTIONS)
    draw = require(Draw() if draw is None else draw, Draw, "draw")
    funds = require(TableBudget() if funds is None else funds, TableBudget, "funds")
    draw, funds = with_options(options, draw, funds)
    seed = fresh_seed() if draw.seed is None else fields.whole("seed", draw.seed)
    draw = replace(draw, seed=seed, risk=None)
    if draw.method == "independent" and replace(funds, probability=None) != TableBudget():
        raise InputError("an independent lottery cannot keep to a budget. Use hard-budget.")
    if isinstance(source, LearningTargeting | Design):
        if funds != TableBudget():
            raise InputError("probability, budget and cost are for a table, not an instance.")
        source = in_clusters(source, draw.cluster)
        problem = source.problem if isinstance(source, Design) else source
        people, cost = problem.table, problem.cost
        if not draw.strata and options.get("strata") is None and draw.method == "hard-budget":
            draw = replace(draw, strata=_constrained_groups(problem))
        risk = people.name_of(problem.utility) if isinstance(problem.utility, str) else None
        draw = replace(draw, cluster=problem.cluster, risk=risk)
    else:
        people = source = Table.of(source)
        funds = replace(funds, cost=(cost := funds.cost or draw.costs))
        if not len(chances(people, funds.column)):
            raise InputError("the table has no rows, so there is nobody to draw.")
    if holds_a_draw(people):
        raise InputError(
            f"the table's column {RECORD!r} shows that its people were drawn already, so controls"
            " could be treated. Give only newcomers, or remove that column to discard the draw."
        )

    in_series = ledger is not None or earlier is not None
    draw = _checked(people, replace(draw, id=_id_in_series(people, draw)) if in_series else draw)
    past = _imported(Ledger() if ledger is None else Ledger.of(ledger), earlier, draw)
    step = _step(people, past, at, has_ledger=ledger is not None)
    skipped = skipped_steps(skipped, step)
    past.start.check_history(step, [*past.by_step, *skipped])
    past.check_newcomers(step, people, draw)
    draw, carried = replace(draw, earlier=step - 1), None
    if in_series and draw.method == "hard-budget":
        carried = sum(before.remainder for before in past.by_step.values())

    if isinstance(source, Table):
        plan = partial(of_table, people, draw, funds, carried)
    else:
        plan = partial(of_instance, source, draw, carried or 0.0)
    asked, odds, treated = _fullest_lottery(people, plan, draw)
    unequal_costs = bool(np.ptp(costs_of(people, cost)))
    draw = replace(
        draw,
        costs=people.name_of(cost) if cost and unequal_costs else None,
        by_size=_fixes_spending(odds, draw) and not unequal_costs,
        remainder=_remainder(odds, treated) if draw.method == "hard-budget" else 0.0,
    )
    person = odds.entrants.of_person
    listed, left_out = _kept_columns(people, draw, keep, funds.column)
    table = _with_result(listed, odds.p[person], treated[person], draw)
    return Assignment(
        table=table,
        draw=draw,
        series=past.with_list(DrawnList(table, draw, step, draw.id), skipped),
        limit=odds.limit,
        trimmed=float(asked.sum() - odds.p[person].sum()),
        carried=carried,
        pooled=int(np.sum(odds.entrants.means(asked)[person] != asked)),
        left_out=left_out,
    )


def _imported(ledger: Ledger, earlier: Any, draw: Draw) -> Draws:
    """The ledger with the `earlier` draws in it."""
    draws, others = Draws.imported(ledger, tables_of(earlier), draw.id)
    if others:
        name = others[0].source or "an earlier table"
        raise InputError(f"{name} holds no draw. Give the tables that `assign` wrote.")
    return draws


def _id_in_series(people: Table, draw: Draw) -> str | None:
    """The column by which people are known again in a later draw."""
    if column := id_column(people, draw.id):
        return column
    candidates = [name for name in _named_like_ids(people) if name != draw.cluster]
    if len(candidates) > 1 or not (candidates or draw.cluster):
        raise InputError(
            "later draws know people by their ids, so that no control is drawn again. Name that"
            " column as id (--id)."
        )
    return candidates[0] if candidates else None


def _named_like_ids(people: Table) -> list[str]:
    from ...tables.formats.arrow import is_id_name  # Arrow is slow to import

    return list(filter(is_id_name, people.names))


def _step(people: Table, past: Draws, at: int | None, has_ledger: bool) -> int:
    """The draw's step. Each has its own, and none goes back before the ledger's last."""
    following = max([max(past.by_step, default=0) + 1, *past.start.steps])
    if at is not None:
        if (at := fields.whole("at", at, least=1)) < following:
            raise InputError(f"step {at} is past: the next draw is at step {following} or later.")
        return at
    texts = set(people.texts(_STEP).tolist()) if _STEP in people else set()
    typed = [int(text) for text in map(label_key, texts) if text.isdecimal()]
    in_table = [step for step in typed if step < MOST_STEPS]
    if has_ledger and not (in_table or past.start.steps or past.by_step):
        raise InputError(
            "the ledger is new, so the controls of any earlier draw could be drawn again. Give the"
            " latest copy of the programme's ledger. Only if this is its first draw, say so with"
            " --at 1, or in Python at=1."
        )
    return max([following, *in_table])


def _constrained_groups(problem: LearningTargeting) -> tuple[str, ...]:
    """The columns that the constraints group people by, less those that split a cluster."""
    people = problem.table
    named = [getattr(constraint, "group", None) for constraint in problem.constraints]
    groups = [name for name in named if isinstance(name, str)]
    entrants = Entrants.of(people, np.zeros(len(people)), problem.cluster)
    return tuple(name for name in groups if entrants.first_split(people.groups(name)[0]) is None)


def _checked(people: Table, draw: Draw) -> Draw:
    """The draw in the table's own spelling of its columns, once nobody can be drawn twice."""
    draw = replace(
        draw,
        people=len(people),
        strata=tuple(dict.fromkeys(map(people.name_of, draw.strata))),
        order=draw.order and people.name_of(draw.order),
        cluster=draw.cluster and people.name_of(draw.cluster),
        id=id_column(people, draw.id),
    )
    if clash := {TREATED, RECORD} & set(map(fields.plain, draw.columns)):
        raise InputError(f"the draw writes a column {clash.pop()!r}. Rename yours to draw by it.")
    if draw.id and draw.id != draw.cluster:
        advice = (
            "That person could land in both arms. Keep one row for each person, or set cluster "
            f"to {draw.id!r} to draw each person's rows together."
        )
        check_distinct(people, draw.id, advice)
    return draw


def _fixes_spending(odds: Odds, draw: Draw) -> bool:
    """Whether the lottery holds spending fixed, and not the number of entrants treated."""
    return draw.method == "hard-budget" and not odds.counts_clusters and bool(np.ptp(odds.costs))


def _fullest_lottery(
    people: Table, plan: Callable[[float], tuple[Floats, Odds]], draw: Draw
) -> tuple[Floats, Odds, Ints]:
    """What `plan` gives at the least reserve at which a lottery keeps the budget, and its draw."""
    # Each draw of a series has its own stream, even if one seed is used for them all.
    rng = np.random.default_rng([draw.seed or 0, draw.earlier] if draw.earlier else draw.seed)
    few_clusters = draw.cluster and len(people.groups(draw.cluster)[1]) <= MOST_CLUSTERS
    for reserve in _RESERVES if few_clusters else _RESERVES[-1:]:
        asked, odds = plan(reserve)
        if (treated := _run_lottery(people, odds, draw, rng)) is not None:
            return asked, odds, treated
    raise AssertionError("a full reserve keeps any budget")


def _run_lottery(people: Table, odds: Odds, draw: Draw, rng: np.random.Generator) -> Ints | None:
    """1 for each entrant that is treated, or None if the odds leave too little in reserve."""
    order = odds.entrants.means(people.numbers(draw.order)) if draw.order else None
    if order is None and odds.counts_clusters and np.ptp(odds.costs):
        order = odds.costs  # clusters of like size compete, which steadies the number of people
    most_spend = odds.costs @ odds.p + odds.costs.max()
    if odds.reserve < 1 and _fixes_spending(odds, draw) and not odds.allows(most_spend):
        return packed_lottery(odds, order, rng)
    return lottery(
        odds.p,
        rng,
        method=draw.method,
        strata=odds.stratum if draw.strata else None,
        order=order,
        costs=odds.costs if _fixes_spending(odds, draw) else None,
    )


def _remainder(odds: Odds, treated: Ints) -> float:
    return round(float(odds.budget - odds.costs @ treated), 9)


def _kept_columns(
    people: Table, draw: Draw, keep: str | Iterable[str] | bool | None, probability: str
) -> tuple[Table, tuple[str, ...]]:
    """The table with the columns to keep, and the names of the rest."""
    if keep is True:
        return people, ()
    like_an_id = [] if draw.id else _named_like_ids(people)[:1]
    used = [name for name in (*draw.columns, probability, *like_an_id) if name in people]
    kept = set(map(people.name_of, (*column_names("keep", None if keep is False else keep), *used)))
    left_out = tuple(name for name in people.names if name not in kept)
    columns: dict[str, Any] = {
        name: column for name, column in people.stored.items() if name in kept
    }
    if left_out and not draw.id:
        columns = {_ROW: people.row_numbers} | columns
    return Table.of(columns), left_out


def _with_result(people: Table, p: Floats, treated: Ints, draw: Draw) -> Table:
    """The table with the draw's columns. Probabilities that are right as typed stay as typed."""
    try:
        right_as_typed = np.allclose(people.numbers(PROBABILITY), p, rtol=5e-6, atol=0)
    except InputError:
        right_as_typed = False
    if not right_as_typed:
        people = people.with_columns({PROBABILITY: p})
    record = column_of(RECORD, [draw.record()]).take(np.zeros(len(p), np.intp))
    return people.with_columns({TREATED: treated, RECORD: record})
