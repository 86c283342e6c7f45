"""Whole people for today, from a linear program of the steps that remain.

This is a small branch and bound, in which each branch costs a few pivots. Only today is acted on,
so later steps are branched on only if rounding them would break a row. An answer is put in rank
order and checked against every row before it is accepted.
"""

from typing import NamedTuple

import numpy as np

from ...base.arrays import Floats
from .step_program import SLACK, StepProgram
from .waiting_list import WaitingList

# Each gap is a share of the objective. A branch that promises no more than the gap is dropped.
_FIRST_GAP, _FIRST_NODES = 1e-4, 20
_LATER_GAP, _MOST_NODES = 1e-3, 80
_NODES_FOR_EACH_SUM = 6  # further nodes, since one dive branches on every group and treatment
_WHOLE = 1e-6  # of a person


class _Branch(NamedTuple):
    """Limits on the people in each column, and the most that a plan within them can reach."""

    bound: float
    least: Floats
    most: Floats

    def split(self, bound: float, people: Floats, at: int) -> "list[_Branch]":
        """The branches below and above `people[at]`. The nearer comes last."""
        fewer, more = self.most.copy(), self.least.copy()
        fewer[at], more[at] = np.floor(people[at]), np.ceil(people[at])
        sides = [_Branch(bound, more, self.most), _Branch(bound, self.least, fewer)]
        return sides if people[at] % 1 < 0.5 else sides[::-1]


def whole_treatments(program: StepProgram, line: WaitingList, waiting: Floats) -> Floats | None:
    """Today's people by treatment and state, for the selected cohort.

    None if a short search finds none, or cannot show that they are nearly the best.
    """
    # In the order of branching. With the sums whole first, no fraction can slip from step to step.
    today = np.concatenate([program.sums, program.cells_today, program.states_today.ravel()])
    columns = np.concatenate([today, program.cells_later])
    states = slice(len(today) - line.gains.size, len(today))
    best, objective = None, -np.inf
    branches = [_Branch(np.inf, np.zeros(len(columns)), np.full(len(columns), np.inf))]
    is_diving = True
    for node in range(_MOST_NODES + _NODES_FOR_EACH_SUM * len(program.sums)):
        gap = _FIRST_GAP if node < _FIRST_NODES else _LATER_GAP
        to_beat = -np.inf if best is None else objective + gap * abs(objective) + SLACK
        branches = [branch for branch in branches if branch.bound > to_beat]
        if not branches:
            return best
        if not is_diving:
            branches.sort(key=lambda branch: branch.bound)
        branch = branches.pop()
        plan, is_diving = program.solve(columns, branch.least, branch.most), False
        if plan.values is None or plan.objective is None or plan.objective <= to_beat:
            continue
        people = plan.values[columns] * program.lot
        fractional = np.flatnonzero(np.abs(people - people.round()) > _WHOLE)
        if (fractional < len(today)).any() or (
            len(fractional) and not _can_end_whole(program, plan.values)
        ):
            branches += branch.split(plan.objective, people, fractional[0])
            is_diving = True
            continue

        chosen = np.abs(people[states].round()).reshape(line.gains.shape)
        counts = line.in_rank_order(waiting[None], chosen[None])[0]
        if (counts != chosen).any():
            least, most = branch.least.copy(), branch.most.copy()
            least[states] = most[states] = counts.ravel()
            enough = plan.objective - _LATER_GAP * abs(plan.objective) - SLACK
            plan = program.solve(columns, least, most)
            if plan.values is None or plan.objective is None or plan.objective < enough:
                return None  # the order has a cost, which only the MILP can weigh
            if not _can_end_whole(program, plan.values):
                return None
        assert plan.values is not None and plan.objective is not None
        values = plan.values.copy()
        values[program.states_today] = counts / program.lot
        if plan.objective > objective and program.holds(values):
            best, objective = counts, plan.objective
    return None


def _can_end_whole(program: StepProgram, values: Floats) -> bool:
    """Whether whole numbers near a plan's later ones keep the rows on people and money."""
    people = values[program.cells_later] * program.lot
    used = np.flatnonzero(people > _WHOLE)
    if not len(used):
        return True
    rows, coefficients, per_person = program.rows_on_counts
    so_far = people.reshape(-1, len(program.sums)).cumsum(axis=0).round()
    counts = np.diff(so_far, axis=0, prepend=0).ravel()[used]
    people, effect = people[used], per_person[:, used].toarray()
    most = np.ceil(people - _WHOLE)
    fewest = np.maximum(most - 3, 0)
    amounts = coefficients @ values + effect @ (counts - people)
    lower, upper = program.lower[rows, None] - SLACK, program.upper[rows, None] + SLACK

    def breach(trials: Floats) -> Floats:
        return np.asarray(np.abs(trials - trials.clip(lower, upper)).sum(axis=0))

    # Add or take away one person at a time, each time in the cell where that mends the most.
    moves = np.hstack([effect, -effect])
    while (now := breach(amounts[:, None])[0]) > 0:
        allowed = np.concatenate([counts < most, counts > fewest])
        after = np.where(allowed, breach(amounts[:, None] + moves), np.inf)
        move = int(after.argmin())
        if not after[move] < now * (1 - 1e-9):
            return False
        amounts = amounts + moves[:, move]
        counts[move % len(counts)] += 1 if move < len(counts) else -1
    return True
