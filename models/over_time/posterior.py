"""The paper's population: a hidden risk p, and what each state (t, k) implies about it.

The posterior depends only on the number of signals t and of warnings k, whatever was treated
before, so it is computed once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Floats, Ints
from ...base.deadline import check_time
from ...base.errors import InputError
from .population import Population
from .priors import BetaPrior, Prior
from .quadrature import LOG_ZERO, Nodes, refine, safe_log
from .signal import Signal
from .states import States, chance_of_failing, merge
from .utilities import Prevention, Utility

_TILE = 128  # states whose integrands are scaled together, few enough that none underflows
_CHUNK = 8192  # nodes held at once
_RAREST = 1e-18  # the error estimate covers the states that hold at least this share of people


class Posterior(NamedTuple):
    """What each state (t, k) implies, in the order of `signals_and_counts`."""

    start: Floats  # the chances of no warning and of one, at the first signal
    move: Floats  # two rows: the chance of surviving to no warning, and to a warning
    risk: Floats  # the posterior mean of p
    error: float = 0.0


@dataclass(frozen=True)
class HiddenRisk(Population):
    """Each person has a fixed risk p, drawn from `prior`, that shows only through `signal`.

    Someone who enters at step s is like the step-1 cohort with fewer steps to go. Counts of
    warnings rank people only within one entering cohort.
    """

    prior: Prior
    signal: Signal
    prior_step: int

    def count_states(self, horizon: int, entry_steps: Sequence[int]) -> tuple[int, int]:
        states = sum(_states_within(horizon - entry + 1) for entry in entry_steps)
        return states, 2 * states

    def states(self, horizon: int, entry_steps: Sequence[int], utility: Utility) -> States:
        signals, count = signals_and_counts(horizon - entry_steps[0] + 1)
        posterior = self.posterior(signals, count)
        cohorts = [
            self._cohort(posterior, signals, count, entry, horizon, utility)
            for entry in entry_steps
        ]
        if list(entry_steps) == [1]:
            return cohorts[0]
        merged, cohort = merge(cohorts)
        return replace(merged, labels={"entry": np.take(entry_steps, cohort), **merged.labels})

    def posterior(self, signals: Ints, count: Ints) -> Posterior:
        """The rates in the states of `signals_and_counts`, in closed form where there is one."""
        if isinstance(self.prior, BetaPrior) and self.signal == Signal():
            return _conjugate(self.prior, signals, count, self.prior_step)
        return _integrated(self.prior, self.signal, signals, count, self.prior_step)

    def _cohort(
        self,
        posterior: Posterior,
        signals: Ints,
        count: Ints,
        entry: int,
        horizon: int,
        utility: Utility,
    ) -> States:
        """The states of those who enter at one step."""
        steps = horizon - entry + 1
        size, moving = _states_within(steps), _states_within(steps - 1)
        signals, count, risk = signals[:size], count[:size], posterior.risk[:size]
        # State (t, k) leads to (t + 1, k), which is t + 1 places on, or to (t + 1, k + 1).
        targets = np.empty((moving, 2), np.int32)
        targets[:, 0] = np.arange(1, moving + 1) + signals[:moving]
        targets[:, 1] = targets[:, 0] + 1
        ends = 2 * np.minimum(np.arange(size + 1, dtype=np.int32), moving)
        chances = np.empty((moving, 2))
        chances[:, 0], chances[:, 1] = posterior.move[:, :moving]
        transition = csr_array((chances.ravel(), targets.ravel(), ends), (size, size))

        if utility == Prevention():
            worth, errors = chance_of_failing(signals, transition, risk), []
        else:
            by_step = [
                self._mean_utility(utility, seen, entry + seen - 1, horizon)
                for seen in range(1, steps + 1)
            ]
            worth, errors = np.concatenate([mean for mean, _ in by_step]), [e for _, e in by_step]
        start = np.zeros(size)
        start[:2] = posterior.start
        return States(
            step=signals + (entry - 1) if entry > 1 else signals,
            transition=transition,
            risk=risk,
            start=start,
            utility=worth,
            rank=count,
            labels={"count": count},
            error=max([posterior.error, *errors]),
        )

    def _mean_utility(
        self, utility: Utility, signals: int, step: int, horizon: int
    ) -> tuple[Floats, float]:
        """E[uᵗ(p) | k] at one step, for those who have given so many signals, and its error."""
        breakpoints = [*self.signal.breakpoints, *utility.jumps(step, horizon)]

        def estimate(spacing: float) -> tuple[Floats, Floats]:
            nodes = self.prior.nodes(spacing, breakpoints)
            weights, peak = _scaled(log_joint(nodes, self.signal, signals, self.prior_step))
            mean = weights @ utility.value(step, nodes.p, horizon) / weights.sum(axis=1)
            return mean * (peak[:, 0] > LOG_ZERO / 1e10), peak[:, 0] - peak.max()

        def distance(coarse: tuple[Floats, Floats], fine: tuple[Floats, Floats]) -> float:
            counted = fine[1] > np.log(_RAREST)
            return _relative(coarse[0][counted], fine[0][counted], floor=1e-9)

        (mean, _), error = refine(estimate, distance, signals)
        return mean, error


def signals_and_counts(steps: int) -> tuple[Ints, Ints]:
    """t and k of every state over so many steps, listed by t and then by k."""
    widths = np.arange(2, steps + 2)
    signals = (widths - 1).repeat(widths)
    return signals, np.arange(len(signals)) - (widths.cumsum() - widths).repeat(widths)


def _states_within(steps: int) -> int:
    return steps * (steps + 3) // 2


def log_joint(nodes: Nodes, signal: Signal, step: int, prior_step: int) -> Floats:
    """log P(this node, still active at the step, k warnings), as a table of k by nodes."""
    warning, quiet = signal.log_chances(nodes)
    k = np.arange(step + 1)
    base = nodes.log_weight + (step - prior_step) * nodes.log_q
    paths = _log_paths(np.full(step + 1, step), k)
    return np.asarray(base + np.outer(k, warning) + np.outer(step - k, quiet) + paths[:, None])


def _conjugate(prior: BetaPrior, signals: Ints, count: Ints, prior_step: int) -> Posterior:
    """Section 5.3: with f(p) = p and no noise, the posterior is Beta(α + k, β + 2t − k)."""
    a = prior.alpha + count
    b = prior.beta + (2 * signals - prior_step - count)
    total = a + b
    move = np.array([b + 1, a])
    move *= b / (total * (total + 1))
    first = np.array([prior.beta + (1 - prior_step), prior.alpha])
    return Posterior(first / first.sum(), move, a / total)


def _integrated(
    prior: Prior, signal: Signal, signals: Ints, count: Ints, prior_step: int
) -> Posterior:
    """The rates by quadrature, as ratios of neighbouring entries in a table of `_log_sums`."""
    steps = int(signals[-1])
    side = steps + 2
    place, paths = count * side + (signals - count), _log_paths(signals, count)

    def estimate(spacing: float) -> tuple[Floats, Floats, float]:
        nodes = prior.nodes(spacing, signal.breakpoints)
        parts = (nodes[at : at + _CHUNK] for at in range(0, len(nodes), _CHUNK))
        sums = np.logaddexp.reduce([_log_sums(part, signal, side, prior_step) for part in parts])
        plain, failing = sums.reshape(2, -1)
        here = plain[place]
        logs = np.array([plain[place + 1], plain[place + side], failing[place]]) - here
        rates = np.exp(np.minimum(logs, 0)) * (here > LOG_ZERO / 1e10)
        return rates, here + paths, abs(np.exp(nodes.log_weight).sum() - 1)

    def distance(coarse: tuple[Floats, Floats, float], fine: tuple[Floats, Floats, float]) -> float:
        lost = fine[2] if fine[2] > 1e-8 else 0.0  # a peak that both rules stepped over
        counted = fine[1] - fine[1].max() > np.log(_RAREST)
        return max(
            lost,
            *(_relative(a[counted], b[counted]) for a, b in zip(coarse[0], fine[0], strict=True)),
        )

    (rates, log_mass, _), error = refine(estimate, distance, steps)
    if log_mass[:2].max() < LOG_ZERO / 1e10:
        raise InputError("with this prior everyone fails before step 1. Set prior_step = 1.")
    start = np.exp(log_mass[:2] - np.logaddexp(*log_mass[:2]))
    return Posterior(start, rates[:2], rates[2], error)


def _log_sums(nodes: Nodes, signal: Signal, side: int, prior_step: int) -> Floats:
    """log E[(1 − p)^(t − prior_step) p̃^k (1 − p̃)^j], then with a further p, by k and j = t − k.

    The integrand is a factor in k times a factor in j, so each tile is one matrix product.
    """
    warning, quiet = signal.log_chances(nodes)
    sums, p = np.full((2, side, side), LOG_ZERO), nodes.p
    along, along_peak = _scaled(np.outer(np.arange(min(_TILE, side)), quiet + nodes.log_q))
    for j_low, j_high in pairwise([0, *range(1, side, _TILE), side]):
        for k_low in range(0, side - j_low, _TILE):
            check_time()
            k = np.arange(k_low, min(k_low + _TILE, side - j_low))
            survived = np.maximum(k + j_low - prior_step, 0)
            base = nodes.log_weight + j_low * quiet
            down, peak = _scaled(base + np.outer(k, warning) + np.outer(survived, nodes.log_q))
            width, live = j_high - j_low, down.any(axis=0)  # most nodes miss most tiles
            down = down[:, live]
            tile = np.vstack([down, down * p[live]]) @ along[:width, live].T
            logs = safe_log(tile).reshape(2, len(k), width) + peak + along_peak[:width].T
            sums[:, k_low : k[-1] + 1, j_low:j_high] = logs
    return sums


def _scaled(logs: Floats) -> tuple[Floats, Floats]:
    """Each row's exponentials over its largest, and the logarithm of that largest."""
    peak = logs.max(axis=1, keepdims=True)
    logs -= peak
    return np.exp(logs, out=np.zeros_like(logs), where=logs > -340), peak  # no slow subnormals


def _log_paths(step: np.ndarray, count: np.ndarray) -> Floats:
    """log of t choose k."""
    factorial = np.r_[0, np.log(np.arange(1, step.max() + 1)).cumsum()]
    return np.asarray(factorial[step] - factorial[count] - factorial[step - count])


def _relative(coarse: Floats, fine: Floats, floor: float = 1e-300) -> float:
    return float(np.abs(coarse - fine).max() / max(np.abs(fine).max(), floor))
