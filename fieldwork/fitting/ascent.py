"""Maximum likelihood within bounds, by damped scoring steps."""

from collections.abc import Callable

import numpy as np

from ...base.arrays import Floats

# The log-likelihood at some parameters, its gradient, and the scores' summed outer products.
LogLikelihood = Callable[[Floats], tuple[float, Floats, Floats]]

_TOLERANCE = 1e-5  # of log-likelihood; one standard error in a parameter costs 0.5
_MOST_STEPS = 200


def ascend(
    log_likelihood: LogLikelihood, start: Floats, low: Floats, high: Floats
) -> tuple[Floats, float]:
    """The nearest maximum and the log-likelihood there.

    The outer products stand for the curvature (Berndt, Hall, Hall and Hausman). They come free
    with the gradient, so a refit from a nearby maximum takes only a few steps. On the same
    likelihoods, SciPy's L-BFGS-B takes up to twice as long and stops short of some maxima.
    """
    at, damping = np.clip(start, low, high), 1.0
    value, gradient, curvature = log_likelihood(at)
    for _ in range(_MOST_STEPS):
        free = (at < high) | (gradient < 0)
        step = np.zeros_like(at)
        step[free] = _step(gradient[free], curvature[np.ix_(free, free)], damping, (at - low)[free])
        predicted = gradient @ step - step @ curvature @ step / 2
        if predicted < _TOLERANCE:
            break
        trial = np.clip(at + step, low, high)
        found = log_likelihood(trial)
        achieved = (found[0] - value) / predicted
        if achieved > 0.6:  # the quadratic is a good guide, so take longer steps
            damping *= 0.2
        elif achieved <= 0.25:
            damping *= 5
        if achieved > 0:
            at, (value, gradient, curvature) = trial, found
    return at, value


def _step(gradient: Floats, curvature: Floats, damping: float, room: Floats) -> Floats:
    """The step that maximises the damped quadratic, and lowers no parameter by over its `room`."""
    from scipy.optimize import nnls

    damped = curvature + np.diag(damping + 1e-11 * curvature.diagonal())
    root = np.linalg.cholesky(damped)
    target = np.linalg.solve(root, gradient) + room @ root
    return np.asarray(nnls(root.T, target, maxiter=30 * len(room))[0] - room)
