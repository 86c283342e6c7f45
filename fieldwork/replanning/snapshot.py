"""What a policy knows when it decides a step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...base.arrays import Floats


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Some cohorts at the start of one step. Amounts are in people and money.

    Attributes:
        step: The step to decide, from 1.
        waiting: By cohort and state of that step, the people who are active and untreated.
        spent: By cohort, what treatments have cost so far.
        earlier: For each earlier step, those treated by cohort, treatment and state. None if that
            is not kept, since only constraints need it.
        spent_today: The part of `spent` that went on this step, if it was decided once already.
    """

    step: int
    waiting: Floats
    spent: Floats
    earlier: tuple[Floats, ...] | None = ()
    spent_today: float = 0.0

    @classmethod
    def at_start(cls, waiting: Floats, keep_history: bool = True) -> Snapshot:
        """Step 1, with nothing spent."""
        return cls(1, waiting, np.zeros(len(waiting)), () if keep_history else None)

    def after(self, treated: Floats, costs: Floats, waiting: Floats) -> Snapshot:
        """The next step, with these people `waiting`.

        Args:
            treated: Those treated at this step, by cohort, treatment and state.
            costs: What one treatment costs at this step, by treatment and state.
            waiting: The people at the next step, by cohort and state.
        """
        earlier = None if self.earlier is None else (*self.earlier, treated)
        return Snapshot(self.step + 1, waiting, self.spent + cost_of(treated, costs), earlier)

    def history(self, treatments: int) -> Floats:
        """Those treated, by cohort, treatment and state of the earlier steps."""
        assert self.earlier is not None
        return np.concatenate([np.zeros((len(self.spent), treatments, 0)), *self.earlier], axis=2)


Policy = Callable[[Snapshot], Floats]  # how many to treat now, by cohort, treatment and state


def cost_of(treated: Floats, costs: Floats) -> Floats:
    """What each cohort pays for `treated[cohort, treatment, state]`."""
    return np.asarray(treated.reshape(len(treated), costs.size) @ costs.ravel())
