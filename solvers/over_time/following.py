"""From the optimum of the scenarios' model to a plan that can be followed.

The model shares only the schedule. Each scenario may still pick its own states, or leave money
unspent, which takes knowing the scenario. So its optimum is a bound, and the plan that is reported
is what one `SharedRule` does in each scenario.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...base.errors import Refusal
from ...models.language.constraint import Rule
from ...models.language.relation import Relation
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.shared_rule import SharedRule
from ...models.over_time.view import OverTimeView
from ...models.result import FEASIBILITY, OPTIMALITY, Status
from ..certify.recheck import certify, evaluator_of
from ..interface import Answer

_SAME_PEOPLE = 1e-10  # the share of those treated by which two policies differ through rounding


def as_followed(plan: Plan, solve: Callable[[OverTimeAllocation], Plan] | None = None) -> Plan:
    """A plan whose figures for each scenario are those of one rule, followed there.

    Args:
        plan: A solver's result, in which each scenario may have a policy of its own.
        solve: If following that loses anything, this solves the model in which every scenario
            spends the whole schedule, for another rule to try.

    Raises:
        Refusal: The solve ran to its end, and each rule breaks a hard constraint.
    """
    problem = plan.problem
    if len(problem.scenarios) < 2 or plan.policy is None:
        return plan
    rule = _rule_of(plan)
    policy = rule.policy_on(problem.lattice, problem.treatment_costs)
    moved = np.abs(policy * problem.lattice.present(policy) - plan.treated)
    if (_by_scenario(plan, moved) <= _SAME_PEOPLE * _by_scenario(plan, plan.treated)).all():
        return replace(plan, shared_rule=rule)

    tried = [_scored(rule, plan)]
    if not _does_as_well(tried[0], plan):  # a scenario with room to spare may have chosen anyone
        tried.append(_scored(_rule_of(replace(plan, policy=0 * plan.policy)), plan))
    if solve is not None and plan.succeeded and not any(_does_as_well(t, plan) for t in tried):
        strict = solve(_with_nothing_unspent(problem))
        if strict.policy is not None:
            tried.append(_scored(_rule_of(strict), plan))
    if sound := [own for own in tried if own.violation <= FEASIBILITY]:
        return _with_the_bound_of(plan, max(sound, key=lambda own: own.objective or 0.0))
    why = f"When one rule is followed in every scenario, {tried[0].message}"
    if plan.succeeded:
        raise Refusal(
            f"no plan was found for these 'scenarios' that can be followed without knowing which"
            f" holds. {why} Make that constraint soft, or solve one scenario."
        )
    return Plan(problem=problem, solver=plan.solver, status=plan.status, message=why)


def _rule_of(plan: Plan) -> SharedRule:
    assert plan.policy is not None and plan.schedule is not None
    problem = plan.problem
    return SharedRule.like(problem.lattice, plan.schedule, plan.policy, problem.imposes_order)


def _by_scenario(plan: Plan, people: np.ndarray) -> np.ndarray:
    return np.bincount(plan.problem.lattice.scenario, np.atleast_2d(people).sum(axis=0))


def _scored(rule: SharedRule, plan: Plan) -> Plan:
    """What a rule achieves in the plan's problem."""
    problem = plan.problem
    policy = rule.policy_on(problem.lattice, problem.treatment_costs)
    schedule = {problem.decision.schedule.name: rule.schedule.ravel()}
    scored = certify(problem, Answer(policy, auxiliaries=schedule), plan.solver)
    assert scored.schedule is not None  # it drops any money that no scenario can spend
    return replace(scored, shared_rule=replace(rule, schedule=scored.schedule))


def _does_as_well(followed: Plan, plan: Plan) -> bool:
    """Whether following a rule keeps the constraints and meets the plan's bound."""
    target = plan.objective if plan.status != Status.OPTIMAL else plan.bound
    assert followed.objective is not None and target is not None
    allowed = OPTIMALITY * abs(target) + evaluator_of(plan.problem).rounding(None, {})
    return followed.violation <= FEASIBILITY and followed.objective >= target - allowed


def _with_nothing_unspent(problem: OverTimeAllocation) -> OverTimeAllocation:
    def spend_it_all(view: OverTimeView) -> Relation:
        spend = view.by("scenario", "step", "group", "treatment").spend
        return spend >= view.read(view.decision.schedule).reshape(spend.shape[1:])

    strict = problem.with_changes(constraints=[*problem.rules, Rule(spend_it_all)])
    optima = problem.scenario_optima
    return strict if optima is None else strict.with_scenario_optima(optima.tolist())


def _with_the_bound_of(plan: Plan, followed: Plan) -> Plan:
    """The decision that is followed, with the proof and the prices of the solver's own."""
    prices = {row.name: row.price for row in plan.constraints}
    result = replace(
        followed,
        constraints=tuple(replace(row, price=prices[row.name]) for row in followed.constraints),
        **{name: getattr(plan, name) for name in _OF_THE_SOLVE},
    )
    if not plan.succeeded or _does_as_well(followed, plan):
        return result
    return replace(result, status=Status.FEASIBLE, message=_SHORT_OF_THE_BOUND)


_OF_THE_SOLVE = (
    *("status", "message", "bound", "proof", "integers_fixed", "all_prices"),
    *("tried", "nodes", "build_seconds", "solve_seconds"),
)
_SHORT_OF_THE_BOUND = (
    "the objective is that of one rule, followed in every scenario. The bound lets each scenario"
    " choose its own states and leave money unspent."
)
