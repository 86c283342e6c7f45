"""A researcher's own schedule or thresholds, or another problem's plan, as a policy."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...base import fields
from ...base.arrays import Floats
from ...base.errors import InputError, Refusal
from ...base.labels import aligned, is_pandas
from ...models.over_time.group import by_step
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.shared_rule import SharedRule
from .pricing.scope import budget_left


def from_spend(problem: OverTimeAllocation, spend: ArrayLike) -> Floats:
    """Spend this much at each step, highest ranks first, as far as there are people to treat."""
    if rule := shared_rule(problem, spend):
        return rule.policy_on(problem.lattice, problem.treatment_costs)
    return problem.lattice.by_rank(_schedule(spend, problem) / problem.treatment_costs)


def shared_rule(problem: OverTimeAllocation, spend: ArrayLike | None) -> SharedRule | None:
    """With several scenarios, the rule that gives a schedule out in one order for them all."""
    if spend is None or len(problem.scenarios) < 2:
        return None
    lattice = problem.lattice
    return SharedRule.like(lattice, _schedule(spend, problem), 0 * lattice.gain, ranked=True)


def unspent(plan: Plan, spend: ArrayLike) -> str:
    """Words for any part of a schedule that found nobody left to treat."""
    asked = _schedule(spend, plan.problem).sum(axis=(1, 2))
    short = np.flatnonzero(plan.spend < asked * (1 - 1e-9))
    if not len(short):
        return ""
    return (
        f"{(asked - plan.spend).sum():.7g} of the schedule is left out, since too few people"
        f" remain to be treated, first at step {short[0] + 1}."
    )


def from_thresholds(
    problem: OverTimeAllocation, thresholds: ArrayLike, split_step: int | None, rho: float | None
) -> Floats:
    """Treat counts from q(t) up, but leave a fraction ρ of those at q(t̂) untreated."""
    lattice = problem.lattice
    if lattice.treatments > 1 or "state" in lattice.labels:
        raise Refusal("thresholds need counts of warnings and one treatment. Give spend or policy.")
    threshold = _by_step_and_group("thresholds", thresholds, problem)[
        lattice.step - 1, lattice.group
    ]
    policy = (lattice.count >= threshold).astype(float)
    if (split_step is None) != (rho is None):
        raise InputError("split_step and rho go together: give both or neither.")
    if split_step is not None:
        step = fields.whole("split_step", split_step, least=1, most=problem.horizon)
        policy[(lattice.step == step) & (lattice.count == threshold)] = 1 - fields.share("rho", rho)
    return policy


def from_plan(problem: OverTimeAllocation, plan: object) -> Floats:
    """Follow a plan that was made for other risks, until the money runs out.

    A plan for scenarios has its shared rule. Any other is a rule by state, if this problem's people
    are in the same states, and otherwise only its schedule can be followed.
    """
    if not isinstance(plan, Plan):
        raise InputError(f"plan must be a result of solve, not {type(plan).__name__}.")
    own, planned, lattice = problem.decision, plan.problem.decision, problem.lattice
    for what, ours, theirs in (
        ("groups", own.groups, planned.groups),
        ("treatments", own.treatments, planned.treatments),
        ("horizon", [problem.horizon], [plan.problem.horizon]),
    ):
        if ours != theirs:
            raise InputError(f"the plan is for the {what} {list(theirs)}, and not {list(ours)}.")
    if plan.shared_rule is not None:
        wanted = np.atleast_2d(plan.shared_rule.policy_on(lattice, problem.treatment_costs))
    elif (by_state := _in_the_same_states(problem, plan)) is not None:
        wanted = by_state
    else:
        wanted = np.atleast_2d(from_spend(problem, planned_schedule(plan)))
    money = np.full(lattice.scenarios, max(budget_left(problem) - plan.fees, 0.0))

    def decide(states: slice, present: Floats) -> Floats:
        """As planned; but in the step where the money ends, cut each group alike, from the back."""
        fractions, scenario = wanted[:, states], lattice.scenario[states]
        bill = (fractions * lattice.costs[:, states]).sum(axis=0) * present
        due = np.bincount(scenario, bill, lattice.scenarios)
        affordable = np.divide(money, due, np.ones(len(due)), where=due > money)
        if affordable.min() < 1:
            allowed = np.bincount(lattice.cell[states], bill * affordable[scenario]).astype(float)
            fractions = fractions * lattice.cell_queues.fractions(states, bill, allowed)
        money[:] = np.maximum(money - due, 0)
        return fractions

    return lattice.roll_out(decide)


def _in_the_same_states(problem: OverTimeAllocation, plan: Plan) -> Floats | None:
    """The plan's fractions in this problem's states, or None if some of them are unknown to it."""
    lattice, planned = problem.lattice, plan.problem.lattice
    if not planned.labels.keys() <= lattice.labels.keys():
        return None
    labels = {name: lattice.labels[name] for name in planned.labels}
    try:
        states = [
            planned.index(lattice.step, group=lattice.group, scenario=scenario, **labels)
            for scenario in range(planned.scenarios)
        ]
    except InputError:
        return None
    first, *others = (np.atleast_2d(plan.rule)[:, own] for own in states)
    if not all(np.allclose(first, other) for other in others):
        raise InputError("this plan cannot be followed, since its policy differs by scenario.")
    return first


def planned_schedule(plan: Plan) -> Floats:
    """A plan's spending by step, group and treatment. With scenarios, what is set aside."""
    if plan.schedule is not None:
        return plan.schedule
    spend = plan.totals("step", "group", "treatment")["spend"]
    return np.reshape(spend, plan.problem.treatment_costs.shape)


def _schedule(spend: Any, problem: OverTimeAllocation) -> Floats:
    """Spending as a table of steps by groups by treatments."""
    names, shape = problem.decision.treatments, problem.treatment_costs.shape
    if is_pandas(spend) and spend.ndim == 2 and len(names) > 1:
        spend = dict(spend.items())
    if isinstance(spend, np.ndarray) and spend.shape == shape:
        spend = dict(zip(names, np.moveaxis(spend, 2, 0), strict=True))
    elif len(names) == 1:
        spend = {names[0]: spend}
    if not isinstance(spend, Mapping) or set(spend) != set(names):
        raise InputError(f"spend must map each of the treatments {list(names)} to its schedule.")
    return np.stack([_by_step_and_group("spend", spend[name], problem) for name in names], axis=2)


def _by_step_and_group(field: str, given: Any, problem: OverTimeAllocation) -> Floats:
    (steps, groups), names = problem.costs.shape, list(problem.decision.groups)
    if is_pandas(given):
        given = aligned(field, given, range(1, steps + 1), names if problem.groups else None)
    if isinstance(given, Mapping):  # by group name, as a plan gives its thresholds
        if set(given) != set(names):
            raise InputError(f"{field} must have a list for each of the groups {names}.")
        given = list(
            zip_longest(*(fields.items(field, by_step(field, given[name])) for name in names))
        )
    rows = [fields.one_or_more(field, row, least=0) for row in fields.items(field, given)]
    if len(rows) != steps or any(np.size(row) != groups for row in rows):
        each = "a number" if groups == 1 else f"a list of {groups} numbers, one for each group,"
        raise InputError(f"{field} must hold {each} for each of {steps} steps.")
    return np.reshape(rows, (steps, groups))
