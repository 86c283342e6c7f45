"""Integration over a risk p in [0, 1], in logarithms, by the tanh-sinh rule.

The rule crowds its nodes toward the ends of each piece. So it copes with poles there, such as
Beta(0.028, 0.35)'s, and with any jump or kink that is declared as a breakpoint.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ...base.arrays import Floats
from ...base.deadline import check_time

LOG_ZERO = -1e30  # finite, so that 0 · log 0 is 0
TRUSTED_ERROR = 1e-7  # no result is optimal if its integrals may be off by more
_SETTLED = 1e-11
_FINEST = 2.0**-12

Estimate = TypeVar("Estimate")


@dataclass(frozen=True, eq=False)
class Nodes:
    """Weighted risks. `log_q` is log(1 − p), which keeps its digits where p is nearly 1."""

    log_p: Floats
    log_q: Floats
    log_weight: Floats

    @property
    def p(self) -> Floats:
        """The risks."""
        return np.exp(self.log_p)

    @classmethod
    def at(cls, p: Floats, log_weight: Floats) -> "Nodes":
        """Nodes at the given risks."""
        with np.errstate(divide="ignore"):
            return cls(safe_log(p), np.maximum(np.log1p(-p), LOG_ZERO), log_weight)

    @classmethod
    def joined(cls, parts: Iterable["Nodes"]) -> "Nodes":
        """All the nodes of several sets."""
        return cls(*np.hstack([(part.log_p, part.log_q, part.log_weight) for part in parts]))

    def reweighted(self, log_factor: Floats | float) -> "Nodes":
        """The same risks, with their weights multiplied."""
        return Nodes(self.log_p, self.log_q, self.log_weight + log_factor)

    def __len__(self) -> int:
        return len(self.log_p)

    def __getitem__(self, part: slice) -> "Nodes":
        return Nodes(self.log_p[part], self.log_q[part], self.log_weight[part])


def safe_log(values: Floats | float) -> Floats:
    """The logarithm, with `LOG_ZERO` for zero."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.maximum(np.log(values), LOG_ZERO))


def tanh_sinh(spacing: float, breakpoints: Iterable[float], depth: float = 70) -> Nodes:
    """A rule for ∫ dp that comes within e^−depth of both ends of each piece."""
    count = int(np.arcsinh(depth / np.pi) / spacing) + 1
    s = spacing * np.arange(-count, count + 1)
    logit = np.pi * np.sinh(s)
    left, right = -np.logaddexp(0, -logit), -np.logaddexp(0, logit)
    weight = left + right + np.log(spacing * np.pi * np.cosh(s))

    def piece(low: float, high: float) -> Nodes:
        width = np.log(high - low)
        log_p = np.logaddexp(safe_log(low), width + left)
        log_q = np.logaddexp(safe_log(1 - high), width + right)
        # Each logarithm loses its digits near 0, where the other gives them back.
        near_one = log_q < log_p
        other = np.log1p(-np.exp(np.minimum(log_p, log_q)))
        return Nodes(
            np.where(near_one, other, log_p), np.where(near_one, log_q, other), width + weight
        )

    ends = sorted({0.0, 1.0, *(point for point in breakpoints if 0 < point < 1)})
    return Nodes.joined(piece(low, high) for low, high in pairwise(ends))


def refine(
    estimate: Callable[[float], Estimate],
    distance: Callable[[Estimate, Estimate], float],
    signals: int,
) -> tuple[Estimate, float]:
    """Halve the spacing until two estimates agree. Return the finer one and their distance.

    The first spacing resolves a posterior that rests on this many signals.
    """
    spacing = min(1 / 12, 0.38 / np.sqrt(signals))
    coarse = estimate(spacing)
    while True:
        check_time()
        spacing /= 2
        fine = estimate(spacing)
        error = distance(coarse, fine)
        if error <= _SETTLED or spacing <= _FINEST:
            return fine, error
        coarse = fine


def accuracy_note(error: float) -> str | None:
    """What to tell the user if integrals with this error cannot be trusted."""
    if error <= TRUSTED_ERROR:
        return None
    return (
        f"the integrals are good to only {error:.0e}. Declare as breakpoints the risks at which"
        " the prior, signal or utility jumps."
    )
