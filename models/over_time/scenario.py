"""One of several accounts of the same people, for a plan that must serve them all."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...base import fields
from ...base.errors import InputError, unknown
from .chain import Chain
from .defaults import treatments_or_the_one
from .group import RISK_MODELS, Group
from .population import Population
from .priors import Prior
from .rates import Rates
from .signal import Signal
from .treatment import EFFECTS, Efficacy, Treatment, checked_treatments, overlaid

_MAY_DIFFER = (*RISK_MODELS, "signal", "efficacy")


@dataclass(frozen=True)
class Scenario:
    """What may be true of the people's risks. Whatever it leaves out is the problem's.

    A plan for several scenarios is one rule, followed without knowing which holds: a schedule of
    spending by step, group and treatment, and one order of the states within each.

    Args:
        name: What results and `view.scenario` call it.
        prior: In place of the problem's risk model, a distribution of risk.
        chain: Or a Markov chain.
        population: Or any other `Population`.
        rates: Or rates by count and latest signal.
        signal: In place of the problem's signal.
        efficacy: In place of the problem's efficacy.
        groups: The same changes for single groups: `Group(name, prior=...)`, with no size.
        weight: Its weight in the mean over scenarios. Weights are relative, and 1 by default.
        treatments: For any of the problem's treatments, by name, another efficacy, transition or
            failure. Costs are the same in every scenario.
    """

    name: str
    prior: Prior | None = None
    chain: Chain | None = None
    population: Population | None = None
    rates: Rates | None = field(default=None, repr=False)
    signal: Signal | None = None
    efficacy: Efficacy | None = None
    groups: Sequence[Group] = ()
    weight: float = 1.0
    treatments: Sequence[Treatment] = ()

    def __post_init__(self) -> None:
        checked = Group(self.name, **{name: getattr(self, name) for name in _MAY_DIFFER})
        fields.store(
            self,
            **{name: getattr(checked, name) for name in _MAY_DIFFER},
            groups=fields.items("groups", self.groups),
            weight=fields.number("weight", self.weight, least=1e-9, most=1e12),
            treatments=checked_treatments(self.treatments),
        )
        for group in self.groups:
            if not isinstance(group, Group) or group != Group(
                group.name, treatments=group.treatments, **_changes(group)
            ):
                raise InputError(
                    f"the groups of scenario {self.name!r} must be Group objects that give only a"
                    f" name and any of {', '.join(_MAY_DIFFER)} and treatments."
                )
        holders: list[Scenario | Group] = [self, *self.groups]
        if any(own.cost is not None for holder in holders for own in holder.treatments):
            raise InputError(f"scenario {self.name!r} cannot change the cost of a treatment.")

    def applied_to(
        self, groups: Sequence[Group], treatments: Sequence[Treatment]
    ) -> dict[str, Any]:
        """The fields that it replaces in a problem with these `groups` and `treatments`."""
        changed = {group.name: group for group in self.groups}
        names = [group.name for group in groups]
        for name in changed.keys() - set(names):
            raise unknown(f"group in scenario {self.name!r}:", name, names)
        own = _changes(self)
        groups = [_changed(g, changed[g.name]) if g.name in changed else g for g in groups]
        for name in (name for name, value in own.items() if value is not None):
            overruled = [
                (g.risk_models or None) if name in RISK_MODELS else getattr(g, name) for g in groups
            ]
            self._require_an_effect(name, overruled)
        for treatment in self.treatments:
            theirs = [{t.name: t for t in group.treatments}.get(treatment.name) for group in groups]
            for name in (name for name in EFFECTS if getattr(treatment, name) is not None):
                self._require_an_effect(name, [getattr(given, name, None) for given in theirs])
        if self.treatments:
            usual = treatments_or_the_one(treatments)
            own["treatments"] = overlaid(usual, self.treatments, f"scenario {self.name!r}")
        return {**own, "groups": groups}

    def _require_an_effect(self, name: str, groups_own: Sequence[object]) -> None:
        if groups_own and all(given is not None for given in groups_own):
            raise InputError(
                f"the {name} of scenario {self.name!r} would change nothing, since every group"
                " has its own. Give the scenario `groups`."
            )


def _changed(group: Group, changes: Group) -> Group:
    """A group with the fields, and the fields of its treatments, that a scenario gives it."""
    treatments = {own.name: own for own in group.treatments}
    for own in changes.treatments:
        treatments[own.name] = own.with_defaults(treatments.get(own.name, own))
    return replace(group, **_changes(changes), treatments=list(treatments.values()))


def _changes(source: Scenario | Group) -> dict[str, Any]:
    """The fields that it gives. A new risk model also clears the old one, of whatever kind."""
    given = {name: getattr(source, name) for name in _MAY_DIFFER}
    given = {name: value for name, value in given.items() if value is not None}
    return {**dict.fromkeys(RISK_MODELS), **given} if given.keys() & set(RISK_MODELS) else given
