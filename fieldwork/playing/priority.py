"""Priority rules for people who stay after a treatment, and the hard caps that they keep."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import Refusal
from ...models.over_time.constraints import FundingRelease
from ...models.over_time.plan import Plan
from ...models.over_time.problem import OverTimeAllocation
from ..replanning.snapshot import Snapshot
from ..replanning.waiting_list import SLIVER

_NEARLY_ALL = 1 - 1e-4  # a plan that treats this fraction of a state means to treat everyone there
_TIE = 1e-9  # an index this small, beside the largest gain, is rounding


@dataclass(frozen=True, eq=False)
class Caps:
    """Every entry of a hard constraint that treatments can only use up, such as a step's cap.

    Attributes:
        usage: What one treatment takes from each cap, by cap and by treatment and state.
        limits: Each cap's limit, in the problem's own units.
        places: For each of the problem's rows that has any caps, which of its entries they are.
    """

    usage: sparse.csc_array
    limits: Floats
    places: dict[str, Ints]

    @classmethod
    def of(cls, problem: OverTimeAllocation) -> Caps:
        """The caps among a problem's constraints and its budget."""
        decision, size = problem.decision, problem.lattice.gains.size
        usages, limits, places = [sparse.csr_array((0, size))], [np.zeros(0)], {}
        for row in problem.program.rows:
            terms = row.excess.terms
            is_stated = problem.has_budget or row.owner != "budget"
            is_on_treatments = terms and terms.keys() <= {*decision.tallies, decision.share}
            if row.penalty is None and is_stated and is_on_treatments:
                each = [matrix @ decision.per_person(block) for block, matrix in terms.items()]
                usage = sparse.csr_array(sum(each[1:], each[0]))
                places[row.name] = np.flatnonzero((usage < 0).sum(axis=1) == 0)
                usages.append(usage[places[row.name]])
                limits.append(-row.excess.constant[places[row.name]])
        return cls(sparse.csc_array(sparse.vstack(usages)), np.concatenate(limits), places)

    def charges(self, plan: Plan) -> Floats:
        """By treatment and state, what a treatment pays for the caps, at a plan's prices."""
        prices, first = np.zeros(len(self.limits)), 0
        for name, entries in self.places.items():
            if name in plan.all_prices:
                prices[first : first + len(entries)] = plan.all_prices[name][entries]
            first += len(entries)
        return np.reshape(prices @ self.usage, plan.problem.lattice.gains.shape)

    def used_later(self, plan: Plan) -> Floats:
        """By step and cap, how much of it a plan uses at the steps after that one."""
        lattice, treated = plan.problem.lattice, plan.treated.ravel()
        places = np.arange(len(treated)), np.tile(lattice.step - 1, lattice.treatments)
        by_step = sparse.csr_array((treated, places), (len(treated), lattice.horizon))
        used = (self.usage @ by_step).toarray().T
        return np.asarray(used.sum(axis=0) - used.cumsum(axis=0))


class PriorityRule:
    """A `Policy` that serves states by their priority for the money, while every cap has room.

    Args:
        problem: The problem.
        scale: The people in one unit of the problem's size.
        priority: By treatment and state, what a treatment is worth, in any one unit.
        turns: Tables by treatment and state of the most people to serve. The rule goes through
            each in turn, and nobody is treated twice at a step.
        caps: The problem's caps.
        set_aside: By step and cap, what is kept for later steps. Only the first turn may use it.
    """

    def __init__(
        self,
        problem: OverTimeAllocation,
        scale: float,
        priority: Floats,
        turns: list[Floats],
        caps: Caps,
        set_aside: Floats | None = None,
    ) -> None:
        self._lattice, self._scale, self._caps = problem.lattice, scale, caps
        self._priority, self._turns = priority / problem.lattice.costs, turns
        self._set_aside = set_aside

    def __call__(self, snapshot: Snapshot) -> Floats:
        lattice, layer = self._lattice, self._lattice.layer(snapshot.step)
        waiting = snapshot.waiting.copy()
        if snapshot.step == 1:
            self._room = np.tile(self._caps.limits * self._scale, (len(waiting), 1))
        treated = np.zeros((len(waiting), lattice.treatments, waiting.shape[1]))
        for number, turn in enumerate(self._turns):
            kept: Floats | float = 0.0
            if number and self._set_aside is not None:
                kept = self._set_aside[snapshot.step - 1] * self._scale
            for treatment, state in _lines(self._priority[:, layer], turn[:, layer] > 0):
                usage = self._caps.usage[:, treatment * lattice.size + layer.start + state].tocsr()
                wanted = np.minimum(waiting[:, state], turn[treatment, layer.start + state])
                people = _within(wanted, usage, self._room - kept)
                self._room -= people @ usage.T
                treated[:, treatment, state] += people
                waiting[:, state] -= people
        return treated


