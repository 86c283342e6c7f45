"""The targeting view's twin in plain numbers, on which the recheck runs each constraint again.

It works from the table and the probabilities alone, with no moments and no sparse algebra.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ...base.arrays import Floats
from ..language.affine import Affine, Block
from ..language.expression import Expression
from .groups import Grouping, grouping, groups_of
from .people import dot, times
from .response import Values
from .view import Source, TargetingView


class NumbersView(TargetingView):
    """The entries of a `TargetingView` at one design.

    Args:
        view: The view to copy.
        variances: Everyone's a0 and a1.
        values: The value of each variable, with `view.individual` among them.
    """

    def __init__(
        self, view: TargetingView, variances: tuple[Values, Values], values: Mapping[Block, Floats]
    ) -> None:
        vars(self).update(vars(view.on_numbers(values)))
        vars(self).pop("p", None)
        self._variances = variances
        self._probabilities = view.interval.complete(values[view.individual])

    def mean(self, values: Source = 1.0, by: Grouping | None = None) -> Expression:
        return self._weighted_mean(
            times(self._numbers(values), self._probabilities), self.weights, by
        )

    def variance(
        self, by: Grouping | None = None, *, a0: Source | None = None, a1: Source | None = None
    ) -> Expression:
        in_trial = np.zeros(len(self.table), bool)
        in_trial[self.interval.rows] = True
        p = np.where(in_trial, self._probabilities, 0.5)
        control, treated = self._outcome(a0, a1) or self._variances
        return self._weighted_mean(treated / p + control / (1 - p), self.weights * in_trial, by)

    @cached_property
    def p(self) -> Expression:
        return Expression.of(self._probabilities)

    def _weighted_mean(self, amounts: Floats, weights: Values, by: Grouping | None) -> Expression:
        """The mean overall or in each group, and 0 for a group that has no weight."""
        if by is None:
            everyone = weights.sum() if isinstance(weights, np.ndarray) else weights * len(amounts)
            return Expression.of(dot(weights, amounts) / everyone)
        codes, labels = groups_of(self.table, grouping("by", by))
        if isinstance(weights, np.ndarray):
            totals, shares = np.bincount(codes, weights * amounts), np.bincount(codes, weights)
        else:
            totals, shares = np.bincount(codes, amounts), np.bincount(codes)
        return self._of_groups(
            "", Affine({}, totals / np.where(shares > 0, shares, 1.0), labels), by
        )
