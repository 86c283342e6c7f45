"""Re-planning under constraints, in whole people.

Rounding a fractional plan can break a floor, a parity rule or a minimum batch. So wholeness is one
more constraint of the MILP, at later steps too: today's choice must leave a way to finish.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ...models.affine import Affine, Relation
from ...models.arrays import Floats
from ...models.constraint import Constraint, Rule
from ...models.over_time.constraints import BenefitParity
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.view import OverTimeView
from ...models.result import Status
from ...solvers.audit import FEASIBILITY, Audit
from ...solvers.interface import Answer, Settings
from ...solvers.over_time.certify import certify
from ...solvers.over_time.milp import solve_milp
from ...solvers.solving import solve

# Only the first step is acted on, and proving the last digits of the rest can take hours. A limit
# on nodes, unlike one on time, gives the same answer on every machine.
_BRIEF = {
    "mip_rel_gap": 1e-4,
    "mip_max_nodes": 100,
    "mip_allow_restart": False,  # on models this small, these cost more than they find
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_root_reduced_cost": False,
}
_PATIENT = {"mip_rel_gap": 1e-4, "mip_max_nodes": 20_000}  # only if the brief search finds nothing


@dataclass(frozen=True)
class _WholePeople(Constraint):
    """Whole people in each group at each step that remains, and in each state at the first."""

    kind = "whole people"

    scale: float

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        first = view.lattice.first_step
        amounts: list[Affine] = [view.by_step_and_group.treated[(first - 1) * len(view.groups) :]]
        if not view.problem.ranked:  # a whole number from the top is whole in each state
            now = view.grid.layer(first)
            amounts.append(view.share[now] * view.lattice.mass[now])
        most = np.ceil(view.sizes.max() * self.scale)
        for amount in amounts:
            people = view.variable("people", len(amount), lower=0, upper=most, integer=True)
            yield amount * self.scale == people


def next_plan(problem: OverTimeAllocation, scale: float, caution: float) -> Plan | None:
    """The plan to act on today, with later benefit marked down by `caution`."""

    def later(view: OverTimeView) -> Relation:
        return view.benefit[view.lattice.first_step :].sum() <= 0

    def level_today(view: OverTimeView) -> Relation:
        so_far = np.kron(view.steps <= view.lattice.first_step, np.eye(len(view.groups)))
        each = view.by_step_and_group.benefit.transform(so_far, view.groups) / view.sizes
        return each.differences() <= min(tolerances)

    if caution and problem.objective == "total":  # a markdown is a penalty on later benefit
        problem = replace(problem, constraints=[*problem.rules, Rule(later).soft(caution)])
    # The people whose benefit would even things out later may never come, so count on none.
    hard = (rule for rule in problem.rules if rule.penalty is None)
    if tolerances := [rule.tolerance for rule in hard if isinstance(rule, BenefitParity)]:
        safe = replace(problem, constraints=[*problem.rules, Rule(level_today)])
        if plan := feasible_plan(safe, scale):
            return plan
    return feasible_plan(problem, scale)


def feasible_plan(problem: OverTimeAllocation, scale: float) -> Plan | None:
    """The best plan found that passes the recheck of every hard constraint, or None.

    It treats whole people, of whom `scale` make one unit of the problem's size.
    """
    problem = _in_whole_people(problem, scale)
    for effort in (_BRIEF, _PATIENT):
        plan = certify(problem, solve_milp(problem, Settings(options=effort)), "milp")
        if plan.policy is not None and plan.violation <= FEASIBILITY:
            return plan
        if plan.status == Status.INFEASIBLE:
            break
    return None


def obstacle(problem: OverTimeAllocation, scale: float) -> str | None:
    """Why there is no plan in whole people, in the user's own names. None if there is one."""
    if feasible_plan(problem, scale):
        return None
    plan = solve(_in_whole_people(problem, scale), "milp", options=_PATIENT)
    if plan.status != Status.INFEASIBLE:
        return f"no plan in whole people was found: {plan.message} Loosen a constraint."
    return f"from here on, {plan.message} Loosen one, or give it a penalty."


def audit_of(problem: OverTimeAllocation, treated: Floats) -> tuple[Audit, float]:
    """Every row, and the fees, if the first states have these treatments and the rest none."""
    program, everywhere = problem.program, np.pad(treated, (0, problem.grid.size - len(treated)))
    values = program.view.values(everywhere)
    if rounds := program.view.round_block:
        values[rounds] = problem.lattice.by_cell(everywhere).any(axis=1).astype(float)
    audit = Audit.of(program, values, Answer(None))
    return audit, float(program.view.fees.value(audit.values)[0])


def _in_whole_people(problem: OverTimeAllocation, scale: float) -> OverTimeAllocation:
    return replace(problem, constraints=[*problem.rules, _WholePeople(scale)])
