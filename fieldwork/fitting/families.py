"""The families of priors that can be fitted, each as a function of a vector of parameters."""

from abc import ABC, abstractmethod
from functools import lru_cache
from typing import ClassVar

import numpy as np

from ...base.arrays import Floats
from ...models.over_time.priors import BetaPrior, DiscretePrior, MixturePrior, Prior
from ...models.over_time.quadrature import Nodes

_NEGLIGIBLE = -45.0  # a node's log weight


class PriorFamily(ABC):
    """Priors whose parameters lie between `low` and `high`."""

    low: ClassVar[Floats]
    high: ClassVar[Floats]

    @abstractmethod
    def prior(self, at: Floats) -> Prior:
        """The prior with these parameters."""

    @abstractmethod
    def quadrature(self, at: Floats, spacing: float) -> tuple[Nodes, Floats, Floats]:
        """Its nodes, their weights, and the weights' derivatives by each parameter."""

    @abstractmethod
    def starts(self, near: BetaPrior) -> list[Floats]:
        """Parameters from which to search, given a Beta prior that is roughly right."""


class Betas(PriorFamily):
    """Parameters log α and log β."""

    low, high = np.log([1e-3, 1e-3]), np.log([1e3, 1e6])

    def prior(self, at: Floats) -> BetaPrior:
        return BetaPrior(*np.exp(at))

    def quadrature(self, at: Floats, spacing: float) -> tuple[Nodes, Floats, Floats]:
        return _beta_quadrature(at[0], at[1], spacing)

    def starts(self, near: BetaPrior) -> list[Floats]:
        return [np.log([near.alpha * scale, near.beta * scale]) for scale in (0.3, 3)]


@lru_cache(64)  # every refit starts at one point, and is read again where it ends
def _beta_quadrature(
    log_alpha: float, log_beta: float, spacing: float
) -> tuple[Nodes, Floats, Floats]:
    shape = np.exp([log_alpha, log_beta])
    nodes = BetaPrior(*shape).nodes(spacing)
    relative = nodes.log_weight - nodes.log_weight.max()
    kept = np.flatnonzero(relative > _NEGLIGIBLE)
    span = slice(kept[0], kept[-1] + 1)
    nodes, weights = nodes[span], np.exp(relative[span])
    weights /= weights.sum()
    scores = np.array([nodes.log_p, nodes.log_q]) * shape[:, None]
    return nodes, weights, weights * (scores - (scores @ weights)[:, None])


class BetaPairs(PriorFamily):
    """Two Betas' parameters, and the first one's share."""

    low, high = np.r_[Betas.low, Betas.low, 1e-4], np.r_[Betas.high, Betas.high, 1 - 1e-4]

    def prior(self, at: Floats) -> Prior:
        return MixturePrior([Betas().prior(at[:2]), Betas().prior(at[2:4])], [at[4], 1 - at[4]])

    def quadrature(self, at: Floats, spacing: float) -> tuple[Nodes, Floats, Floats]:
        (first, one, by_one), share = Betas().quadrature(at[:2], spacing), at[4]
        second, other, by_other = Betas().quadrature(at[2:4], spacing)
        slopes = np.zeros((5, len(one) + len(other)))
        slopes[:2, : len(one)], slopes[2:4, len(one) :] = share * by_one, (1 - share) * by_other
        slopes[4] = np.r_[one, -other]
        return Nodes.joined([first, second]), np.r_[share * one, (1 - share) * other], slopes

    def starts(self, near: BetaPrior) -> list[Floats]:
        """The Beta itself twice over, so that the pair is no worse; then low and high risks."""
        splits = [([1, 1, 1, 1], 0.5), ([1, 3, 4, 2], 0.5), ([2, 3, 8, 2], 0.9)]
        shape = np.array([near.alpha, near.beta] * 2)
        return [np.r_[np.log(shape * scales), share] for scales, share in splits]


class Atoms(PriorFamily):
    """Any weights on a fine grid of risks, of which the maximum keeps only a few."""

    risks = 1 / (1 + np.exp(-np.linspace(-12, 4, 81)))
    low, high = np.zeros(len(risks)), np.full(len(risks), np.inf)
    _nodes = Nodes.at(risks, low)

    def prior(self, at: Floats) -> Prior:
        return DiscretePrior(self.risks[at > 0].tolist(), (at[at > 0] / at.sum()).tolist())

    def quadrature(self, at: Floats, spacing: float) -> tuple[Nodes, Floats, Floats]:
        total = max(at.sum(), 1e-12)
        return self._nodes, at / total, (np.eye(len(at)) - at / total) / total

    def starts(self, near: BetaPrior) -> list[Floats]:
        from scipy.special import betainc

        below = betainc(near.alpha, near.beta, (self.risks[1:] + self.risks[:-1]) / 2)
        return [np.diff(below, prepend=0, append=1) + 1e-4]


FAMILIES = {"beta": Betas(), "mixture": BetaPairs(), "nonparametric": Atoms()}  # simplest first
