"""A fitted risk score applied to records: each row's score, and what raises it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from weakref import WeakKeyDictionary

import numpy as np

from ..base.arrays import Floats, Ints
from ..base.errors import InputError
from ..models.over_time.scored import ScoreModel, Term
from ..tables.column import as_text
from .panel import Panel
from .summaries import Covariate, Summaries

_MOSTLY_LABELLED = 0.8  # the share of rows that a column's labels must cover, to be expected again
_NOTABLE = 0.1  # the least log-odds for which a column is named as a reason

# By panel and terms: each row's sum of log-odds and of trends, or NaN until it is first needed.
_SUMS: WeakKeyDictionary[Panel, dict[Sequence[Term], Floats]] = WeakKeyDictionary()


def log_odds(model: ScoreModel, panel: Panel, rows: Ints, steps: Ints) -> Floats:
    """The score of some of a panel's rows, each taken as its person's latest at one of `steps`."""
    level, trend = term_sums(model.terms, panel, rows)
    baseline, weight = (
        np.take(by, steps - 1, mode="clip") for by in (model.baseline, model.trend_weight)
    )
    return np.asarray(baseline + level + weight * trend)


def term_sums(terms: Sequence[Term], panel: Panel, rows: Ints) -> Floats:
    """For some rows, the terms' summed log-odds and their summed trends. Each is found once."""
    by_terms = _SUMS.setdefault(panel, {})
    if terms not in by_terms:
        _check_columns(terms, panel)
        by_terms[terms] = np.full((2, len(panel.row)), np.nan)
    sums = by_terms[terms]
    if len(new := rows[np.isnan(sums[0, rows])]):
        level, trend = np.zeros((2, len(new)))
        for term, values in zip(terms, Summaries(panel, new).of(terms), strict=True):
            level += np.interp(values, term.knots, term.log_odds)
            if term.trend:
                trend += np.interp(values, term.knots, term.trend)
        sums[:, new] = level, trend
    return sums[:, rows]


def _check_columns(terms: Sequence[Term], panel: Panel) -> None:
    columns = list(dict.fromkeys(term.column for term in terms))
    if absent := [name for name in columns if any(name not in table for table in panel.tables)]:
        raise InputError(
            f"the score reads the columns {', '.join(columns)}, and the records lack"
            f" {', '.join(map(repr, absent))}. Add what is missing, or fit again without it."
        )


def causes(model: ScoreModel, panel: Panel, rows: Ints, steps: Ints) -> list[str]:
    """For some rows, the one or two columns that raise the score most, in words; or else ""."""
    weight = np.take(model.trend_weight, steps - 1, mode="clip")
    present, past = np.zeros((2, len(model.columns), len(rows)))
    for term, values in zip(model.terms, Summaries(panel, rows).of(model.terms), strict=True):
        effect = np.interp(values, term.knots, term.log_odds)
        if term.trend:
            effect += weight * np.interp(values, term.knots, term.trend)
        is_past = (term.summary in ("mean", "recent")) & (panel.step[rows] > 1)
        present[model.columns.index(term.column)] += effect * ~is_past
        past[model.columns.index(term.column)] += effect * is_past

    total = present + past
    words: list[list[str]] = [[] for _ in rows]
    for strongest in np.argsort(-total, axis=0, kind="stable")[:2]:
        for place, column in enumerate(model.columns):
            named = np.flatnonzero((strongest == place) & (total[place] > _NOTABLE))
            for at, cell in zip(named.tolist(), panel.cells(column, rows[named]), strict=True):
                only_past = present[place, at] <= 0
                shown = "at earlier steps" if only_past else f"({as_text(cell).strip() or 'blank'})"
                words[at].append(f"{column} {shown}")
    return [" and ".join(parts) for parts in words]


def misfits(model: ScoreModel, panel: Panel, rows: Ints) -> list[str]:
    """In words, the columns whose values in these rows are mostly not of the kind fitted.

    A change of scale or of spelling would otherwise give everyone the same score, in silence.
    """
    found = []
    for name, of_column in groupby(model.terms, lambda term: term.column):
        column, terms = Covariate(panel, name, rows), list(of_column)
        shares = {term.label: term.average for term in terms if term.label}
        if terms[0].label is None:
            values, knots = column.numbers, terms[0].knots
            fitting = (values >= knots[0]) & (values <= knots[-1])
        elif sum(shares.values()) > _MOSTLY_LABELLED:
            values = np.sum([column.indicator(label) for label in shares], axis=0)
            fitting = values == 1
        else:
            continue
        if not (filled := np.count_nonzero(~np.isnan(values))):
            found.append(f"{name!r} is blank for everyone")
        elif fitting.sum() < filled / 2:
            found.append(f"most values of {name!r} are outside those that the score was fitted to")
    return found
