"""Beyond the average effect: the effect on those who take up the offer, and in each subgroup."""

import math
from collections.abc import Mapping

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from ...tables.table import Table
from .inference import Statistic, difference, ratio, ratio_interval
from .report import Effect, TakeUp

MOST_SUBGROUPS = 30


def summary(statistic: Statistic, confidence: float) -> Effect:
    """A statistic as it is reported."""
    return Effect(
        effect=statistic.value,
        standard_error=statistic.standard_error,
        interval=statistic.interval(confidence),
        p_value=statistic.p_value,
    )


def take_up_flags(people: Table, name: str, offered: Flags, seen: Flags) -> Floats:
    """1 for each person who got the treatment, and 0 for the rest.

    The column may be blank for those who are not `seen`, and for all who were not `offered`.
    """
    values = people.numbers(name, gaps=True)
    blank = np.isnan(values)
    excused = ~seen | (~offered & blank[~offered].all())
    wrong = np.where(blank, ~excused, (values != 0) & (values != 1))
    if wrong.any():
        raise people.fault(name, int(wrong.argmax()), "is not 1 or 0, yes or no, true or false")
    return np.nan_to_num(values)


def take_up_effect(
    on_outcome: Statistic, on_take_up: Statistic, rate_if_not: float, confidence: float
) -> TakeUp:
    """Wald's estimate, from the offer's effects on the outcome and on take-up.

    `rate_if_not` is the share who get the treatment without an offer. The estimate is NaN if the
    offer did not change take-up.
    """
    effect, error = math.nan, math.nan
    if abs(on_take_up.value) > 1e-12:
        wald = ratio(on_outcome, on_take_up)
        effect, error = wald.value, wald.standard_error
    return TakeUp(
        effect=effect,
        standard_error=error,
        interval=ratio_interval(on_outcome, on_take_up, confidence),
        p_value=on_outcome.p_value,  # the ratio is 0 just when the effect of the offer is
        rate_if_offered=rate_if_not + on_take_up.value,
        rate_if_not=rate_if_not,
    )


def subgroups_of(people: Table, name: str) -> tuple[Ints, tuple[str, ...]]:
    """Each person's subgroup, and the subgroups' labels."""
    codes, labels = people.groups(name)
    if not 2 <= len(labels) <= MOST_SUBGROUPS:
        raise InputError(
            f"subgroups need from 2 to {MOST_SUBGROUPS} labels, but {name!r} has {len(labels):,}."
        )
    return codes, labels


def differences_from_first(
    effects: Mapping[str, Statistic], most_freedom: float, confidence: float
) -> dict[str, Effect]:
    """Each later subgroup's effect less the first's. See `difference` for `most_freedom`."""
    first, *later = effects
    return {
        label: summary(difference(effects[label], effects[first], most_freedom), confidence)
        for label in later
    }
