"""The people that a trial needs as the benefit to keep varies, and the most for a sample size."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, overload

from ...base import fields
from ...base.errors import InputError, require
from ...models.result import Status
from ...models.targeting.design import Design
from ...models.targeting.problem import LearningTargeting
from ...models.trial.problem import OverTimeTrial
from ...solvers import Settings
from .analysis import Analysis
from .over_time import TrialDesigns, with_budget_in_people
from .report import Frontier, TrialFrontier
from .targeting import TargetingDesigns

MOST_POINTS = 10_000
_OUT_OF_TIME = "time ran out before the curve was complete."


@overload
def frontier(problem: OverTimeTrial, points: int = ..., **options: Any) -> TrialFrontier: ...
@overload
def frontier(problem: LearningTargeting, points: int = ..., **options: Any) -> Frontier: ...
def frontier(  # type: ignore[misc]
    problem: LearningTargeting | OverTimeTrial,
    points: int = 20,
    *,
    effect: float | None = None,
    estimator: str = "aipw",
    significance: float = 0.05,
    power: float = 0.8,
    baseline: str | None = None,
    sample_size: int | None = None,
    cluster: str | None = None,
    icc: float | None = None,
    cluster_size: float | None = None,
    budget_people: float | None = None,
    solver: str = "auto",
    time_limit: float | None = None,
    backend: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Frontier:
    """Trace the people needed against the utility kept, from no target to the most allowed.

    Args:
        problem: The problem, with all its constraints. Its own target plays no part.
        points: How many designs to solve, at evenly spaced targets: from 2 to 10,000.
        effect: The average effect to detect. This and the next four are as in `Analysis`.
        estimator: "aipw" or "hajek".
        significance: Of the two-sided test.
        power: The chance of detecting `effect`.
        baseline: For "hajek", a column that predicts the outcome without treatment.
        sample_size: Also find the design with the most utility that this many people can power.
        cluster: A column of clusters that are randomized whole, in place of the problem's own.
        icc: Their intracluster correlation, in place of the problem's own.
        cluster_size: For a trial over time, the people in a cluster, in place of `cluster`.
        budget_people: For a trial over time, how many of one cohort can be treated, in place of
            its budget.
        solver: As in `solve`.
        time_limit: Seconds for the whole curve. Default: no limit.
        backend: As in `solve`.
        options: As in `solve`.

    Returns:
        The curve's `points`, the familiar designs as `marks`, and for a `sample_size` the `best`
        design. If the problem is infeasible there are no points, and `message` says why. For an
        `OverTimeTrial` it is a `TrialFrontier`, whose effect follows from the efficacy.

    Raises:
        InputError: An argument is out of range.
        Refusal: The problem is neither a `LearningTargeting` nor an `OverTimeTrial`.

    Example:
        >>> from forestall.instances import load
        >>> frontier(load("outreach"), 5, effect=0.05).marks["uniform trial"].sample_size
        3738
    """
    settings = Settings(time_limit, backend, options or {})
    count = fields.whole("points", points, least=2, most=MOST_POINTS)
    test = Analysis(
        effect=effect,
        estimator=estimator,
        significance=significance,
        power=power,
        baseline=baseline,
    )
    people = None if sample_size is None else fields.whole("sample_size", sample_size, least=1)
    study: Frontier
    if isinstance(problem, OverTimeTrial):
        cluster_size, icc = _checked_over_time(test, cluster, cluster_size, icc)
        size = float(problem.sizes.sum())
        people = people or (round(size) if size > 1 + 1e-6 else None)  # a size of 1 is in shares
        if budget_people is not None:
            problem = with_budget_in_people(problem, budget_people, people)
        study = TrialDesigns(problem, test, people, cluster_size, icc, solver, settings).trace(
            count
        )
    else:
        require(problem, LearningTargeting, "a frontier", "Or give it a trial over time.")
        for name, value in (("cluster_size", cluster_size), ("budget_people", budget_people)):
            if value is not None:
                raise InputError(f"{name} is for a trial over time.")
        problem = replace(
            problem,
            utility_share=None,
            min_utility=None,
            utility_penalty=None,
            cluster=problem.cluster if cluster is None else cluster,
            icc=problem.icc if icc is None else icc,
        )
        # Weights that are mere shares do not say how many people there are.
        people = people or max(len(problem.table), round(problem.headcount))
        designs = TargetingDesigns(problem, test, people, solver, settings)
        study = designs.trace(count, find_best=sample_size is not None)
    return replace(study, best=None, message=_OUT_OF_TIME) if settings.out_of_time else study


def best_targeting(problem: LearningTargeting, sample_size: int, **options: Any) -> Design:
    """Find the design with the most utility that a trial of a given size can power.

    Args:
        problem: The problem. Its own target plays no part.
        sample_size: The number of people in the trial.
        **options: Any other keyword of `frontier`, such as `effect`.

    Returns:
        The design. If no design has the power, its status is `infeasible`, and its message gives
        the fewest people that would do.

    Raises:
        InputError: An argument is out of range.
    """
    study = frontier(problem, 8, sample_size=sample_size, **options)
    if isinstance(study.best, Design):
        return study.best
    status = Status.TIME_LIMIT if study.message == _OUT_OF_TIME else Status.INFEASIBLE
    return Design(problem=problem, solver="frontier", status=status, message=study.message)


def _checked_over_time(
    test: Analysis, cluster: str | None, cluster_size: float | None, icc: float | None
) -> tuple[float | None, float | None]:
    """Refuse the options that are for targeting, and return the clusters' size and icc."""
    if test != Analysis(significance=test.significance, power=test.power):
        raise InputError(
            "a trial over time takes no effect, estimator or baseline. It is sized to detect the"
            " instance's efficacy."
        )
    if cluster is not None:
        raise InputError("a trial over time has no column of clusters. Give cluster_size.")
    if cluster_size is None and icc is None:
        return None, None
    if cluster_size is None or icc is None:
        raise InputError("for clusters in a trial over time, give both cluster_size and icc.")
    return fields.number("cluster_size", cluster_size, least=1), fields.share("icc", icc)
