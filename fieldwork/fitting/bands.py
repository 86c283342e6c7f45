"""From scores to states: bands of the score, each band's failures, and the moves between bands.

Everything goes by the steps left in a course, so that cohorts of different lengths can be pooled.

The bands are finer at the top. Each one's counts are shrunk toward those of all steps and groups. A
course that is longer than any on record repeats the first step's chances.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ...base.arrays import Flags, Floats, Ints
from ...models.over_time.scored import ScoreModel
from .outcomes import Outcomes
from .regression import Regression, fit_shares, logistic_model

# The share of people above each cut. Bands are finer at the top, where places are decided.
SHARES_ABOVE = (0.8, 0.65, 0.5, 0.4, 0.32, 0.25, 0.2, 0.16, 0.125, 0.1, 0.075, 0.05, 0.03, 0.015)
BANDS = len(SHARES_ABOVE) + 1

# How much a cell's own counts are shrunk, as if by this many more people or expected failures.
# Steps are shrunk most, since the step at which most people fail changes from cohort to cohort.
_POOLED_MOVES = 100
_GROUP_FAILURES, _STEP_FAILURES, _BAND_FAILURES = 5, 200, 30


@dataclass(frozen=True, eq=False)
class Bands:
    """The chain of a fitted score. Tables go by group, steps left (from 1) and band.

    Attributes:
        cuts: The scores that part the bands.
        people: How many were seen in each band, before any treatment.
        failure: The chance of failing before the next step.
        exit: For those who do not fail, that of leaving out of danger. None if nobody did.
        transition: For those who stay, the chance of each band at the next step.
        warning_rates: By group and steps left only, the share of signals that were warnings.
    """

    cuts: Floats
    people: Floats
    failure: Floats
    exit: Floats | None
    transition: Floats
    warning_rates: Floats

    @classmethod
    def of(cls, outcomes: Outcomes, score: Floats, included: Flags) -> Bands:
        """Count on the `included` people, with a score for each row that was not fitted to it."""
        panel = outcomes.panel
        shape = len(panel.groups), panel.last_step, BANDS
        rows = np.flatnonzero(included[panel.person] & outcomes.before_treatment)
        left = outcomes.steps_left[rows] - 1
        cell = panel.group[panel.person[rows]] * panel.last_step + left

        # Cuts are quantiles of the score less its cell's mean, so all groups' bands are alike.
        in_cell = np.bincount(cell, minlength=shape[0] * shape[1])
        means = np.bincount(cell, score[rows], len(in_cell)) / np.maximum(in_cell, 1)
        excess = score[rows] - means[cell]
        cuts, band = np.zeros((panel.last_step, BANDS - 1)), np.zeros(len(rows), np.intp)
        by_left = np.split(np.argsort(left, kind="stable"), np.bincount(left).cumsum()[:-1])
        for step_cuts, own in zip(cuts, by_left, strict=False):
            if len(own):
                step_cuts[:] = np.quantile(excess[own], 1 - np.array(SHARES_ABOVE))
                band[own] = np.searchsorted(step_cuts, excess[own])
        state = cell * BANDS + band

        def total(amounts: Floats | Flags | None = None) -> Floats:
            return np.bincount(state, amounts, np.prod(shape)).reshape(shape).astype(float)

        people, untreated = total(), panel.untreated[rows]
        nearest_cut = np.column_stack([cuts, cuts[:, -1]])  # stands for a band with nobody in it
        typical = np.where(people > 0, total(excess) / np.maximum(people, 1), nearest_cut)
        at_risk, failed = total(untreated), total(untreated & panel.failed[rows])
        failure, exit = _hazard(typical, at_risk, failed), None
        if outcomes.exits:
            survivors = at_risk - failed
            survivors[:, 0] = 0  # after a course's last step, exits are seldom recorded
            exited = total(untreated & panel.exited[rows] & (left > 0))
            exit = _hazard(typical, survivors, exited)
        moves = np.flatnonzero((outcomes.continues & (np.diff(panel.step, append=0) == 1))[rows])
        counts = np.bincount(state[moves] * BANDS + band[moves + 1], minlength=people.size * BANDS)
        transition = _transition(counts.reshape(*shape, BANDS))
        warned, seen = (total(by[rows]).sum(axis=2) for by in (panel.signal, panel.signal_seen))
        cuts = means.reshape(*shape[:2], 1) + cuts
        return cls(cuts, people, failure, exit, transition, warned / np.maximum(seen, 1))

    def model(self, regression: Regression, group: int, steps: int) -> ScoreModel:
        """One group's model for a course of so many steps, rounded as its file will hold it."""
        left = self._nearest_seen(group, np.arange(steps)[::-1])
        start = self.people[group, left[0]] + 0.1
        rates = self.warning_rates[group, left].round(4).tolist()
        return ScoreModel(
            terms=regression.terms,
            baseline=regression.baseline[group, left].tolist(),
            trend_weight=regression.trend_weight[left].tolist(),
            cuts=self.cuts[group, left].round(4).tolist(),
            band_shares=_rounded_shares(start / start.sum()).tolist(),
            band_failure=self.failure[group, left].round(7).tolist(),
            band_moves=_rounded_shares(self.transition[group, left[:-1]]).tolist(),
            warning_rates=rates if any(rates) else (),
            band_exit=() if self.exit is None else self.exit[group, left].round(7).tolist(),
        )

    def _nearest_seen(self, group: int, left: Ints) -> Ints:
        """A course that is longer than any on record repeats the records' first step."""
        seen = np.flatnonzero(self.people[group].any(axis=1))
        if not len(seen):
            seen = np.flatnonzero(self.people.any(axis=(0, 2)))
        return np.asarray(seen[np.abs(left[:, None] - seen).argmin(axis=1)])


def _hazard(excess: Floats, at_risk: Floats, events: Floats) -> Floats:
    """A smooth function of score and time, corrected for each group, step and band in turn."""
    left = np.broadcast_to(np.arange(1, excess.shape[1] + 1)[:, None], excess.shape)
    time = np.log(left) - np.average(np.log(left), weights=at_risk + 1e-9)
    features = np.stack([10 * excess, excess * time, time / 2, left / left.max() / 2], axis=-1)
    features, model = features.reshape(-1, 4), logistic_model()
    shares = np.divide(events, at_risk, out=np.full(events.shape, np.nan), where=at_risk > 0)
    fit_shares(model, features, shares.ravel(), at_risk.ravel())
    chance = expit(model.decision_function(features)).reshape(excess.shape)
    for axes, prior in (((1, 2), _GROUP_FAILURES), ((2,), _STEP_FAILURES), ((), _BAND_FAILURES)):
        seen, expected = (x.sum(axis=axes, keepdims=True) for x in (events, at_risk * chance))
        chance = 1 - (1 - chance) ** ((seen + prior) / (expected + prior))
    return np.asarray(chance)


def _transition(counts: Ints) -> Floats:
    """Each cell's moves, shrunk toward those of all groups and steps together."""
    pooled = counts.sum(axis=(0, 1)) + 0.5 * np.eye(BANDS) + 0.01
    moves = counts + _POOLED_MOVES * pooled / pooled.sum(axis=1, keepdims=True)
    return np.asarray(moves / moves.sum(axis=-1, keepdims=True))


def _rounded_shares(shares: Floats) -> Floats:
    """Shares to five decimals that still sum to 1 along the last axis."""
    units = np.rint(shares.cumsum(axis=-1) * 1e5)
    return np.asarray(np.diff(units, axis=-1, prepend=0) / 1e5)
