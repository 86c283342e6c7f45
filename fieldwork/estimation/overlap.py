"""People whose chance of one arm was so small that none of them landed in it.

Weighting then lets other people stand in for them, and nothing in the residuals shows the error.
"""

from dataclasses import dataclass

import numpy as np

from ...base.arrays import Flags, Floats
from ...base.errors import InputError

_SMALL_CHANCE = 0.2  # as a share of the mean chance of that arm

# How far a band would shift the estimate, in standard errors, if its effect differed from the
# others' by the outcome's standard deviation.
_HARMLESS_SHIFT = 0.2
_MOST_SHIFT = 2.0


@dataclass(frozen=True)
class Band:
    """The people whose chance of an arm is small, and below that of everyone in the arm.

    Attributes:
        treated: Whether the arm that they lack is the treated.
        people: How many they are.
        share: Their share of everyone.
        unrepresented: That share, less a part for each person whose chance is near that of
            someone in the arm. Chances follow traits, so such a neighbour stands in well.
        chance: Their greatest chance of that arm.
        next_chance: The least such chance among the rest.
        shift: How far they could shift the estimate: see `_HARMLESS_SHIFT`.
    """

    treated: bool
    people: int
    share: float
    unrepresented: float
    chance: float
    next_chance: float
    shift: float


def unseen_bands(p: Floats, treated: Flags, weights: Floats) -> list[Band]:
    """The band that each arm lacks, if it lacks one that is large enough to matter.

    The weights sum to 1 in each arm, and are 0 for people with no outcome.
    """
    bands, seen = [], weights > 0
    for arm, chance in ((True, p), (False, 1 - p)):
        least_seen = chance[seen & (treated == arm)].min()
        inside = chance < min(least_seen, _SMALL_CHANCE * chance.mean())
        unrepresented = float(np.sum(1 - chance[inside] / least_seen)) / len(p)
        shift = unrepresented / float(np.sqrt(weights @ weights))
        if shift > _HARMLESS_SHIFT:
            band = Band(
                treated=arm,
                people=int(inside.sum()),
                share=float(inside.mean()),
                unrepresented=unrepresented,
                chance=float(chance[inside].max()),
                next_chance=float(chance[~inside].min()),
                shift=shift,
            )
            bands.append(band)
    return bands


def check_overlap(bands: list[Band], among: str = "") -> None:
    """Refuse a band so large that a guess at its effect would decide the answer."""
    for band in bands:
        if band.shift <= _MOST_SHIFT:
            continue
        edge = f"{band.chance:.3g} or less" if band.treated else f"{1 - band.chance:.3g} or more"
        between = np.sqrt(band.chance * min(band.next_chance, 0.5))
        raise InputError(
            f"none of the {band.people:,} people{among} with a probability of {edge} has an "
            f"outcome {'under' if band.treated else 'without'} treatment, so the trial cannot "
            f"tell the effect for {band.share:.0%} of them. To estimate it for the rest, set "
            f"min_probability (--min-probability) to {between:.3g}."
        )


def unseen_variance(bands: list[Band], effect: float, outcomes: Floats) -> float:
    """The variance to add for the bands.

    A band's effect is taken to differ from the others' by about the outcome's standard deviation,
    or by the whole effect if that is more.
    """
    if not bands:
        return 0.0
    difference = max(float(np.nanstd(outcomes)), abs(effect))
    return sum((band.unrepresented * difference) ** 2 for band in bands)
