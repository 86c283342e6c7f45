"""Filling in what each group leaves to the problem, and checking that the result makes sense."""

from collections.abc import Sequence
from copy import copy
from numbers import Real
from typing import Any

from ...base import fields
from ...base.errors import InputError
from .group import RISK_MODELS, Group, in_group
from .population import defines
from .signal import Signal
from .treatment import Treatment, overlaid
from .utilities import Prevention

_ONLY_TREATMENT = Treatment("treatment")
_PLAIN_TREATMENT = Treatment("any", cost=1, efficacy=1)
_PLAIN_SIGNAL, _PREVENTION = Signal(), Prevention()


def with_defaults(groups: Sequence[Group], everyone: Group, horizon: int) -> tuple[Group, ...]:
    """The groups with every field given, where `everyone` holds the problem's own fields."""
    for name in ("size", "arrivals") if groups else ():
        if getattr(everyone, name) is not None:
            raise InputError(f"with groups, give each its own {name} and leave out the problem's.")
    size = everyone.size or (None if everyone.arrivals else 1)
    usual = [
        own.with_defaults(_PLAIN_TREATMENT) for own in treatments_or_the_one(everyone.treatments)
    ]

    checked: dict[tuple[int, Sequence[str]], Treatment] = {}  # the usual ones, which groups share

    def for_the_chain(treatment: Treatment, number: int, group: Group) -> Treatment:
        assert group.chain is not None
        key, known = (number, group.chain.states), checked if treatment is usual[number] else {}
        try:
            if key not in known:
                known[key] = treatment.for_states(tuple(group.chain.states))
        except InputError as error:
            raise in_group(group, error) from None
        return known[key]

    completed = []
    for group in groups or [Group("all", size, arrivals=everyone.arrivals)]:
        whose = f"group {group.name!r}" if groups else "the problem"
        own = _completed(group, everyone, horizon, whose)
        treatments = overlaid(usual, group.treatments, whose)
        for number, treatment in enumerate(treatments):
            if treatment.keeps_people and own.chain is None:
                _require_that_people_can_stay(own, treatment, whose)
            elif treatment.keeps_people:
                treatments[number] = for_the_chain(treatment, number, own)
        fields.store(own, treatments=tuple(treatments))
        completed.append(own)
    return tuple(completed)


def treatments_or_the_one(treatments: Sequence[Treatment]) -> Sequence[Treatment]:
    """A problem's treatments or, if it lists none, the one that it has by default."""
    return treatments or [_ONLY_TREATMENT]


def treatments_of_the_groups(groups: Sequence[Group]) -> tuple[Treatment, ...]:
    """For a problem that lists no treatments: those that every one of its groups gives."""
    names = dict.fromkeys(own.name for group in groups for own in group.treatments)
    if names.keys() <= {_ONLY_TREATMENT.name}:
        return ()
    for group in groups:
        if missing := names.keys() - {own.name for own in group.treatments}:
            raise InputError(
                f"group {group.name!r} does not give the treatment {min(missing)!r}, as another"
                " does. Give it in every group, or list it among the problem's own treatments."
            )
    return tuple(map(Treatment, names))


def _require_that_people_can_stay(group: Group, treatment: Treatment, whose: str) -> None:
    if group.population is None or not defines(group.population, "moves"):
        raise InputError(
            f"people stay after {treatment.name!r}, which needs a chain or a Population that"
            f" defines moves, and {whose} has neither."
        )
    has_table = treatment.transition is not None and not callable(treatment.transition)
    if has_table or not (callable(treatment.failure) or isinstance(treatment.failure, Real | None)):
        raise InputError(
            f"{whose} has a Population, so the transition and failure of {treatment.name!r} must"
            " be functions of (step, state)."
        )


def _completed(group: Group, everyone: Group, horizon: int, whose: str) -> Group:
    model = group if group.risk_models else everyone
    if not model.risk_models:
        raise InputError(f"{whose} needs a prior, or else a chain, rates or a population.")
    if group.size is None and group.arrivals is None:
        raise InputError(f"{whose} needs a size, or else arrivals.")

    filled: dict[str, Any] = {name: getattr(model, name) for name in RISK_MODELS}
    for name in ("signal", "cost", "efficacy", "utility"):
        filled[name] = getattr(everyone if getattr(group, name) is None else group, name)
    if model.prior is None:
        # The problem's signal is for the groups that have priors.
        signal = filled["signal"] if model is everyone else group.signal or _PLAIN_SIGNAL
        if filled["utility"] != _PREVENTION or signal != _PLAIN_SIGNAL:
            raise InputError(
                f"{whose} has {model.risk_models[0]} in place of a prior, so it takes no signal and"
                " no other utility."
            )
        filled["signal"] = _PLAIN_SIGNAL
    last_step = group.horizon or horizon
    if last_step > horizon:
        raise InputError(f"{whose} has a horizon of {last_step}, past the problem's {horizon}.")
    if isinstance(filled["cost"], tuple) and len(filled["cost"]) != horizon:
        raise InputError(f"cost must be one number, or one for each of {horizon} steps.")
    if group.arrivals is not None:
        if len(group.arrivals) not in (last_step, horizon):
            raise InputError(
                f"arrivals has {len(group.arrivals)} numbers. Give {last_step}: one for each step."
            )
        if any(group.arrivals[last_step:]):
            raise InputError(f"{whose} has arrivals after its last step, {last_step}.")
    completed = copy(group)  # every value has been checked already
    fields.store(completed, **filled, horizon=last_step)
    return completed
