"""Finding the binaries that close a whole group.

They are read from the rows, so it is all one whether a model says `implies(1 - on, treated == 0)`,
`either(...)` or `treated <= M * on`, and whether it says so once or for each step.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....base.arrays import Ints
from ....models.language.affine import Affine, Block
from ....models.over_time.decision import Decision
from ....models.over_time.problem import OverTimeAllocation


class Gate(NamedTuple):
    """One binary, and the value at which it lets nobody be treated."""

    block: Block
    entry: int
    closed_at: int

    @property
    def is_open(self) -> Affine:
        """1 where people may be treated, and else 0."""
        binary = Affine.of(self.block)[self.entry]
        return 1 - binary if self.closed_at else binary


def find_gates(problem: OverTimeAllocation) -> dict[int, Gate]:
    """By the number of a group, a binary that rules out every treatment in it at every step."""
    decision, lattice = problem.decision, problem.lattice
    closed: dict[Gate, list[Ints]] = defaultdict(list)
    for row in problem.program.rows:
        if row.penalty is None:
            for excess in (row.excess, -row.excess) if row.equality else (row.excess,):
                for gate, entries in _closures(excess, decision):
                    closed[gate].append(entries)

    is_possible = decision.most.ravel() > 0
    is_possible &= np.repeat(lattice.by_cell(lattice.mass) > 0, lattice.treatments)
    part = decision.part_of(decision.treated)
    needed = np.bincount(part[is_possible], minlength=lattice.parts)
    gates: dict[int, Gate] = {}
    for gate, lists in closed.items():
        entries = np.unique(np.concatenate(lists))
        covered = np.bincount(part[entries[is_possible[entries]]], minlength=lattice.parts)
        gates |= dict.fromkeys(np.flatnonzero((covered == needed) & (needed > 0)).tolist(), gate)
    return gates


def _closures(excess: Affine, decision: Decision) -> Iterator[tuple[Gate, Ints]]:
    """Each gate in `excess <= 0`, with the entries of a tally that it holds to 0.

    An entry of the row counts if it holds one binary, and besides that only people or money with
    positive weights, for which the binary can leave no room.
    """
    binaries = [b for b in excess.terms if b.is_binary]
    tallies = [b for b in (decision.treated, decision.spend) if b in excess.terms]
    if not (binaries and tallies):
        return
    weights = [excess.terms[block] for block in tallies]
    # By entry of the row: how many terms it has, and how many are people or money, with a plus.
    in_all = np.sum([(abs(matrix) > 0).sum(axis=1) for matrix in excess.terms.values()], axis=0)
    counted = np.sum([(matrix > 0).sum(axis=1) for matrix in weights], axis=0)
    for block in binaries:
        switches = excess.terms[block].tocoo()
        for at, entry, weight in zip(switches.row, switches.col, switches.data, strict=True):
            has_no_room = excess.constant[at] + max(weight, 0) >= 0
            if weight and has_no_room and in_all[at] == counted[at] + 1:
                gate = Gate(block, int(entry), closed_at=int(weight > 0))
                for matrix in weights:
                    own = slice(*matrix.indptr[at : at + 2])
                    yield gate, matrix.indices[own][matrix.data[own] > 0].astype(np.intp)
