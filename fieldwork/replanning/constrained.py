"""Re-planning under constraints, as a MILP in whole people.

Rounding a fractional plan can break a floor, a parity rule or a minimum batch. So wholeness is one
more constraint, at later steps too: today's choice must leave a way to finish.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...base.arrays import Floats
from ...models.language.constraint import Constraint, Rule, several
from ...models.language.expression import Expression
from ...models.language.program import Row
from ...models.language.relation import Relation
from ...models.over_time.constraints import BenefitParity, Ramp
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.view import OverTimeView
from ...models.result import Status
from ...solvers import Settings
from ...solvers.parts import solve_once, solve_with
from .loosened import Loosened

# Only the first step is acted on, and proving the last digits of the rest can take hours. A limit
# on nodes, unlike one on time, gives the same answer on every machine.
BRIEF_SEARCH = {
    "mip_rel_gap": 1e-4,
    "mip_max_nodes": 100,
    "mip_allow_restart": False,  # on models this small, these cost more than they find
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_root_reduced_cost": False,
}
_LONG_SEARCH = {"mip_rel_gap": 1e-4, "mip_max_nodes": 20_000}  # if the brief one finds nothing

ALLOWANCE = "this step's allowance"


def best_plan(
    rest: OverTimeAllocation,
    scale: float,
    caution: float,
    allowance: float | None,
    extra: Sequence[Constraint] = (),
) -> Plan | None:
    """The plan to act on today, or None if no plan in whole people keeps the hard constraints.

    Args:
        rest: The problem, with its `progress`.
        scale: The people in one unit of its size.
        caution: The share by which the benefit of later steps is marked down.
        allowance: The most that today should spend, in the problem's units, if there is a limit.
        extra: Further constraints.
    """
    step = rest.lattice.first_step
    required = [*extra, *markdown(rest, step, caution)]
    wishes = wishes_for(rest, step, allowance)
    for rules in _excusing_the_past(rest):
        for kept in range(len(wishes), -1, -1):
            problem = rest.with_changes(constraints=[*rules, *required, *wishes[:kept]])
            if plan := feasible_plan(problem, scale):
                return plan
    return None


def markdown(problem: OverTimeAllocation, step: int, caution: float) -> list[Constraint]:
    """The markdown of benefit after this `step`, as a penalty. Only total utility takes one."""
    if not caution or problem.objective != "total":
        return []
    return [Rule(lambda view: view.benefit[step:].sum() <= 0, name="markdown").soft(caution)]


def wishes_for(problem: OverTimeAllocation, step: int, allowance: float | None) -> list[Constraint]:
    """Rules for this `step` that are dropped, last first, if no plan can keep them."""
    wishes: list[Constraint] = [
        _ParitySoFar(rule, step)
        for rule in problem.rules
        if isinstance(rule, BenefitParity) and rule.penalty is None
    ]
    if allowance is not None:
        wishes.append(Rule(lambda view: view.spend.at(step) <= allowance, name=ALLOWANCE))
    return wishes


def feasible_plan(problem: OverTimeAllocation, scale: float) -> Plan | None:
    """The best plan found that passes the recheck of every hard constraint, or None.

    It treats whole people, of whom `scale` make one unit of the problem's size.
    """
    problem = _in_whole_people(problem, scale)
    for options in (BRIEF_SEARCH, _LONG_SEARCH):
        plan = solve_once(problem, "milp", Settings(options=options))
        if plan.policy is not None:
            return plan
        if plan.status == Status.INFEASIBLE:
            break
    return None


def obstacle(rest: OverTimeAllocation, scale: float, extra: Sequence[Constraint] = ()) -> str:
    """Why `best_plan` found no plan, in the user's own names."""
    *_, rules = _excusing_the_past(rest)
    problem = _in_whole_people(rest.with_changes(constraints=[*rules, *extra]), scale)
    plan = solve_with(problem, "milp", Settings(options=_LONG_SEARCH))
    if plan.status != Status.INFEASIBLE:
        return f"no plan in whole people was found: {plan.message} Loosen a constraint."
    return f"from here on, {plan.message} Loosen one, or give it a penalty."