def by_index(plan: Plan, scale: float, caps: Caps) -> PriorityRule:
    """Follow a plan by its index.

    First come the states where treating beats waiting, and then the plan's places in those where
    the two are tied. What the caps then leave, beyond the plan's use of them at later steps, goes
    to anyone for whom it is worth having.

    A tied state gets only its places even if the plan treats everyone there. Otherwise a surplus
    of people in it would push out the next tied state, and upset the steps that follow.
    """
    lattice, index = plan.problem.lattice, np.atleast_2d(plan.index)
    assert plan.policy is not None and plan.present is not None
    fraction, tie = np.atleast_2d(plan.policy), _TIE * np.abs(lattice.gains).max()
    is_for_all = fraction > _NEARLY_ALL
    is_chosen = np.where(plan.present > 0, is_for_all, index == index.max(axis=0))
    comes_first = is_chosen & (index > tie)
    # Carrying the remainders on keeps the places right in total, however small the groups are.
    planned = (fraction * plan.present * scale * ~comes_first).T
    places = np.diff(np.floor(planned.cumsum() + 0.5), prepend=0).reshape(planned.shape).T
    is_worth_having = (index + caps.charges(plan) > tie) | (is_for_all & (plan.present > 0))
    turns = [_everyone_in(comes_first), places, _everyone_in(is_worth_having)]
    return PriorityRule(plan.problem, scale, index, turns, caps, caps.used_later(plan))


def by_priority(
    problem: OverTimeAllocation, scale: float, priority: Floats, caps: Caps
) -> PriorityRule:
    """Serve everyone whose `priority`, by treatment and state, is above 0."""
    return PriorityRule(problem, scale, priority, [_everyone_in(priority > 0)], caps)


def require_a_priority_rule(problem: OverTimeAllocation) -> None:
    """Refuse what a priority rule cannot keep to."""
    obstacle = "scenarios" if problem.scenarios else _first_obstacle(problem)
    if obstacle is not None:
        raise Refusal(
            f"simulate cannot honour {obstacle!r} where people stay after a treatment. It follows"
            " the plan's index, which keeps caps and knows other rules only by their prices."
        )


def _first_obstacle(problem: OverTimeAllocation) -> str | None:
    program = problem.program
    obstacles = {
        "ranked": problem.imposes_order,
        **{rule.title: True for rule in program.natives},
        **{row.owner: True for row in program.rows if any(b.integer for b in row.excess.terms)},
        "fees": bool(program.fees.terms),
        **dict.fromkeys(_caps_through_a_balance(problem), True),
    }
    return next((name for name, is_there in obstacles.items() if is_there), None)


def _caps_through_a_balance(problem: OverTimeAllocation) -> set[str]:
    """Over a long horizon, a release of funds is written on variables, where `Caps` misses it."""
    releases = (rule for rule in problem.rules if isinstance(rule, FundingRelease))
    hard = {rule.title for rule in releases if rule.penalty is None}
    return hard & {row.owner for row in problem.program.rows if row.equality}


def _lines(priority: Floats, is_offered: Flags) -> Iterator[tuple[Ints, Ints]]:
    """Treatments and states in order of service: each state's best treatment, then its next."""
    offered = np.where(is_offered, priority, -np.inf)
    for choice in np.argsort(-offered, axis=0, kind="stable"):
        own = offered[choice, np.arange(len(choice))]
        states = np.argsort(-own, kind="stable")[: np.isfinite(own).sum()]
        if len(states):
            yield choice[states], states


def _everyone_in(states: Flags) -> Floats:
    return np.where(states, np.inf, 0.0)


def _within(wanted: Floats, usage: sparse.csr_array, room: Floats) -> Floats:
    """Cut a line of people short in each cohort, until it fits each cap: the narrowest first."""
    tight = np.flatnonzero((wanted @ usage.T > room).any(axis=0))
    for cap in tight[np.argsort(np.diff(usage.indptr)[tight], kind="stable")]:
        entries = slice(usage.indptr[cap], usage.indptr[cap + 1])
        places, each = usage.indices[entries], usage.data[entries]
        taken = wanted[:, places] * each
        left = room[:, [cap]] - (taken.cumsum(axis=1) - taken)
        wanted[:, places] = np.floor(left / each + SLIVER).clip(0, wanted[:, places])
    return wanted
