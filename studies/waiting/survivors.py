"""Expectations over one active person, or two, at every step: Eq. (3).

An integral over pairs in order of risk has an edge along p₁ = p₂, so it takes thousands of the
prior's nodes, and millions of pairs. But what is integrated is smooth. So it is interpolated,
piece by piece, and the nodes' weights are moved once and for all onto a few hundred points.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from ...base.arrays import Flags, Floats, frozen
from ...base.errors import InputError
from ...models.over_time.priors import Prior
from ...models.over_time.quadrature import LOG_ZERO, Nodes, refine
from ...models.over_time.signal import Signal
from .pieces import Resolution, nodes_at, position_of

_CUT_ATOMS = 8  # the heaviest point masses, at which a continuous part's integrals are cut


@dataclass(frozen=True, eq=False)
class Survivors:
    """The risks of those still active at steps 1 to `horizon`, if nobody is treated.

    Over the prior, E[g(p)] = Σ single[a] g[a], and E[g(p₁, p₂); p₁ < p₂] = Σ ordered[a, b] g[a, b],
    with each point's terms scaled by its weight in `points`.
    """

    points: Nodes
    single: Floats
    ordered: Floats
    signal: Signal
    horizon: int
    prior_step: int
    continuous: Flags  # by step, whether no risk has a point mass
    error: float = 0.0

    @cached_property
    def log_scale(self) -> Floats:
        """Eq. (3): each point's scale among the active, as a table of steps by points."""
        survived = np.arange(1, self.horizon + 1) - self.prior_step
        logs = self.points.log_weight + np.outer(survived, self.points.log_q)
        peak = logs.max(axis=1, keepdims=True)
        logs -= np.where(peak > LOG_ZERO / 2, peak, np.nan)  # NaN once nobody is left
        return frozen(np.asarray(logs - np.log(np.exp(logs) @ self.single)[:, None]))

    @cached_property
    def chance(self) -> Floats:
        """p̃ at each point."""
        return frozen(np.exp(self.signal.log_chances(self.points)[0]))

    def mean(self, values: Floats) -> Floats:
        """By step, the mean of a function that has these values at the points."""
        return np.asarray((np.exp(self.log_scale) * values) @ self.single)

    def variance(self, values: Floats) -> Floats:
        """By step, its variance."""
        return np.maximum(self.mean((values - self.mean(values)[:, None]) ** 2), 0)

    def gini(self, values: Floats) -> Floats:
        """By step, the Gini index of a rising function: E|g₂ − g₁| / 2E[g]. NaN if it is all 0."""
        mean = self.mean(values)
        gap = np.maximum(self._pair_mean(values - values[:, None]), 0)
        return np.asarray(gap / np.where(mean > 0, mean, np.nan))

    def equal_risks(self) -> Floats:
        """By step, the chance that two active people have the very same risk."""
        return np.where(self.continuous, 0, np.clip(1 - 2 * self._pair_mean(1.0), 0, 1))

    def _pair_mean(self, values: Floats | float) -> Floats:
        scale = np.exp(self.log_scale)
        return np.asarray((scale @ (self.ordered * values) * scale).sum(axis=1))


def survivors(
    prior: Prior, signal: Signal, horizon: int, prior_step: int, *, counts: bool = False
) -> Survivors:
    """A rule for smooth functions of p and p̃ and, if asked, for the chance of each count."""
    atoms, _ = _parts(prior, 1 / 4, [])
    cuts = [*signal.breakpoints, *atoms.p[np.argsort(-atoms.log_weight)[:_CUT_ATOMS]]]
    smooth = cache(lambda spacing: _parts(prior, spacing, cuts, atoms)[1])

    def estimate(spacing: float) -> Survivors:
        parts = atoms, smooth(spacing), smooth(2 * spacing)
        rule = _condensed(parts, signal, horizon, prior_step, counts)
        total = sum(np.exp(part.log_weight).sum() for part in parts[:2])
        return replace(rule, error=abs(total - 1))  # a peak that every spacing may step over

    if not len(smooth(1 / 4)):
        return estimate(1 / 4)
    rule, error = refine(estimate, _distance, signals=4 * max(horizon, 1000))
    return replace(rule, error=max(error, rule.error))


