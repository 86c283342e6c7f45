"""From what `estimate` was given to a `Trial`. Ledgers first become a table like any other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...base.errors import InputError
from ...base.fields import plain
from ...models.targeting.columns import PROBABILITY, TREATED
from ...tables.records import LEDGER_MARK, holds_a_draw
from ...tables.table import Table
from ..assignment.draw import recorded_draws
from ..assignment.ids import ID, check_distinct
from ..assignment.recording import draws_in, stacked_draws
from ..assignment.report import tables_of
from ..ledger import Ledger
from .options import AnalysisPlan, TrialLayout
from .outcomes import Wanted, with_outcomes
from .trial import PREDICTION, TOOK_UP, Trial, recorded_id

_TERM, _DRAWN_CLUSTER = "term", "drawn cluster"


def read_trial(
    data: Any, outcome: str, outcomes: Any, layout: TrialLayout, plan: AnalysisPlan
) -> Trial:
    """The trial, checked. The arguments are those of `estimate`."""
    is_several = isinstance(data, list | tuple)
    given = data if is_several else [data]
    parts = [part if isinstance(part, Ledger) else tables_of([part])[0] for part in given]
    ledgers = [Ledger.of(p) for p in parts if isinstance(p, Ledger) or LEDGER_MARK in p]
    if is_several and not 0 < len(ledgers) == len(parts):
        raise InputError("only ledgers can be given as several tables. Stack draws into one.")
    if any(map(draws_in, ledgers)):
        if len(ledgers) > 1:
            raise InputError("a ledger of draws is estimated alone. Keep all the draws in one.")
        took_up = np.array([entry.had_treatment for entry in ledgers[0].enrolled], np.intp)
        parts = [stacked_draws(ledgers[0]).with_columns({TOOK_UP: took_up})]
    elif ledgers:
        table, layout = _terms(ledgers, outcomes, outcome, layout, plan)
        return Trial.of(table, outcome, layout, plan, terms=len(ledgers))

    table, wanted = Table.of(parts[0]), Wanted.by(outcome, layout, plan)
    if isinstance(outcomes, list | tuple):
        raise InputError("only a trial over time takes several tables of outcomes. Stack them.")
    if outcomes is not None:
        recorded = recorded_draws(table)[0] if holds_a_draw(table) else ()
        key = layout.id or recorded_id(table, recorded) or ID
        check_distinct(table, key, "Outcomes are matched by id, so each person needs one row.")
        table = with_outcomes(table, Table.of(outcomes), wanted, replace(layout, id=key))
    return Trial.of(table, outcome, layout, plan)


def _terms(
    ledgers: Sequence[Ledger], outcomes: Any, outcome: str, layout: TrialLayout, plan: AnalysisPlan
) -> tuple[Table, TrialLayout]:
    """A row for each person in each term of a trial over time, and the layout of that table."""
    _check_terms_differ(ledgers)
    _check_options_fit(outcome, layout, plan)
    drew_clusters = any(entry.cluster for ledger in ledgers for entry in ledger.enrolled)
    layout = replace(layout, id=layout.id or ID, cluster=None if drew_clusters else layout.cluster)
    wanted, key = Wanted.by(outcome, layout, plan), layout.id or ID
    columns: dict[str, list[Any]] = {}
    for term, table in enumerate(_one_for_each(ledgers, outcomes), 1):
        ledger = ledgers[term - 1]
        people = _enrolled(ledger, term, key)
        if table is not None:
            people = with_outcomes(people, table, wanted, layout, last_step=max(ledger.steps))
        elif outcome not in people:
            raise InputError(
                f"the ledger has no column {outcome!r}. Give the table that has it as outcomes."
            )
        own: dict[str, Any] = {name: people.texts(name) for name in wanted.traits}
        for name in (*wanted.numbers, TREATED, PROBABILITY, PREDICTION, TOOK_UP):
            own[name] = people.numbers(name, gaps=True)
        # One term's people and clusters are no other's. Someone drawn alone is a cluster of one.
        in_term = f" in term {term}" * (len(ledgers) > 1)
        own[ID] = [entry.id + in_term for entry in ledger.enrolled]
        own[_DRAWN_CLUSTER] = [(e.cluster or f"id {e.id}") + in_term for e in ledger.enrolled]
        for name, values in own.items():
            columns.setdefault(name, []).extend(values)
    if drew_clusters:
        columns["cluster"] = columns[_DRAWN_CLUSTER]
    cluster = "cluster" if drew_clusters else layout.cluster
    return Table.of(columns), TrialLayout(id=ID, cluster=cluster)


def _enrolled(ledger: Ledger, term: int, key: str) -> Table:
    """One term's people, with the columns that the user added to its ledger."""
    entries = ledger.enrolled
    added = dict.fromkeys(name for entry in entries for name in entry.others)
    return Table.of(
        {name: [entry.others.get(name, "") for entry in entries] for name in added}
        | {
            key: [entry.id for entry in entries],
            _TERM: [term] * len(entries),
            "step": [entry.step for entry in entries],
            **({"group": [entry.group for entry in entries]} if entries[0].group else {}),
            TREATED: np.array([not entry.in_control_arm for entry in entries], np.intp),
            TOOK_UP: np.array([entry.had_treatment for entry in entries], np.intp),
            PROBABILITY: np.array([entry.chance for entry in entries], float),
            PREDICTION: np.array([entry.prediction for entry in entries], float),
        }
    )


