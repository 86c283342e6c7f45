"""The shapes that the paper's claims assume of the density and of the signal, on fine grids."""

import numpy as np

from ...base.arrays import Flags, Floats
from ...models.one_time import OneTimeAllocation
from ...models.over_time.signal import Signal

_ENDS = np.geomspace(1e-9, 1 / 256, 48, endpoint=False)
_EDGES = np.r_[0, _ENDS, np.arange(1, 256) / 256, 1 - _ENDS[_ENDS > 1e-5][::-1], 1]
_RISKS = np.r_[0, 1 / (1 + np.exp(np.linspace(18, -14, 20_001))), 1]
_FLAT = 1e-5  # a slope of f below this counts as none


def falling_densities(problem: OneTimeAllocation) -> tuple[Flags, Flags]:
    """By step, whether the density of p, and that of p̃, is non-increasing on all of [0, 1]."""
    nodes = problem.prior.nodes(1 / 10, [*_EDGES, *problem.signal.breakpoints])
    cell = np.searchsorted(_EDGES[1:-1], nodes.p)
    masses = np.empty((problem.horizon, len(_EDGES) - 1))
    for at, row in enumerate(masses):
        logs = nodes.log_weight + (at + 1 - problem.prior_step) * nodes.log_q
        row[:] = np.bincount(cell, np.exp(np.maximum(logs - logs.max(), -200)), len(row))
    masses /= masses.sum(axis=1, keepdims=True)
    return _falling(masses, _EDGES), _falling(masses, problem.signal.chance(_EDGES))


def slopes(signal: Signal) -> tuple[float, float]:
    """The least and the greatest slope of f: 1 / the Lipschitz constant of f⁻¹, and that of f."""
    secants = np.diff(signal.chance(_RISKS)) / np.diff(_RISKS) / (1 - 2 * signal.noise)
    least, most = (float(f"{slope:.5g}") for slope in (secants.min(), secants.max()))
    powers = signal.exponent, signal.power  # any but 1 makes f flat or vertical at an end
    flat, vertical = least < _FLAT or max(powers) > 1, min(powers) < 1
    return 0.0 if flat else least, np.inf if vertical else most


def risk_of(signal: Signal, chance: Floats) -> Floats:
    """p̃⁻¹, or the nearer end of [0, 1] for a chance that no risk gives."""
    return np.interp(chance, signal.chance(_RISKS), _RISKS)


def _falling(masses: Floats, edges: Floats) -> Flags:
    """Whether no cell is denser than the one before. Nobody lies below the first edge."""
    masses, widths = np.pad(masses, [(0, 0), (1, 0)]), np.diff(edges, prepend=0)
    excess = masses[:, 1:] * widths[:-1] - masses[:, :-1] * widths[1:]
    noise = (1e-13 + 1e-7 * masses[:, 1:]) * (widths[:-1] + widths[1:])
    crowded = (masses[:, 1:] > 1e-3) & (widths[1:] <= 0) & (edges[1:] > 0)  # an atom of p̃
    return np.asarray(((excess <= noise) & ~crowded).all(axis=1))
