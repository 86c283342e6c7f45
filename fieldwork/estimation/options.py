"""The options of `estimate`: where a trial's facts are, and what is asked of them."""

from collections.abc import Iterable
from dataclasses import dataclass

from ...base import fields
from ...base.errors import InputError
from ...models.targeting.columns import PROBABILITY, TREATED
from ..assignment.draw import Draw, column_names

ESTIMATORS = ("aipw", "hajek")
MISSING = ("refuse", "at-random")
DIRECTIONS = ("lower", "higher")


@dataclass(frozen=True, kw_only=True)
class TrialLayout:
    """How a trial is recorded. A draw or a ledger of this package needs none of it.

    Args:
        treated: The column that says who was assigned to treatment (default `"treated"`).
        probability: The column of each person's chance (default `"probability"`), one number for
            everyone, or `"equal"` for the share treated in each stratum of `draw`.
        draw: How the lottery was run, in place of the table's record of it.
        cluster: The column of classes, households or the like, within which outcomes may be
            correlated. By default, the one that the draw recorded. A ledger's own always holds.
        id: The column that tells people apart. By default the draw's, or `"id"` if there is one.
        step: The column of steps (default `"step"`), if the outcomes are records by step.
        group: Their column of groups, if people are in several. By default `"group"`, if any.
        exited: Their column that is 1 in the last row of someone who left out of danger. By default
            `"exited"`, if any.
    """

    treated: str = TREATED
    probability: str | float = PROBABILITY
    draw: Draw | None = None
    cluster: str | None = None
    id: str | None = None
    step: str = "step"
    group: str | None = None
    exited: str | None = None


@dataclass(frozen=True, kw_only=True)
class AnalysisPlan:
    """What is to be estimated, and how. Settle it before you see the outcomes.

    Args:
        estimator: `"aipw"` (the default) predicts the outcome and weights the residuals.
            `"hajek"` only weights.
        covariates: More columns for AIPW to adjust for. They must predate the draw.
        take_up: A column that says who got the treatment, in either arm. It adds the effect on
            those who take up the offer. By default, a ledger's statuses say so.
        subgroups: A column of labels that predate the draw. It adds the effect in each subgroup,
            and a test of their difference.
        better: `"lower"` or `"higher"`: which way of the outcome is good, so that the verdict can
            tell help from harm. For the failures of a trial over time it is `"lower"`.
        missing: `"refuse"` (the default) stops at a missing outcome. With `"at-random"`, people
            of the same arm and a like probability stand in.
        min_probability: Leave out people whose chance of either arm is below this (default 0).
        confidence: The level of the intervals (default 0.95).
        seed: Sets AIPW's folds (default 0).

    Raises:
        InputError: An argument is out of range.
    """

    estimator: str = "aipw"
    covariates: str | Iterable[str] | None = None
    take_up: str | None = None
    subgroups: str | None = None
    better: str | None = None
    missing: str = "refuse"
    min_probability: float = 0.0
    confidence: float = 0.95
    seed: int = 0

    def __post_init__(self) -> None:
        confidence = fields.share("confidence", self.confidence)  # points out a percentage
        fields.store(
            self,
            estimator=fields.choice("estimator", self.estimator, ESTIMATORS),
            covariates=column_names("covariates", self.covariates),
            better=self.better and fields.choice("better", self.better, DIRECTIONS),
            missing=fields.choice("missing", self.missing, MISSING),
            min_probability=fields.number(
                "min_probability", self.min_probability, least=0, most=0.5
            ),
            confidence=fields.number("confidence", confidence, above=0, below=1),
            seed=fields.whole("seed", self.seed),
        )
        if self.covariates and self.estimator == "hajek":
            raise InputError("hajek takes no covariates. Use aipw.")
