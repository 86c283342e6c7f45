"""The limits that one step's lottery must keep, however it falls."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...models.arrays import Floats, Ints
from ...models.over_time_trial.program import TrialProgram

_ROUNDING = 1e-9  # of a limit


@dataclass(frozen=True, eq=False)
class Caps:
    """`per_treated` @ treated + `per_control` @ controls ≤ `room`, on one step's states.

    A cap is an entry of a hard constraint that enrolling more people can only strain, such as the
    budget. No later step could mend it.

    Attributes:
        owners: The constraint that each cap comes from.
        per_treated: By cap and state, what one treated person takes.
        per_control: What one control takes.
        room: What is left of each cap.
    """

    owners: tuple[str, ...]
    per_treated: Floats
    per_control: Floats
    room: Floats

    @classmethod
    def of(
        cls, rows: TrialProgram, step: int, variables: Mapping[str, Floats], scale: float
    ) -> Self:
        """The caps among some `rows`, in people, of whom `scale` make one unit of their size.

        The constraints' own `variables`, such as fees, keep the values that the plan gave them.
        """
        decision, program = rows.decision, rows.program
        layer = decision.lattice.layer(step)
        mass = decision.lattice.mass[layer]
        per_share = np.divide(1, mass, out=np.zeros(len(mass)), where=mass > 0)
        owners, tables, rooms = list[str](), [np.zeros((2, 0, len(mass)))], [np.zeros(0)]
        for row in program.rows:
            if row.penalty is not None or row.defining:
                continue
            table, room = np.zeros((2, len(row.excess), len(mass))), -row.excess.constant
            is_cap = np.ones(len(room), bool)
            for block, matrix in row.excess.terms.items():
                if block in program.variables:
                    room = room - matrix @ variables[block.name]
                    continue
                is_cap &= (abs(matrix) if block in decision.remainders else -matrix).maximum(0).sum(
                    1
                ) == 0
                if block in decision.tallies:
                    today = matrix[:, decision.tally_index[0, layer]].toarray()
                    table[0] += today * decision.tallies[block][0, layer]
                else:
                    table[int(block is decision.controls)] += matrix[:, layer].toarray() * per_share
            is_cap &= table.any(axis=(0, 2))
            owners += [row.owner] * int(is_cap.sum())
            tables.append(table[:, is_cap])
            rooms.append(room[is_cap] * scale)
        per_treated, per_control = np.concatenate(tables, axis=1)
        return cls(tuple(owners), per_treated, per_control, np.concatenate(rooms))

    def after(self, treated: Floats, controls: Floats, spare: str = "") -> Self:
        """The caps once these people are enrolled. Those that `spare` owns stay as they are."""
        taken = self.per_treated @ treated + self.per_control @ controls
        return replace(self, room=self.room - taken * [owner != spare for owner in self.owners])

    def allow(self, treated: Floats, controls: Floats) -> bool:
        """Whether these people fit. A cap that was passed before must be passed no further."""
        taken = self.per_treated @ treated + self.per_control @ controls
        return bool((taken <= np.maximum(self.room, 0) + _ROUNDING * taken).all())

    def strata(self, groups: Ints) -> Ints:
        """Number the states, with one number for those of a group that count alike in every cap."""
        columns = np.vstack([groups, self.per_treated, self.per_control])
        return np.asarray(np.unique(columns, axis=1, return_inverse=True)[1]).ravel()
