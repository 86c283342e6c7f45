"""The frontier between targeting and learning, in the units that people decide in."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ...base.report import Columns, Report
from ...models.result import Status
from ...models.targeting.design import Design
from .power import ESTIMATORS, Analysis

UNIFORM, NINETY, NEED_BASED = "uniform trial", "90% utility", "need-based targeting"
LINEAR_RD, LOCAL_RD = "discontinuity, one line", "discontinuity, local lines"
BEST = "best for the sample"
WINDOW = 0.25  # the share of people in the local discontinuity estimate


@dataclass(frozen=True)
class FrontierPoint:
    """One way to allocate. A figure that it does not have is None.

    Attributes:
        utility_share: Its utility, as a share of need-based targeting's.
        utility: E[u p].
        recall: The share of expected bad outcomes that is treated, if u is a risk.
        objective: The problem's objective.
        sample_size: The people needed to detect the effect, with those held at 0 or 1.
        detectable_effect: The smallest effect that the study's `people` can detect.
        status: That of its solve, if it took one.
        clusters: How many clusters like the table's hold `sample_size` people.
    """

    utility_share: float | None
    utility: float
    recall: float | None
    objective: float | None
    sample_size: int | None
    detectable_effect: float | None
    status: Status | None = None
    clusters: int | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Frontier(Report):
    """Optimal designs as the target rises, and the familiar designs beside them.

    Attributes:
        points: The optimal designs' figures, by rising utility.
        marks: The figures of the uniform trial and other designs, by name.
        analysis: The test that the sample sizes are for.
        effect: The effect to detect.
        people: The number for which `detectable_effect` is given.
        best: The design with the most utility for the sample size, if one was given.
        message: Why anything is missing.
        cluster: The column of clusters, if they are randomized whole.
        icc: Their intracluster correlation.
    """

    points: tuple[FrontierPoint, ...]
    marks: Mapping[str, FrontierPoint]
    analysis: Analysis
    effect: float
    people: int
    best: Design | None = None
    message: str = ""
    cluster: str | None = None
    icc: float | None = None

    @property
    def title(self) -> str:
        return "The frontier between targeting and learning"

    @property
    def succeeded(self) -> bool:
        solved = bool(self.points) and all(p.status is Status.OPTIMAL for p in self.points)
        return solved and (self.best is None or self.best.succeeded)

    def facts(self) -> Mapping[str, object]:
        if not self.points:
            return {"why": self.message}
        test = self.analysis
        clusters = f"whole groups of {self.cluster!r} are randomized, with an icc of {self.icc}"
        discontinuity = (
            "a local effect, at the cut-off only, by least squares: one line through everyone,"
            f" or a line each side for the nearest {WINDOW:.0%}"
        )
        return {
            "why": self.message or None,
            "sample size": f"for an effect of {self.effect:.4g},"
            f" at the {100 * test.significance:g}% level"
            f" with {100 * test.power:g}% power, by {ESTIMATORS[test.estimator]}",
            "detectable effect": f"with {self.people:,} people",
            "discontinuity": None if self.cluster else discontinuity,
            "clusters": clusters if self.cluster else None,
            "comparisons": "uniform, need-based and discontinuity designs ignore any constraints",
        }

    def tables(self) -> Mapping[str, Columns]:
        marks = {"design": list(self.marks), **_columns(list(self.marks.values()))}
        shown: dict[str, Any] = {"Optimal designs": self.columns(), "Comparisons": marks}
        all_optimal = all(point.status is Status.OPTIMAL for point in self.points)
        hidden = {"utility", "status"} if all_optimal else {"utility"}
        return {
            caption: {
                name.replace("_", " "): [_rounded(value) for value in values]
                for name, values in table.items()
                if name not in hidden and any(value is not None for value in values)
            }
            for caption, table in shown.items()
        }

    def columns(self) -> Columns:
        return _columns(list(self.points))

    def fields(self) -> Mapping[str, object]:
        return {
            **asdict(self.analysis),
            "effect": self.effect,
            "people": self.people,
            "cluster": self.cluster,
            "icc": self.icc,
            "points": [asdict(point) for point in self.points],
            "marks": {name: asdict(point) for name, point in self.marks.items()},
            "best": self.best,
            "message": self.message,
        }


def _columns(points: list[FrontierPoint]) -> dict[str, list[object]]:
    rows = [asdict(point) for point in points]
    columns = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    return {name: values for name, values in columns.items() if name != "clusters" or any(values)}


def _rounded(value: object) -> object:
    return float(f"{value:.5g}") if isinstance(value, float) else value
