"""The second model's own integrals: a prior as points and weights, a signal, and a utility."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ....base.arrays import Floats

Description = Mapping[str, Any]

_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(14)
_HALVINGS = 80  # the pieces shrink towards 0 and 1, where a density may have a pole


def points_and_weights(prior: Description, jumps: Sequence[float]) -> tuple[Floats, Floats]:
    """Risks, and weights that sum to 1, for integrands that are smooth between the `jumps`."""
    if prior["kind"] == "beta":
        return _beta(prior["alpha"], prior["beta"], jumps)
    if prior["kind"] == "scipy":  # always SciPy's beta
        return _beta(prior["parameters"]["a"], prior["parameters"]["b"], jumps)
    shares = np.array(prior["weights"]) / sum(prior["weights"])
    if prior["kind"] == "discrete":
        return np.array(prior["risks"], dtype=float), shares
    parts = [points_and_weights(component, jumps) for component in prior["components"]]
    weights = [share * part[1] for share, part in zip(shares, parts, strict=True)]
    return np.concatenate([part[0] for part in parts]), np.concatenate(weights)


def warning_chance(signal: Description, risks: Floats) -> Floats:
    """Eq. (1): the chance of a warning at each risk."""
    if "function" in signal:
        clean = signal["function"](risks)
    else:
        clean = (1 - (1 - risks) ** signal.get("exponent", 1)) ** signal.get("power", 1)
    noise = signal.get("noise", 0)
    return np.asarray(clean * (1 - noise) + (1 - clean) * noise)


def utility_of(utility: Description, step: int, horizon: int, risks: Floats) -> Floats:
    """What it is worth to treat a person of each risk at this step."""
    if utility["kind"] == "custom":
        return np.asarray(utility["function"](step, risks))
    failing = 1 - (1 - risks) ** (horizon - step)
    if utility["kind"] == "eligibility":
        return np.where(failing >= utility["threshold"], utility["threshold"], 0.0)
    return failing


def jumps_of(utility: Description, horizon: int) -> list[float]:
    """The risks at which the utility jumps, at any step."""
    if utility["kind"] != "eligibility":
        return []
    return [1 - (1 - utility["threshold"]) ** (1 / left) for left in range(1, horizon)]


def _beta(alpha: float, beta: float, jumps: Sequence[float]) -> tuple[Floats, Floats]:
    low, low_weights = _lower_half(alpha, beta, [jump for jump in jumps if jump < 0.5])
    high, high_weights = _lower_half(beta, alpha, [1 - jump for jump in jumps if jump > 0.5])
    weights = np.r_[low_weights, high_weights]
    return np.r_[low, 1 - high], weights / weights.sum()


def _lower_half(alpha: float, beta: float, jumps: list[float]) -> tuple[Floats, Floats]:
    """Gauss–Legendre for p^(α−1)·(1 − p)^(β−1) up to ½, with the very first piece as one point."""
    edges = np.unique(np.r_[0.5 ** np.arange(1, _HALVINGS), 0.1875, 0.375, jumps])
    half_widths = np.diff(edges)[:, None] / 2
    risks = (edges[:-1, None] + half_widths * (1 + _POINTS)).ravel()
    weights = (half_widths * _WEIGHTS).ravel() * risks ** (alpha - 1) * (1 - risks) ** (beta - 1)
    return np.r_[0, risks], np.r_[edges[0] ** alpha / alpha, weights]
