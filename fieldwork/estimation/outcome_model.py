"""The outcome model behind AIPW: cross-fitted ridge regression on splines and indicators."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from ...tables import spelling
from ...tables.table import Table
from .trial import Trial

FOLDS = 10
MOST_LABELS = 100  # of one covariate
MOST_FEATURES = 300
MOST_CELLS = 3 * 10**8  # people times features

_KNOTS = (0, 0.25, 0.5, 0.75)
_PENALTIES = (0.01, 1.0, 10.0, 100.0, 1e3, 1e4, 1e12)


@dataclass(frozen=True, eq=False)
class Predictions:
    """Each person's expected outcome if untreated, and if treated."""

    untreated: Floats
    treated: Floats

    def in_arm(self, treated: Flags) -> Floats:
        """Each person's expected outcome in the arm that they are in."""
        return np.where(treated, self.treated, self.untreated)


def outcome_model(trial: Trial, rng: np.random.Generator) -> Predictions | None:
    """The predictions that a trial over time recorded, or else a model fitted to the trial."""
    if trial.terms:
        return None if trial.prediction is None else Predictions(trial.prediction, trial.prediction)
    x = _features(trial.people, trial.p, trial.covariates)
    return _cross_fitted(x, trial.treated, trial.outcome, trial.cluster, rng)


def _features(people: Table, p: Floats, covariates: Sequence[str]) -> Floats:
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


def _cross_fitted(
    x: Floats, treated: Flags, outcome: Floats, cluster: Ints | None, rng: np.random.Generator
) -> Predictions | None:
    """Each person's expected outcomes, from a fit that left out them and their cluster.

    The arms share one curve, and their difference is shrunk apart from it. That matters here,
    since targeting leaves few treated people at low risk and few untreated at high risk. The
    result is None if `x` holds only the constant.
    """
    if x.shape[1] == 1:
        return None
    seen = ~np.isnan(outcome)
    centre = outcome[seen].mean()
    if cluster is None:
        fold = rng.permutation(len(x)) % FOLDS
    else:
        fold = rng.permutation(cluster.max() + 1)[cluster] % FOLDS
    # For each fold, the cross-products of the shared features, the effect's, and the outcome.
    moments = np.zeros((FOLDS, 2 * x.shape[1] + 1, 2 * x.shape[1] + 1))
    for part in range(FOLDS):
        rows = seen & (fold == part)
        side = treated[rows, None] - 0.5
        stacked = np.column_stack([x[rows], side * x[rows], outcome[rows] - centre])
        moments[part] = stacked.T @ stacked
    training = moments.sum(axis=0) - moments

    if cluster is None:
        coefficients = np.array([_fit_by_gcv(each) for each in training])
    else:
        coefficients = _fit_by_held_out_error(training, moments)
    fitted = np.empty((len(x), 2))
    for part in range(FOLDS):
        fitted[fold == part] = x[fold == part] @ coefficients[part].reshape(2, -1).T
    shared, effect = centre + fitted[:, 0], fitted[:, 1]
    return Predictions(shared - effect / 2, shared + effect / 2)


def _penalties(width: int) -> Iterator[Floats]:
    """The ridge penalties to try, for `width` shared features and as many for the effect."""
    # The effect is taken to vary less than the outcome, so its penalty is the larger.
    for pair in combinations_with_replacement(_PENALTIES, 2):
        penalty = np.repeat(pair, width)
        penalty[::width] = 1e-6  # the arms' means are not shrunk
        yield penalty


def _squared_error(moments: Floats, fit: Floats) -> float:
    with_outcome = np.append(fit, -1)
    return max(float(with_outcome @ moments @ with_outcome), 0.0)


def _fit_by_gcv(moments: Floats) -> Floats:
    """Coefficients at the penalties that generalised cross-validation prefers."""
    gram, cross, count = moments[:-1, :-1], moments[:-1, -1], moments[0, 0]
    best, least = np.zeros(len(cross)), np.inf
    for penalty in _penalties(len(cross) // 2):
        inverse = np.linalg.inv(gram + np.diag(penalty))
        fit = inverse @ cross
        # Charging 1.4 for each degree of freedom curbs GCV's habit of overfitting.
        spare = count - 1.4 * (len(cross) - penalty @ inverse.diagonal())
        if spare > 0 and (score := _squared_error(moments, fit) / spare**2) < least:
            best, least = fit, score
    return best


def _fit_by_held_out_error(training: Floats, held_out: Floats) -> Floats:
    """Each fold's coefficients, at the penalties that predict the held-out folds best.

    GCV would count a cluster's members as independent, and fit the clusters' noise.
    """
    gram, cross = training[:, :-1, :-1], training[:, :-1, -1:]
    candidates: Iterator[Floats] = (
        np.linalg.solve(gram + np.diag(penalty), cross)[:, :, 0].astype(float)
        for penalty in _penalties(gram.shape[1] // 2)
    )
    return min(candidates, key=lambda fits: sum(map(_squared_error, held_out, fits)))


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
