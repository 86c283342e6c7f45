"""`search`: section 5.1's exhaustive search over whole spending at each step.

It shares nothing with the MILP but the lattice and the rows, so it is a witness under constraints.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Floats
from ....base.errors import Refusal
from ....base.fields import LARGEST
from ....models.language.affine import Affine, Block
from ....models.language.program import Program
from ....models.over_time.problem import OverTimeAllocation
from ....models.over_time.queues import fill
from ....models.over_time.view import OverTimeView
from ....models.result import FEASIBILITY
from ...certify.evaluation import Evaluation
from ...features import Feature
from ...interface import Answer, Outcome, Settings
from ...method import Method
from ..simple_plans import whole_people

MOST_ENTRIES = 10_000_000  # schedules times states
_ROUNDING = 1e-12  # of a sum


def solve_search(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Solve a small ranked problem with whole treatments, by trying every schedule."""
    _require_one_plan_for_each_schedule(problem)
    lattice, decision = problem.lattice, problem.decision
    program = replace(problem.program, on_numbers=None)  # which `solve` runs on the winner

    treated = _every_schedule(problem)
    values = _block_values(problem, treated)
    if problem.objective == "max-min":
        score = _by_schedule((program.view.by_group.benefit / problem.sizes).affine, values).min(
            axis=0
        )
        values[decision.worst] = score[None]
    else:
        score = _by_schedule(program.view.benefit.sum().affine, values)[0]
    bounds = score - _least_penalty(program, values)
    best, winner, bound, outcome = -np.inf, None, -np.inf, "finished"
    for place in np.argsort(-bounds):
        if bounds[place] <= best:
            break
        if settings.out_of_time:
            bound, outcome = bounds[place], "time_limit"
            break
        evaluation = Evaluation.of(program, {block: v[:, place] for block, v in values.items()})
        if not evaluation.broken and score[place] - evaluation.penalty > best:
            best, winner = score[place] - evaluation.penalty, place
    if winner is None:
        return Answer(None, outcome="infeasible" if outcome == "finished" else "time_limit")
    policy = lattice.by_rank(lattice.by_cell(treated[:, winner]))
    return Answer(policy, bound=max(best, bound), outcome=cast(Outcome, outcome))


SEARCH = Method(
    "search",
    OverTimeAllocation,
    solve_search,
    takes={
        *(Feature.CONSTRAINTS, Feature.SINGLE_STATES, Feature.OWN_VARIABLES),
        *(Feature.WHOLE_TREATMENTS, Feature.ROUNDS, Feature.INTEGERS),
    },
    needs=(Feature.WHOLE_TREATMENTS, "the constraint 'whole-treatments'"),
)


def _require_one_plan_for_each_schedule(problem: OverTimeAllocation) -> None:
    """Refuse whatever leaves a choice open once the numbers by step and group are fixed."""
    lattice, program = problem.lattice, problem.program
    places = lattice.cell * lattice.size + lattice.rank
    obstacles = {
        "a problem that is not ranked": not problem.ranked,
        "progress": problem.progress is not None,
        "states of equal rank, such as later arrivals": len(np.unique(places)) < lattice.size,
        "an objective of your own": callable(problem.objective),
        "rules on who is left or fails": problem.decision.remainders.keys()
        & {*program.blocks_read},
    }
    for obstacle in filter(obstacles.get, obstacles):
        raise Refusal(f"search cannot honour {obstacle}. Use milp.")