@dataclass(frozen=True)
class _WholePeople(Constraint):
    """Whole people for each treatment in each group, and at the first step in each state."""

    kind = "whole people"

    scale: float
    by_state: bool

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        lattice = view.lattice
        in_the_past = (lattice.first_step - 1) * lattice.groups * lattice.treatments
        amounts: list[Expression] = [
            view.by("step", "group", "treatment").treated.ravel()[in_the_past:]
        ]
        if self.by_state:
            amounts.append(treated_today(view))
        most = np.ceil(max(view.sizes.max(), lattice.arrivals.sum()) * self.scale)
        for amount in filter(len, amounts):
            people = view.variable("people", len(amount), lower=0, upper=most, integer=True)
            yield amount * self.scale == people


def treated_today(view: OverTimeView) -> Expression:
    """Those treated in each state of the first step to be decided, for each treatment in turn."""
    lattice = view.lattice
    states = np.r_[lattice.layer(lattice.first_step)]
    entries = (states + lattice.size * np.arange(lattice.treatments)[:, None]).ravel()
    return view.share[entries] * np.tile(lattice.mass[states], lattice.treatments)


def _in_whole_people(problem: OverTimeAllocation, scale: float) -> OverTimeAllocation:
    """A whole number from the top of one strict order is whole in each state already."""
    lattice = problem.lattice
    today = lattice.layer(lattice.first_step)
    places = set(zip(lattice.group[today], lattice.queues.place[today], strict=True))
    one_order = problem.ranked and len(places) == today.stop - today.start
    whole = _WholePeople(scale, by_state=not one_order or lattice.treatments > 1)
    return problem.with_changes(constraints=[*problem.rules, whole])


@dataclass(frozen=True)
class _ParitySoFar(Constraint):
    """Benefit parity up to one step, since those who would even things out may never come."""

    kind = "parity so far"

    parity: BenefitParity
    step: int

    def relations(self, view: OverTimeView) -> Iterator[Relation]:
        so_far = view.where(step=list(range(1, self.step + 1))).by(self.parity.by).benefit
        yield (so_far / view.by(self.parity.by).size).differences() <= self.parity.tolerance


def _excusing_the_past(rest: OverTimeAllocation) -> Iterator[list[Constraint]]:
    """The constraints in forms that a past which cannot be changed does not block, strictest first.

    A cap that has been passed is raised to where it stands, so that it is passed no further. Then,
    if there is a ramp, today is freed from the step before it.
    """
    past = rest.decision.past
    assert past is not None
    overrun = {row.owner for row in rest.program.rows if _overrun(row).any()}
    rules = [
        _up_to_date(rule, rest) if rule.title in overrun and past.any() else rule
        for rule in rest.rules
    ]
    yield rules
    step = rest.lattice.first_step
    if step > 1 and any(isinstance(rule, Ramp) for rule in rules):
        room = np.zeros(rest.horizon - 1)
        room[step - 2] = rest.budget + rest.spent_before
        yield [
            Loosened.of(rule, room={0: room, 1: room}) if isinstance(rule, Ramp) else rule
            for rule in rules
        ]


def _overrun(row: Row) -> Floats:
    """By how much each entry of a hard cap has been passed, so that no decision can mend it."""
    can_fall = np.full(len(row.excess), row.equality or row.defining or row.penalty is not None)
    for block, matrix in row.excess.terms.items():
        is_own_variable = block.scale is None and block.lower < 0
        can_fall |= (abs(matrix) if is_own_variable else -matrix).maximum(0).sum(axis=1) > 0
    return np.where(can_fall, 0.0, np.maximum(row.excess.constant, 0))


def _up_to_date(rule: Constraint, rest: OverTimeAllocation) -> Constraint:
    view = rest.program.view.for_one_constraint(())
    room = {
        number: _overrun(Row("", "", relation.excess, relation.equality, None, relation.defining))
        for number, relation in enumerate(several(rule.relations(view)))
        if isinstance(relation, Relation)
    }
    return Loosened.of(rule, room=room)
