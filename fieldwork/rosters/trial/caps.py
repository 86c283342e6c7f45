"""The limits that one step's lottery must keep, however it falls."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ....base.arrays import Flags, Floats, Ints
from ....models.language.program import Row
from ....models.trial.program import TrialProgram

_ROUNDING = 1e-9  # of a limit


@dataclass(frozen=True, eq=False)
class Caps:
    """`per_treated` @ treated + `per_control` @ controls ≤ `room`, on one step's states.

    A cap is an entry of a hard constraint that enrolling more people can only strain, such as the
    budget. No later step could mend it. The step's own floors are held in the same form, with
    negative numbers.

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
    ) -> tuple[Self, Self]:
        """The caps and the floors among some `rows`, for people of whom `scale` make one unit.

        The constraints' own `variables`, such as fees, keep the values that the plan gave them.
        """
        program = rows.program
        hard = [row for row in program.rows if row.penalty is None and not row.defining]
        tables, rooms, is_cap, is_floor = zip(
            *(_at_one_step(row, rows, step, variables) for row in hard), strict=True
        )
        owners = np.repeat([row.owner for row in hard], [len(row.excess) for row in hard])
        table, room = np.concatenate(tables, axis=1), np.concatenate(rooms) * scale
        caps, floors = (
            cls(tuple(owners[chosen]), table[0, chosen], table[1, chosen], room[chosen])
            for chosen in (np.concatenate(is_cap), np.concatenate(is_floor))
        )
        return caps, floors

    def at(self, states: Ints) -> Self:
        """The caps on some of the states."""
        per_treated, per_control = self.per_treated[:, states], self.per_control[:, states]
        return replace(self, per_treated=per_treated, per_control=per_control)

    def after(self, treated: Floats, controls: Floats, spare: str = "") -> Self:
        """The caps once these people are enrolled. Those that `spare` owns stay as they are."""
        taken = self.per_treated @ treated + self.per_control @ controls
        return replace(self, room=self.room - taken * [owner != spare for owner in self.owners])

    def allow(self, treated: Floats, controls: Floats) -> bool:
        """Whether these people fit. A cap that was passed before must be passed no further."""
        taken = self.per_treated @ treated + self.per_control @ controls
        return bool((taken <= np.maximum(self.room, 0) + _ROUNDING * taken).all())

    def unmet(self, treated: Floats) -> Flags:
        """As floors: those that need more than these people treated."""
        return np.asarray(self.per_treated @ treated > self.room + _ROUNDING * np.abs(self.room))

    def strata(self, kinds: Ints) -> Ints:
        """Number the states, with one number for those of a kind that count alike in every cap."""
        columns = np.vstack([kinds, self.per_treated, self.per_control])
        return np.asarray(np.unique(columns, axis=1, return_inverse=True)[1]).ravel()


def _at_one_step(
    row: Row, rows: TrialProgram, step: int, variables: Mapping[str, Floats]
) -> tuple[Floats, Floats, Flags, Flags]:
    """A row's coefficients by arm, entry and state; its room; and its caps and its floors."""
    decision, layer = rows.decision, rows.lattice.layer(step)
    mass = rows.lattice.mass[layer]
    per_share = np.divide(1, mass, out=np.zeros(len(mass)), where=mass > 0)
    table, room = np.zeros((2, len(row.excess), len(mass))), -row.excess.constant
    can_fall, has_other_terms = np.zeros((2, len(room)), bool)
    for block, matrix in row.excess.terms.items():
        if block in rows.program.variables:
            room = room - matrix @ variables[block.name]
            continue
        if block in decision.remainders:  # those left or failing, whom no count here fixes
            columns = np.zeros(0, np.intp)
            can_fall |= abs(matrix).sum(axis=1) > 0
        elif block in decision.tallies:
            columns = decision.tally_index[0, layer]
            table[0] += matrix[:, columns].toarray() * decision.tallies[block][0, layer]
        else:
            columns = np.r_[layer]
            table[int(block is decision.controls)] += matrix[:, columns].toarray() * per_share
        can_fall |= (-matrix).maximum(0).sum(axis=1) > 0
        has_other_terms |= abs(matrix) @ np.isin(np.arange(block.size), columns, invert=True) > 0
    counts_now = table.any(axis=(0, 2))
    only_treating_helps = (table[0] <= 0).all(axis=1) & ~table[1].any(axis=1)
    return table, room, counts_now & ~can_fall, counts_now & only_treating_helps & ~has_other_terms
