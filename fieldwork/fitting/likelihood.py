"""The paper's model, fitted by maximum likelihood: a prior with the signal's exponent and noise.

A history of k warnings, j quiet signals and s steps survived has the likelihood

    E[p̃^k (1 − p̃)^j (1 − p)^s · (p if it ends in failure, else 1)].

A missing step or a blank signal says only that the person survived it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ...base.arrays import Floats
from ...models.over_time.priors import BetaPrior, Prior
from ...models.over_time.quadrature import Nodes, safe_log
from ...models.over_time.rates import CountStates
from ...models.over_time.signal import Signal
from .ascent import LogLikelihood, ascend
from .chances import Chances
from .families import Betas, PriorFamily
from .histories import Tally

# The last two parameters: log exponent and noise. A trace of noise keeps every history possible.
_LOW, _HIGH = np.array([np.log(1e-4), 1e-6]), np.array([np.log(1e5), 0.499])
_WIDEST_SPACING = 1 / 24  # of the quadrature


@dataclass(frozen=True, eq=False)
class PriorFit:
    """A maximum of the likelihood within one family."""

    family: PriorFamily
    estimate: Floats  # the family's parameters, then the signal's
    log_likelihood: float

    @classmethod
    def search(cls, family: PriorFamily, tally: Tally, beta: PriorFit | None = None) -> PriorFit:
        """The best maximum from several starts, which lie around the Beta fit if there is one."""
        if beta is None:
            near, signal = _starting_point(tally)
        else:
            near, signal = Betas().prior(beta.estimate[:2]), beta.estimate[2:]
        found = (_maximise(family, tally, np.r_[start, signal]) for start in family.starts(near))
        return max(found, key=lambda fit: fit.log_likelihood)

    def refit(self, tally: Tally) -> PriorFit:
        """The maximum for similar counts."""
        return _maximise(self.family, tally, self.estimate)

    @property
    def prior(self) -> Prior:
        """The risks of the people at step 1."""
        return self.family.prior(self.estimate[:-2])

    @property
    def signal(self) -> Signal:
        """Eq. (1), with f(p) = 1 − (1 − p)^exponent."""
        return _signal(self.estimate)

    def chances(self, states: CountStates) -> Chances:
        """What it predicts in each state."""
        nodes, weights, _ = self.family.quadrature(self.estimate[:-2], _spacing(states))
        prior = _FixedNodes(replace(nodes, log_weight=safe_log(weights)))
        return Chances.of_prior(prior, self.signal, states)

    def parameters(self) -> dict[str, float]:
        """The figures to report. A mixture's parts are left out, since resamples may swap them."""
        nodes, weights, _ = self.family.quadrature(self.estimate[:-2], _WIDEST_SPACING)
        mean, prior = float(weights @ nodes.p), self.prior
        return {
            **({"alpha": prior.alpha, "beta": prior.beta} if isinstance(prior, BetaPrior) else {}),
            "mean_risk": mean,
            "risk_sd": float(np.sqrt(weights @ (nodes.p - mean) ** 2)),
            "exponent": self.signal.exponent,
            "noise": self.signal.noise,
        }


@dataclass(frozen=True)
class _FixedNodes(Prior):
    """A prior on the likelihood's own quadrature nodes, which are not refined for each resample."""

    fixed: Nodes

    def nodes(self, spacing: float, breakpoints: Iterable[float] = ()) -> Nodes:
        return self.fixed


def log_likelihood_of(family: PriorFamily, tally: Tally) -> LogLikelihood:
    """The log-likelihood of these counts, as a function of the parameters.

    A history of k warnings, j quiet signals and s steps survived adds
    log E[p̃^k (1 − p̃)^j (1 − p)^s · (p if it ends in failure, else 1)].
    """
    seen = tally.with_totals > 0
    powers, people, spacing = tally.totals[seen], tally.with_totals[seen], _spacing(tally.states)

    def evaluate(at: Floats) -> tuple[float, Floats, Floats]:
        (nodes, weights, by_prior), signal = family.quadrature(at[:-2], spacing), _signal(at)
        warning, quiet = signal.log_chances(nodes)
        # By history and node, the history's chance at that risk, over its largest.
        given = powers @ np.array([warning, quiet, nodes.log_q, nodes.log_p])
        peak = given.max(axis=1)
        given -= peak[:, None]
        np.exp(np.maximum(given, -200, out=given), out=given)  # no slow subnormals
        chance = np.maximum(given @ weights, 1e-100)

        # Each history's score: the derivatives of its log chance by the prior and by the signal.
        rest = np.exp(signal.exponent * nodes.log_q)  # 1 − f(p)
        by_exponent = -(1 - 2 * signal.noise) * rest * signal.exponent * nodes.log_q
        moved = weights * np.array([by_exponent, 2 * rest - 1])  # p̃'s derivatives, weighted
        sums = given @ np.vstack([by_prior, moved * np.exp(-warning), moved * np.exp(-quiet)]).T
        by_signal = powers[:, :1] * sums[:, -4:-2] - powers[:, 1:2] * sums[:, -2:]
        scores = np.hstack([sums[:, :-4], by_signal]) / chance[:, None]
        return people @ (np.log(chance) + peak), people @ scores, (people * scores.T) @ scores

    return evaluate


def _maximise(family: PriorFamily, tally: Tally, start: Floats) -> PriorFit:
    low, high = np.r_[family.low, _LOW], np.r_[family.high, _HIGH]
    return PriorFit(family, *ascend(log_likelihood_of(family, tally), start, low, high))


def _spacing(states: CountStates) -> float:
    """Fine enough for a posterior that rests on a signal at every step."""
    return float(min(_WIDEST_SPACING, 0.4 / np.sqrt(states.steps)))


def _signal(at: Floats) -> Signal:
    return Signal(noise=at[-1], exponent=np.exp(at[-2]))


def _starting_point(tally: Tally) -> tuple[BetaPrior, Floats]:
    """A prior and a signal that match the overall rates of failures and of warnings."""
    warnings, quiet, survived, failed = tally.with_totals @ tally.totals
    failing = (failed + 0.5) / (failed + survived + 1)
    warning = (warnings + 0.5) / (warnings + quiet + 1)
    exponent = np.log1p(-warning) / np.log1p(-failing)
    return BetaPrior(1, (1 - failing) / failing), np.array([np.log(exponent), warning / 10])
