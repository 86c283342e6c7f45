"""`milp`: choose each step's spending in Pyomo, and let it go to the highest ranks first.

Most of the model rarely matters, so it is solved in part and grown only where a check demands:
rank binaries where the order breaks, rare states while the prices leave a gap, and steps that
`max-rounds` does not rule out. `milp-full` builds it all at once.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ....base.deadline import OutOfTime, giving_up_at
from ....models.over_time.plan import Plan
from ....models.over_time.problem import OverTimeAllocation
from ....models.result import Status
from ...interface import Answer, Settings
from ..certify import certify, feasible_objective
from ..whole.planning import find_plan, is_worth_searching
from .formulation import Submodel
from .rounds import step_ceilings
from .runs import Runner

_LEAST_MASSES = (1e-4, 1e-7)  # tried first, where prices can tell whether they will do
_SHARE_FOR_A_START = 0.3  # of the time limit, unless a first plan takes longer
_EXACT = 1e-10  # the gap at which leaving states out has cost nothing
_CLOSE = 1e-7  # on a large lattice, the gap that is not worth a further solve


def solve_milp(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Solve under any constraints, building no more of the model than the proof needs."""
    if settings.seconds_left < np.inf and _rank_order_may_break_a_row(problem):
        # The time may run out while HiGHS has only plans that are out of order.
        found = find_plan(problem, Settings(deadline=settings.deadline), _SHARE_FOR_A_START)[0]
        start = replace(found, bound=None, nodes=None)  # the proof is left to the backend
        if start.outcome == "interrupted":
            return start
        return solve_milp_from(start, problem, settings)
    runner = Runner(problem, settings)
    if not problem.program.is_linear:
        return _solve_on_promising_steps(runner)
    answer, plan = _solve_linear(runner)
    unproved = Status.INACCURATE, Status.FEASIBLE
    if plan is not None and plan.status in unproved and plan.policy is not None:
        # Where constraints hold spending far below the budget, it is lost in the tolerances. A
        # smaller budget sets a finer scale, and the answer is rechecked against the true one.
        smaller = 10 * float(plan.spend.sum()) + 1e-9 * float(problem.decision.scale.max())
        if smaller < problem.budget:
            rescaled = problem.with_changes(budget=smaller)
            if problem.scenario_optima is not None:
                rescaled = rescaled.with_scenario_optima(problem.scenario_optima.tolist())
            finer = replace(_solve_linear(Runner(rescaled, settings))[0], bound=None)
            if certify(problem, finer, "milp").status == Status.OPTIMAL:
                return finer
            if feasible_objective(problem, finer) > feasible_objective(problem, answer):
                return replace(answer, decision=finer.decision, auxiliaries=finer.auxiliaries)
    return answer


