"""Cutting the risks into pieces on which the integrands are polynomials, to within a tolerance."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander

from ...base.arrays import Floats, Ints
from ...models.over_time.posterior import log_joint
from ...models.over_time.quadrature import LOG_ZERO, Nodes
from ...models.over_time.signal import Signal

_POINTS = chebpts2(20)
_TO_COEFFICIENTS = np.linalg.inv(chebvander(_POINTS, len(_POINTS) - 1))
_TOLERANCE = 1e-9  # on the last coefficients; an integral's error is far below theirs
_LOG_NEGLIGIBLE = -46.0  # a node that is never 1e-20 of the active people


def position_of(nodes: Nodes) -> Floats:
    """asinh(logit p), which spreads out the risks that crowd at 0 and 1."""
    return np.arcsinh(nodes.log_p - nodes.log_q)


def nodes_at(position: Floats, log_weight: Floats) -> Nodes:
    """The inverse of `position_of`."""
    logit = np.sinh(position)
    return Nodes(-np.logaddexp(0, -logit), -np.logaddexp(0, logit), log_weight)


@dataclass(frozen=True, eq=False)
class Piece:
    """Neighbouring nodes, and the points that stand for them. Each point has their whole weight."""

    members: Ints
    points: Nodes

    def basis(self, position: Floats) -> Floats:
        """Lagrange's polynomials at the members' positions, as a table of members by points."""
        if len(self.points) == 1:
            return np.ones((1, 1))
        within = np.interp(position, position[[0, -1]], [-1, 1])
        return np.asarray(chebvander(within, len(_POINTS) - 1) @ _TO_COEFFICIENTS)


class Resolution:
    """Halves the range of some sorted nodes until typical integrands are resolved on each piece."""

    def __init__(
        self, nodes: Nodes, signal: Signal, horizon: int, prior_step: int, counts: bool
    ) -> None:
        self._nodes, self._position = nodes, position_of(nodes)
        self._signal, self._prior_step, self._counts = signal, prior_step, counts
        roots = np.linspace(1, np.sqrt(horizon), int(np.sqrt(horizon)) + 1)
        self._steps = np.unique(np.rint(roots**2).astype(int))
        self._kept = np.zeros(len(nodes), dtype=bool)
        log_values = self._log_values(nodes)
        self._log_sizes = np.array([self._log_size(step, log_values) for step in self._steps])

    def pieces(self) -> Iterator[Piece]:
        """The pieces, from the lowest risks up."""
        members = np.flatnonzero(self._kept)
        jumps = np.outer(self._signal.breakpoints, [1 - 1e-13, 1 + 1e-13]).ravel()
        cuts = np.searchsorted(self._nodes.p[members], jumps).tolist()
        for low, high in pairwise(sorted({0, *cuts, len(members)})):
            yield from self._halved(members[low:high])

    def _halved(self, members: Ints) -> Iterator[Piece]:
        if len(members) <= len(_POINTS):
            yield from (Piece(np.array([at]), self._nodes[at : at + 1]) for at in members)
            return
        position = self._position[members]
        log_weight = np.full(len(_POINTS), _log_sum(self._nodes.log_weight[members]))
        points = nodes_at(np.interp(_POINTS, [-1, 1], position[[0, -1]]), log_weight)
        if self._resolves(points):
            yield Piece(members, points)
            return
        middle = np.searchsorted(position, (position[0] + position[-1]) / 2)
        for half in np.split(members, [np.clip(middle, 1, len(members) - 1)]):
            yield from self._halved(half)

    def _resolves(self, points: Nodes) -> bool:
        def small(logs: Floats) -> bool:
            tail = np.exp(np.minimum(logs, 50)) @ _TO_COEFFICIENTS[-2:].T
            return bool(logs.max() < 50 and np.abs(tail).max() <= _TOLERANCE)

        active = points.log_weight + np.outer(self._steps - self._prior_step, points.log_q)
        if not small(active[:, None] + self._log_values(points) - self._log_sizes[..., None]):
            return False
        return not self._counts or all(
            small(log_joint(points, self._signal, step, self._prior_step) - size)
            for step, size in zip(self._steps[::-1], self._log_sizes[::-1, 0], strict=True)
        )

    def _log_values(self, nodes: Nodes) -> Floats:
        """The logarithms of 1, p, p̃ and σ̃."""
        warning, quiet = self._signal.log_chances(nodes)
        return np.array([np.zeros(len(nodes)), nodes.log_p, warning, (warning + quiet) / 2])

    def _log_size(self, step: int, log_values: Floats) -> Floats:
        """The logarithm of each value's integral over the active. Keeps the nodes that count."""
        logs = self._nodes.log_weight + (step - self._prior_step) * self._nodes.log_q
        heaviest = logs.argmax()
        sizes = _log_sum(logs + log_values)
        # Pairs of unequal risk are as rare as the people outside the heaviest atom.
        logs[heaviest] = LOG_ZERO
        sizes[0] = _log_sum(logs)
        sizes = np.maximum(sizes, LOG_ZERO / 1e10)
        self._kept |= logs > sizes.min() + _LOG_NEGLIGIBLE
        self._kept[heaviest] = True
        return sizes


def _log_sum(logs: Floats) -> Floats:
    peak = logs.max(axis=-1, keepdims=True)
    return np.asarray(peak[..., 0] + np.log(np.exp(np.maximum(logs - peak, -100)).sum(axis=-1)))
