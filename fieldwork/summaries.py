"""What a score's terms read from records. Fitting and scoring both go through it.

A row's summaries depend on its person's rows up to that step, and on the cohort's means at those
steps. No later row plays any part, down to the last digit.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, pairwise
from weakref import WeakKeyDictionary

import numpy as np

from ..base.arrays import Floats, Ints
from ..models.over_time.scored import Term
from ..tables.spelling import label_key
from .panel import Panel

RECENT = 0.6  # the weight of each step in a "recent" mean, relative to the step after it
_USUAL_PEOPLE = 10  # a cohort's mean is pulled toward the model's, as if by this many people

# By panel and series: the cohort's mean at each step, less the model's average.
_COHORT_MEANS: WeakKeyDictionary[Panel, dict[tuple[object, ...], Floats]] = WeakKeyDictionary()


class Summaries:
    """Each person's values, summarised up to some rows of a panel.

    Args:
        panel: The records.
        rows: The rows to summarise up to. Only their people's rows so far are read.
    """

    def __init__(self, panel: Panel, rows: Ints) -> None:
        self._panel = panel
        last_needed = panel.first_row - 1
        np.maximum.at(last_needed, panel.person[rows], rows)
        self._lengths = last_needed - panel.first_row + 1
        self._read = np.flatnonzero(np.arange(len(panel.row)) <= last_needed[panel.person])
        # Both go by the rows that are read: their place in their history, and which are wanted.
        self._position = self._read - panel.first_row[panel.person[self._read]]
        self._wanted = np.searchsorted(self._read, rows)

    def of(self, terms: Iterable[Term]) -> Iterator[Floats]:
        """Each of these terms' summaries at the rows, in turn."""
        for name, of_column in groupby(terms, lambda term: term.column):
            column = Covariate(self._panel, name, self._read)
            for _, of_series in groupby(of_column, _series_key):
                first, *others = of_series
                values = self._deviations(column, first)
                for term in (first, *others):
                    yield term.average + self._summary(values, term.summary)

    def _deviations(self, column: Covariate, term: Term) -> Floats:
        """By row read, the value less the term's average, or NaN for a blank."""
        if term.label is not None:
            return column.indicator(term.label) - term.average
        values = _clipped_deviations(column.numbers, term)
        if term.relative:
            values -= self._cohort_means(term)[self._cohort_step_read]
        return values

    def _cohort_means(self, term: Term) -> Floats:
        known, key = _COHORT_MEANS.setdefault(self._panel, {}), _series_key(term)
        if key not in known:
            values = _clipped_deviations(self._panel.numbers(term.column), term)
            seen = ~np.isnan(values)
            totals = np.bincount(self._cohort_step, np.where(seen, values, 0))
            known[key] = totals / (np.bincount(self._cohort_step, seen) + _USUAL_PEOPLE)
        return known[key]

    def _summary(self, values: Floats, summary: str) -> Floats:
        rows = self._wanted
        if summary == "now":
            now = values[rows]
            return np.where(np.isnan(now), 0, now)
        seen, so_far = ~np.isnan(values), self._position[rows] + 1
        complete = seen.all()
        if summary == "latest":
            if complete:
                return values[rows]
            latest = np.maximum.accumulate(np.where(seen, np.arange(len(seen)), -1))[rows]
            return np.where(latest > rows - so_far, values[latest], 0)
        values = values if complete else np.where(seen, values, 0)
        if summary == "recent":
            return self._running_sum(values, RECENT) * (1 - RECENT) / (1 - RECENT**so_far)
        counts = so_far if complete else np.maximum(self._running_sum(seen.astype(float), 1), 1)
        mean: Floats = self._running_sum(values, 1) / counts
        return mean if summary == "mean" else np.floor(mean)

    def _running_sum(self, values: Floats, decay: float) -> Floats:
        """At the wanted rows, the sum of their person's values, each step back times `decay`.

        One cumulative sum over all rows would let other people's rows change the last digits,
        and so break ties that a lottery should settle.
        """
        places, starts = self._by_position
        sums = np.empty(len(values))
        sums[places] = values
        for before, (start, end) in zip(starts, pairwise(starts[1:]), strict=False):
            sums[start:end] += decay * sums[before : before + end - start]
        return sums[places[self._wanted]]

    @cached_property
    def _by_position(self) -> tuple[Ints, list[int]]:
        """A layout with everyone's first row, then every second row, and so on.

        Long histories come first, so each block lines up with the head of the block before it.
        Returns each row's place, and where each block starts.
        """
        turn = np.argsort(np.argsort(-self._lengths, kind="stable"))
        starts = np.r_[0, np.bincount(self._position).cumsum()]
        return starts[self._position] + turn[self._panel.person[self._read]], starts.tolist()

    @cached_property
    def _cohort_step(self) -> Ints:
        """By row of the panel, a number that the rows of one cohort, group and step share."""
        panel = self._panel
        return np.asarray(panel.course[panel.person] * panel.last_step + panel.step - 1)

    @cached_property
    def _cohort_step_read(self) -> Ints:
        return self._cohort_step[self._read]


class Covariate:
    """One column at some rows of a panel, read as numbers or as labels on first use."""

    def __init__(self, panel: Panel, name: str, rows: Ints) -> None:
        self._panel, self._name, self._rows = panel, name, rows

    @cached_property
    def numbers(self) -> Floats:
        """The values, with NaN for a blank."""
        return self._panel.numbers(self._name, self._rows)

    def indicator(self, label: str) -> Floats:
        """1 where the column holds this `label`, else 0. A blank is NaN, unless the label is ""."""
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
        return codes[self._rows], [label_key(label) for label in labels]


def _series_key(term: Term) -> tuple[object, ...]:
    """What terms share if they summarise the same values."""
    return term.column, term.label, term.average, term.relative, term.knots[0], term.knots[-1]


def _clipped_deviations(values: Floats, term: Term) -> Floats:
    return np.clip(values, term.knots[0], term.knots[-1]) - term.average