def _parts(
    prior: Prior, spacing: float, cuts: list[float], atoms: Nodes | None = None
) -> tuple[Nodes, Nodes]:
    """The point masses, which are the nodes that stay put at another spacing, and the others."""
    nodes = prior.nodes(spacing, cuts)
    known = prior.nodes(spacing / 3, cuts) if atoms is None else atoms
    fixed = np.isin(nodes.log_p + 1j * nodes.log_weight, known.log_p + 1j * known.log_weight)
    table = np.array([nodes.log_p, nodes.log_q, nodes.log_weight])
    there = nodes.log_weight > LOG_ZERO / 2
    return Nodes(*table[:, fixed & there]), Nodes(*table[:, ~fixed & there])


def _condensed(
    parts: tuple[Nodes, Nodes, Nodes], signal: Signal, horizon: int, prior_step: int, counts: bool
) -> Survivors:
    """The rule that stands for these atoms, fine nodes and nodes at twice the spacing."""
    position, logs = _merged(parts)
    nodes = nodes_at(position, np.logaddexp(logs[0], logs[1:].max(axis=0)))
    at_step_one = (1 - prior_step) * nodes.log_q
    if (nodes.log_weight + at_step_one).max() < LOG_ZERO / 2:
        raise InputError("with this prior everyone fails before step 1. Set prior_step = 1.")
    pieces = list(Resolution(nodes, signal, horizon, prior_step, counts).pieces())

    points = Nodes.joined(piece.points for piece in pieces)
    single, ordered = np.zeros((2, len(points))), np.zeros((2, len(points), len(points)))
    start = 0
    for piece in pieces:
        own = slice(start, start := start + len(piece.points))
        atom, *spread = np.exp(logs[:, piece.members] - piece.points.log_weight[0])[..., None]
        basis = piece.basis(position[piece.members])
        for level, weight in enumerate(spread):
            terms = (atom + weight) * basis
            single[level, own] = terms.sum(axis=0)
            ordered[level, : own.start, own] = np.outer(single[level, : own.start], terms.sum(0))
            # Two people at one node differ in risk, half of them each way, unless it is an atom.
            alike = basis.T @ (weight * (atom + weight / 2) * basis)
            ordered[level, own, own] = terms[:-1].cumsum(axis=0).T @ terms[1:] + alike
    # The error at the edge goes as the spacing squared, so Richardson's extrapolation removes it.
    pairs = ordered[0] + (ordered[0] - ordered[1]) / 3
    continuous = np.full(horizon, (logs[0] + nodes.log_q).max() < LOG_ZERO / 2)
    continuous[0] = (logs[0] + at_step_one).max() < LOG_ZERO / 2
    return Survivors(points, single[0], pairs, signal, horizon, prior_step, continuous)


def _merged(parts: tuple[Nodes, ...]) -> tuple[Floats, Floats]:
    """The distinct positions in order, and the log weight that each part has at each."""
    nodes = Nodes.joined(parts)
    position, place = np.unique(position_of(nodes), return_inverse=True)
    logs = np.full((len(parts), len(position)), LOG_ZERO)
    owner = np.arange(len(parts)).repeat([len(part) for part in parts])
    np.logaddexp.at(logs, (owner, place), nodes.log_weight)
    return position, logs


def _distance(coarse: Survivors, fine: Survivors) -> float:
    one, other = ([r.gini(r.chance), r.gini(r.points.p), r.mean(r.chance)] for r in (coarse, fine))
    return float(np.nanmax(np.abs(np.subtract(one, other))))
