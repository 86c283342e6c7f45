"""An over-time problem's constraints, as sentences."""

from collections.abc import Collection, Sequence

import numpy as np

from ...base.words import amount, listed, percent
from ...models.language.constraint import Constraint
from ...models.over_time.constraints import BUILT_IN

_SENTENCES = {
    "step-cap": "At most {limit} is spent at a step{scope}",
    "step-floor": "At least {minimum} is spent at a step{scope}",
    "funding-release": "Money is spent only once it has arrived: {amounts} at a step",
    "blackout": "Nobody is listed at these steps: {steps}",
    "ramp": "Spending changes only gradually from one step to the next",
    "max-rounds": "People are listed at no more than {count} of the steps",
    "setup-cost": "A step at which anyone is listed costs a further {cost}",
    "min-batch": "A step lists nobody, or at least {people}",
    "group-cap": "At most {limit} is spent{scope}",
    "group-floor": "At least {minimum} is spent{scope}",
    "treatment-cap": "At most {limit} is spent{scope}",
    "treatment-floor": "At least {minimum} is spent{scope}",
    "treatment-parity": "The shares given a place differ between groups{by} by {share} at most",
    "benefit-parity": "The benefit per person differs between groups{by} by {tolerance} at most",
}
_AMOUNTS = ("limit", "minimum", "amounts", "cost", "people")


def describe_rules(
    rules: Sequence[Constraint], scale: float, unnamed: Collection[str]
) -> list[str]:
    """A sentence for each rule.

    Args:
        rules: The constraints.
        scale: How many people, or how much money, one unit of their amounts is.
        unnamed: Groups that are too small to name.
    """
    return [
        _sentence(rule, scale, unnamed)
        + ("." if rule.penalty is None else ", where that costs little.")
        for rule in rules
    ]


def _sentence(rule: Constraint, scale: float, unnamed: Collection[str]) -> str:
    if not isinstance(rule, BUILT_IN) or rule.kind not in _SENTENCES:
        return f"The programme's own rule “{rule.title}” is kept"
    own = vars(rule)
    if own.get("group") in unnamed:
        return "A rule for one small group is kept"
    on = [f"{role} {own[role]}" for role in ("group", "treatment") if own.get(role)]
    values = {name: _range(np.multiply(own[name], scale)) for name in _AMOUNTS if name in own}
    return _SENTENCES[rule.kind].format(
        **values,
        scope=f" on {listed(on)}" if on else "",
        by=f" by {own['by']}" if own.get("by") else "",
        steps=listed([str(step) for step in own.get("steps", ())]),
        count=own.get("count"),
        tolerance=amount(own.get("tolerance", 0)),
        share=percent(own.get("tolerance", 0)),
    )


def _range(amounts: np.typing.ArrayLike) -> str:
    least, most = amount(float(np.min(amounts))), amount(float(np.max(amounts)))
    return least if least == most else f"a set amount, from {least} to {most},"
