"""What an estimate reports."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from ...models.report import Columns, Report, show


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate(Report):
    """The mean of Y(1) − Y(0) among people like those whose treatment was left to chance."""

    outcome: str
    estimator: str
    effect: float
    standard_error: float
    interval: tuple[float, float]
    confidence: float
    p_value: float
    mean_untreated: float
    mean_treated: float
    lottery: str
    covariates: tuple[str, ...]
    people: int  # whose probability is strictly between 0 and 1
    treated: int
    never_treated: int
    always_treated: int
    missing: int
    missing_bounds: tuple[float, float] | None  # with each gap at the least or most value seen

    @property
    def title(self) -> str:
        certain = self.never_treated + self.always_treated
        among = f" among the {self.people:,} people left to chance" if certain else ""
        return f"Average effect on {self.outcome}{among}"

    def facts(self) -> Mapping[str, object]:
        adjusted = ", ".join(("the probability", *self.covariates))
        certain = f"{self.never_treated:,} at probability 0 and {self.always_treated:,} at 1"
        bounds = self.missing_bounds
        return {
            "effect": self.effect,
            f"{100 * self.confidence:g}% interval": " to ".join(map(show, self.interval)),
            "standard error": self.standard_error,
            "p-value": f"{self.p_value:.2g}",
            "mean if untreated": self.mean_untreated,
            "mean if treated": self.mean_treated,
            "estimator": f"AIPW on {adjusted}" if self.estimator == "aipw" else "Hájek weighting",
            "lottery": self.lottery,
            "people": f"{self.people:,}, of whom {self.treated:,} treated",
            "not covered": certain if self.never_treated or self.always_treated else None,
            "missing outcomes": f"{self.missing:,}, taken as random" if self.missing else None,
            "effect if not random": bounds and " to ".join(map(show, bounds)),
        }

    def tables(self) -> Mapping[str, Columns]:
        return {}

    def columns(self) -> Columns:
        names = "outcome estimator effect standard_error p_value people treated missing"
        row = {name: [getattr(self, name)] for name in names.split()}
        return row | {
            "low": [self.interval[0]],
            "high": [self.interval[1]],
            "confidence": [self.confidence],
        }

    def fields(self) -> Mapping[str, object]:
        return asdict(self)
