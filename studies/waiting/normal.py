"""dUᵗ/dt as the proof of Lemma 4.4 sets it up: counts are normal, and time is continuous."""

import numpy as np
from scipy.special import logsumexp, ndtr

from ...base.arrays import Floats
from ...models.one_time import OneTimeAllocation
from ...models.over_time.quadrature import Nodes, refine

_MOMENT = 1e-4  # the difference looks forward only, since the prior may describe this very step


def growth(problem: OneTimeAllocation, step: int) -> tuple[float, float]:
    """(1/Nᵗ) dUᵗ/dt at a step before the horizon, and the error of its integrals."""
    reached, errors = np.transpose([_reached(problem, step, step + n * _MOMENT) for n in range(3)])
    return float(reached @ [-3, 4, -1] / (2 * _MOMENT)), float(errors.max())


def _reached(problem: OneTimeAllocation, step: int, time: float) -> tuple[float, float]:
    """U at a time near the step, as a share of those active at the step, and its error."""
    cutoff = problem.eligibility.cutoff(time, problem.horizon)

    def estimate(spacing: float) -> float:
        nodes = problem.prior.nodes(spacing, [cutoff, *problem.signal.breakpoints])
        first, now, then = (
            nodes.log_weight + (t - problem.prior_step) * nodes.log_q for t in (1, step, time)
        )
        people = np.exp(then - logsumexp(now))
        log_active = np.log(problem.size) + logsumexp(now) - logsumexp(first)
        places = np.exp(min(np.log(problem.places[step - 1]) - log_active, 1))
        treated = _treated(problem, nodes, people, time, places)
        return float(treated[nodes.log_q <= np.log1p(-min(cutoff, 1 - 1e-16))].sum())

    return refine(estimate, lambda coarse, fine: abs(coarse - fine), step)


def _treated(
    problem: OneTimeAllocation, nodes: Nodes, people: Floats, time: float, places: float
) -> Floats:
    """The people at each node whose rate of warnings tops the rate that fills the places."""
    from scipy.optimize import brentq

    warning, quiet = np.exp(problem.signal.log_chances(nodes))
    sharpness = np.sqrt(time / np.maximum(warning * quiet, 1e-200))

    def above(rate: float) -> Floats:
        return np.asarray(people * ndtr((warning - rate) * sharpness))

    if above(-40).sum() <= places:
        return people
    return above(brentq(lambda rate: above(rate).sum() - places, -40, 40, xtol=1e-15, maxiter=500))
