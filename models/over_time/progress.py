"""Where a cohort stands part of the way through, for planning the steps that remain."""

from dataclasses import dataclass, replace

import numpy as np

from ...base import fields
from ...base.arrays import Floats, frozen
from ...base.errors import InputError, Refusal
from .lattice import Lattice


@dataclass(frozen=True, eq=False)
class Progress:
    """The counts observed at the start of a step, in the order of the lattice's states.

    Args:
        step: The step to be decided, from 1. Arrivals after it are still expected.
        waiting: The people who can be treated in each state of that step, entrants included.
        treated: The people treated in each state of the steps before it. With several treatments,
            a row for each.
    """

    step: int
    waiting: Floats
    treated: Floats

    def __post_init__(self) -> None:
        fields.store(self, step=fields.whole("step", self.step, least=1))
        for name in ("waiting", "treated"):
            counts = np.array(getattr(self, name), dtype=float)
            if not (np.isfinite(counts) & (counts >= 0)).all():
                raise InputError(f"{name} must hold numbers of people.")
            fields.store(self, **{name: frozen(counts)})

    def applied_to(self, lattice: Lattice) -> Lattice:
        """The lattice from this step on, starting from the people who are waiting."""
        if self.step > (last := lattice.last_steps.max()):
            raise Refusal(
                f"progress is at step {self.step}, but every group has ended by step {last}, so"
                " there is nothing left to plan."
            )
        layer = lattice.layer(self.step)
        shapes = (layer.stop - layer.start,), (lattice.treatments, layer.start)
        if (self.waiting.shape, np.atleast_2d(self.treated).shape) != shapes:
            each = " for each treatment" * (lattice.treatments > 1)
            raise InputError(
                f"progress must hold {shapes[0][0]} waiting and {layer.start} treated counts{each}."
            )
        arrivals = np.r_[np.zeros(layer.start), self.waiting, lattice.arrivals[layer.stop :]]
        return replace(lattice, arrivals=arrivals, first_step=self.step)

    def past(self, lattice: Lattice) -> Floats:
        """The people treated so far, as a table of treatments by all the states."""
        past = np.zeros(lattice.gains.shape)
        past[:, : self.treated.shape[-1]] = self.treated
        return frozen(past)
