"""From a panel's columns to the terms of a risk score, and the features that a regression weighs.

Ridge regression shrinks a feature less the larger its scale, so the scales here say how much each
kind of feature is trusted in advance. docs/performance.md says how they were chosen.

A number that changes gives its value now, its mean so far and a recent mean, each measured from the
mean of the cohort and group at that step. Its outer values are clipped, and its effect may bend at
three percentiles. A label gives an indicator for each common value, and a new value counts as none.
A blank gives an indicator, and the share of blanks so far.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...base import fields
from ...base.arrays import Flags, Floats
from ...base.errors import InputError
from ...models.over_time.scored import Term
from ...tables.spelling import number
from ..panel import Panel

MOST_LABELS = 30  # of one column; rarer labels count as no label
FEWEST_WITH_LABEL = 5  # people
MOST_FEATURES = 2_000

_RANGE = (0.005, 0.995)  # the quantiles beyond which a value is taken for an outlier
_BENDS = (0.1, 0.5, 0.9)  # the quantiles at which a number's effect may change its slope
_SCORE_BINS = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98)  # for an office's own score
_LABEL_SCALE, _BLANK_SCALE = 2.0, 3.0
_TRAIT_SCALE = 0.7  # for what never changes within a person, who counts once in many rows


@dataclass(frozen=True, eq=False)
class Basis:
    """A term whose log-odds are still to be fitted, as a weighted sum of some shapes.

    Attributes:
        term: Its column, summary and knots.
        shapes: By feature, its value at each knot.
        has_trend: Whether the first feature's weight may change with the steps left.
    """

    term: Term
    shapes: Floats
    has_trend: bool = True

    def features(self, values: Floats) -> list[Floats]:
        """Each shape at these values of the term's summary."""
        knots, features = np.array(self.term.knots), []
        for shape in self.shapes:
            slopes = np.diff(shape) / np.diff(knots)
            rising = np.flatnonzero(slopes)
            if np.allclose(slopes[rising], slopes[rising[0]]):  # a ramp needs no search
                low, high = knots[rising[0]], knots[rising[-1] + 1]
                features.append(shape[0] + slopes[rising[0]] * (np.clip(values, low, high) - low))
            else:
                features.append(np.interp(values, knots, shape))
        return features

    def fitted(self, weights: Floats, centres: Floats, trend: float) -> Term:
        """The term with these weights on its features, each less its centre."""
        shapes = self.shapes - centres[:, None]
        trends = (trend * shapes[0]).round(6).tolist() if self.has_trend else ()
        digits = 6 if self.has_trend else 12  # an office's score must keep its order exactly
        return replace(self.term, log_odds=(weights @ shapes).round(digits).tolist(), trend=trends)


def checked_columns(panel: Panel, given: object, field: str) -> list[str]:
    """The columns that a user named, each once, unless one would give the outcome away."""
    names = [given] if isinstance(given, str) else fields.items(field, given)
    table = panel.tables[0]
    roles = {"treated": "treated", "exited": "exited", **panel.names}
    barred = {
        table.name_of(roles[role]): role
        for role in ("id", "failed", "exited", "treated")
        if roles[role] in table
    }
    columns = list(dict.fromkeys(table.name_of(name) for name in names))
    for column in columns:
        if column in barred:
            raise InputError(
                f"{field} names {column!r}, which is the panel's {barred[column]} column. Name"
                " only what is known about a person before the step's outcome."
            )
    return columns


def covariate_bases(panel: Panel, columns: Sequence[str]) -> list[Basis]:
    """The terms that these columns give. A column that is the same for everyone gives none."""
    bases = []
    for column in columns:
        values = _as_numbers(panel, column)
        bases += _of_labels(panel, column) if values is None else _of_numbers(panel, column, values)
    if not bases:
        raise InputError(
            f"nothing can be learned from {', '.join(map(repr, columns))}: a covariate needs"
            f" numbers that differ, or labels that {FEWEST_WITH_LABEL} or more people share."
        )
    if (count := sum(len(basis.shapes) + 1 for basis in bases)) > MOST_FEATURES:
        raise InputError(
            f"these covariates make {count:,} features, over the limit of {MOST_FEATURES:,}."
            " Name fewer columns, or merge labels."
        )
    return bases


