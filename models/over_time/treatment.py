"""One of several things that can be done for a person, and how well it works."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...base import fields
from ...base.arrays import Floats, FrozenMapping
from ...base.errors import InputError, unknown
from .states import States

Efficacy = float | Sequence[float] | Mapping[str, float]


@dataclass(frozen=True)
class Treatment:
    """One kind of help. Each person gets at most one treatment, once.

    A cost or efficacy that is left out is 1. Among a group's own treatments, it is that of the
    problem's treatment with the same name.

    Args:
        name: What constraints and results call it.
        cost: What it takes from the budget for one person. It is multiplied by the group's or the
            problem's `cost` at that step.
        efficacy: The chance that it works: a number, or one for each state as in
            `OverTimeAllocation`. It is multiplied by the group's or the problem's `efficacy`.
    """

    name: str
    cost: float | None = None
    efficacy: Efficacy | None = None

    def __post_init__(self) -> None:
        fields.text("name", self.name)
        if self.cost is not None:
            fields.store(self, cost=fields.number("cost", self.cost, least=1e-12, most=1e12))
        if self.efficacy is not None:
            fields.store(self, efficacy=checked_efficacy(self.efficacy))

    def with_defaults(self, cost: float | None, efficacy: Efficacy | None) -> "Treatment":
        """A copy with this `cost` and `efficacy` wherever it gives none of its own."""
        cost = cost if self.cost is None else self.cost
        return Treatment(self.name, cost, efficacy if self.efficacy is None else self.efficacy)


def checked_treatments(given: object) -> tuple[Treatment, ...]:
    """A `treatments` field."""
    treatments = fields.items("treatments", given)
    if not all(isinstance(treatment, Treatment) for treatment in treatments):
        raise InputError("treatments must hold Treatment objects.")
    if len({treatment.name for treatment in treatments}) < len(treatments):
        raise InputError("treatments must each have a different name.")
    return treatments


def checked_efficacy(given: object) -> Efficacy:
    """An `efficacy` field: one chance, a list of them by state, or a table by state name."""
    if isinstance(given, Mapping):
        return FrozenMapping(
            (str(name), fields.share(f"efficacy in {name!r}", chance))
            for name, chance in given.items()
        )
    if fields.is_list(given):
        return fields.numbers("efficacy", given, least=0, most=1)
    return fields.share("efficacy", given)


def efficacy_by_state(efficacy: Efficacy, states: States) -> float | Floats:
    """The chance that a treatment works in each of one population's states."""
    if not isinstance(efficacy, Sequence | Mapping):
        return efficacy
    if "state" not in states.labels:
        if isinstance(efficacy, Mapping) or not efficacy:
            raise InputError("with a prior or rates, give efficacy as a list by count of warnings.")
        return np.take(efficacy, states.labels["count"], mode="clip")
    names = states.labels["state"].tolist()
    known = dict.fromkeys(names)
    if not isinstance(efficacy, Mapping):
        if len(efficacy) != len(known) or names[: len(known)] != list(known):
            raise InputError(
                f"efficacy has {len(efficacy)} numbers for {len(known)} states. Give one number,"
                " one for each state of a chain, or a table by state name."
            )
        efficacy = dict(zip(known, efficacy, strict=True))
    for name in known:
        if name not in efficacy:
            stray = next((given for given in efficacy if given not in known), None)
            if stray is not None:
                raise unknown("state in efficacy", stray, known)
            raise InputError(f"efficacy has no entry for the state {name!r}.")
    return np.array([efficacy[name] for name in names])