def _one_for_each(ledgers: Sequence[Ledger], outcomes: Any) -> list[Table | None]:
    if outcomes is None:
        return [None] * len(ledgers)
    if isinstance(outcomes, list | tuple):
        if len(outcomes) != len(ledgers):
            raise InputError(
                f"there are {len(outcomes)} tables of outcomes for {len(ledgers)} ledgers. Give one"
                " for each, in the same order, or one for all."
            )
        return [Table.of(table) for table in outcomes]
    terms: dict[str, int] = {}
    for term, ledger in enumerate(ledgers):
        for entry in ledger.enrolled:
            if terms.setdefault(entry.id, term) != term:
                raise InputError(
                    f"id {entry.id!r} was enrolled in two terms, so one table cannot hold both of"
                    " its outcomes. Give a table of outcomes for each ledger, in the same order."
                )
    return [Table.of(outcomes)] * len(ledgers)


def _check_terms_differ(ledgers: Sequence[Ledger]) -> None:
    """A copy of a ledger, even an older one, would count its people twice."""
    seen: dict[frozenset[object], int] = {}
    for term, ledger in enumerate(ledgers, 1):
        if not (enrolled := ledger.enrolled):
            raise InputError(
                f"{f'ledger {term}' if len(ledgers) > 1 else 'the ledger'} records no lottery, so"
                " it has no controls to compare with. For next term, give `roster` an instance"
                ' with problem = "over-time-trial".'
            )
        first_run = min(entry.run or 0 for entry in enrolled)
        drawn = frozenset((e.id, e.in_control_arm) for e in enrolled if (e.run or 0) == first_run)
        seeds = frozenset(e.seed for e in ledger.entries if e.run == first_run)
        if (earlier := seen.setdefault(drawn | seeds, term)) != term:
            raise InputError(f"ledgers {earlier} and {term} record the same lottery. Give it once.")


def _check_options_fit(outcome: str, layout: TrialLayout, plan: AnalysisPlan) -> None:
    is_given = {
        "covariates": plan.covariates,
        "draw": layout.draw,
        "treated": layout.treated != TREATED,
        "probability": layout.probability != PROBABILITY,
    }
    for name in filter(is_given.get, is_given):
        raise InputError(f"a ledger records its own lottery and predictions, so leave out {name}.")
    for name in filter(None, (outcome, plan.take_up)):
        if plain(name) in (TREATED, PROBABILITY, PREDICTION, _TERM, "step"):
            raise InputError(f"{name!r} has its own meaning for a ledger. Rename that column.")
