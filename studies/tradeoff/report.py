"""The frontier between helping and learning, in the units that people decide in."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from ...base import words
from ...base.arrays import FrozenMapping
from ...base.report import Columns, Report, rounded
from ...models.result import Status
from ...models.targeting.design import Design
from .analysis import ESTIMATORS, Analysis

# The marks of a targeting problem
UNIFORM, NINETY, NEED_BASED = "uniform trial", "90% utility", "need-based targeting"
LINEAR_RD, LOCAL_RD = "discontinuity, one line", "discontinuity, local lines"
BEST_FOR_SAMPLE = "best for the sample"
WINDOW = 0.25  # the share of people in the local discontinuity estimate

# The marks of a trial over time
OWN, BEST_FOR_COHORT, FEWEST = "this design", "best for the people", "fewest people"
HOLD_OUT, AT_ONCE = "constant hold-out", "trial at step 1"

_SHOWN = "utility_share recall sample_size clusters detectable_effect power terms go_without"


@dataclass(frozen=True, kw_only=True)
class FrontierPoint:
    """One design. A figure that it does not have is None.

    The budget and the constraints keep their share of the people, however many those are.

    Attributes:
        utility_share: The benefit kept, as a share of the most that could be had with no trial.
        utility: The benefit itself. In targeting it is E[u p].
        sample_size: The people with whom the trial has the power asked for. It counts everyone,
            randomized or not.
        power: The chance of detecting the effect with the study's `people`.
        terms: How many cohorts of that size give the power asked for.
        go_without: How many of those people the lottery leaves without help. In targeting they are
            those whom need-based targeting would treat. Over time they are the controls.
        status: In targeting, that of its solve.
        objective: In targeting, the problem's objective.
        recall: In targeting, the share of expected bad outcomes that is treated, if u is a risk.
        detectable_effect: In targeting, the smallest effect that the study's `people` can detect.
        clusters: In targeting, how many clusters like the table's hold `sample_size` people.
        treated_share: Over time, the share of the cohort who are treated.
        control_share: Over time, the share who are controls.
        benefit_lost: Over time, the utility that a cohort gives up: by default, in failures.
        efficacy: Over time, the share of the treated people's failures that is prevented.
    """

    utility_share: float | None
    utility: float
    recall: float | None = None
    objective: float | None = None
    sample_size: int | None = None
    detectable_effect: float | None = None
    status: Status | None = None
    clusters: int | None = None
    power: float | None = None
    terms: int | None = None
    go_without: float | None = None
    treated_share: float | None = None
    control_share: float | None = None
    benefit_lost: float | None = None
    efficacy: float | None = None

    @property
    def benefit(self) -> str:
        """The benefit kept, in words."""
        if self.utility_share is None:
            return f"a utility of {words.amount(self.utility)}"
        return f"{words.percent(self.utility_share)} of the benefit"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Frontier(Report):
    """The people that a trial needs against the benefit that it keeps, with familiar designs.

    Attributes:
        points: The best designs, by rising benefit.
        marks: Other designs by name, such as "uniform trial" and "90% utility".
        rivals: Curves of other families of designs, by name.
        analysis: The test that the sample sizes are for.
        effect: The effect to detect.
        people: How many people there are for the trial, if that is known.
        best: The design that keeps the most benefit of any that they can power. In targeting it is
            a `Design`, which is found only if a sample size was given.
        message: Why anything is missing.
        cluster: The column of clusters, if they are randomized whole.
        cluster_size: Or, over time, the people in each.
        icc: Their intracluster correlation.
    """

    analysis: Analysis
    people: int | None
    effect: float | None = None
    points: tuple[FrontierPoint, ...] = ()
    marks: Mapping[str, FrontierPoint] = field(default_factory=FrozenMapping)
    rivals: Mapping[str, tuple[FrontierPoint, ...]] = field(default_factory=FrozenMapping)
    best: Design | FrontierPoint | None = None
    message: str = ""
    cluster: str | None = None
    cluster_size: float | None = None
    icc: float | None = None

    @property
    def title(self) -> str:
        return "The frontier between helping and learning"

    @property
    def succeeded(self) -> bool:
        all_optimal = all(point.status in (Status.OPTIMAL, None) for point in self.points)
        return bool(self.points) and all_optimal and not self.message

    @property
    def featured(self) -> FrontierPoint | None:
        """The design that the verdict describes: the instance's own, or the one that keeps 90%."""
        return self.marks.get(OWN) or self.marks.get(NINETY) or next(iter(self.points), None)

    @property
    def effect_in_words(self) -> str:
        """The effect that is assumed."""
        return f"an effect of {words.amount(self.effect or 0)}"

    @property
    def verdict(self) -> str:
        if (featured := self.featured) is None:
            return f"No lottery was found. {words.sentence(self.message)}"
        if featured.sample_size is None:
            return "No number of people is enough, since the lottery leaves nobody to compare."
        needs = f"Keeping {featured.benefit} takes {words.people(featured.sample_size)}"
        if self.people is None:
            controls = words.percent(featured.control_share or 0)
            finding = f"{needs}, to detect {self.effect_in_words}. {controls} of them go without."
        else:
            finding = (
                f"{self._whether_enough(self.people)} {needs}. With that lottery, about"
                f" {words.count(featured.go_without or 0)} of the {self.people:,} go without help"
                f" {self._who_goes_without}."
            )
        return f"{words.sentence(self._caveat)} {finding}".lstrip()

    def facts(self) -> Mapping[str, object]:
        if not self.points:
            return {"why": self.message}
        test, unit = self.analysis, repr(self.cluster) if self.cluster else self.cluster_size
        discontinuity = (
            "a local effect, at the cut-off only, by least squares: one line through everyone,"
            f" or a line each side for the nearest {WINDOW:.0%}"
        )
        ignoring = "uniform, need-based and discontinuity designs ignore any constraints"
        return {
            "why": self.message or None,
            "sample size": f"for {self.effect_in_words}, at the {100 * test.significance:g}% level"
            f" with {100 * test.power:g}% power, by {ESTIMATORS[test.estimator]}",
            "people": self.people,
            "clusters": unit and f"whole groups of {unit} are drawn, with an icc of {self.icc}",
            "discontinuity": discontinuity if LINEAR_RD in self.marks else None,
            "comparisons": ignoring if UNIFORM in self.marks else None,
        }

    def tables(self) -> Mapping[str, Columns]:
        names = _SHOWN.split()
        if any(point.status not in (Status.OPTIMAL, None) for point in self.points):
            names.append("status")
        return {
            "Designs": {"design": list(self.marks), **_shown(list(self.marks.values()), names)},
            "The frontier": _shown(self.points, names),
        }

    def columns(self) -> Columns:
        return _known(self.points)

    def fields(self) -> Mapping[str, object]:
        named = ("effect", "people", "cluster", "cluster_size", "icc", "message")
        return {
            **asdict(self.analysis),
            **{name: getattr(self, name) for name in named},
            "points": list(map(asdict, self.points)),
            "rivals": {name: list(map(asdict, curve)) for name, curve in self.rivals.items()},
            "marks": {name: asdict(point) for name, point in self.marks.items()},
            "best": asdict(self.best) if isinstance(self.best, FrontierPoint) else self.best,
        }

    @property
    def _caveat(self) -> str:
        """Why the curve is incomplete. A sample that is too small is a finding, and no caveat."""
        return "" if isinstance(self.best, Design) and not self.best.succeeded else self.message

    @property
    def _who_goes_without(self) -> str:
        return "that they would get if need alone decided"

    def _whether_enough(self, people: int) -> str:
        best = [
            self.marks[name] for name in (BEST_FOR_SAMPLE, BEST_FOR_COHORT) if name in self.marks
        ]
        sized = [(point.sample_size, point) for point in (*self.points, *best) if point.sample_size]
        if enough := [point for size, point in sized if size <= people]:
            most = max(enough, key=lambda point: point.utility)
            return (
                f"{words.count(people)} people are enough to detect {self.effect_in_words}, while"
                f" keeping up to {most.benefit}."
            )
        too_few = f"{words.count(people)} people are too few to detect {self.effect_in_words}."
        if not sized:
            return too_few
        size, fewest = min(sized, key=lambda pair: pair[0])
        return (
            f"{too_few} It takes at least {size:,}, or {fewest.terms:,} such cohorts, and that"
            f" keeps {fewest.benefit}."
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrialFrontier(Frontier):
    """The `Frontier` of a trial over time, whose `effect` is the efficacy.

    Its points start at the design that needs the fewest people, since treating still fewer people
    would show less. Its `rivals` are a "constant hold-out" and a "trial at step 1". Its `marks`
    are "this design", at the instance's `utility_share`; each rival at that share, or as near as it
    gets; "fewest people"; and "best for the people", which is also `best`.
    """

    @property
    def terms(self) -> int | None:
        """How many cohorts the instance's own design needs, if their size is known."""
        return self.marks[OWN].terms if OWN in self.marks else None

    @property
    def effect_in_words(self) -> str:
        """The effect that is assumed."""
        return f"help that prevents {words.percent(self.effect or 0)} of failures"

    def fields(self) -> Mapping[str, object]:
        return {"problem": "over-time-trial", "terms": self.terms, **super().fields()}

    @property
    def _caveat(self) -> str:
        out_of_reach = "no lottery keeps the share of the benefit that the instance asks for"
        return self.message or out_of_reach * (OWN not in self.marks)

    @property
    def _who_goes_without(self) -> str:
        return "for the whole term, as controls"


def _known(points: Sequence[FrontierPoint]) -> dict[str, list[object]]:
    """The points as a table, without the figures that none of them has."""
    rows = list(map(asdict, points))
    columns = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    return {name: values for name, values in columns.items() if set(values) != {None}}


def _shown(points: Sequence[FrontierPoint], names: list[str]) -> Columns:
    known = _known(points)
    return rounded({name: known[name] for name in names if name in known}, ".4g")
