"""The instance as a certificate states it, in decimals: 0.028 is 7/250, not the nearest float."""

from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from ...base.errors import Refusal
from ...models.over_time.priors import BetaPrior, DiscretePrior, MixturePrior, Prior
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.signal import Signal
from ...models.over_time.theorem import beyond_the_paper
from ...models.over_time.utilities import Prevention
from .checker import MOST_DEGREE, Malformed, read_instance


def statement_of(problem: object) -> dict[str, Any]:
    """The problem as JSON values, or a `Refusal` that says why there can be no certificate."""
    if not isinstance(problem, OverTimeAllocation):
        raise _not_for("this problem, whose optimum is not rational. It is for over-time problems")
    if beyond := beyond_the_paper(problem):
        raise _not_for(
            f"{', '.join(map(repr, beyond))}. A certificate covers Algorithm 1's problem: one"
            " cohort with one prior and one treatment, under the budget alone"
        )
    (group,) = problem.all_groups
    if np.ptp(problem.costs) > 0:
        raise _not_for("a cost that varies by step")
    if group.utility != Prevention():
        raise _not_for("this utility. It needs that of Eq. (2), prevention")
    assert group.prior and group.signal and isinstance(group.efficacy, float)
    statement = {
        "horizon": problem.horizon,
        "budget": _decimal(problem.budget),
        "size": _decimal(problem.sizes[0]),
        "prior_step": problem.prior_step,
        "prior": _prior(group.prior),
        "noise": _decimal(group.signal.noise),
        "polynomial": [_decimal(c) for c in _polynomial(group.signal).coef.tolist()],
        "cost": _decimal(problem.costs[0, 0]),
        "discount": _decimal(problem.discount),
        "efficacy": _decimal(group.efficacy),
    }
    try:
        read_instance(statement)
    except Malformed as error:
        raise _not_for(f"so large a problem: {error}. Use fewer steps or decimals") from error
    return statement


def _prior(prior: Prior) -> dict[str, Any]:
    if type(prior) is BetaPrior:
        return {"kind": "beta", "alpha": _decimal(prior.alpha), "beta": _decimal(prior.beta)}
    parts: list[Any]
    if type(prior) is DiscretePrior:
        name, parts = "risks", [_decimal(risk) for risk in prior.risks]
    elif type(prior) is MixturePrior:
        name, parts = "components", [_prior(part) for part in prior.components]
    else:
        raise _not_for("this prior. It needs a Beta or discrete prior, or a mixture of them")
    weights = [_decimal(weight) for weight in prior.weights or [1] * len(parts)]
    return {"kind": prior.kind, name: parts, "weights": weights}


def _polynomial(signal: Signal) -> Polynomial:
    """f of Eq. (1)."""
    if isinstance(signal.function, Polynomial):
        return Polynomial(signal.function.convert().coef)
    whole = signal.exponent % 1 == signal.power % 1 == 0
    if signal.function is not None or not whole or signal.exponent * signal.power > MOST_DEGREE:
        raise _not_for(
            f"this signal. Its f must be a polynomial of degree at most {MOST_DEGREE}: a whole"
            " exponent and power, or a NumPy Polynomial as its function"
        )
    return (1 - Polynomial([1, -1]) ** int(signal.exponent)) ** int(signal.power)


def _decimal(number: float) -> str:
    """The shortest decimal that reads as this float, which is the one that was typed."""
    return repr(float(number) + 0.0).removesuffix(".0")


def _not_for(what: str) -> Refusal:
    return Refusal(f"exact arithmetic does not apply to {what}.")
