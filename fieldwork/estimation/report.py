"""What an estimate reports."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from ...base import words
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
        withheld: The likely cause, if its uncertainty cannot be told. The interval is then
            unbounded, and the standard error and the p-value are NaN.
    """

    effect: float
    standard_error: float
    interval: Interval
    p_value: float
    withheld: str | None = None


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
class Estimate(Report, Effect):
    """The mean of Y(1) − Y(0) among people like those whose treatment was left to chance.

    It has the fields of `Effect`, which are for being assigned to treatment.

    Attributes:
        outcome: The outcome's column.
        yes_or_no: Whether it is always 0 or 1.
        better: `"lower"` or `"higher"`, if it is known which way of the outcome is good.
        estimator: `"aipw"` or `"hajek"`.
        confidence: The level of every interval, such as 0.95.
        degrees_of_freedom: Those of Student's t, for the interval and the p-value.
        mean_untreated: The mean outcome if nobody were treated. NaN if adjustment took a
            yes-or-no outcome's mean outside 0 to 1, like the next.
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
        subgroup_p_value: The p-value for the same effect in every subgroup that has an interval.
            It is NaN if there are too few people or clusters.
    """

    outcome: str
    yes_or_no: bool
    better: str | None
    estimator: str
    confidence: float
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

    @property
    def verdict(self) -> str:
        if self.withheld:
            return f"No conclusion can be drawn. {words.sentence(self.withheld)}"
        low, high = self.interval
        change = (
            f"{'raised' if self.effect > 0 else 'lowered'} “{self.outcome}” by"
            f" {self.in_units(abs(self.effect))}{' percentage points' * self.yes_or_no}"
        )
        interval = (
            f"the {words.percent(self.confidence)} interval for the change,"
            f" {self.in_units(low)} to {self.in_units(high)},"
        )
        if low <= 0 <= high:
            return (
                "The trial does not show whether the programme works. The best estimate is that it"
                f" {change}, but {interval} includes no effect at all."
            )
        evidence = f"{change}, and {interval} excludes zero."
        if self.better is None:
            meaning = "did harm" if self.effect > 0 else "helped"
            return (
                f"The programme {meaning}, if “{self.outcome}” is something to prevent. It"
                f" {evidence}"
            )
        helped = (self.effect < 0) == (self.better == "lower")
        return f"The programme {'helped' if helped else 'did harm'}. It {evidence}"

    def in_units(self, value: float, part: Effect | None = None) -> str:
        """A figure as precisely as this or a `part` is known, in points for a yes or a no."""
        scale = 100 if self.yes_or_no else 1
        return words.to_precision(scale * value, scale * (part or self).standard_error)

    def facts(self) -> Mapping[str, object]:
        causes = (group.withheld for group in self.subgroups.values())
        certain = f"{self.never_treated:,} at probability 0 and {self.always_treated:,} at 1"
        return {
            "effect of the offer" if self.take_up else "effect": self.effect,
            f"{100 * self.confidence:g}% interval": _span(self.interval, "withheld"),
            "standard error": self.standard_error,
            "p-value": _p_value(self.p_value),
            "mean if untreated": self.mean_untreated,
            "mean if treated": self.mean_treated,
            **self._further_facts(),
            "subgroups differ": self._subgroup_test(),
            "no interval": "; ".join(filter(None, causes)) or None,
            "estimator": self._method,
            "lottery": self.lottery,
            "people": f"{self.people:,}, of whom {self.treated:,} treated",
            "clusters": f"{self.clusters:,}, by {self.cluster}" if self.cluster else None,
            "not covered": certain if self.never_treated or self.always_treated else None,
            "left out as nearly certain": self.below_min_probability or None,
            "missing outcomes": f"{self.missing:,}, taken as random" if self.missing else None,
            "effect if not random": self.missing_bounds and _span(self.missing_bounds, ""),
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
            table[name] = [_finite(getattr(row, name)) for row in rows]
        blanks = [None] * len(self.subgroups)
        table["missing"] = [self.missing, *blanks]
        table["low"] = [_finite(row.interval[0]) for row in rows]
        table["high"] = [_finite(row.interval[1]) for row in rows]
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
        return {"verdict": self.verdict, **asdict(self)}

    @property
    def _method(self) -> str:
        adjusted = ", ".join(("the probability", *self.covariates))
        return f"AIPW on {adjusted}" if self.estimator == "aipw" else "Hájek weighting"

    def _further_facts(self) -> Mapping[str, object]:
        if not (found := self.take_up):
            return {}
        why = found.withheld or "the offer may not raise take-up at all"
        return {
            "take-up": f"{found.rate_if_offered:.1%} if offered, {found.rate_if_not:.1%} if not",
            "effect on those who take it up": found.effect,
            f"its {100 * self.confidence:g}% interval": _span(
                found.interval, f"unbounded, since {why}"
            ),
        }

    def _subgroup_test(self) -> str | None:
        if self.subgroup_p_value is None:
            return None
        if math.isnan(self.subgroup_p_value):
            return "not tested: there are too few people, events or clusters"
        return f"p-value {self.subgroup_p_value:.2g}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TermEstimate(Estimate):
    """The `Estimate` of a trial over time, whose effect and means are among the treated.

    The first four fields below are None unless the outcome is 1 for a failure and 0 otherwise.

    Attributes:
        prevented: The failures that the offers prevented: minus `effect`, times `treated`.
        prevented_interval: The ends of its confidence interval.
        efficacy: `prevented`, as a share of the failures that those people would have had. It is
            the `efficacy` of next term's instance. NaN if they would have had none.
        efficacy_interval: Fieller's interval for it. With few failures it has no lower end.
        terms: How many ledgers were read.
    """

    prevented: float | None = None
    prevented_interval: Interval | None = None
    efficacy: float | None = None
    efficacy_interval: Interval | None = None
    terms: int

    @property
    def title(self) -> str:
        return f"Effect on {self.outcome} among the {self.treated:,} people offered treatment"

    def columns(self) -> Columns:
        """One row for the whole trial, and one more for each subgroup."""
        table, blanks = dict(super().columns()), [None] * len(self.subgroups)
        for name in ("prevented", "efficacy"):
            if interval := getattr(self, f"{name}_interval"):
                values = (getattr(self, name), *interval)
                for suffix, value in zip(("", "_low", "_high"), values, strict=True):
                    table[name + suffix] = [_finite(value), *blanks]
        return table

    @property
    def _method(self) -> str:
        adjusted = ", less the predictions" * (self.estimator == "aipw")
        return f"controls weighted by the odds of treatment{adjusted}"

    def _further_facts(self) -> Mapping[str, object]:
        facts: dict[str, object] = {"terms": self.terms if self.terms > 1 else None}
        if self.prevented_interval and self.efficacy_interval:
            level = f"{100 * self.confidence:g}% interval"
            too_few = "unbounded, since there are too few failures"
            facts["failures prevented"] = self.prevented
            facts[f"their {level}"] = _span(self.prevented_interval, "withheld")
            facts["efficacy"] = self.efficacy
            facts[f"{level} for it"] = _span(self.efficacy_interval, too_few)
        return {**facts, **super()._further_facts()}


def _span(interval: Interval, if_unbounded: str) -> str:
    return if_unbounded if math.isinf(interval[0]) else " to ".join(map(show, interval))


def _p_value(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.2g}"


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _effect_table(effects: Mapping[str, Effect]) -> Columns:
    return {
        "subgroup": list(effects),
        "effect": [each.effect for each in effects.values()],
        "low": [_finite(each.interval[0]) for each in effects.values()],
        "high": [_finite(each.interval[1]) for each in effects.values()],
        "standard error": [each.standard_error for each in effects.values()],
        "p-value": [_p_value(each.p_value) for each in effects.values()],
    }
