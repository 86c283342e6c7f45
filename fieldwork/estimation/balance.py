"""What a hard-budget lottery takes off the variance of an estimate.

An estimate's error is Σ (W − p) e / d, where e is a residual and d = p (1 − p). A lottery that
fixes Σ (W − p) over a block thereby cancels any part of e that is proportional to d there. Blocks
are the strata or, in an ordered draw, runs of neighbours. The terms of the sum are the trial's
units: its clusters, or else its people.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...base.arrays import Flags, Floats, Ints
from ..assignment.draw import Draw, strata_of
from ..assignment.entrants import Entrants
from ..assignment.lottery import queued
from .trial import Trial

_RUN = 1.0  # Σ d over a run of neighbours: 4 people at p = 0.5, and 100 at p = 0.01


@dataclass(frozen=True, eq=False)
class Balance:
    """The blocks in which a trial's draws fixed the number treated.

    Attributes:
        p: Each unit's probability.
        stratum: Each unit's stratum, numbered across all the draws.
        block: Each unit's block.
        fixed: The share of the variance of the unit's stratum's total that the draw removed. It
            is 1 where Σp is whole, and 0 for a stratum of one or a draw that gets no credit.
    """

    p: Floats
    stratum: Ints
    block: Ints
    fixed: Floats

    @classmethod
    def of(cls, trial: Trial, rng: np.random.Generator) -> Self:
        """The balance of each of the trial's draws. `rng` breaks ties in the order."""
        units = trial.units
        p, draw_of_unit = units.one_member(trial.p), units.one_member(trial.draw_of_row)
        stratum, block = np.zeros(len(p), np.intp), np.zeros(len(p), np.intp)
        fixed = np.zeros(len(p))
        for place, draw in enumerate(trial.draws):
            rows, inside = trial.draw_of_row == place, draw_of_unit == place
            if not _earns_credit(trial, draw, rows):
                continue
            people = trial.people if rows.all() else trial.people.take(rows)
            members = Entrants.numbered(units.of_person[rows]) if trial.clustered else None
            own_stratum = strata_of(people, draw.strata)
            order = people.numbers(draw.order) if draw.order else None
            if members:
                if members.first_split(own_stratum) is not None:
                    continue
                own_stratum = members.one_member(own_stratum)
                order = None if order is None else members.means(order)
            own_block = own_stratum if order is None else _runs(own_stratum, order, p[inside], rng)
            stratum[inside] = stratum.max() + 1 + own_stratum
            block[inside] = block.max() + 1 + own_block
            fixed[inside] = _fixed_share(p[inside], own_stratum)
        return cls(p, stratum, block, fixed)

    def fixed_within(self, counted: Flags) -> Floats:
        """`fixed`, but 0 in each stratum that holds a unit that is not `counted` in full."""
        broken = np.bincount(self.stratum, ~counted) > 0
        return np.where(broken[self.stratum], 0.0, self.fixed)

    def local_residuals(self, residuals: Floats) -> Floats:
        """Residuals less what their block cancels, rescaled so that noise keeps its variance."""
        share, scale = self._shares_and_scales
        return (residuals - share * np.bincount(self.block, residuals)[self.block]) / scale

    @cached_property
    def _shares_and_scales(self) -> tuple[Floats, Floats]:
        """Each unit's share of its block's d (0 if alone), and the noise that then remains."""
        d, size = self.p * (1 - self.p), np.bincount(self.block)[self.block]
        share = np.where(size > 1, d / np.bincount(self.block, d)[self.block], 0.0)
        return share, np.sqrt((1 - share) ** 2 + (size - 1) * share**2)

    def extra_means(self, fixed: Floats) -> int:
        """How many means the local residuals use up, beyond the first."""
        return max(int(np.count_nonzero(np.bincount(self.block, fixed))) - 1, 0)


def _earns_credit(trial: Trial, draw: Draw, rows: Flags) -> bool:
    """Whether the draw fixed the number of units treated, and every outcome is there to show it."""
    if draw.method == "independent" or draw.costs or draw.by_size or not rows.any():
        return False
    if trial.too_certain or np.isnan(trial.outcome[rows]).any():
        return False
    # Among a few clusters, one overall total cancels too little to be worth estimating.
    return not trial.clustered or (trial.drawn_whole and bool(draw.strata or draw.order))


def _runs(stratum: Ints, order: Floats, p: Floats, rng: np.random.Generator) -> Ints:
    """Split each stratum into runs along `order` that hold equal amounts of p (1 − p)."""
    queue = queued(rng, stratum, order)
    d, within = (p * (1 - p))[queue], stratum[queue]
    total = np.bincount(within, d)
    runs = np.maximum(total // _RUN, 1)
    passed = np.cumsum(d) - d / 2 - (np.cumsum(total) - total)[within]
    run = np.clip(np.floor(passed / total[within] * runs[within]), 0, runs[within] - 1)
    block = np.empty(len(p), np.intp)
    block[queue] = run + (np.cumsum(runs) - runs)[within]
    return block


def _fixed_share(p: Floats, stratum: Ints) -> Floats:
    fraction = (np.bincount(stratum, p) % 1)[stratum]
    left: Floats = fraction * (1 - fraction) / np.bincount(stratum, p * (1 - p))[stratum]
    return 1 - np.minimum(left, 1)
