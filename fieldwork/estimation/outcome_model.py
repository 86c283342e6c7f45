"""The outcome model behind AIPW: cross-fitted ridge regression on splines and indicators."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from ...models import spelling
from ...models.arrays import Flags, Floats
from ...models.errors import InputError
from ...models.table import Table

FOLDS = 10
MOST_LABELS = 100  # of one covariate
MOST_FEATURES = 300
MOST_CELLS = 3 * 10**8  # people times features

_KNOTS = (0, 0.25, 0.5, 0.75)
_PENALTIES = (0.01, 1.0, 10.0, 100.0, 1e3, 1e4, 1e12)


def features(people: Table, p: Floats, covariates: Sequence[str]) -> Floats:
    """A constant, then a linear spline in p and in each number, and indicators for labels."""
    columns = [np.ones(len(p)), *_spline(p)]
    for name in covariates:
        columns += _covariate(people, name)
        if len(columns) > MOST_FEATURES or len(columns) * len(p) > MOST_CELLS:
            raise InputError(
                f"the covariates up to {name!r} make {len(columns)} features of {len(p):,} people; "
                f"the most is {MOST_FEATURES} features and {MOST_CELLS:,} values. Use fewer."
            )
    return np.stack(columns, axis=1)


def predictions(
    x: Floats, treated: Flags, outcome: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each person's expected outcome untreated and treated, from a fit that left them out.

    The arms share one curve, and their difference is shrunk apart from it. That matters here,
    since targeting leaves few treated people at low risk and few untreated at high risk.
    """
    seen = ~np.isnan(outcome)
    centre = outcome[seen].mean()
    fold = rng.permutation(len(x)) % FOLDS
    moments = np.zeros((FOLDS, 2 * x.shape[1] + 1, 2 * x.shape[1] + 1))
    for part in range(FOLDS):
        rows = seen & (fold == part)
        side = treated[rows, None] - 0.5
        stacked = np.column_stack([x[rows], side * x[rows], outcome[rows] - centre])
        moments[part] = stacked.T @ stacked
    fitted = np.empty((len(x), 2))
    for part in range(FOLDS):
        coefficients = _ridge(moments.sum(axis=0) - moments[part])
        fitted[fold == part] = x[fold == part] @ coefficients.reshape(2, -1).T
    shared, effect = centre + fitted[:, 0], fitted[:, 1]
    return shared - effect / 2, shared + effect / 2


def _ridge(moments: Floats) -> Floats:
    """Coefficients at the pair of penalties that generalised cross-validation prefers."""
    gram, cross, squares, count = (
        moments[:-1, :-1],
        moments[:-1, -1],
        moments[-1, -1],
        moments[0, 0],
    )
    width = len(cross) // 2
    best, least = np.zeros(len(cross)), np.inf
    for pair in product(_PENALTIES, repeat=2):
        if pair[1] < pair[0]:  # the effect is taken to vary less than the outcome
            continue
        penalty = np.repeat(pair, width)
        penalty[::width] = 1e-6  # the arms' means are not shrunk
        inverse = np.linalg.inv(gram + np.diag(penalty))
        fit = inverse @ cross
        error = max(squares - 2 * fit @ cross + fit @ gram @ fit, 0)
        # Charging 1.4 for each degree of freedom curbs GCV's habit of overfitting.
        spare = count - 1.4 * (len(cross) - penalty @ inverse.diagonal())
        if spare > 0 and error / spare**2 < least:
            best, least = fit, error / spare**2
    return best


def _covariate(people: Table, name: str) -> list[Floats]:
    try:
        return _spline(people.numbers(name))
    except InputError:
        codes, labels = people.groups(name)
        numeric = np.array(list(map(spelling.is_number, labels)))
        if numeric[codes].mean() > 0.5 and numeric.sum() > 5:  # numbers with a slip among them
            raise
    if len(labels) > MOST_LABELS:
        raise InputError(
            f"covariate {name!r} has {len(labels):,} labels, and the most is {MOST_LABELS}."
        )
    return [(codes == code) - np.mean(codes == code) for code in range(len(labels))]


def _spline(values: Floats) -> list[Floats]:
    low, high = values.min(), values.max()
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        return []
    knots = np.unique(np.quantile(values, _KNOTS, method="lower"))
    scaled = [np.maximum(values - knot, 0) / (high - low) for knot in knots[knots < high]]
    spread = ((values - low) / (high - low)).std()
    return [(column - column.mean()) / spread for column in scaled]
