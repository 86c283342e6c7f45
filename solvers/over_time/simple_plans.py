"""Plans that take no search: to fall back on, and to refute a verdict of infeasible."""

from collections.abc import Iterator

import numpy as np

from ...base.arrays import Floats
from ...models.over_time.constraints import WholeTreatments
from ...models.over_time.problem import OverTimeAllocation
from ..certify.over_time import PlanEvaluator
from ..interface import Answer, Settings
from .pricing.scope import budget_left

_SECONDS_TO_ROLL_OUT_A_STATE = 2e-7
_SLIVER = 1e-9  # of a person, which rounding down must not lose


def whole_people(people: Floats) -> Floats:
    """These numbers rounded down, unless only the arithmetic leaves them short of the next."""
    return np.floor(people + _SLIVER)


def simple_plan(problem: OverTimeAllocation) -> Answer | None:
    """The first of a few simple plans that is feasible, if any is."""
    if problem.program.natives:  # only Pyomo could tell
        return None
    for policy in _simple_policies(problem):
        # Which rounds to open is plain here, and a search for them can take long.
        is_open = problem.lattice.by_cell(policy).any(axis=1)
        rounds = {problem.decision.rounds.name: is_open.astype(float)}
        evaluation = PlanEvaluator(problem).evaluate(Answer(policy, auxiliaries=rounds))
        if not evaluation.broken:
            chosen = {block.name: evaluation.values[block] for block in problem.program.variables}
            return Answer(policy, auxiliaries=chosen)
    return None


def leaving_time_for_a_plan(problem: OverTimeAllocation, settings: Settings) -> Settings:
    """Settings for a search that ends in time to roll out its answer, or else a simple plan."""
    return settings.ending_sooner(_SECONDS_TO_ROLL_OUT_A_STATE * problem.lattice.gains.size)


def _simple_policies(problem: OverTimeAllocation) -> Iterator[Floats]:
    """Spend the budget evenly over the steps, or all at once, or not at all.

    Each group gets the first treatment for the same share of its people.
    """
    lattice = problem.lattice
    for steps in lattice.open_steps, lattice.open_steps[:1]:
        at = np.array(steps) - 1
        share = budget_left(problem) / (problem.treatment_costs[at, :, 0] @ problem.sizes).sum()
        people = np.zeros(problem.treatment_costs.shape)
        people[at, :, 0] = problem.sizes * min(share, 1 / len(at))
        if any(isinstance(rule, WholeTreatments) for rule in problem.rules):
            people = np.diff(whole_people(people.cumsum(axis=0)), axis=0, prepend=0)
        yield lattice.by_rank(np.tile(people, (1, lattice.scenarios, 1)))
    yield np.zeros(lattice.gain.shape)