def score_bases(panel: Panel, column: str, outcome: Floats) -> list[Basis]:
    """The terms that calibrate an office's own score, and keep the order that it gives.

    Its shape is the isotonic regression of failures on its quantiles, rising or falling.
    `outcome` is, by row, whether the person failed by the horizon, or NaN if that is unknown.
    """
    from scipy.optimize import isotonic_regression

    values = panel.numbers(column)
    used = ~np.isnan(values) & ~np.isnan(outcome)
    score, failed, step = values[used], outcome[used], panel.step[used]
    if len(np.unique(score)) < 2:
        raise InputError(f"the score {column!r} does not differ between untreated people.")
    # Each row is set against its step's rate, since later steps leave less time to fail.
    expected = (np.bincount(step, failed) / np.maximum(np.bincount(step), 1))[step]
    rising = np.cov(score.argsort().argsort(), failed - expected)[0, 1] >= 0
    edges = np.quantile(score, _SCORE_BINS if rising else 1 - np.flip(_SCORE_BINS), method="lower")
    bins = np.searchsorted(edges, score, "left") + np.searchsorted(edges, score, "right")
    bins = np.unique(bins, return_inverse=True)[1]  # a value at an edge has a bin of its own
    rows, failures = np.bincount(bins), np.bincount(bins, failed)
    rate = (failed.sum() + 1) / (len(failed) + 2)
    ratio = (failures + 0.5) / (np.bincount(bins, expected) + 0.5)
    ratio = isotonic_regression(ratio, weights=rows, increasing=bool(rising)).x
    chance = np.minimum(ratio * rate, 0.99)

    # A slight slope everywhere, far past the scores seen, keeps different scores from tying.
    knots, reach = np.bincount(bins, score) / rows, 1000 * np.ptp(score)
    slope = (0.1 if rising else -0.1) * (rows.cumsum() - rows / 2) / len(score)
    shape = np.log(chance / (1 - chance)) + slope
    beyond = 1 if rising else -1
    knots = np.r_[knots[0] - reach, knots, knots[-1] + reach]
    shape = np.r_[shape[0] - beyond, shape, shape[-1] + beyond]
    term = _term(column, "latest", knots, average=float(np.median(score)))
    blanks = _of_blanks(column, np.isnan(values), ["now"], _BLANK_SCALE)
    return [Basis(term, 10 * shape[None], has_trend=False), *blanks]


def _as_numbers(panel: Panel, column: str) -> Floats | None:
    """The column as numbers, or None for labels. Numbers with a few slips are an error."""
    try:
        return panel.numbers(column)
    except InputError:
        _, labels = panel.labels(column)
        sample = labels[:: len(labels) // 200 + 1]
        numeric = sum(
            number(text, ".") is not None or number(text, ",") is not None for text in sample
        )
        if len(labels) > MOST_LABELS and numeric > len(sample) / 2:
            raise
        return None


def _of_numbers(panel: Panel, column: str, values: Floats) -> list[Basis]:
    blank = np.isnan(values)
    if blank.all():
        return []
    seen = values[~blank]
    changes = _changes_within_people(panel, values, blank)
    trust = 1 if changes else _TRAIT_SCALE
    summaries = ["now", "mean"] if changes else ["always"]
    blanks = _of_blanks(column, blank, summaries, _BLANK_SCALE * trust)
    low, *bends, high = np.quantile(seen, [_RANGE[0], *_BENDS, _RANGE[1]], method="nearest")
    if low == high:
        low, high = seen.min(), seen.max()
    if low == high:
        return blanks

    seen = np.clip(seen, low, high)
    two_valued = bool(((seen == low) | (seen == high)).all())
    average = float(f"{seen.mean():.9g}")
    spread = max(seen.std(), (high - low) / 4) if two_valued else seen.std()
    knots = np.unique([low, *bends, high])
    hinges = [
        np.maximum(knots, at) if at > average else np.minimum(knots, at) for at in knots[1:-1]
    ]
    shapes = (np.array([knots, *hinges]) - average) * trust / spread

    def basis(summary: str, shapes: Floats) -> Basis:
        relative = changes and not two_valued
        return Basis(_term(column, summary, knots, average=average, relative=relative), shapes)

    if not changes:
        return [basis("latest", shapes), *blanks]
    return [basis("now", shapes), basis("mean", shapes), basis("recent", shapes[:1]), *blanks]


def _of_labels(panel: Panel, column: str) -> list[Basis]:
    codes, labels = panel.labels(column)
    blank = np.array([not label for label in labels])[codes]
    changes = _changes_within_people(panel, codes.astype(float), blank)
    trust = 1 if changes else _TRAIT_SCALE
    people = np.bincount(np.unique(panel.person * len(labels) + codes) % len(labels))
    shares = np.bincount(codes[~blank], minlength=len(labels)) / max((~blank).sum(), 1)
    common = np.argsort(-people, kind="stable")[:MOST_LABELS]
    shape = np.array([[0, _LABEL_SCALE * trust]])
    bases = [
        Basis(_term(column, summary, (0, 1), label=labels[at], average=shares[at].round(6)), shape)
        for at in np.sort(common)
        if labels[at] and people[at] >= FEWEST_WITH_LABEL and shares[at] < 1
        for summary in (["now", "mean"] if changes else ["latest"])
    ]
    summaries = ["now", "mean"] if changes else ["always"]
    return bases + _of_blanks(column, blank, summaries, _BLANK_SCALE * trust)


def _of_blanks(column: str, blank: Flags, summaries: Sequence[str], scale: float) -> list[Basis]:
    """A blank is information, as when no work was handed in."""
    if blank.all() or not blank.any():
        return []
    return [Basis(_term(column, by, (0, 1), label=""), np.array([[0, scale]])) for by in summaries]


def _changes_within_people(panel: Panel, values: Floats, blank: Flags) -> bool:
    """Whether the column follows people over time, unlike a trait, which may be given only once."""
    values, person = values[~blank], panel.person[~blank]
    if ((values[1:] != values[:-1]) & (person[1:] == person[:-1])).any():
        return True
    filled_later = blank[:-1] & ~blank[1:] & (panel.person[1:] == panel.person[:-1])
    return bool(filled_later.any())


def _term(
    column: str,
    summary: str,
    knots: Floats | Sequence[float],
    *,
    label: str | None = None,
    average: float = 0.0,
    relative: bool = False,
) -> Term:
    """A term that adds nothing yet."""
    return Term(column, summary, list(knots), [0] * len(knots), (), label, average, relative)
