"""Solve a trial over time as the benefit to keep varies, beside two familiar designs."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from ...base import fields
from ...base.arrays import FrozenMapping
from ...base.errors import InputError
from ...models.language.constraint import Rule
from ...models.result import Status
from ...models.trial.decision import Arms
from ...models.trial.problem import OverTimeTrial
from ...solvers.interface import Settings
from ...solvers.solving import Unprepared, prepared, solve_with
from ...solvers.trial.hold_out import chance_that_keeps, hold_out
from ...solvers.trial.prices import most_benefit
from ..tradeoff.power import Analysis
from . import report as names
from .report import TrialFrontier, TrialPoint
from .sizing import Sizing

_MARGIN = 1e-3  # of the most benefit, left off the curve's end, where prices grow without limit
_PRECISION = 1e-4  # of a share


def trial_frontier(
    trial: OverTimeTrial,
    points: int,
    analysis: Analysis,
    *,
    sample_size: int | None = None,
    budget_people: float | None = None,
    cluster_size: float | None = None,
    icc: float | None = None,
    solver: str = "auto",
    settings: Settings,
) -> TrialFrontier:
    """`frontier`, for a trial over time. The arguments are as there."""
    if analysis != Analysis(significance=analysis.significance, power=analysis.power):
        raise InputError(
            "a trial over time takes no effect, estimator or baseline. It is sized to detect the"
            " instance's efficacy."
        )
    if (cluster_size is None) != (icc is None):
        raise InputError("for clusters in a trial over time, give both cluster_size and icc.")
    if cluster_size is not None:
        cluster_size = fields.number("cluster_size", cluster_size, least=1)
        icc = fields.share("icc", icc)
    size = float(trial.sizes.sum())
    people = round(size) if size > 1 + 1e-6 else None
    if sample_size is not None:
        people = fields.whole("sample_size", sample_size, least=1)
    if budget_people is not None:
        trial = _with_budget_in_people(trial, budget_people, people)
    study = TrialFrontier(
        points=(),
        rivals=FrozenMapping(),
        marks=FrozenMapping(),
        analysis=analysis,
        people=people,
        cluster_size=cluster_size,
        icc=icc,
    )
    try:
        trial = prepared(trial, settings)
    except Unprepared:
        return replace(study, message=solve_with(trial, solver, settings).message)
    if not (trial.best_benefit or 0) > 0:
        return replace(study, message="no plan gains anything, so there is no effect to detect.")

    sizing = Sizing(trial, analysis, people, cluster_size, icc)
    constant = _constant_hold_out(sizing, settings)
    main, rivals = constant, {}
    if cluster_size is None:  # a cluster has one chance for all its members
        at_once = Rule(lambda view: view.enrolled[1:] <= 0, name=names.AT_ONCE)
        early = trial.with_changes(constraints=[*trial.rules, at_once])
        main = _optimal(trial, sizing, solver, settings)
        rivals = {
            names.HOLD_OUT: constant,
            names.AT_ONCE: _optimal(early, sizing, solver, settings),
        }
    return _traced(study, main, rivals, points, settings)


class _Curve:
    """A family of designs, with one for each share of the benefit up to `most`."""

    def __init__(self, design: Callable[[float], Arms | None], most: float, sizing: Sizing) -> None:
        self._design, self.most, self.sizing = cache(design), most * (1 - _MARGIN), sizing

    def needed(self, share: float) -> float:
        return min(self.sizing.people_needed(self._design(share)), 1e300)

    def at(self, share: float) -> TrialPoint | None:
        arms = self._design(share) if self.most > 0 else None
        return None if arms is None else self.sizing.point(arms)

    def between(self, least: float, count: int) -> tuple[TrialPoint, ...]:
        # The points lie closer together toward the end, where the curve is steepest.
        shares = (self.most - (self.most - least) * np.linspace(1, 0, count) ** 1.5).tolist()
        return tuple(filter(None, map(self.at, shares)))

    def share_of_fewest(self) -> float:
        from scipy.optimize import minimize_scalar

        if self.most <= 0:
            return 0.0
        found = minimize_scalar(
            lambda share: math.log(self.needed(share) + 1e-300),
            bounds=(0.02 * self.most, self.most),
            options={"xatol": 20 * _PRECISION},
        )
        return float(found.x)

    def most_share_with(self, people: int, least: float) -> float | None:
        """The largest share, from `least` upward, that this many people can power."""
        from scipy.optimize import brentq

        if self.needed(least) > people:
            return None
        if self.needed(self.most) <= people:
            return self.most
        share = brentq(
            lambda share: 1 - people / self.needed(share), least, self.most, xtol=_PRECISION
        )
        return float(share if self.needed(share) <= people else max(share - _PRECISION, least))


def _optimal(trial: OverTimeTrial, sizing: Sizing, solver: str, settings: Settings) -> _Curve:
    best = sizing.trial.best_benefit or 0.0
    trial = trial.with_best_benefit(best)
    most = (most_benefit(trial, settings) or 0.0) / best

    def design(share: float) -> Arms | None:
        if share > most or settings.out_of_time:
            return None
        found = solve_with(trial.with_changes(utility_share=share), solver, settings)
        return Arms(found.treated, found.controls) if found.status == Status.OPTIMAL else None

    return _Curve(design, min(most, 1.0), sizing)


def _constant_hold_out(sizing: Sizing, settings: Settings) -> _Curve:
    trial, best = sizing.trial, sizing.trial.best_benefit or 0.0
    at_chance = cache(lambda chance: hold_out(trial, chance, settings))

    def design(share: float) -> Arms | None:
        chance = chance_that_keeps(trial, share * best, at_chance)
        return None if chance is None else at_chance(chance)

    top = at_chance(1 - trial.gamma)
    return _Curve(design, 0.0 if top is None else sizing.point(top).utility_share, sizing)


def _traced(
    study: TrialFrontier, main: _Curve, rivals: dict[str, _Curve], count: int, settings: Settings
) -> TrialFrontier:
    own, least = main.sizing.trial.utility_share, main.share_of_fewest()
    marks = {names.OWN: main.at(own)}
    marks |= {name: rival.at(min(own, rival.most)) for name, rival in rivals.items()}
    marks[names.FEWEST] = main.at(least)
    points = main.between(least, count) if marks[names.FEWEST] else ()
    if points and study.people and (share := main.most_share_with(study.people, least)):
        marks[names.BEST] = main.at(share)
    curves = {
        name: rival.between(min(least, 0.8 * rival.most), min(count, 8))
        for name, rival in rivals.items()
    }
    message = ""
    if settings.out_of_time:
        message = "time ran out before the curve was complete."
    elif not points:
        message = "no design keeps the constraints. `solve` names those that clash."
    return replace(
        study,
        points=points,
        rivals=FrozenMapping(curves),
        marks=FrozenMapping((name, point) for name, point in marks.items() if point),
        message=message,
    )


def _with_budget_in_people(trial: OverTimeTrial, given: float, people: int | None) -> OverTimeTrial:
    """The trial whose budget treats this many of a cohort of `people`."""
    treatments, costs = fields.number("budget_people", given, above=0), trial.lattice.cost
    if people is None:
        raise InputError("budget_people needs the cohort's size. Give sample_size too.")
    if np.ptp(costs):
        raise InputError("budget_people needs every treatment to cost the same. Set the budget.")
    return trial.with_changes(budget=float(treatments / people * trial.sizes.sum() * costs[0]))
