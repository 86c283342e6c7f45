"""`search`: section 5.1's exhaustive search over whole spending at each step.

It shares nothing with the MILP but the lattice and the rows, so it is a witness under constraints.
"""

from collections.abc import Mapping

import numpy as np

from ...models.affine import Affine, Block
from ...models.arrays import Floats
from ...models.errors import Refusal
from ...models.over_time.constraints import WholeTreatments
from ...models.over_time.lattice import fill
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.view import OverTimeView
from ...models.program import Program
from ..audit import FEASIBILITY, Audit
from ..interface import Answer, Settings

MOST_ENTRIES = 10_000_000  # schedules times states


def solve_search(problem: OverTimeAllocation, settings: Settings) -> Answer:
    """Small problems with whole treatments, given by rank."""
    settings.require_no_backend("search")
    if not any(isinstance(r, WholeTreatments) and r.penalty is None for r in problem.rules):
        raise Refusal("search needs the constraint 'whole-treatments'.")
    if not problem.ranked or problem.progress:
        raise Refusal("search needs a ranked problem that starts at step 1. Use milp.")
    program, view = problem.program, problem.program.view
    if program.natives:
        raise Refusal(f"search cannot honour {program.natives[0].title!r}. Use milp.")

    treated = _every_schedule(problem)
    values = view.values(treated)
    benefit = (
        view.benefit.sum() if problem.objective == "total" else view.by_group.benefit / view.sizes
    )
    score = _each(benefit, values).min(axis=0)
    ceiling = score - _least_penalty(program, values)
    best, winner = -np.inf, None
    for place in np.argsort(-ceiling):
        if ceiling[place] <= best:
            break
        audit = Audit.of(program, {block: v[:, place] for block, v in values.items()}, Answer(None))
        if not audit.broken and score[place] - audit.penalty > best:
            best, winner = score[place] - audit.penalty, place
    if winner is None:
        return Answer(None, outcome="infeasible")
    return Answer(problem.lattice.by_rank(problem.lattice.by_cell(treated[:, winner])), bound=best)


def _every_schedule(problem: OverTimeAllocation) -> Floats:
    """People treated, as a table of states by schedules, for every schedule within budget."""
    grid, lattice = problem.grid, problem.lattice
    present, treated = np.zeros((2, grid.starts[-1], 1))
    present[grid.layer(1), 0] = lattice.arrivals
    money = np.array([problem.budget])
    for step in range(1, grid.horizon + 1):
        for queue, cost in zip(grid.by_rank(step).T, problem.costs[step - 1], strict=True):
            choices = 1 + np.floor(np.minimum(present[queue].sum(axis=0), money / cost) + 1e-9)
            if choices.sum() * grid.size > MOST_ENTRIES:
                most = MOST_ENTRIES // grid.size
                raise Refusal(f"search stops at {most:,} schedules, and this has more. Use milp.")
            parent = np.arange(len(money)).repeat(choices.astype(int))
            people = np.arange(len(parent)) - np.searchsorted(parent, parent)
            present, treated, money = (
                present[:, parent],
                treated[:, parent],
                money[parent] - people * cost,
            )
            treated[queue] = present[queue] * fill(present[queue], people.astype(float))
        layer = grid.layer(step)
        for chance, reached in zip(lattice.move, grid.slices[1], strict=True):
            present[reached[step - 1]] += chance[layer, None] * (present[layer] - treated[layer])
    return np.asarray(treated[: grid.size])


def _least_penalty(program: Program[OverTimeView], values: Mapping[Block, Floats]) -> Floats:
    """For each schedule, a floor on its penalty: infinite if the hard rows cannot hold.

    The auxiliaries' ranges are narrowed through the rows, which spares most schedules an audit.
    """
    count = next(iter(values.values())).shape[1]
    ranges = {}
    for block in program.variables:
        far = 1e7 * program.scales[block][:, None] * np.ones(count)
        ranges[block] = np.array([np.maximum(block.lower, -far), np.minimum(block.upper, far)])
    sides = [
        (row, sign * row.excess, FEASIBILITY * program.magnitude(row)[:, None])
        for row in program.rows
        for sign in (1, -1)[: 1 + row.equality]
    ]
    penalty = np.zeros(count)
    for last in (False, False, True):
        for row, excess, tolerance in sides:
            least = _each(excess, values)
            auxiliary = [(block, m) for block, m in excess.terms.items() if block in ranges]
            for block, matrix in auxiliary:
                least += matrix.maximum(0) @ ranges[block][0] + matrix.minimum(0) @ ranges[block][1]
            if row.penalty is not None:
                penalty += last * row.penalty * np.maximum(least, 0).sum(axis=0)
                continue
            penalty[(least > tolerance).any(axis=0)] = np.inf
            for block, matrix in auxiliary:
                _narrow(
                    ranges[block], matrix.toarray(), np.maximum(tolerance - least, 0), block.integer
                )
    return penalty


def _narrow(limits: Floats, matrix: Floats, room: Floats, integer: bool) -> None:
    """No variable can move from its best end by more than the room that each row has."""
    before = limits.copy()
    for entry, column in zip(*np.nonzero(matrix), strict=True):
        reach = room[entry] / abs(matrix[entry, column])
        reach = np.floor(reach) if integer else reach
        if matrix[entry, column] > 0:
            limits[1, column] = np.minimum(limits[1, column], before[0, column] + reach)
        else:
            limits[0, column] = np.maximum(limits[0, column], before[1, column] - reach)


def _each(expression: Affine, values: Mapping[Block, Floats]) -> Floats:
    """The part of an expression that the schedules decide, as a table of entries by schedules."""
    known = np.tile(expression.constant[:, None], next(iter(values.values())).shape[1])
    return sum(
        (m @ values[block] for block, m in expression.terms.items() if block in values), known
    )
