"""The frontier of a trial over time as the benefit to keep varies, beside two familiar designs."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...base import fields
from ...base.arrays import FrozenMapping
from ...base.errors import InputError
from ...models.language.constraint import Rule
from ...models.result import Status
from ...models.trial.decision import Arms
from ...models.trial.design import TrialDesign
from ...models.trial.problem import OverTimeTrial
from ...solvers import Settings
from ...solvers.parts import chance_that_keeps, hold_out, most_benefit
from . import report as names
from .analysis import Analysis
from .curve import MARGIN, Candidate, Curve, solved
from .enrolment import Enrolment
from .report import FrontierPoint, TrialFrontier

_PRECISION = 1e-4  # of the most benefit
_RIVAL_POINTS = 8
_CROWDING = 1.5


@dataclass(frozen=True, eq=False)
class TrialDesigns:
    """A trial over time, and what is needed to solve and describe it at any benefit."""

    trial: OverTimeTrial
    analysis: Analysis
    people: int | None
    cluster_size: float | None
    icc: float | None
    solver: str
    settings: Settings

    def trace(self, count: int) -> TrialFrontier:
        """The frontier at `count` shares, from the design that needs the fewest people upward."""
        study = TrialFrontier(
            analysis=self.analysis, people=self.people, cluster_size=self.cluster_size, icc=self.icc
        )
        own = solved(self.trial, self.solver, self.settings)
        if not isinstance(own, TrialDesign) or own.problem.best_benefit is None:
            return replace(study, message=own.message if own else "")
        if own.problem.best_benefit <= 0:
            return replace(
                study, message="no plan gains anything, so there is no effect to detect."
            )

        main, rivals = replace(self, trial=own.problem)._curves()
        least = main.target_of_fewest() if main.most > 0 else 0.0
        if not (least and (fewest := main.at(least))):
            clash = "no design keeps the constraints. `solve` names those that clash."
            return replace(study, message=clash)
        points = main.spaced(least, count, _CROWDING)
        share = self.trial.utility_share
        marks = {names.OWN: main.at(share)}
        marks |= {name: rival.at(min(share, rival.most)) for name, rival in rivals.items()}
        marks[names.FEWEST] = fewest
        if self.people and (target := main.best_target_for(self.people)):
            marks[names.BEST_FOR_COHORT] = main.at(target)
        curves = {
            name: rival.spaced(min(least, 0.8 * rival.most), min(count, _RIVAL_POINTS), _CROWDING)
            for name, rival in rivals.items()
        }
        marked = {name: design.point(self.people) for name, design in marks.items() if design}
        return replace(
            study,
            effect=marked.get(names.OWN, fewest.figures).efficacy,
            points=self._points(points),
            rivals=FrozenMapping((name, self._points(curve)) for name, curve in curves.items()),
            marks=FrozenMapping(marked),
            best=marked.get(names.BEST_FOR_COHORT),
        )

    def _curves(self) -> tuple[Curve, dict[str, Curve]]:
        """The best designs, and their rivals by name."""
        constant = self._constant_hold_out()
        if self.cluster_size is not None:  # a cluster has one chance for all its members
            return constant, {}
        at_once = Rule(lambda view: view.enrolled[1:] <= 0, name=names.AT_ONCE)
        early = self.trial.with_changes(constraints=[*self.trial.rules, at_once])
        early = early.with_best_benefit(self._best_benefit)
        rivals = {names.HOLD_OUT: constant, names.AT_ONCE: self._optimal(early)}
        return self._optimal(self.trial), rivals

    def _optimal(self, trial: OverTimeTrial) -> Curve:
        most = (most_benefit(trial, self.settings) or 0.0) / self._best_benefit
        latest = None

        def design(share: float) -> Candidate | None:
            nonlocal latest
            if not 0 < share <= most:
                return None
            variant = trial.with_changes(utility_share=share)
            found = latest = solved(variant, self.solver, self.settings, start=latest)
            if not isinstance(found, TrialDesign) or found.status is not Status.OPTIMAL:
                return None
            return self._candidate(Arms(found.treated, found.controls))

        return Curve(design, min(most, 1.0) * (1 - MARGIN), _PRECISION)

    def _constant_hold_out(self) -> Curve:
        trial, best = self.trial, self._best_benefit
        at_chance = cache(lambda chance: hold_out(trial, chance, self.settings))
        top = at_chance(1 - trial.gamma)
        most = 0.0 if top is None else float(top.treated @ trial.lattice.gain) / best

        def design(share: float) -> Candidate | None:
            chance = chance_that_keeps(trial, share * best, at_chance) if share > 0 else None
            arms = None if chance is None else at_chance(chance)
            return None if arms is None else self._candidate(arms)

        return Curve(design, most * (1 - MARGIN), _PRECISION)

    @property
    def _best_benefit(self) -> float:
        return self.trial.best_benefit or 0.0

    def _candidate(self, arms: Arms) -> Candidate:
        trial, people, size = self.trial, self.people, float(self.trial.sizes.sum())
        enrolled = (arms.treated > 0) & (arms.controls > 0)
        enrolment = Enrolment(
            treated=arms.treated[enrolled] / size,
            controls=arms.controls[enrolled] / size,
            outcomes=trial.decision.outcomes.at(enrolled),
            cluster_size=self.cluster_size,
            icc=self.icc or 0.0,
        )
        benefit, controls = float(arms.treated @ trial.lattice.gain), float(arms.controls.sum())
        figures = FrontierPoint(
            utility_share=benefit / self._best_benefit,
            utility=benefit,
            go_without=controls / size * people if people else None,
            treated_share=float(arms.treated.sum()) / size,
            control_share=controls / size,
            benefit_lost=(self._best_benefit - benefit) / size * people if people else None,
            efficacy=enrolment.efficacy,
        )
        return Candidate(figures, enrolment.test(self.analysis))

    def _points(self, designs: list[Candidate]) -> tuple[FrontierPoint, ...]:
        return tuple(design.point(self.people) for design in designs)


def with_budget_in_people(trial: OverTimeTrial, given: float, people: int | None) -> OverTimeTrial:
    """The trial whose budget treats this many of a cohort of `people`."""
    treatments, costs = fields.number("budget_people", given, above=0), trial.lattice.cost
    if people is None:
        raise InputError("budget_people needs the cohort's size. Give sample_size too.")
    if np.ptp(costs):
        raise InputError("budget_people needs every treatment to cost the same. Set the budget.")
    return trial.with_changes(budget=float(treatments / people * trial.sizes.sum() * costs[0]))
