"""The familiar design: make the best plan, and hold out a constant share of it by lottery."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from ...models.trial.decision import Arms
from ...models.trial.problem import OverTimeTrial
from ...models.trial.program import TrialProgram
from ..interface import Settings
from .prices import EnrolmentColumns

_PRECISION = 1e-5  # of the chance


def hold_out(trial: OverTimeTrial, chance: float, settings: Settings) -> Arms | None:
    """The enrolment with the most benefit if everyone has this `chance`. None if there is none."""
    decision = replace(trial.decision, chances=(chance, chance))
    rows = TrialProgram(decision, trial.rules, benefit_price=1, variance_price=0)
    search = EnrolmentColumns(rows, Settings(deadline=settings.deadline))
    return search.arms if search.run() == "finished" else None


def chance_that_keeps(
    trial: OverTimeTrial, benefit: float, at_chance: Callable[[float], Arms | None]
) -> float | None:
    """The least chance that keeps this much `benefit`, or None. `at_chance` runs `hold_out`."""
    from scipy.optimize import brentq

    @cache
    def surplus(chance: float) -> float:
        arms = at_chance(chance)
        return (0.0 if arms is None else float(arms.treated @ trial.lattice.gain)) - benefit

    least, most = trial.decision.chances
    if surplus(most) < 0:
        return None
    if surplus(least) >= 0:
        return least
    chance = brentq(surplus, least, most, xtol=_PRECISION)
    return float(chance if surplus(chance) >= 0 else min(chance + 2 * _PRECISION, most))
