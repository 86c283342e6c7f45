"""Re-planning a trial at each step, from the people who are waiting and those enrolled so far."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ....base.arrays import Floats
from ....models.language.constraint import Constraint, Rule
from ....models.over_time.progress import Progress
from ....models.trial.decision import TrialDecision
from ....models.trial.design import TrialDesign
from ....models.trial.problem import BENEFIT, OverTimeTrial
from ....models.trial.program import TrialProgram
from ....solvers import Settings
from ....solvers.parts import EnrolmentColumns, chance_that_keeps, hold_out, solve_with
from .caps import Caps

# Luck puts a term ahead of the benefit to keep, or behind it. To get back on course, the price of
# benefit may move from the design's by this factor. If it could move freely, a lucky term would
# leave its budget unspent, and an unlucky one would draw next to no controls.
_PRICE_RANGE = 1.2
_GAP = 1e-4  # only one step is acted on, in whole people
_URGENCY = 1e3  # breaking a constraint by its own size costs this many times the objective


@dataclass(frozen=True, eq=False)
class StepPlan:
    """What the best design for the rest of the term does at one step. Arrays go by its states.

    Attributes:
        waiting: The people who can be enrolled.
        gains: What treating one of them gains.
        enrolled: The people to enrol, in fractions.
        chances: Their chance of treatment, or a half where nobody is enrolled.
        caps: What the step may not pass, however the lottery falls.
        floors: What it must reach.
        strained: Whether some constraint can no longer be met, and is kept as nearly as it can be.
    """

    waiting: Floats
    gains: Floats
    enrolled: Floats
    chances: Floats
    caps: Caps
    floors: Caps
    strained: bool


@dataclass(frozen=True, eq=False)
class TrialPlanner:
    """A trial over time, applied to one cohort a step at a time.

    Attributes:
        trial: The trial, with the cohort's own sizes.
        scale: The people in one unit of its size.
        one_chance: Whether everyone has the same chance, as when clusters are drawn whole.
    """

    trial: OverTimeTrial
    scale: float = 1.0
    one_chance: bool = False

    @cached_property
    def design(self) -> TrialDesign:
        """The design for the whole term, which sets the benefit to keep and its price."""
        return solve_with(self.trial, "auto", Settings())

    def plan(
        self, step: int, waiting: Floats, treated: Floats, controls: Floats
    ) -> StepPlan | None:
        """Re-plan. None if nobody is left to enrol, or the budget is overspent.

        Args:
            step: The step to decide.
            waiting: The people who can be enrolled, in each state of that step.
            treated: Those treated so far, in every state of the lattice.
            controls: The controls so far, likewise.
        """
        trial, scale = self.design.problem, self.scale
        lattice, layer = trial.lattice, trial.lattice.layer(step)
        if not waiting.any():
            return None
        # Anyone treated at this step already, by hand, has spent part of the budget.
        budget = trial.budget - float(treated[layer] @ lattice.cost[layer]) / scale
        progress = Progress(step, waiting / scale, treated[: layer.start] / scale)
        rest = trial.allocation.with_changes(progress=progress, budget=max(budget, 0.0))
        decision = trial.decision_on(rest, controls / scale)
        if self.one_chance:
            decision = replace(decision, chances=(self._common_chance, self._common_chance))

        strict = self._rows(decision, trial.rules)
        strict.program.require_no_curves("a trial's roster")
        for strained in (False, True):
            rows = self._rows(decision, _softened(strict)) if strained else strict
            search = EnrolmentColumns(rows, Settings(), _GAP)
            if (answer := search.answer(search.run())).decision is not None:
                enrolment, chances = answer.decision[:, layer]
                caps, floors = Caps.of(strict, step, answer.auxiliaries, scale)
                caps = caps.after(treated[layer], np.zeros(len(waiting)), spare="budget")
                return StepPlan(
                    waiting=waiting,
                    gains=lattice.gain[layer],
                    enrolled=enrolment * waiting,
                    chances=np.where(enrolment > 0, chances, 0.5),
                    caps=caps,
                    floors=floors,
                    strained=strained,
                )
        return None

    @cached_property
    def _least_benefit(self) -> float:
        trial = self.design.problem
        return trial.utility_share * (trial.best_benefit or 0.0)

    @cached_property
    def _common_chance(self) -> float:
        trial = self.design.problem
        at_chance = partial(hold_out, trial, settings=Settings())
        return chance_that_keeps(trial, self._least_benefit, at_chance) or 1 - trial.gamma

    def _rows(self, decision: TrialDecision, rules: tuple[Constraint, ...]) -> TrialProgram:
        if self.one_chance:
            return TrialProgram(decision, rules, benefit_price=1, variance_price=0)
        price, least = self.design.prices.get(BENEFIT, 0.0), self._least_benefit
        lowest, highest = price / _PRICE_RANGE, price * _PRICE_RANGE
        on_course = Rule(lambda view: view.by().benefit >= least, name=BENEFIT)
        return TrialProgram(decision, (on_course.soft(highest - lowest), *rules), lowest)


def _softened(rows: TrialProgram) -> tuple[Constraint, ...]:
    """The user's constraints, with a penalty on each hard one that outweighs the objective."""
    program = rows.program
    sizes = {row.owner: float(program.magnitude(row).max()) for row in program.rows}
    return tuple(
        rule.soft(_URGENCY * program.unit / sizes.get(rule.title, 1.0))
        if rule.penalty is None
        else rule
        for rule in rows.rules
        if rule.title != BENEFIT
    )
