"""A part of the population with its own size, risks, costs and horizon."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Floats, FrozenMapping
from ...base.errors import InputError
from ...base.labels import aligned, is_pandas
from .chain import Chain
from .chain_population import ChainPopulation
from .population import Population, defines
from .posterior import HiddenRisk
from .priors import Prior, as_prior
from .rates import Rates, RatesPopulation
from .signal import Signal
from .treatment import Efficacy, Treatment, checked_efficacy, checked_treatments
from .utilities import CustomUtility, Utility

RISK_MODELS = ("prior", "chain", "rates", "population")  # the fields of which a group takes one
RESERVED_LABELS = ("step", "group", "treatment", "scenario", "state", "count", "latest", "entry")

_KINDS: dict[str, tuple[type, str]] = {
    "signal": (Signal, "a Signal, such as Signal(noise=0.1, function=f)"),
    "rates": (Rates, "a Rates table"),
    "chain": (Chain, "a Chain(states, start, failure, transition)"),
    "population": (Population, "an instance of a subclass of Population"),
}


@dataclass(frozen=True)
class Group:
    """One part of the population. Whatever it leaves out is the problem's.

    Args:
        name: What constraints and results call it.
        size: The people active at step 1. Give this or `arrivals`.
        prior: The distribution of each person's risk.
        signal: How that risk shows.
        cost: What one treatment takes from the budget: a number, or one for each step.
        rates: In place of a prior, rates by count of warnings and latest signal.
        chain: In place of a prior, a Markov chain of states.
        population: In place of a prior, any other `Population`.
        arrivals: The people who enter at each step.
        horizon: The group's last step, if it comes before the problem's.
        efficacy: The chance that a treatment works: a number, or one for each state.
        utility: What it is worth to treat a person, for a group with a prior.
        treatments: The group's own cost, efficacy, transition or failure for any of the problem's
            treatments, by name.
        labels: Other ways to group people, such as `{"course": "A", "disability": "yes"}`. Groups
            with the same value of a label count together in `view.by(label)`.
    """

    name: str
    size: float | None = None
    prior: Prior | None = None
    signal: Signal | None = None
    cost: float | Sequence[float] | None = None
    rates: Rates | None = field(default=None, repr=False)
    chain: Chain | None = None
    population: Population | None = None
    arrivals: Sequence[float] | None = None
    horizon: int | None = None
    efficacy: Efficacy | None = None
    utility: Utility | Callable[[int, Any], Any] | None = None
    treatments: Sequence[Treatment] = ()
    labels: Mapping[str, str] = field(default_factory=FrozenMapping)

    def __post_init__(self) -> None:
        fields.text("name", self.name)
        for name, check in _CHECKS.items():
            if getattr(self, name) is not None:
                fields.store(self, **{name: check(getattr(self, name))})
        for name, (kind, words) in _KINDS.items():
            if (value := getattr(self, name)) is not None and not isinstance(value, kind):
                raise InputError(f"{name} must be {words}.")
        if self.size is not None and self.arrivals is not None:
            raise InputError("give size or arrivals, not both.")
        if len(given := self.risk_models) > 1:
            raise InputError(f"give only one of {' and '.join(given)}, not both.")

    @property
    def risk_models(self) -> list[str]:
        """Which of `prior`, `chain`, `rates` and `population` it gives."""
        return [name for name in RISK_MODELS if getattr(self, name) is not None]

    @property
    def counts_outcomes(self) -> bool:
        """Whether it has rewards, or a treatment that keeps people.

        Then a discount goes by the step of each reward and failure, not by that of the treatment.
        """
        return (
            (self.chain is not None and self.chain.reward is not None)
            or (self.population is not None and defines(self.population, "reward"))
            or any(treatment.keeps_people for treatment in self.treatments)
        )

    def entrants(self, horizon: int) -> Floats:
        """The people who enter at each step up to this `horizon`."""
        people = np.zeros(horizon)
        given = self.arrivals[:horizon] if self.arrivals else [self.size or 0.0]
        people[: len(given)] = given
        return people

    def as_population(self, prior_step: int) -> Population:
        """The group's risk model, however it was given. `prior_step` is the problem's."""
        if self.prior is not None:
            return HiddenRisk(self.prior, self.signal or Signal(), prior_step)
        if self.chain is not None:
            return ChainPopulation(self.chain, self.treatments)
        if self.rates is not None:
            return RatesPopulation(self.rates)
        assert self.population is not None  # the problem has checked
        return self.population


def in_group(group: Group, error: InputError) -> InputError:
    """The error with the name of the group, unless that stands for the whole problem."""
    return error if group.name == "all" else type(error)(f"group {group.name!r}: {error}")


def by_step(field: str, given: Any) -> Any:
    """A field that has an entry for each step, in their order. Labels must be steps, from 1."""
    if is_pandas(given) or isinstance(given, Mapping):
        return aligned(field, given, range(1, len(given) + 1))
    return fields.in_order(field, given) if fields.is_list(given) else given


def _arrivals(given: object) -> tuple[float, ...]:
    people = fields.numbers("arrivals", by_step("arrivals", given), least=0, most=1e12)
    if sum(people) < 1e-12:
        raise InputError("arrivals must bring in someone, but they are all 0.")
    return people


def _labels(given: object) -> Mapping[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f'labels must be a table such as {{ course = "A" }}, not {given!r}.')
    for name, value in given.items():
        if fields.text("a label's name", name) in RESERVED_LABELS:
            raise InputError(f"a label cannot be called {name!r}, which has a meaning already.")
        if not isinstance(value, str | int | np.integer):
            raise InputError(f"the label {name!r} must be text or a whole number, not {value!r}.")
    return FrozenMapping((name, str(value)) for name, value in given.items())


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "size": lambda given: fields.number("size", given, least=1e-12, most=1e12),
    "prior": as_prior,
    "cost": lambda given: fields.one_or_more(
        "cost", by_step("cost", given), least=1e-12, most=1e12
    ),
    "arrivals": _arrivals,
    "horizon": lambda given: fields.whole("horizon", given, least=1),
    "efficacy": checked_efficacy,
    "utility": lambda given: given if isinstance(given, Utility) else CustomUtility(given),
    "treatments": checked_treatments,
    "labels": _labels,
}
