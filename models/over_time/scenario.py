"""One of several accounts of the same people, for a plan that must serve them all."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...base import fields
from ...base.errors import InputError, unknown
from .chain import Chain
from .group import RISK_MODELS, Group
from .population import Population
from .priors import Prior
from .rates import Rates
from .signal import Signal
from .treatment import Efficacy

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

    def __post_init__(self) -> None:
        checked = Group(self.name, **{name: getattr(self, name) for name in _MAY_DIFFER})
        fields.store(
            self,
            **{name: getattr(checked, name) for name in _MAY_DIFFER},
            groups=fields.items("groups", self.groups),
            weight=fields.number("weight", self.weight, least=1e-9, most=1e12),
        )
        for group in self.groups:
            if not isinstance(group, Group) or group != Group(group.name, **_changes(group)):
                raise InputError(
                    f"the groups of scenario {self.name!r} must be Group objects that give only a"
                    f" name and any of {', '.join(_MAY_DIFFER)}."
                )

    def applied_to(self, groups: Sequence[Group]) -> dict[str, Any]:
        """The fields of the problem that this scenario replaces, given the problem's `groups`."""
        changed = {group.name: _changes(group) for group in self.groups}
        names = [group.name for group in groups]
        for name in changed.keys() - set(names):
            raise unknown(f"group in scenario {self.name!r}:", name, names)
        own = _changes(self)
        groups = [replace(group, **changed.get(group.name, {})) for group in groups]
        for name in (name for name, value in own.items() if value is not None):
            overruled = [g.risk_models if name in RISK_MODELS else getattr(g, name) for g in groups]
            if groups and all(given not in (None, []) for given in overruled):
                raise InputError(
                    f"the {name} of scenario {self.name!r} would change nothing, since every group"
                    " has its own. Give the scenario `groups`."
                )
        return {**own, "groups": groups}


def _changes(source: Scenario | Group) -> dict[str, Any]:
    """The fields that it gives. A new risk model also clears the old one, of whatever kind."""
    given = {name: getattr(source, name) for name in _MAY_DIFFER}
    given = {name: value for name, value in given.items() if value is not None}
    return {**dict.fromkeys(RISK_MODELS), **given} if given.keys() & set(RISK_MODELS) else given
