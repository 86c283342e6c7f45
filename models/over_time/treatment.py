"""One of several things that can be done for a person, and how well it works."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...base import fields
from ...base.arrays import Floats, FrozenMapping
from ...base.errors import InputError, unknown
from ...base.labels import is_pandas, labels_of, places
from .by_state import by_name_or_place, checked_transition, identity, numbers_by_state, snapshot

Efficacy = float | Sequence[float] | Mapping[str, float]

EFFECTS = ("efficacy", "transition", "failure")  # the fields that say what a treatment does


@dataclass(frozen=True, eq=False)
class Treatment:
    """One kind of help. A person gets at most one treatment at a step.

    Whoever is treated leaves, and so is treated only once, unless the treatment has a `transition`
    or a `failure`. Then they stay, and may be treated again. Both take any form that a `Chain`'s
    do. For a `Population` they are functions of `(step, state)`, like its `moves` and `failure`.

    A cost or efficacy that is left out is 1. Among a group's or a scenario's own treatments,
    whatever is left out is that of the problem's treatment with the same name.

    Args:
        name: What constraints and results call it.
        cost: What it takes from the budget for one person. It is multiplied by the group's or the
            problem's `cost` at that step.
        efficacy: The chance that it works: a number, or one for each state as in
            `OverTimeAllocation`. It is multiplied by the group's or the problem's `efficacy`.
            Where it does not work, the person fails and moves as if untreated.
        transition: The chance of each next state, for one who is treated and survives. By default
            that of the untreated.
        failure: The chance that one who is treated fails at this step. By default that of the
            untreated.
    """

    name: str
    cost: float | None = None
    efficacy: Efficacy | None = None
    transition: Any = field(default=None, repr=False)
    failure: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        fields.text("name", self.name)
        if self.cost is not None:
            fields.store(self, cost=fields.number("cost", self.cost, least=1e-12, most=1e12))
        if self.efficacy is not None:
            fields.store(self, efficacy=checked_efficacy(self.efficacy))
        if is_pandas(self.failure) and self.failure.ndim == 2:
            fields.store(self, failure=_rows_by_step(self.failure))
        for name in ("transition", "failure"):
            if (given := getattr(self, name)) is not None:
                fields.store(self, **{name: snapshot(name, given)})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Treatment) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    @property
    def keeps_people(self) -> bool:
        """Whether those who are given it stay, and may be treated again."""
        return self.transition is not None or self.failure is not None

    def with_defaults(self, usual: "Treatment") -> Self:
        """A copy with the fields of the `usual` treatment wherever it gives none of its own."""
        filled = copy(self)
        missing = (name for name in ("cost", *EFFECTS) if getattr(self, name) is None)
        fields.store(filled, **{name: getattr(usual, name) for name in missing})
        return filled

    def for_states(self, states: tuple[str, ...]) -> Self:
        """A copy whose transition and failure are checked, in the order of a chain's `states`."""
        checked = copy(self)
        for name, check in ("transition", checked_transition), ("failure", numbers_by_state):
            where, given = f"the {name} of {self.name!r}", getattr(self, name)
            if callable(given):
                raise InputError(f"{where} is a function. For a chain, give numbers by state.")
            if given is not None:
                fields.store(checked, **{name: check(where, given, states)})
        return checked

    def _identity(self) -> Hashable:
        return identity((self.name, self.cost, self.efficacy, self.transition, self.failure))


def checked_treatments(given: object) -> tuple[Treatment, ...]:
    """A `treatments` field."""
    treatments = fields.items("treatments", given)
    if not all(isinstance(treatment, Treatment) for treatment in treatments):
        raise InputError("treatments must hold Treatment objects.")
    if len({treatment.name for treatment in treatments}) < len(treatments):
        raise InputError("treatments must each have a different name.")
    return treatments


def overlaid(usual: Sequence[Treatment], own: Sequence[Treatment], whose: str) -> list[Treatment]:
    """The `usual` treatments, each with whatever fields the `own` one of that name gives."""
    by_name = {treatment.name: treatment for treatment in usual}
    for treatment in own:
        if treatment.name not in by_name:
            raise unknown(f"treatment in {whose}:", treatment.name, by_name)
        by_name[treatment.name] = treatment.with_defaults(by_name[treatment.name])
    return list(by_name.values())


def checked_efficacy(given: Any) -> Efficacy:
    """An `efficacy` field: one chance, a list of them by state, or a table by state name."""
    if is_pandas(given):
        given = snapshot("efficacy", given)
    if isinstance(given, Mapping):
        return FrozenMapping(
            (str(name), fields.share(f"efficacy in {name!r}", chance))
            for name, chance in given.items()
        )
    if fields.is_list(given):
        return fields.numbers("efficacy", fields.in_order("efficacy", given), least=0, most=1)
    return fields.share("efficacy", given)


def efficacy_by_state(efficacy: Any, labels: Mapping[str, NDArray[Any]], in_order: bool) -> Floats:
    """A list or table of efficacies, for each of one population's states, given their labels.

    A list needs states that were listed `in_order`, and not found one by one.
    """
    names = labels["state"].tolist() if "state" in labels and labels["state"][0] else []
    known = dict.fromkeys(names)
    efficacy = by_name_or_place(efficacy, set(known))
    if not names:
        if isinstance(efficacy, Mapping) or not efficacy:
            raise InputError("with a prior or rates, give efficacy as a list by count of warnings.")
        return np.take(efficacy, labels["count"], mode="clip")
    if not isinstance(efficacy, Mapping):
        if not in_order:
            raise InputError(
                "a Population's states have no order to match a list with. Give efficacy as a"
                f" table by state, such as {{{names[0]!r}: 0.5, ...}}."
            )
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


def _rows_by_step(frame: Any) -> list[Any]:
    """A DataFrame of steps by states, as a Series for each step."""
    steps = range(1, len(frame) + 1)
    order = places("failure", labels_of(frame) or steps, steps)
    return [frame.iloc[place] for place in order]
