"""What the estimate from a trial over time reports."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ...base.report import Columns, show
from ..estimation.report import Estimate, Interval


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TermEstimate(Estimate):
    """The mean of Y(1) − Y(0) among those who were offered treatment, over one or more terms.

    It has every field of `Estimate`, whose means are also among those people. The first four below
    are None unless the outcome is 1 for a failure and 0 otherwise.

    Attributes:
        prevented: The failures that the offers prevented: minus `effect`, times `treated`.
        prevented_interval: The ends of its confidence interval.
        efficacy: `prevented`, as a share of the failures that those people would have had. It is
            the `efficacy` of next term's instance. NaN if they would have had none.
        efficacy_interval: Fieller's interval for it. With few failures it has no lower end.
        terms: How many ledgers were read.
    """

    prevented: float | None
    prevented_interval: Interval | None
    efficacy: float | None
    efficacy_interval: Interval | None
    terms: int

    @property
    def title(self) -> str:
        return f"Effect on {self.outcome} among the {self.treated:,} people offered treatment"

    def facts(self) -> Mapping[str, object]:
        facts, level = dict(super().facts()), f"{100 * self.confidence:g}% interval"
        facts["estimator"] = "controls weighted by the odds of treatment" + (
            ", less the predictions" * (self.estimator == "aipw")
        )
        headline = {name: facts.pop(name) for name in list(facts)[:4]}
        if self.prevented_interval and self.efficacy_interval:
            headline |= {
                "failures prevented": self.prevented,
                f"their {level}": _span(self.prevented_interval),
                "efficacy": self.efficacy,
                f"{level} for it": _span(self.efficacy_interval),
            }
        return {**headline, **facts, "terms": self.terms if self.terms > 1 else None}

    def columns(self) -> Columns:
        """One row for the whole trial, and one more for each subgroup."""
        table, blanks = dict(super().columns()), [None] * len(self.subgroups)
        for name in ("prevented", "efficacy"):
            if interval := getattr(self, f"{name}_interval"):
                values = (getattr(self, name), *interval)
                for suffix, value in zip(("", "_low", "_high"), values, strict=True):
                    table[name + suffix] = [value if math.isfinite(value) else None, *blanks]
        return table


def _span(interval: Interval) -> str:
    if math.isinf(interval[0]):
        return "unbounded, since there are too few failures"
    return " to ".join(map(show, interval))
