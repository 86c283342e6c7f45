"""The MILP as rows over variables, before any modelling library sees it.

It works in shares of `mass`, never in masses, which fall far below any solver's tolerance. With x
the share treated, z the share left, and w the part of a state's mass that came from each parent:

    x[s] + z[s] = Σ w · z[parent]            spend[t] = Σ cost · mass[s] · x[s]
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ...models.affine import Affine, Block
from ...models.arrays import Flags, Floats, Ints
from ...models.errors import Refusal
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.view import OverTimeView
from ...models.program import Program, Row
from .big_m import tightened

MOST_STATES = 250_000
_NEGLIGIBLE = 1e-11


@dataclass(frozen=True, eq=False)
class Extent:
    """How much of the model to write."""

    rarity: float = _NEGLIGIBLE  # leave out states that hold less of one step's treatments
    ordered: frozenset[int] = frozenset()  # the cells, as in `Grid.cell`, with rank binaries
    steps: Flags | None = None  # where treatment is allowed, if not everywhere
    totals: bool = False  # give every total a variable, even if no row uses it


@dataclass(frozen=True, eq=False)
class Formulation:
    """Maximise `objective` over the rows of `program`, less the penalties of the soft ones."""

    program: Program[OverTimeView]
    objective: Affine
    states: Ints  # those of the grid that have variables
    share: Block
    left: Block


def formulate(problem: OverTimeAllocation, extent: Extent) -> Formulation:
    """The problem's rows, with the flows, totals and rank binaries that give them meaning."""
    program = problem.program
    view, grid = program.view, problem.grid
    states = np.flatnonzero(_kept(problem, extent))
    if len(states) > MOST_STATES:
        raise Refusal(
            f"milp takes up to {MOST_STATES:,} states and this has {len(states):,}."
            " Use longer steps or fewer groups, or dp if the budget is the only constraint."
        )
    parts = [grid.step, grid.count, *[grid.latest] * grid.memory]
    parts += [np.array(view.groups)[grid.group]] * (grid.groups > 1)
    labels = tuple(
        map(",".join, zip(*(part[states].astype(str).tolist() for part in parts), strict=True))
    )
    scale = np.asarray(view.share_block.scale)[states]
    share = Block("share", len(states), 0, 1, scale=scale, labels=labels)
    left = Block("left", len(states), 0, 1, scale=1.0, labels=labels)
    x, z = Affine.of(share), Affine.of(left)

    def on_kept_states(row: Row) -> Row:
        terms = dict(row.excess.terms)
        if view.share_block in terms:
            terms[share] = terms.pop(view.share_block)[:, states]
        return replace(row, excess=replace(row.excess, terms=terms))

    rows = [on_kept_states(tightened(row, program.variables)) for row in program.rows]
    rows.append(_flow(problem, states, x, z))
    used = {block for row in rows for block in row.excess.terms} | {*view.objective.terms}
    for block, weight in view.tallies.items():
        if block in used or extent.totals or program.natives:
            amounts = (problem.lattice.mass * weight)[states]
            total = csr_array(
                (amounts, (grid.cell[states], np.arange(len(states)))), (block.size, len(states))
            )
            rows.append(
                _defining(f"total_{block.name}", Affine.of(block) - x.transform(total), True)
            )
    if view.round_block is not None and len(states):
        # Implied for whole binaries, and far tighter than the definition for fractional ones.
        rows.append(_defining("round_open", x - view.rounds[grid.step[states] - 1] * scale))
    if extent.steps is not None and (closed := ~extent.steps[grid.step[states] - 1]).any():
        rows.append(_defining("closed", x[closed]))
    rows += _rank(problem, states, np.isin(grid.cell[states], list(extent.ordered)), x, z)
    return Formulation(replace(program, rows=tuple(rows)), view.objective, states, share, left)


def _kept(problem: OverTimeAllocation, extent: Extent) -> Flags:
    """The states worth a variable. The recheck covers the whole lattice, and guards the rest."""
    program, mass = problem.program, problem.lattice.mass
    view, whole = program.view, bool(program.natives)
    kept = mass > extent.rarity * view.typical.ravel()[problem.grid.cell]
    for row in program.rows:
        if (matrix := row.excess.terms.get(view.share_block)) is not None:
            weight = abs(matrix).T @ (1 / program.magnitude(row))
            whole |= bool((weight[~kept] > _NEGLIGIBLE).any())
    if extent.steps is not None:
        kept &= problem.grid.step <= np.flatnonzero(extent.steps)[-1] + 1
    return mass > 1e-300 if whole else kept


def _flow(problem: OverTimeAllocation, states: Ints, x: Affine, z: Affine) -> Row:
    grid, lattice = problem.grid, problem.lattice
    place = np.full(grid.starts[-1], -1)
    place[states] = np.arange(len(states))
    step = grid.step[states]
    children = (
        states + np.diff(grid.starts)[step - 1] + grid.groups * np.arange(grid.branches)[:, None]
    )
    branch, parent = np.nonzero(place[children] >= 0)
    child = children[branch, parent]
    part = (lattice.mass * lattice.move)[branch, states[parent]] / lattice.mass[child]
    inflow = csr_array((part, (place[child], parent)), (len(states), len(states)))
    arriving: Floats = (step == lattice.first_step).astype(float)
    return _defining("flow", x + z - z.transform(inflow) - arriving, True)


def _rank(
    problem: OverTimeAllocation, states: Ints, chosen: Flags, x: Affine, z: Affine
) -> Iterator[Row]:
    """A binary for each two neighbours in rank: to treat the lower, empty the higher."""
    grid, at = problem.grid, np.flatnonzero(chosen)
    cell = grid.cell[states]
    at = at[np.lexsort((grid.latest[states[at]], grid.count[states[at]], cell[at]))]
    neighbours = cell[at[:-1]] == cell[at[1:]]
    lower, higher = at[:-1][neighbours], at[1:][neighbours]
    if len(lower):
        labels = x[lower].labels
        reached = Affine.of(Block("reached", len(lower), 0, 1, integer=True, labels=labels))
        chained = np.flatnonzero(higher[:-1] == lower[1:])
        yield _defining(
            "rank_open", x[lower] - reached * np.asarray(next(iter(x.terms)).scale)[lower]
        )
        yield _defining("rank_clear", z[higher] + reached - 1)
        if len(chained):
            yield _defining("rank_chain", reached[chained] - reached[chained + 1])


def _defining(name: str, excess: Affine, equality: bool = False) -> Row:
    return Row(f"_{name}", "", excess, equality, defining=True)
