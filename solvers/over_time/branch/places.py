"""The step and the group that each variable and each row of the MILP belongs to."""

import numpy as np
from scipy import sparse

from ....base.arrays import Ints
from .relaxation import ByStates

NONE, SEVERAL = -1, -2


def steps_of_columns(relaxation: ByStates) -> Ints:
    """Each column's step, from 0, or else `NONE` or `SEVERAL`."""
    lattice = relaxation.formulation.problem.lattice
    return _spread(relaxation, np.arange(lattice.horizon).repeat(lattice.parts))


def groups_of_columns(relaxation: ByStates) -> Ints:
    """Each column's group, or else `NONE` or `SEVERAL`."""
    lattice = relaxation.formulation.problem.lattice
    return _spread(relaxation, np.arange(lattice.horizon * lattice.parts) % lattice.groups)


def shared_by_each_row(matrix: sparse.csr_array, places: Ints) -> Ints:
    """The one place that a row's columns have, leaving out those with `NONE`."""
    entries = matrix.tocoo()
    place, row = places[entries.col], entries.row
    least, most = np.full(matrix.shape[0], np.iinfo(np.intp).max), np.full(matrix.shape[0], NONE)
    np.minimum.at(least, row[place != NONE], place[place != NONE])
    np.maximum.at(most, row, place)
    return np.where((least == SEVERAL) | (least < most), SEVERAL, most)


def _spread(relaxation: ByStates, by_cell: Ints) -> Ints:
    """From states and tallies, a place spreads to the variables in rows that have no other."""
    formulation, program = relaxation.formulation, relaxation.program
    problem, lattice = formulation.problem, formulation.problem.lattice
    places = np.full(len(program.lower), NONE)
    for block, columns in program.columns.items():
        if block in problem.decision.tallies:
            places[columns] = by_cell.repeat(lattice.treatments)
        elif block in (formulation.share, formulation.left):
            places[columns] = np.resize(by_cell[lattice.cell[formulation.states]], block.size)
    by_column = sparse.csr_array(program.matrix.T)
    while True:
        of_rows = shared_by_each_row(program.matrix, places).clip(NONE)
        spread = np.where(places == NONE, shared_by_each_row(by_column, of_rows), places)
        if (spread == places).all():
            return places
        places = spread
