"""One group's posterior bookkeeping: what each state (t, k) implies about the people in it.

The posterior depends only on t and k, whatever was treated before, so it is computed once.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from .grid import Grid
from .passes import Backward
from .priors import BetaPrior, Prior
from .quadrature import LOG_ZERO, Nodes, refine, safe_log
from .signal import Signal
from .utilities import Prevention, Utility

_TILE = 128  # states whose integrands are scaled together, few enough that none underflows
_CHUNK = 8192  # nodes held at once
_RAREST = 1e-18  # the error estimate covers the states that hold at least this share of people


@dataclass(frozen=True, eq=False)
class Chain:
    """The first step's shares and, for each state, the chances of each move and of failing."""

    arrivals: Floats
    move: Floats
    risk: Floats
    gain: Floats
    error: float = 0.0

    @classmethod
    def of_prevention(cls, grid: Grid, arrivals: Floats, move: Floats, risk: Floats) -> "Chain":
        """With Eq. (2)'s gain: the chance of failing now or later, a sum with no cancellation."""
        now = risk.copy()
        now[grid.layer(grid.horizon)] = 0
        return cls(arrivals, move, risk, Backward(grid, move)(now, np.add))


def posterior_chain(
    prior: Prior, signal: Signal, utility: Utility, horizon: int, prior_step: int
) -> Chain:
    """The chain of the paper's model, in closed form where there is one."""
    grid = Grid(horizon)
    if isinstance(prior, BetaPrior) and signal == Signal():
        moves, error = _conjugate(prior, grid, prior_step), 0.0
    else:
        moves, error = _integrated(prior, signal, grid, prior_step)
    if utility == Prevention():
        gain = Chain.of_prevention(grid, *moves).gain
    else:
        steps = [
            _gain(prior, signal, utility, t, horizon, prior_step) for t in range(1, horizon + 1)
        ]
        gain, error = np.concatenate([g for g, _ in steps]), max(error, *(e for _, e in steps))
    return Chain(*moves, gain, error)


def log_joint(nodes: Nodes, signal: Signal, step: int, prior_step: int) -> Floats:
    """log P(this node, still active at the step, k warnings), as a table of k by nodes."""
    warning, quiet = signal.log_chances(nodes)
    k = np.arange(step + 1)
    base = nodes.log_weight + (step - prior_step) * nodes.log_q
    paths = _log_paths(np.full(step + 1, step), k)
    return np.asarray(base + np.outer(k, warning) + np.outer(step - k, quiet) + paths[:, None])


def _conjugate(prior: BetaPrior, grid: Grid, prior_step: int) -> tuple[Floats, Floats, Floats]:
    """Section 5.3: with f(p) = p and no noise, the posterior is Beta(α + k, β + 2t − k)."""
    a = prior.alpha + grid.count
    b = prior.beta + (2 * grid.step - prior_step - grid.count)
    total = a + b
    move = np.array([b + 1, a])
    move *= b / (total * (total + 1))
    first = np.array([prior.beta + (1 - prior_step), prior.alpha])
    return first / first.sum(), move, a / total


def _integrated(
    prior: Prior, signal: Signal, grid: Grid, prior_step: int
) -> tuple[tuple[Floats, Floats, Floats], float]:
    k, j, side = grid.count, grid.step - grid.count, grid.horizon + 2
    place, paths = k * side + j, _log_paths(grid.step, k)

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

    (rates, log_mass, _), error = refine(estimate, distance, grid.horizon)
    if log_mass[:2].max() < LOG_ZERO / 1e10:
        raise InputError("with this prior everyone fails before step 1. Set prior_step = 1.")
    arrivals = np.exp(log_mass[:2] - np.logaddexp(*log_mass[:2]))
    return (arrivals, rates[:2], rates[2]), error


def _log_sums(nodes: Nodes, signal: Signal, side: int, prior_step: int) -> Floats:
    """log E[(1 − p)^(t − prior_step) p̃^k (1 − p̃)^j], then with a further p, by k and j = t − k.

    The integrand is a factor in k times a factor in j, so each tile is one matrix product.
    """
    warning, quiet = signal.log_chances(nodes)
    sums, p = np.full((2, side, side), LOG_ZERO), nodes.p
    along, along_peak = _scaled(np.outer(np.arange(min(_TILE, side)), quiet + nodes.log_q))
    for j_low, j_high in pairwise([0, *range(1, side, _TILE), side]):
        for k_low in range(0, side - j_low, _TILE):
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


def _gain(
    prior: Prior, signal: Signal, utility: Utility, step: int, horizon: int, prior_step: int
) -> tuple[Floats, float]:
    """E[uᵗ(p) | k] at one step, and its error."""
    breakpoints = [*signal.breakpoints, *utility.jumps(step, horizon)]

    def estimate(spacing: float) -> tuple[Floats, Floats]:
        nodes = prior.nodes(spacing, breakpoints)
        weights, peak = _scaled(log_joint(nodes, signal, step, prior_step))
        gain = weights @ utility.value(step, nodes.p, horizon) / weights.sum(axis=1)
        return gain * (peak[:, 0] > LOG_ZERO / 1e10), peak[:, 0] - peak.max()

    def distance(coarse: tuple[Floats, Floats], fine: tuple[Floats, Floats]) -> float:
        counted = fine[1] > np.log(_RAREST)
        return _relative(coarse[0][counted], fine[0][counted], floor=1e-9)

    (gain, _), error = refine(estimate, distance, step)
    return gain, error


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