def _every_schedule(problem: OverTimeAllocation) -> Floats:
    """People treated, as a table of states by schedules, for every schedule within budget."""
    lattice = problem.lattice
    present, treated = lattice.arrivals[:, None].copy(), np.zeros((lattice.size, 1))
    money = np.array([problem.budget])
    for step in lattice.open_steps:
        layer = lattice.layer(step)
        for group, cost in enumerate(problem.treatment_costs[step - 1, :, 0]):
            queue = layer.start + np.flatnonzero(lattice.group[layer] == group)
            queue = queue[np.argsort(-lattice.rank[queue])]
            choices = 1 + whole_people(np.minimum(present[queue].sum(axis=0), money / cost))
            if choices.sum() * lattice.size > MOST_ENTRIES:
                most = MOST_ENTRIES // lattice.size
                raise Refusal(f"search stops at {most:,} schedules, and this has more. Use milp.")
            parent = np.arange(len(money)).repeat(choices.astype(int))
            people = np.arange(len(parent)) - np.searchsorted(parent, parent)
            present, treated = present[:, parent], treated[:, parent]
            money = money[parent] - people * cost
            treated[queue] = present[queue] * fill(present[queue], people.astype(float))
        if step < lattice.horizon:
            moving_on = present[layer] - treated[layer]
            present[lattice.layer(step + 1)] += lattice.moves(step).T @ moving_on
    return treated


def _block_values(problem: OverTimeAllocation, treated: Floats) -> dict[Block, Floats]:
    """The view's variables, with a column for each schedule."""
    lattice, decision = problem.lattice, problem.decision
    places = lattice.cell, np.arange(lattice.size)
    values = {
        tally: csr_array((per_person[0], places), (tally.size, lattice.size)) @ treated
        for tally, per_person in decision.tallies.items()
    }
    if decision.share in problem.program.blocks:
        values[decision.share] = treated / np.where(lattice.mass > 0, lattice.mass, 1)[:, None]
    return values


def _least_penalty(program: Program[OverTimeView], values: Mapping[Block, Floats]) -> Floats:
    """For each schedule, a floor on its penalty: infinite if the hard rows cannot hold.

    The auxiliaries' ranges are narrowed through the rows, which spares evaluating most schedules.
    """
    count = next(iter(values.values())).shape[1]
    ranges = {}
    for block in (block for block in program.variables if block not in values):
        limits = np.clip([block.lower, block.upper], -LARGEST, LARGEST)
        ranges[block] = limits[:, None, None] * np.ones((block.size, count))
    sides = [
        (row, sign * row.excess, FEASIBILITY * program.magnitude(row)[:, None])
        for row in program.rows
        for sign in (1, -1)[: 1 + row.equality]
    ]
    penalty = np.zeros(count)
    for counts_penalties in (False, False, False, True):  # three passes narrow the ranges first
        for row, excess, tolerance in sides:
            least = _by_schedule(excess, values)  # the lowest excess that the auxiliaries allow
            auxiliary = [(block, m) for block, m in excess.terms.items() if block in ranges]
            for block, matrix in auxiliary:
                least += matrix.maximum(0) @ ranges[block][0] + matrix.minimum(0) @ ranges[block][1]
            if row.penalty is not None:
                penalty += counts_penalties * row.penalty * np.maximum(least, 0).sum(axis=0)
                continue
            penalty[(least > tolerance).any(axis=0)] = np.inf
            # The far ends of a range swamp the digits of `least`, so the room allows for that.
            room = np.maximum(tolerance - least, 0) + _ROUNDING * np.abs(least)
            for block, matrix in auxiliary:
                _narrow(ranges[block], matrix.toarray(), room, block.integer)
    return penalty


def _narrow(limits: Floats, matrix: Floats, room: Floats, integer: bool) -> None:
    """Tighten `limits` in place, given each row's `room` with every variable at its best limit."""
    before = limits.copy()
    for entry, column in zip(*np.nonzero(matrix), strict=True):
        reach = room[entry] / abs(matrix[entry, column])
        reach = np.floor(reach) if integer else reach
        if matrix[entry, column] > 0:
            limits[1, column] = np.minimum(limits[1, column], before[0, column] + reach)
        else:
            limits[0, column] = np.maximum(limits[0, column], before[1, column] - reach)


def _by_schedule(expression: Affine, values: Mapping[Block, Floats]) -> Floats:
    """The part of an expression that the schedules decide, as a table of entries by schedules."""
    known = np.tile(expression.constant[:, None], next(iter(values.values())).shape[1])
    return sum(
        (m @ values[block] for block, m in expression.terms.items() if block in values), known
    )
