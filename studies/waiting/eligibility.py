"""Sections 4.1 and 4.2: how many eligible people one round is sure to reach, step by step."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import betainc, softmax

from ...base.arrays import Flags, Floats, frozen
from ...models.one_time import OneTimeAllocation
from ...models.over_time.quadrature import Nodes, refine

_ROUNDING = 1e-12  # so that a case of equality does not turn on the last digit
_RAREST = 1e-40  # nodes that hold a smaller share of the active are skipped


@dataclass(frozen=True, eq=False)
class EligibleShares:
    """The quantities of Eqs. (6) to (11), from step 1. NaN stands for undefined."""

    active: Floats  # Nᵗ
    share: Floats  # Prᵗ(p ≥ cᵗ)
    cutoff: Floats  # cᵗ; nobody is eligible at the horizon
    warning_rate: Floats  # b̃ᵗ; undefined where the budget does not cover the highest count
    reached: Floats  # Uᵗ, in people
    broad: Flags
    error: float

    @classmethod
    def of(cls, problem: OneTimeAllocation) -> "EligibleShares":
        """With binomial counts, and no normal approximation."""
        rule, horizon, lattice = problem.eligibility, problem.horizon, problem.over_time.lattice
        steps, active = np.arange(1, horizon + 1), lattice.by_cell(lattice.mass)[:, 0]
        least = np.array([_least_count(problem, step) for step in steps.tolist()])
        shares = [_shares(problem, step, count) for step, count in enumerate(least, 1)]
        share, reached, errors = np.transpose(shares)
        share, reached = np.where(active > 0, share, np.nan), reached * active
        rate = np.where(least <= steps, least / steps, np.nan)
        cutoff = np.array([rule.cutoff(step, horizon) for step in steps[:-1]] + [np.nan])
        chance = np.append(problem.signal.chance(cutoff[:-1]), np.nan)
        room = chance - rate - np.sqrt(chance * (1 - chance) / steps)
        broad = (cutoff >= 0.5 - _ROUNDING) & (room >= -_ROUNDING)  # Definition 4.2
        for array in (active, share, cutoff, rate, reached, broad):
            frozen(array)
        return cls(active, share, cutoff, rate, reached, broad, max(lattice.error, errors.max()))

    @property
    def first_broad_step(self) -> int | None:
        """t*, if targeting is ever broad."""
        return int(self.broad.argmax()) + 1 if self.broad.any() else None


def _least_count(problem: OneTimeAllocation, step: int) -> int:
    """Eq. (9): the least k whose pessimistic rank ERᵗ(k) is within the budget, or else t + 1."""
    lattice, places = problem.over_time.lattice, problem.places[step - 1]
    rank = lattice.mass[lattice.layer(step)][::-1].cumsum()
    return step + 1 - (int((rank <= places * (1 + _ROUNDING)).sum()) if places else 0)


def _shares(problem: OneTimeAllocation, step: int, count: int) -> tuple[float, float, float]:
    """Prᵗ(p ≥ cᵗ); Eq. (10)'s Prᵗ(p ≥ cᵗ and yᵗ ≥ count); and their relative error."""
    rule, signal, horizon = problem.eligibility, problem.signal, problem.horizon
    cuts = [*signal.breakpoints, *rule.jumps(step, horizon)]

    @cache  # a discrete prior has the same nodes at every spacing
    def over(nodes: Nodes) -> Floats:
        people, p = softmax(nodes.log_weight + (step - problem.prior_step) * nodes.log_q), nodes.p
        eligible = (rule.value(step, p, horizon) > 0) & (people > _RAREST)
        people, p = people[eligible], p[eligible]
        if not 0 < count <= step:
            return np.array([people.sum(), 0 if count else people.sum()])
        return np.array([people.sum(), people @ betainc(count, step + 1 - count, signal.chance(p))])

    def distance(coarse: Floats, fine: Floats) -> float:
        return float((np.abs(coarse - fine) / np.maximum(fine, 1e-9)).max())

    (share, reached), error = refine(lambda h: over(problem.prior.nodes(h, cuts)), distance, step)
    return share, reached, error
