"""What a search over integers takes from a plan that came before it."""

from collections.abc import Mapping
from dataclasses import replace

from ...base.arrays import Floats
from ...models.language.affine import Block
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ..certify.over_time import PlanEvaluator, feasible_objective
from ..interface import Answer
from .warm import same_states


def integers_of(start: object, problem: OverTimeAllocation) -> Mapping[Block, Floats]:
    """The integer variables at an earlier plan on the same states, as a first solution."""
    if not (isinstance(start, Plan) and problem.program.has_integers) or start.policy is None:
        return {}
    if not same_states(start.problem.lattice, problem.lattice):
        return {}
    sizes = {block.name: block.size for block in problem.program.variables}
    known = {
        name: own.ravel() for name, own in start.variables.items() if own.size == sizes.get(name)
    }
    values = PlanEvaluator(problem).evaluate(Answer(start.policy, {}, known)).values
    return {block: values[block] for block in problem.program.variables if block.integer}


def best_so_far(problem: OverTimeAllocation, earlier: Answer, later: Answer) -> Answer:
    """The later answer, unless time ran out before it caught up with the earlier."""
    if not later.stopped_early:
        return later
    bounds = [answer.bound for answer in (earlier, later) if answer.bound is not None]
    best = max(later, earlier, key=lambda answer: feasible_objective(problem, answer))
    return replace(best, outcome=later.outcome, bound=min(bounds, default=None))
