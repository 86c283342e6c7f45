"""A first plan under rows that tie the groups' benefits closely, such as a tight parity.

Single moves change a benefit by far more than such a row allows. So many schedules are drawn near
each group's fractional one, and those are put together that keep almost the same share of its
benefit. Rows that compare the groups then hold almost exactly as in the fractional plan.
"""

from collections.abc import Iterator
from math import ceil, comb

import numpy as np

from ....base.arrays import Floats, Ints
from .groups import SLIVER, GroupQueues
from .rows import ScaledRows

_STATES_AT_FULL_DRAWS = 1_000  # with more states, there are fewer draws in proportion
_FEWEST_DRAWS = 1_000  # fewer would match no more closely than local search does
_MOST_TRIES = 8  # of the matches among one set of draws
_REACHES = (0.05, 0.2, 1.0)  # the most of a group's treatments that a draw takes away or shifts


def matched_schedules(
    rows: ScaledRows, people: Floats, benefits: Floats, groups: list[GroupQueues], draws: int
) -> Iterator[Ints]:
    """Plans to try, roughly the most useful first. Each is a table of open steps by groups.

    Args:
        rows: The problem's rows.
        people: The fractional plan, as such a table. No other steps are used than its own.
        benefits: What each group gains in it.
        groups: The groups.
        draws: The most schedules to draw for each group at a time.
    """
    draws = min(draws, draws * _STATES_AT_FULL_DRAWS // sum(group.lattice.size for group in groups))
    served = np.flatnonzero((benefits > 0) & (people.max(axis=0) > SLIVER))
    if draws < _FEWEST_DRAWS or len(served) < 2:
        return
    random, dates = np.random.default_rng(0), np.flatnonzero(people.max(axis=1) > SLIVER)
    draws = min(draws, 10 * comb(ceil(people.sum(axis=0).max()) + len(dates), len(dates)))
    for reach in _REACHES:
        for may_shift in True, False:  # with no shifts, every cap on a step still holds
            schedules, shares = [], []
            for number in served:
                drawn = np.zeros((draws, len(people)), np.intp)
                drawn[:, dates] = _draw(people[dates, number], reach, may_shift, draws, random)
                share = groups[number].benefits(drawn).sum(axis=1) / benefits[number]
                share, distinct = np.unique(np.nan_to_num(share, nan=-1), return_index=True)
                schedules.append(drawn[distinct])
                shares.append(share)
            matches = _alike(shares)
            gained = np.zeros((len(groups), matches.shape[1]))
            gained[served] = [own[at] for own, at in zip(shares, matches, strict=True)]
            for picks in matches.T[rows.allow_benefits(gained * benefits[:, None])][:_MOST_TRIES]:
                plan = np.zeros(people.shape, np.intp)
                plan.T[served] = [own[pick] for own, pick in zip(schedules, picks, strict=True)]
                yield plan


def _draw(
    people: Floats, reach: float, may_shift: bool, draws: int, random: np.random.Generator
) -> Ints:
    """Rows of whole numbers, each with some of these people taken away or shifted at random."""
    taken = reach * people.sum() * random.random((draws, 1))
    drawn = (people + SLIVER - taken * random.dirichlet(people > SLIVER, draws)).clip(0)
    if not may_shift:
        return np.asarray(drawn.astype(np.intp))
    # Most of them are given back, since the best matches are those that lose the least.
    given_back = (people - drawn).sum(axis=1, keepdims=True) * random.random((draws, 1)) ** 0.25
    drawn += given_back.clip(0) * random.dirichlet(np.ones(len(people)), draws)
    return np.asarray(np.diff(drawn.cumsum(axis=1).astype(np.intp), axis=1, prepend=0))


def _alike(shares: list[Floats]) -> Ints:
    """For each of the shares, from the highest, a column of the next place in each sorted array."""
    levels = np.unique(np.concatenate(shares))[::-1]
    levels = levels[(levels > 0) & (levels <= min(own[-1] for own in shares))]
    return np.array([own.searchsorted(levels) for own in shares])
