"""What an estimate reports."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from ...base.report import Columns, Report, show

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Effect:
    """An estimated effect, in the outcome's units.

    Attributes:
        effect: The estimate.
        standard_error: Its standard error.
        interval: The ends of its confidence interval.
        p_value: The two-sided p-value for no effect.
    """

    effect: float
    standard_error: float
    interval: Interval
    p_value: float


@dataclass(frozen=True, kw_only=True)
class TakeUp(Effect):
    """The effect on those who take up the treatment because it is offered.

    It is the effect of the offer, over the rise in take-up that the offer brings. It assumes that
    an offer changes the outcome only by being taken up, and that it puts nobody off. If the rise
    could be 0, the interval is unbounded.

    Attributes:
        rate_if_offered: The share who take up the treatment if they are offered it.
        rate_if_not: The share who get it without an offer.
    """

    rate_if_offered: float
    rate_if_not: float


@dataclass(frozen=True, kw_only=True)
class Subgroup(Effect):
    """The effect in one subgroup.

    Attributes:
        people: How many people it holds.
        treated: How many of them were assigned to treatment.
        difference: Its effect less the first subgroup's. None for the first.
        take_up: The effect on its members who take up the offer, if that was asked for.
    """

    people: int
    treated: int
    difference: Effect | None = None
    take_up: TakeUp | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate(Report):
    """The mean of Y(1) − Y(0) among people like those whose treatment was left to chance.

    Attributes:
        outcome: The outcome's column.
        estimator: `"aipw"` or `"hajek"`.
        effect: The effect of being assigned to treatment, in the outcome's units.
        standard_error: Its standard error.
        interval: The ends of its confidence interval.
        confidence: The level of every interval, such as 0.95.
        p_value: The two-sided p-value for no effect.
        degrees_of_freedom: Those of Student's t, for the interval and the p-value.
        mean_untreated: The mean outcome if nobody were treated.
        mean_treated: The mean outcome if everyone were.
        lottery: The lottery that the interval allows for, in words.
        covariates: The columns that AIPW adjusted for, beside the probability.
        people: How many people the estimate covers.
        treated: How many of them were assigned to treatment.
        never_treated: How many others had a probability of 0.
        always_treated: How many others had a probability of 1.
        below_min_probability: How many others were left out by `min_probability`.
        missing: How many of `people` have no outcome.
        missing_bounds: The effect with each missing outcome at the least or greatest value seen.
        cluster: The column of clusters, if there is one.
        clusters: How many clusters there are.
        take_up: The effect on those who take up the offer, if that was asked for.
        subgroup_column: The column of subgroups, if there is one.
        subgroups: The effect in each subgroup, by its label.
        subgroup_p_value: The p-value for the same effect in every subgroup. It is NaN if there
            are too few clusters for that many subgroups.
    """

    outcome: str
    estimator: str
    effect: float
    standard_error: float
    interval: Interval
    confidence: float
    p_value: float
    degrees_of_freedom: float
    mean_untreated: float
    mean_treated: float
    lottery: str
    covariates: tuple[str, ...]
    people: int
    treated: int
    never_treated: int
    always_treated: int
    below_min_probability: int
    missing: int
    missing_bounds: Interval | None
    cluster: str | None
    clusters: int | None
    take_up: TakeUp | None
    subgroup_column: str | None
    subgroups: dict[str, Subgroup]
    subgroup_p_value: float | None

    @property
    def title(self) -> str:
        among = ""
        if self.below_min_probability:
            among = f" among the {self.people:,} people with a fair chance of each arm"
        elif self.never_treated or self.always_treated:
            among = f" among the {self.people:,} people left to chance"
        return f"Average effect on {self.outcome}{among}"

    def facts(self) -> Mapping[str, object]:
        adjusted = ", ".join(("the probability", *self.covariates))
        certain = f"{self.never_treated:,} at probability 0 and {self.always_treated:,} at 1"
        return {
            "effect of the offer" if self.take_up else "effect": self.effect,
            f"{100 * self.confidence:g}% interval": _span(self.interval),
            "standard error": self.standard_error,
            "p-value": f"{self.p_value:.2g}",
            "mean if untreated": self.mean_untreated,
            "mean if treated": self.mean_treated,
            **self._take_up_facts(),
            "subgroups differ": self._subgroup_test(),
            "estimator": f"AIPW on {adjusted}" if self.estimator == "aipw" else "Hájek weighting",
            "lottery": self.lottery,
            "people": f"{self.people:,}, of whom {self.treated:,} treated",
            "clusters": f"{self.clusters:,}, by {self.cluster}" if self.cluster else None,
            "not covered": certain if self.never_treated or self.always_treated else None,
            "left out as nearly certain": self.below_min_probability or None,
            "missing outcomes": f"{self.missing:,}, taken as random" if self.missing else None,
            "effect if not random": self.missing_bounds and _span(self.missing_bounds),
        }

    def tables(self) -> Mapping[str, Columns]:
        if not self.subgroups:
            return {}
        name, groups = self.subgroup_column, self.subgroups
        differences = {label: g.difference for label, g in groups.items() if g.difference}
        takers = {label: g.take_up for label, g in groups.items() if g.take_up}
        sizes = {"people": [group.people for group in groups.values()]}
        return {
            f"Effect by {name}": {**_effect_table(groups), **sizes},
            f"Difference from {name} {next(iter(groups))}": _effect_table(differences),
            f"Effect on those who take it up, by {name}": _effect_table(takers),
        }

    def columns(self) -> Columns:
        """One row for the whole trial, and one more for each subgroup."""
        rows: list[Estimate | Subgroup] = [self, *self.subgroups.values()]
        table: dict[str, list[object]] = {
            "outcome": [self.outcome] * len(rows),
            "estimator": [self.estimator] * len(rows),
        }
        for name in ("effect", "standard_error", "p_value", "people", "treated"):
            table[name] = [getattr(row, name) for row in rows]
        blanks = [None] * len(self.subgroups)
        table["missing"] = [self.missing, *blanks]
        table["low"] = [row.interval[0] for row in rows]
        table["high"] = [row.interval[1] for row in rows]
        table["confidence"] = [self.confidence] * len(rows)
        if takers := [row.take_up for row in rows if row.take_up]:
            table["take_up_effect"] = [each.effect for each in takers]
            table["take_up_low"] = [_finite(each.interval[0]) for each in takers]
            table["take_up_high"] = [_finite(each.interval[1]) for each in takers]
        if self.subgroups:
            table["subgroup"] = [None, *self.subgroups]
            table["subgroup_p_value"] = [self.subgroup_p_value, *blanks]
        return table

    def fields(self) -> Mapping[str, object]:
        return asdict(self)

    def _take_up_facts(self) -> Mapping[str, object]:
        if not (found := self.take_up):
            return {}
        return {
            "take-up": f"{found.rate_if_offered:.1%} if offered, {found.rate_if_not:.1%} if not",
            "effect on those who take it up": found.effect,
            f"its {100 * self.confidence:g}% interval": _span(found.interval),
        }

    def _subgroup_test(self) -> str | None:
        if self.subgroup_p_value is None:
            return None
        if math.isnan(self.subgroup_p_value):
            return "not tested: there are too few people or clusters for so many subgroups"
        return f"p-value {self.subgroup_p_value:.2g}"


def _span(interval: Interval) -> str:
    if math.isinf(interval[0]):
        return "unbounded, since the offer may not raise take-up at all"
    return " to ".join(map(show, interval))


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _effect_table(effects: Mapping[str, Effect]) -> Columns:
    return {
        "subgroup": list(effects),
        "effect": [each.effect for each in effects.values()],
        "low": [each.interval[0] for each in effects.values()],
        "high": [each.interval[1] for each in effects.values()],
        "standard error": [each.standard_error for each in effects.values()],
        "p-value": [f"{each.p_value:.2g}" for each in effects.values()],
    }
