"""Filling in what each group leaves to the problem, and checking that the result makes sense."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...base.errors import InputError, unknown
from .group import RISK_MODELS, Group
from .signal import Signal
from .treatment import Treatment
from .utilities import Prevention

_ONLY_TREATMENT = Treatment("treatment")


def with_defaults(groups: Sequence[Group], everyone: Group, horizon: int) -> tuple[Group, ...]:
    """The groups with every field given, where `everyone` holds the problem's own fields."""
    if not groups:
        alone = Group("all", everyone.size or (None if everyone.arrivals else 1))
        return (_completed(replace(alone, arrivals=everyone.arrivals), everyone, horizon, True),)
    for name in ("size", "arrivals"):
        if getattr(everyone, name) is not None:
            raise InputError(f"with groups, give each its own {name} and leave out the problem's.")
    return tuple(_completed(group, everyone, horizon, False) for group in groups)


def _completed(group: Group, everyone: Group, horizon: int, alone: bool) -> Group:
    whose = "the problem" if alone else f"group {group.name!r}"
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
        signal = filled["signal"] if model is everyone else group.signal or Signal()
        if filled["utility"] != Prevention() or signal != Signal():
            raise InputError(
                f"{whose} has {model.risk_models[0]} in place of a prior, so it takes no signal and"
                " no other utility."
            )
        filled["signal"] = Signal()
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
    return replace(group, **filled, horizon=last_step, treatments=_treatments(group, everyone))


def _treatments(group: Group, everyone: Group) -> tuple[Treatment, ...]:
    shared = everyone.treatments or [_ONLY_TREATMENT]
    by_name = {treatment.name: treatment.with_defaults(1.0, 1.0) for treatment in shared}
    for own in group.treatments:
        if own.name not in by_name:
            raise unknown(f"treatment in group {group.name!r}:", own.name, by_name)
        by_name[own.name] = own.with_defaults(by_name[own.name].cost, by_name[own.name].efficacy)
    return tuple(by_name.values())
