"""The frontier between targeting and learning, in the units that people decide in."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ...models.report import Columns, Report
from ...models.result import Status
from ...models.targeting.design import Design
from .power import ESTIMATORS, Analysis

UNIFORM, NINETY, NEED_BASED = "uniform trial", "90% utility", "need-based targeting"
LINEAR_RD, LOCAL_RD = "discontinuity, one line", "discontinuity, local lines"
BEST = "best for the sample"
WINDOW = 0.25  # the share of people in the local discontinuity estimate


@dataclass(frozen=True)
class FrontierPoint:
    """One way to allocate. A figure that it does not have is None."""

    utility_share: float | None
    utility: float
    recall: float | None  # the share of expected bad outcomes that is treated, if u is a risk
    objective: float | None
    sample_size: int | None
    detectable_effect: float | None
    status: Status | None = None  # of its solve, if it took one


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Frontier(Report):
    """Optimal designs as the target rises, and the familiar designs beside them."""

    points: tuple[FrontierPoint, ...]
    marks: Mapping[str, FrontierPoint]
    analysis: Analysis
    effect: float
    people: int  # for whom `detectable_effect` is given
    best: Design | None = None  # for the sample size, if one was given
    message: str = ""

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
        return {
            "why": self.message or None,
            "sample size": f"for an effect of {self.effect:.4g},"
            f" at the {100 * test.significance:g}% level"
            f" with {100 * test.power:g}% power, by {ESTIMATORS[test.estimator]}",
            "detectable effect": f"with {self.people:,} people",
            "discontinuity": "a local effect, at the cut-off only, by least squares: one line"
            f" through everyone, or a line each side for the nearest {WINDOW:.0%}",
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
            "points": [asdict(point) for point in self.points],
            "marks": {name: asdict(point) for name, point in self.marks.items()},
            "best": self.best,
            "message": self.message,
        }


def _columns(points: list[FrontierPoint]) -> dict[str, list[object]]:
    rows = [asdict(point) for point in points]
    return {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}


def _rounded(value: object) -> object:
    return float(f"{value:.5g}") if isinstance(value, float) else value
