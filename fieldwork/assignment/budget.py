"""Fitting probabilities to a budget that pays for whole people, and carrying over the rest.

Amounts are in people or, where there is a cost column, in its units. A draw records the
probabilities after they are fitted, so fitting them biases no estimate.

Probabilities are lowered in proportion, except that no stratum's total falls past a whole number. A
total that is whole to the precision typed counts as whole, so 300 people at 0.333 get 100 places.
With no budget they are lowered to whole places if that loses at most 3%. Otherwise they are kept,
and the last place goes by lot. With costs and no budget, the budget is what they plan to spend.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...base.arrays import Floats, Ints
from ...base.errors import InputError
from .lottery import ROUNDING

MOST_WASTE = 0.03  # the share of a table's places that rounding down may cost it unasked

_SIX_DECIMALS = 2e-6  # the relative error of a share that is typed as 0.333333, or of a float32


@dataclass(frozen=True)
class Allowance:
    """What one draw may spend.

    Attributes:
        limit: No draw spends more than this.
        planned: The most that the probabilities may plan to spend.
    """

    limit: float
    planned: float

    @classmethod
    def of(cls, budget: float, costs: Floats, carried: float = 0.0, reserve: float = 1.0) -> Self:
        """The allowance under a budget, to which earlier draws may add what they `carried` over.

        With equal costs it is the budget rounded down to whole places, or rounded up if what was
        carried over pays for that. With unequal costs the last coin can add anyone, so the plan
        leaves room for the dearest, or for the share `reserve` of that cost. A large remainder is
        spread over several draws.
        """
        dearest = float(costs.max())
        if np.ptp(costs):
            limit = budget + float(np.clip(carried, -dearest, 2 * dearest))
            return cls(limit, max(limit - reserve * dearest, 0.0))
        places = _snapped(budget / dearest)
        affordable = math.floor(_snapped(places + carried / dearest))
        whole = min(max(affordable, math.floor(places)), math.ceil(places))
        return cls(whole * dearest, whole * dearest)


def planned_spend(p: Floats, costs: Floats) -> float:
    """Σ cost × p, as whole places if only the precision of `p` keeps it from being whole.

    So 300 people at 0.333 plan for 100 places, and not for 99.9.
    """
    if np.ptp(costs):
        return float(costs @ p)
    places = _snapped(float(p.sum()))
    decimals = next((n for n in range(7) if np.array_equal(p.round(n), p)), 0)
    if decimals >= 3:
        typing_error = min(len(p) * 0.5 * 10.0**-decimals, 0.1 + ROUNDING)
        if abs(places - round(places)) <= typing_error:
            places = round(places)
    return places * float(costs[0])


def check_affordable(p: Floats, costs: Floats, allowance: Allowance) -> None:
    """Refuse probabilities that pass the plan by more than one person, or by all that can move."""
    spend = float(costs @ p)
    excess, movable = spend - allowance.planned, float(costs[p < 1] @ p[p < 1])
    if excess <= ROUNDING * costs.max():
        return
    if excess > costs.max() + ROUNDING * allowance.planned or excess >= movable - ROUNDING:
        dearest = f" The dearest to treat costs {costs.max():,.7g}." if np.ptp(costs) else ""
        raise InputError(
            f"the probabilities plan for {spend:,.7g}, and the budget allows "
            f"{allowance.limit:,.7g}.{dearest} Solve for that budget, or give a larger one."
        )


def fitted(p: Floats, costs: Floats, stratum: Ints, planned: float) -> Floats:
    """The probabilities, scaled so that they plan to spend `planned`. Those of 0 and 1 stay.

    With equal costs no stratum's total passes a whole number, so a pair that adds up to one place
    still does.
    """
    movable = (p > 0) & (p < 1) & (costs > 0)
    change = planned - float(costs @ p)
    if not movable.any() or abs(change) <= ROUNDING / 10 * costs[movable].min():
        return p
    # Scaling 1 - p down is the mirror image of scaling p down, and cannot pass 1.
    shrinking = np.where(movable, p if change < 0 else 1 - p, 0.0)
    totals = np.asarray(np.bincount(stratum, costs * shrinking), float)
    fractions = totals if np.ptp(costs) else (totals / costs[0] + ROUNDING / 10) % 1 * costs[0]
    room = fractions if fractions.sum() >= abs(change) - ROUNDING else totals
    rates = _capped_rates(abs(change), totals, room)
    result: Floats = np.clip(p + np.sign(change) * rates[stratum] * shrinking, 0, 1)
    return result


def _capped_rates(amount: float, totals: Floats, room: Floats) -> Floats:
    """The share to take from each total, equal for all but those that have less `room`."""
    caps = np.divide(room, totals, out=np.zeros(len(totals)), where=totals > 0)
    order = np.argsort(caps)
    # What is taken in all, if the common rate is each of the caps in turn.
    taken = np.cumsum(room[order]) + caps[order] * (totals.sum() - np.cumsum(totals[order]))
    rate = np.interp(amount, np.r_[0, taken], np.r_[0, caps[order]])
    return np.minimum(caps, rate)


def _snapped(places: float) -> float:
    tolerance = max(ROUNDING, min(_SIX_DECIMALS * places, 0.005))
    return float(round(places)) if abs(places - round(places)) <= tolerance else places
