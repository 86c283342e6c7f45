"""People whose chance of one arm was so small that none of them landed in it.

Weighting then lets other people stand in for them, and nothing in the residuals shows the error.
"""

import numpy as np

from ...base.arrays import Flags, Floats
from ...base.errors import InputError

_SMALL_CHANCE = 0.2  # as a share of the mean chance of that arm

# How far a band would shift the estimate, in standard errors, if its effect differed from the
# others' by the outcome's standard deviation.
_HARMLESS_SHIFT = 0.2
_MOST_SHIFT = 2.0


def unrepresented_share(p: Floats, treated: Flags, weights: Floats, arm: bool, among: str) -> float:
    """The share of the people for whom nobody in an arm stands, or 0 if they are too few to matter.

    They are the band whose chance of that arm is small, and below that of everyone in it. Chances
    follow traits, so a person counts for less the nearer theirs is to that of someone in the arm.

    Args:
        p: Each person's probability of treatment.
        treated: Who was assigned to it.
        weights: They sum to 1 in each arm, and are 0 for people with no outcome.
        arm: Whether the arm is the treated.
        among: Words for a subgroup in the message.

    Raises:
        InputError: If the band is so large that a guess at its effect would decide the answer.
    """
    chance = p if arm else 1 - p
    least_seen = chance[(weights > 0) & (treated == arm)].min()
    band = chance < min(least_seen, _SMALL_CHANCE * chance.mean())
    share = float(np.sum(1 - chance[band] / least_seen)) / len(p)
    shift = share / float(np.sqrt(weights @ weights))
    if shift <= _MOST_SHIFT:
        return share if shift > _HARMLESS_SHIFT else 0.0
    greatest = chance[band].max()
    edge = f"{greatest:.3g} or less" if arm else f"{1 - greatest:.3g} or more"
    between = np.sqrt(greatest * min(chance[~band].min(), 0.5))
    raise InputError(
        f"none of the {band.sum():,} people{among} with a probability of {edge} has an outcome"
        f" {'under' if arm else 'without'} treatment, so the trial cannot tell the effect for"
        f" {band.mean():.0%} of them. To estimate it for the rest, set min_probability"
        f" (--min-probability) to {between:.3g}."
    )