def solve_milp_from(start: Answer, problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Solve a problem with integers, given a feasible plan, a bound, both or neither.

    The answer has the better plan and the lower bound, of those given and those found.
    """
    reached, lowest = feasible_objective(problem, start), start.bound
    ceiling = np.inf if lowest is None else lowest

    def progress(objective: float | None, bound: float | None) -> None:
        # Until it is put in rank order, the solver's own plan may be better than any true one.
        best = reached if problem.ranked or objective is None else max(objective, reached)
        bound = lowest if bound is None else min(bound, ceiling)
        settings.progress(best if best > -np.inf else None, bound)

    try:
        answer = _solve_on_promising_steps(
            Runner(problem, replace(settings, progress=progress), start)
        )
    except KeyboardInterrupt:
        return replace(start, outcome="interrupted")
    answer = replace(answer, nodes=(answer.nodes or 0) + (start.nodes or 0))
    if reached > feasible_objective(problem, answer) + _EXACT * problem.program.unit:
        answer = replace(answer, decision=start.decision, auxiliaries=start.auxiliaries, prices={})
        if answer.outcome == "infeasible":  # which the plan refutes
            answer = replace(answer, outcome="failed", bound=None)
    bounds = [bound for bound in (answer.bound, lowest) if bound is not None]
    return replace(answer, bound=min(bounds, default=None))


def _rank_order_may_break_a_row(problem: OverTimeAllocation) -> bool:
    """Whether a constraint reads benefit, in a problem for which `find_plan` can give a plan."""
    titles = problem.constraint_names
    rows = (row for row in problem.program.rows if row.owner in titles)
    reads_benefit = any(problem.decision.benefit in row.excess.terms for row in rows)
    return problem.ranked and reads_benefit and is_worth_searching(problem)


def solve_full_milp(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Solve under any constraints, with a rank binary on every state from the start."""
    return Runner(problem, settings).solve(whole_model(problem))


def whole_model(problem: OverTimeAllocation) -> Submodel:
    """The submodel that leaves out no rank binary."""
    queues = problem.lattice.queues.queue.max() + 1 if problem.ranked else 0
    return Submodel(ranked_queues=frozenset(range(queues)))


def _solve_linear(runner: Runner) -> tuple[Answer, Plan | None]:
    """Take in rarer states until the prices show that the rest do not matter.

    Returns the answer, and its recheck unless the solve stopped early.
    """
    problem = runner.problem
    enough = _EXACT if problem.lattice.size < 20_000 else _CLOSE
    earlier = None
    for least_mass in (*_LEAST_MASSES, None):
        if least_mass is None:
            answer = solve_in_order(runner, Submodel())
        else:
            answer = runner.solve(Submodel(least_mass=least_mass))
        if answer.stopped_early:
            return _best_so_far(problem, earlier, answer) if earlier else answer, None
        plan, earlier = certify(problem, answer, "milp"), answer
        if plan.status == Status.OPTIMAL and (plan.gap or 0) <= enough:
            break
    return answer, plan


def solve_in_order(runner: Runner, submodel: Submodel) -> Answer:
    """Add rank binaries at the steps where the solution breaks the order, until it holds."""
    problem, answer = runner.problem, runner.solve(submodel)
    while answer.outcome == "finished" and runner.disordered - submodel.ranked_queues:
        plan = certify(problem, answer, "milp")
        if plan.status == Status.OPTIMAL:  # the disorder was a tie
            break
        submodel = replace(submodel, ranked_queues=submodel.ranked_queues | runner.disordered)
        answer = _best_so_far(problem, replace(answer, bound=plan.bound), runner.solve(submodel))
    if (
        answer.stopped_early
        and runner.disordered
        and feasible_objective(problem, answer) == -np.inf
    ):
        # Putting the solver's plan in order has broken another constraint.
        return runner.with_a_simple_plan(replace(answer, decision=None, auxiliaries={}))
    return answer


def _solve_on_promising_steps(runner: Runner) -> Answer:
    """Solve on the most promising steps, and then on all that might beat that solution.

    A step's *ceiling* is a bound on every plan that treats anyone at it.
    """
    problem, ceilings = runner.problem, None
    with suppress(OutOfTime), giving_up_at(runner.settings.deadline):
        ceilings = step_ceilings(problem)
    if ceilings is None:
        return solve_in_order(runner, Submodel())
    steps = ceilings >= ceilings.max() * (1 - _EXACT)
    answer = solve_in_order(runner, Submodel(steps=steps))
    promising = ceilings * (1 - 1e-8) > feasible_objective(problem, answer)
    if (promising & ~steps).any() and not answer.stopped_early:
        steps = steps | promising
        earlier = replace(answer, bound=None)  # which held only for fewer steps
        answer = _best_so_far(problem, earlier, solve_in_order(runner, Submodel(steps=steps)))
    searched = np.inf if answer.bound is None else answer.bound
    bound = min(ceilings.max(), np.max(ceilings[~steps], initial=searched))
    return replace(answer, bound=float(bound))


def _best_so_far(problem: OverTimeAllocation, earlier: Answer, later: Answer) -> Answer:
    """The later answer, unless time ran out before it caught up with the earlier."""
    if not later.stopped_early:
        return later
    bounds = [answer.bound for answer in (earlier, later) if answer.bound is not None]
    best = max(later, earlier, key=lambda answer: feasible_objective(problem, answer))
    return replace(best, outcome=later.outcome, bound=min(bounds, default=None))
