"""`milp`: choose each step's spending in Pyomo, and let it go to the highest counts first.

Most of the model rarely matters, so it is solved in part and grown only where a check demands:
rank binaries where the order breaks, rare states while the prices leave a gap, and steps that
`max-rounds` does not rule out. `milp-full` builds it all at once.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...models.errors import require
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.result import Status
from ..audit import FEASIBILITY
from ..interface import Answer, Settings
from .certify import certify
from .formulation import Extent, formulate
from .rounds import step_ceilings
from .runs import Runner

_RARITIES = (1e-4, 1e-7)  # tried first, where prices can tell whether they will do
_PATIENCE = 20  # seconds spent finding which rank binaries an export needs
_EXACT = 1e-10  # the gap at which leaving states out has cost nothing
_CLOSE = 1e-7  # on a large lattice, the gap that is not worth a further solve


def solve_milp(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Any constraints, on as little of the model as proves the answer."""
    runner = Runner(problem, settings)
    program = problem.program
    if not program.is_linear:
        return _on_promising_steps(runner)
    answer, plan = _linear(runner)
    if plan.status == Status.INACCURATE and plan.policy is not None:
        # Where constraints hold spending far below the budget, it is lost in the tolerances. A
        # smaller budget sets a finer scale, and the answer is rechecked against the true one.
        smaller = 10 * float(plan.spend.sum()) + 1e-9 * float(program.view.typical.max())
        if smaller < problem.budget:
            finer, _ = _linear(Runner(replace(problem, budget=smaller), settings))
            finer = replace(finer, bound=None)
            return finer if certify(problem, finer, "milp").status == Status.OPTIMAL else answer
    return answer


def solve_full_milp(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Any constraints, with a rank binary on every state."""
    return Runner(problem, settings).solve(_whole(problem))


def to_pyomo(problem: OverTimeAllocation, *, full: bool = True) -> Any:
    """The MILP as a `ConcreteModel`, in the problem's own units.

    Unless it is `full`, the problem is solved first, and only the rank binaries that this took are
    written. That model has the same optimum, but may lose the order if it is changed.
    """
    from .pyomo_model import PyomoModel

    require(problem, OverTimeAllocation, "a MILP", "For program (1), use to_cvxpy.")
    extent = _whole(problem)
    if not full and problem.ranked:
        runner = Runner(problem, Settings(time_limit=_PATIENCE))
        answer = _in_order(runner, Extent())
        extent = runner.extent if answer.outcome == "finished" else extent
    return PyomoModel(formulate(problem, replace(extent, totals=True)), natural=True).model


def _whole(problem: OverTimeAllocation) -> Extent:
    return Extent(ordered=frozenset(range(problem.costs.size if problem.ranked else 0)))


def _linear(runner: Runner) -> tuple[Answer, Plan]:
    """Take in rarer states until the prices show that the rest do not matter."""
    enough = _EXACT if runner.problem.grid.size < 20_000 else _CLOSE
    for rarity in _RARITIES:
        answer = runner.solve(Extent(rarity=rarity))
        plan = certify(runner.problem, answer, "milp")
        if plan.status == Status.OPTIMAL and (plan.gap or 0) <= enough:
            return answer, plan
        if runner.out_of_time:
            answer = replace(answer, outcome="time_limit")
            break
    else:
        answer = _in_order(runner, Extent())
    return answer, certify(runner.problem, answer, "milp")


def _in_order(runner: Runner, extent: Extent) -> Answer:
    """Add rank binaries at the steps where the solution breaks the order, until it holds."""
    problem, answer = runner.problem, runner.solve(extent)
    while answer.outcome == "finished" and runner.disordered - extent.ordered:
        plan = certify(problem, answer, "milp")
        if plan.status == Status.OPTIMAL:  # the disorder was a tie
            break
        extent = replace(extent, ordered=extent.ordered | runner.disordered)
        answer = _best_so_far(problem, replace(answer, bound=plan.bound), runner.solve(extent))
    return answer


def _on_promising_steps(runner: Runner) -> Answer:
    """Solve on the steps with the best ceiling, then on all whose ceiling beats that solution."""
    problem = runner.problem
    ceilings = step_ceilings(problem)
    if ceilings is None:
        return _in_order(runner, Extent())
    steps = ceilings >= ceilings.max() * (1 - _EXACT)
    answer = _in_order(runner, Extent(steps=steps))
    promising = ceilings * (1 - 1e-8) > _reached(problem, answer)
    if (promising & ~steps).any():
        steps = steps | promising
        earlier = replace(answer, bound=None)  # which held only for fewer steps
        answer = _best_so_far(problem, earlier, _in_order(runner, Extent(steps=steps)))
    if answer.bound is None:
        return replace(answer, bound=float(ceilings.max()))
    return replace(answer, bound=float(np.max(ceilings[~steps], initial=answer.bound)))


def _best_so_far(problem: OverTimeAllocation, earlier: Answer, later: Answer) -> Answer:
    """The later answer, unless time ran out before it caught up with the earlier."""
    if later.outcome != "time_limit":
        return later
    bounds = [answer.bound for answer in (earlier, later) if answer.bound is not None]
    best = earlier if _reached(problem, earlier) > _reached(problem, later) else later
    return replace(best, outcome="time_limit", bound=min(bounds, default=None))


def _reached(problem: OverTimeAllocation, answer: Answer) -> float:
    plan = certify(problem, answer, "milp")
    return -np.inf if plan.objective is None or plan.violation > FEASIBILITY else plan.objective
