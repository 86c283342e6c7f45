"""People whose chance of one arm was so small that none of them landed in it.

Weighting then lets other people stand in for them, and nothing in the residuals shows the error.
"""

from dataclasses import dataclass

import numpy as np

from ...models.arrays import Flags, Floats
from ...models.errors import InputError

_SMALL_CHANCE = 0.2  # as a share of the mean chance of that arm
_MOST_SHIFT = 2.0  # in standard errors, if the band's effect differs by the outcome's deviation


@dataclass(frozen=True)
class Band:
    """The people whose chance of an arm is small, and below that of everyone in the arm.

    Attributes:
        treated: Whether the arm that they lack is the treated.
        people: How many they are.
        share: Their share of everyone.
        chance: Their greatest chance of that arm.
        next_chance: The least such chance among the rest.
    """

    treated: bool
    people: int
    share: float
    chance: float
    next_chance: float


def unseen_bands(p: Floats, treated: Flags, seen: Flags) -> list[Band]:
    """The band that each arm lacks, if it lacks one. `seen` marks those who have an outcome."""
    bands = []
    for arm, chance in ((True, p), (False, 1 - p)):
        least_seen = chance[seen & (treated == arm)].min()
        inside = chance < min(least_seen * (1 - 1e-6), _SMALL_CHANCE * chance.mean())
        if inside.any():
            edges = float(chance[inside].max()), float(chance[~inside].min())
            bands.append(Band(arm, int(inside.sum()), float(inside.mean()), *edges))
    return bands


def check_overlap(bands: list[Band], weights: Floats, among: str = "") -> None:
    """Refuse a band so large that a guess at its effect would decide the answer."""
    error_per_deviation = np.sqrt(weights @ weights)
    for band in bands:
        if band.share <= _MOST_SHIFT * error_per_deviation:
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
    return sum((band.share * difference) ** 2 for band in bands)
