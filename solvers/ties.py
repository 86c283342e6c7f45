"""Among the plans that do equally well for the worst off, one with the most total benefit.

Once the worst-off group or scenario can gain no more, "max-min" and "worst-share" do not care what
becomes of the rest of the budget. A second solve holds their value, and maximises the total.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from time import perf_counter

import numpy as np

from ..base.deadline import OutOfTime
from ..base.errors import Refusal
from ..base.fields import LARGEST
from ..models.language.expression import Expression
from ..models.language.relation import Relation
from ..models.over_time.plan import Plan
from ..models.over_time.problem import OverTimeAllocation
from ..models.over_time.rows import attainments
from ..models.over_time.view import OverTimeView
from ..models.result import FEASIBILITY, OPTIMALITY, Status
from .certify.charges import Prices
from .certify.over_time import PlanEvaluator
from .certify.recheck import certify
from .features import whole_treatment_rules
from .interface import Answer, Settings
from .lp.program import LinearProgram
from .over_time.milp.formulation import formulate
from .over_time.rare_states import FINE

# The second solve may take this many times as long as the first, or else these seconds.
_TIMES_THE_FIRST, _LEAST_SECONDS = 3, 10.0
_STEEPER = 1e4  # how far a penalty outweighs benefit in the second solve, in the first's units


def with_most_benefit(
    plan: Plan, solve: Callable[[OverTimeAllocation, Settings], Plan], settings: Settings
) -> Plan:
    """The plan, or one that is as good by its own objective and gives more benefit in total.

    Args:
        plan: The result of the first solve.
        solve: Solves the second problem.
        settings: Those of the first solve.
    """
    if not _leaves_a_tie(plan) or settings.any_feasible or settings.out_of_time:
        return plan
    began, best = perf_counter(), plan
    seconds = max(_LEAST_SECONDS, _TIMES_THE_FIRST * (plan.build_seconds + plan.solve_seconds))
    own = Settings(seconds, settings.backend, settings.options, deadline=settings.deadline)
    # A native rule may read `model.worst`, which the second model lacks.
    unreadable = [AttributeError] * bool(plan.problem.program.natives)
    with suppress(Refusal, OutOfTime, *unreadable):
        second = solve(_holding_the_worst(plan), replace(own, start=plan))
        if second.policy is not None and _total(second) > _total(plan) * (1 + OPTIMALITY):
            best = _as_good_as(plan, second, settings) or plan
    return replace(best, solve_seconds=plan.solve_seconds + perf_counter() - began)


def _leaves_a_tie(plan: Plan) -> bool:
    """Whether some of the budget is unspent, or is spent though it adds nothing."""
    problem = plan.problem
    if problem.objective not in ("max-min", "worst-share") or not plan.succeeded:
        return False
    unspent = problem.budget - plan.outlay
    if whole_treatment_rules(problem):  # the budget's price is then always 0
        return bool(unspent >= problem.treatment_costs.min() * (1 - OPTIMALITY))
    if unspent > OPTIMALITY * problem.budget:
        return True
    if "budget" not in plan.prices:
        return False
    worth = np.sum(plan.prices["budget"]) * problem.budget
    return bool(problem.budget > 0 and worth <= OPTIMALITY * abs(plan.objective or 0.0))


def _total(plan: Plan) -> float:
    return float(plan.totals()["benefit"][0])


def _holding_the_worst(plan: Plan) -> OverTimeAllocation:
    """The problem of the most total benefit, with nobody below this plan's worst off."""
    problem, optima = plan.problem, plan.problem.scenario_optima
    assert plan.objective is not None
    worst = plan.objective + plan.penalty

    def total(view: OverTimeView) -> Iterator[Relation | Expression]:
        yield attainments(view, optima) >= worst
        yield view.by().benefit

    unit = _STEEPER * (problem.sizes.sum() if optima is None else max(optima.max(), 1.0))
    rules = [
        rule.soft(min(rule.penalty * unit, LARGEST)) if rule.penalty else rule
        for rule in problem.rules
    ]
    return problem.with_changes(objective=total, constraints=rules)


def _as_good_as(plan: Plan, second: Plan, settings: Settings) -> Plan | None:
    """The second decision, rechecked in the first plan's problem. None if it does worse there."""
    assert plan.objective is not None
    problem, auxiliaries = plan.problem, dict(second.variables)
    if problem.program.natives:
        from .over_time.paper.pyomo_natives import with_natives_as_rules  # which imports Pyomo

        problem = with_natives_as_rules(problem)  # so that the linear ones keep their prices
    if second.schedule is not None:
        auxiliaries[problem.decision.schedule.name] = second.schedule
    # Prices that prove one optimum prove every other, unless they took its integers as given.
    answer = Answer(
        second.policy, plan.all_prices, auxiliaries, plan.bound, integers_fixed=plan.integers_fixed
    )
    if plan.integers_fixed and problem.program.has_integers and not problem.program.envelopes:
        prices = _prices_at_its_integers(problem, answer, plan.objective, settings)
        answer = replace(answer, prices=prices)
    result = certify(problem, answer, plan.solver)
    assert result.objective is not None
    if result.status != Status.OPTIMAL:
        is_as_good = result.objective >= plan.objective - FEASIBILITY * abs(plan.objective)
        if plan.status == Status.OPTIMAL or result.violation > FEASIBILITY or not is_as_good:
            return None
        result = replace(result, status=plan.status, message=plan.message)
    return replace(
        result,
        problem=plan.problem,
        proof=plan.proof if result.proof == "search" else result.proof,
        shared_rule=second.shared_rule,
        **{name: getattr(plan, name) for name in ("tried", "nodes", "build_seconds", "restart")},
    )


def _prices_at_its_integers(
    problem: OverTimeAllocation, answer: Answer, objective: float, settings: Settings
) -> Prices:
    """The duals of the linear program with the answer's integers fixed.

    The answer keeps its own if that is not solved in time, or gains by breaking the rank order.
    """
    values = PlanEvaluator(problem).evaluate(answer).values
    with suppress(OutOfTime, Refusal), settings.giving_up_late():
        program = LinearProgram(formulate(problem, FINE).program)
        for block in problem.program.variables:
            if block.integer:
                program.set_bounds(block, values[block], values[block])
        solved = program.solve_relaxation(Settings(deadline=settings.deadline))
        if (prices := solved.prices(problem.program.rows)) and solved.scaled.objective is not None:
            optimum = solved.scaled.objective * program.unit
            if optimum - OPTIMALITY * abs(optimum) <= objective:
                return prices
    return answer.prices
