"""A fitted risk score applied to records. Fitting reads its covariates through the same code.

A row's score depends on its person's rows up to that step, and on the cohort's means at those
steps. No later row plays any part, down to the last digit.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from weakref import WeakKeyDictionary

import numpy as np

from ..models.arrays import Floats, Ints
from ..models.column import as_text
from ..models.errors import InputError
from ..models.over_time.scored import ScoreModel, Term
from ..models.spelling import label_key
from .panel import Panel

RECENT = 0.6  # the weight of each step in a "recent" mean, relative to the step after it
_USUAL_PEOPLE = 10  # a cohort's mean is pulled toward the model's, as if by this many people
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
        for term, values in zip(terms, Summaries(panel).of(terms, new), strict=True):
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
    for term, values in zip(model.terms, Summaries(panel).of(model.terms, rows), strict=True):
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
        column, terms = _Column(panel, name), list(of_column)
        shares = {term.label: term.average for term in terms if term.label}
        if terms[0].label is None:
            values, knots = column.numbers[rows], terms[0].knots
            fitting = (values >= knots[0]) & (values <= knots[-1])
        elif sum(shares.values()) > _MOSTLY_LABELLED:
            values = np.sum([column.indicator(label)[rows] for label in shares], axis=0)
            fitting = values == 1
        else:
            continue
        if not (filled := np.count_nonzero(~np.isnan(values))):
            found.append(f"{name!r} is blank for everyone")
        elif fitting.sum() < filled / 2:
            found.append(f"most values of {name!r} are outside those that the score was fitted to")
    return found


class Summaries:
    """Works out what terms read from a panel: each person's values, summarised up to each row."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._position = np.arange(len(panel.row)) - panel.first_row[panel.person]

    def of(self, terms: Iterable[Term], rows: Ints) -> Iterator[Floats]:
        """Each term's summary at these rows, in turn."""
        for column, of_column in groupby(terms, lambda term: term.column):
            reader = _Column(self._panel, column)
            for _, alike in groupby(of_column, _series_key):
                first, *others = alike
                values = self._deviations(reader, first)
                for term in (first, *others):
                    yield term.average + self._summary(values, term.summary, rows)

    def _deviations(self, column: _Column, term: Term) -> Floats:
        """By row, the value less the term's average, or NaN for a blank."""
        if term.label is not None:
            return column.indicator(term.label) - term.average
        values = np.clip(column.numbers, term.knots[0], term.knots[-1]) - term.average
        if term.relative:
            seen = ~np.isnan(values)
            totals = np.bincount(self._sitting, np.where(seen, values, 0))
            values -= (totals / (np.bincount(self._sitting, seen) + _USUAL_PEOPLE))[self._sitting]
        return values

    def _summary(self, values: Floats, summary: str, rows: Ints) -> Floats:
        if summary == "now":
            return np.nan_to_num(values[rows], copy=False)
        seen = ~np.isnan(values)
        complete = seen.all()
        if summary == "latest":
            if complete:
                return values[rows]
            latest = np.maximum.accumulate(np.where(seen, np.arange(len(seen)), -1))[rows]
            return np.where(latest >= rows - self._position[rows], values[latest], 0)
        values, so_far = values if complete else np.where(seen, values, 0), self._position[rows] + 1
        if summary == "recent":
            return self._running_sum(values, RECENT, rows) * (1 - RECENT) / (1 - RECENT**so_far)
        counts = so_far if complete else np.maximum(self._panel.running_total(seen)[rows], 1)
        mean: Floats = self._running_sum(values, 1.0, rows) / counts
        return mean if summary == "mean" else np.floor(mean)

    def _running_sum(self, values: Floats, decay: float, rows: Ints) -> Floats:
        """At some rows, the sum of their person's values so far, each step back times `decay`.

        One cumulative sum over all rows would let other people's rows change the last digits,
        and so break ties that a lottery should settle.
        """
        places, starts = self._by_position
        sums = np.empty(len(values))
        sums[places] = values
        for before, (start, end) in zip(starts, pairwise(starts[1:]), strict=False):
            sums[start:end] += decay * sums[before : before + end - start]
        return sums[places[rows]]

    @cached_property
    def _by_position(self) -> tuple[Ints, list[int]]:
        """A layout with everyone's first row, then every second row, and so on.

        Long histories come first, so each block lines up with the head of the block before it.
        Returns each row's place, and where each block starts.
        """
        panel = self._panel
        longest_first = np.argsort(panel.first_row - panel.last_row, kind="stable")
        starts = np.r_[0, np.bincount(self._position).cumsum()]
        return starts[self._position] + np.argsort(longest_first)[panel.person], starts.tolist()

    @cached_property
    def _sitting(self) -> Ints:
        """By row, a number that the rows of one cohort, group and step share."""
        panel = self._panel
        _, course = np.unique(panel.cohort * len(panel.groups) + panel.group, return_inverse=True)
        return np.asarray(course[panel.person] * panel.last_step + panel.step - 1)


def _series_key(term: Term) -> tuple[object, ...]:
    return term.label, term.average, term.relative, term.knots[0], term.knots[-1]


class _Column:
    """One column of a panel, read as numbers or as labels on first use."""

    def __init__(self, panel: Panel, name: str) -> None:
        self._panel, self._name = panel, name

    @cached_property
    def numbers(self) -> Floats:
        return self._panel.numbers(self._name)

    def indicator(self, label: str) -> Floats:
        """By row, 1 where the column holds the label, else 0; and NaN where it is blank."""
        if not label and "numbers" in vars(self):
            return np.isnan(self.numbers).astype(float)
        codes, keys = self._labels
        by_label = np.array([key == label_key(label) for key in keys], float)
        if label and "" in keys:
            by_label[keys.index("")] = np.nan
        return by_label[codes]

    @cached_property
    def _labels(self) -> tuple[Ints, list[str]]:
        codes, labels = self._panel.labels(self._name)
        return codes, [label_key(label) for label in labels]
