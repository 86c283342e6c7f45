"""The variance of an estimate, less what a hard-budget lottery takes off it.

An estimate's error is Σ (W − p) e / d, where e is a residual and d = p (1 − p). A lottery that
fixes Σ (W − p) over a block of people thereby cancels any part of e that is proportional to d
there. Blocks are the strata or, in an ordered draw, runs of neighbours.
"""

import numpy as np

from ...models.arrays import Floats, Ints
from ..assignment.draw import strata_of
from ..assignment.lottery import queued
from .trial import Trial

_RUN = 1.0  # Σ d over a run of neighbours: 4 people at p = 0.5, and 100 at p = 0.01


def standard_error(
    trial: Trial, residual: Floats, weight: Floats, effects: Floats, rng: np.random.Generator
) -> tuple[float, float]:
    """The standard error, with HC2's correction, and Satterthwaite's degrees of freedom."""
    signed = np.where(trial.treated, 1, -1) * weight / np.sqrt(1 - weight)
    spread = (effects - effects.mean()) / len(effects)
    squares, blocks = (spread + signed * residual) ** 2, 2
    for place, draw in enumerate(trial.draws):
        rows = trial.cohort == place
        # A draw balances costs and not heads where they differ, and gaps undo its balance.
        if draw.method == "independent" or draw.costs or not (rows.any() and weight[rows].all()):
            continue
        p, people = trial.p[rows], trial.people if rows.all() else trial.people.take(rows)
        stratum = strata_of(people, draw.strata)
        block = _neighbours(stratum, people.numbers(draw.order), p, rng) if draw.order else stratum
        local = spread[rows] + signed[rows] * _local_residuals(residual[rows], p, block)
        squares[rows] += _firmness(p, stratum) * (local**2 - squares[rows])
        blocks += int(block.max())
    freedom = (weight**2).sum() ** 2 / (weight**4).sum() * (1 - blocks / np.count_nonzero(weight))
    return float(np.sqrt(squares.sum())), max(float(freedom), 1.0)


def luck(trial: Trial, residual: Floats, weight: Floats, fitted: tuple[Floats, Floats]) -> float:
    """How many times larger the error is than it looks, for an outcome that has two values.

    A few people with large weights often all have their likely outcome. That moves the estimate
    and shrinks its standard error at once, but a predicted chance tells their true variance.
    """
    low, high = np.nanmin(trial.outcome), np.nanmax(trial.outcome)
    if ((trial.outcome > low) & (trial.outcome < high)).any():
        return 1.0
    mean = np.choose(trial.treated, fitted).clip(low, high)
    expected, seen = weight**2 @ ((mean - low) * (high - mean)), weight**2 @ residual**2
    return float(np.sqrt(expected / seen)) if expected > seen > 0 else 1.0


def student(effect: float, error: float, freedom: float, confidence: float) -> tuple[float, float]:
    """The interval's half-width and the two-sided p-value."""
    from scipy.special import stdtr, stdtrit

    p_value = 2 * stdtr(freedom, -abs(effect) / error) if error else float(effect == 0)
    return float(error * stdtrit(freedom, (1 + confidence) / 2)), float(p_value)


def _neighbours(stratum: Ints, order: Floats, p: Floats, rng: np.random.Generator) -> Ints:
    """Split each stratum into runs along `order` that hold equal amounts of chance."""
    queue = queued(rng, stratum, order)
    d, within = (p * (1 - p))[queue], stratum[queue]
    total = np.bincount(within, d)
    runs = np.maximum(total // _RUN, 1)
    passed = np.cumsum(d) - d / 2 - (np.cumsum(total) - total)[within]
    run = np.clip(np.floor(passed / total[within] * runs[within]), 0, runs[within] - 1)
    block = np.empty(len(p), np.intp)
    block[queue] = run + (np.cumsum(runs) - runs)[within]
    return block


def _local_residuals(residual: Floats, p: Floats, block: Ints) -> Floats:
    """Residuals less what their block cancels, rescaled so that noise keeps its variance."""
    d = p * (1 - p)
    share, size = d / np.bincount(block, d)[block], np.bincount(block)[block]
    kept = (1 - share) ** 2 + (size - 1) * share**2
    local = residual - share * np.bincount(block, residual)[block]
    return np.where(size > 1, local / np.sqrt(kept + (size == 1)), residual)


def _firmness(p: Floats, stratum: Ints) -> Floats:
    """For each person, the share of the variance of their stratum's total that the draw removed.

    It is 1 where Σp is whole, and 0 for a stratum of one.
    """
    part = (np.bincount(stratum, p) % 1)[stratum]
    loose: Floats = part * (1 - part) / np.bincount(stratum, p * (1 - p))[stratum]
    return 1 - np.minimum(loose, 1)
