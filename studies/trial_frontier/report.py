"""What the frontier of a trial over time reports."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from ...base.report import Columns, Report
from ..tradeoff.power import Analysis

OWN, BEST, FEWEST = "this design", "best for the people", "fewest people"
HOLD_OUT, AT_ONCE = "constant hold-out", "trial at step 1"


@dataclass(frozen=True, kw_only=True)
class TrialPoint:
    """One design. The budget and constraints keep their share of the cohort, whatever its size.

    Attributes:
        utility_share: The benefit kept, as a share of that of the best plan with no trial.
        sample_size: The people in a cohort with which the trial has the power asked for. None if
            no number gives it.
        treated_share: The share of the cohort who are treated.
        control_share: The share who are controls, and go without help.
        power: The chance of detecting the effect with one cohort. None if its size is unknown,
            like the next two.
        terms: How many such cohorts give the power asked for.
        benefit_lost: In each of them, the utility given up: by default, in failures not prevented.
    """

    utility_share: float
    sample_size: int | None
    treated_share: float
    control_share: float
    power: float | None
    terms: int | None
    benefit_lost: float | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrialFrontier(Report):
    """The people that a trial over time needs, against the benefit that it keeps.

    Attributes:
        points: The best designs, from the one that needs the fewest people upward. A design that
            keeps less would need more people too, since treating fewer people shows less.
        rivals: Curves of the same kind for a "constant hold-out" and a "trial at step 1".
        marks: "this design", at the instance's `utility_share`; each rival at that share, or as
            near as it gets; "fewest people"; and "best for the people", which keeps the most of
            any design that one cohort can power. Those that do not exist are left out.
        analysis: The test that is planned.
        people: The size of one cohort, if it is known.
        cluster_size: The people in a cluster, if clusters are drawn whole.
        icc: The correlation between their outcomes.
        message: Why the curve is missing or incomplete, if it is.
    """

    points: tuple[TrialPoint, ...]
    rivals: Mapping[str, tuple[TrialPoint, ...]]
    marks: Mapping[str, TrialPoint]
    analysis: Analysis
    people: int | None
    cluster_size: float | None
    icc: float | None
    message: str = ""

    @property
    def best(self) -> TrialPoint | None:
        """The design with the most benefit that one cohort can power, if there is one."""
        return self.marks.get(BEST)

    @property
    def terms(self) -> int | None:
        """How many cohorts the instance's own design needs, if their size is known."""
        return self.marks[OWN].terms if OWN in self.marks else None

    @property
    def succeeded(self) -> bool:
        return bool(self.points) and not self.message

    @property
    def title(self) -> str:
        return "People needed for a trial over time, against the benefit kept"

    @property
    def finding(self) -> str | None:
        """What one cohort can do, in words. None if its size is unknown."""
        if not (self.people and self.points):
            return None
        own = ""
        if OWN in self.marks and (self.terms or 0) > 1:
            share = self.marks[OWN].utility_share
            own = f" Keeping {share:.0%} takes {self.terms:,} terms."
        if self.best:
            return f"one cohort is enough for keeping up to {self.best.utility_share:.1%}.{own}"
        fewest = self.marks[FEWEST]
        if fewest.terms is None:
            return "no number of terms is enough."
        return (
            f"one cohort is too small. It takes at least {fewest.terms:,} terms, keeping"
            f" {fewest.utility_share:.0%}.{own}"
        )

    def facts(self) -> Mapping[str, object]:
        test = self.analysis
        clusters = f"of {self.cluster_size} people, with icc {self.icc}, all at one chance"
        return {
            "why": self.message or None,
            "test": f"power {test.power:g} at significance {test.significance:g}, two-sided",
            "cohort": self.people,
            "clusters": clusters if self.cluster_size else None,
            "finding": self.finding,
        }

    def tables(self) -> Mapping[str, Columns]:
        marks = {"design": list(self.marks), **_columns(tuple(self.marks.values()))}
        return {"Designs": marks, "The frontier": self.columns()}

    def columns(self) -> Columns:
        return _columns(self.points)

    def fields(self) -> Mapping[str, object]:
        return {
            "problem": "over-time-trial",
            "significance": self.analysis.significance,
            "power": self.analysis.power,
            **{n: getattr(self, n) for n in ("people", "terms", "cluster_size", "icc", "message")},
            "points": list(map(asdict, self.points)),
            "rivals": {name: list(map(asdict, curve)) for name, curve in self.rivals.items()},
            "marks": {name: asdict(point) for name, point in self.marks.items()},
        }


def _columns(points: tuple[TrialPoint, ...]) -> Columns:
    """The points as a table, without the columns that are unknown."""
    rows = list(map(asdict, points))
    known = (name for name in (rows[0] if rows else ()) if any(r[name] is not None for r in rows))
    return {name: [row[name] for row in rows] for name in known}
