"""The over-time allocation problem of section 5, and what real programmes add to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ...base import fields
from ...base.arrays import Floats, FrozenMapping, frozen
from ...base.errors import InputError, Refusal, unknown
from ..language.constraint import as_constraints
from ..language.program import Program
from ..problem import derived
from .building import build_lattice, within_the_limits
from .decision import Decision
from .defaults import treatments_of_the_groups, with_defaults
from .group import RISK_MODELS, Group
from .lattice import Lattice
from .progress import Progress
from .rows import BUILT_IN_NAMES, write_rows
from .scenario import Scenario
from .setting import NO_BUDGET, OverTimeSetting
from .treatment import Efficacy, Treatment
from .view import OverTimeView

MOST_STEPS = 3_000
MOST_GROUPS = 10_000
MOST_ITEMS = {"groups": MOST_GROUPS, "treatments": 20, "scenarios": 100}
OBJECTIVES = ("total", "max-min", "worst-share")
TIMINGS = ("replan", "at-once", "evenly")
COLUMN_ROLES = ("id", "step", "signal", "failed", "exited", "group", "state")

# The fields that a group may give for itself, and those that leave the states as they are.
_GROUP_FIELDS = (*RISK_MODELS, "size", "arrivals", "signal", "cost", "efficacy", "utility")
_APART_FROM_THE_STATES = {"budget", "constraints", "objective", "ranked", "progress", "timing"}


@dataclass(frozen=True, kw_only=True)
class OverTimeAllocation(OverTimeSetting):
    """Spend a budget over several steps, on people whose risk shows only as time passes.

    At each step every active person gives a signal, the planner treats some, and each of the rest
    may fail and leave. The treated leave too, unless their `Treatment` says how they move on. The
    paper's case needs only `prior`, `horizon` and `budget`. A variant is a copy with a change:
    `dataclasses.replace(problem, budget=0.1)`.

    Args:
        horizon: The number of steps, T, up to 3,000. A failure at the last step does not count.
        budget: What may be spent in all, in units of `cost`, so in people by default. If it
            is left out, only the constraints limit spending.
        prior: The distribution of each person's risk p of failing at a step.
        size: The people active at step 1. By default 1, which makes every amount a share.
        prior_step: 0, the default, if the prior describes the step before the first signal as in
            the paper, so that the step-1 cohort has survived once. 1 if it describes that cohort
            itself. The choice can double the objective.
        signal: How a person's risk shows. By default a warning comes with chance p.
        utility: What treating a person of risk p is worth, where there is a prior. By default
            their chance of failing by the horizon; or `Eligibility`, or a function of `(t, p)`.
        cost: What one treatment takes from the budget: a number, 1 by default, or one by step.
        discount: A treatment at step t counts `discount`^(t − 1) of its utility. By default 1.
            Where people earn rewards or stay after a treatment, it is each reward and failure at
            step t that counts so much.
        efficacy: The chance that a treatment works, 1 by default. It may be a table by state name,
            or a list: by state for a chain, or by count of warnings, where the last entry holds
            for all higher counts.
        chain: In place of `prior` and `signal`, a Markov chain of states.
        rates: In their place, rates by count of warnings and latest signal.
        population: In their place, any other `Population`, such as one that `fit` makes.
        arrivals: In place of `size`, the people who enter at each step.
        treatments: Up to 20 kinds of help, each with its own cost and effect. By default one.
        groups: Up to 10,000 parts of the population. What a group leaves out is the problem's.
        scenarios: Up to 100 accounts of the people's risks, for one plan that serves them all.
        objective: What to maximise. "total", the default, is the utility gained, or its weighted
            mean over scenarios. "max-min" is the least benefit per person among the groups.
            "worst-share" is the least share, among the scenarios, of the most that a scenario
            could gain alone, under the hard constraints that name no scenario. Under both, budget
            that cannot raise the least goes to the total. Or a function of the view that returns
            one expression, and may first yield relations on its own variables.
        ranked: Whether higher ranks must be treated first within a step and group, and with a
            prior within an entering cohort. By default, "auto", they must be except in a chain,
            whose states may be listed in any order. True ranks those too, the last one highest.
        constraints: `Constraint` objects, or functions of the view that yield comparisons.
        progress: Where the cohort stands, to plan only the steps that remain.
        timing: How rosters and backtests spread the budget: "replan" (the default), "at-once" or
            "evenly". `fit` chooses it on held-out people. Solvers ignore it.
        columns: For rosters, the panel's column for any of id, step, signal, failed, exited,
            group and state, if it has another name. Solvers ignore it.

    Raises:
        InputError: A field is malformed or past a size limit. The message names it.

    Example:
        >>> from forestall.models import BetaPrior
        >>> OverTimeAllocation(prior=BetaPrior(1, 5), horizon=4, budget=0.1).lattice.size
        14
    """

    noun: ClassVar[str] = "an over-time instance"

    efficacy: Efficacy = 1.0
    progress: Progress | None = field(default=None, repr=False)

    # The most that each scenario could gain alone, once `solve` has found it
    scenario_optima: Floats | None = derived()  # noqa: RUF009
    # What constraints read as `view.budget`, if the budget itself has been dropped
    dropped_budget: float | None = derived()
    # The rows, if `with_program` gave them
    given_program: Program[OverTimeView] | None = derived()  # noqa: RUF009
    # A problem with the same states, so that they are built only once
    _same_states_as: OverTimeAllocation | None = derived()  # noqa: RUF009

    def __post_init__(self) -> None:
        for name in ("signal", "utility", "cost", "efficacy"):
            if getattr(self, name) is None:
                raise InputError(f"{name} cannot be None. Leave it out for its default.")
        fields.store(self, groups=_named_items("groups", self.groups, Group))
        if not fields.items("treatments", self.treatments):
            fields.store(self, treatments=treatments_of_the_groups(self.groups))
        everyone = self._everyone
        fields.store(
            self,
            **{name: getattr(everyone, name) for name in (*_GROUP_FIELDS, "treatments")},
            horizon=fields.whole("horizon", self.horizon, least=1, most=MOST_STEPS),
            prior_step=fields.whole("prior_step", self.prior_step, most=1),
            discount=fields.number("discount", self.discount, above=0, most=1),
            scenarios=_named_items("scenarios", self.scenarios, Scenario),
            columns=_columns(self.columns),
        )
        _named_items("treatments", self.treatments, Treatment)
        self._check_what_is_apart_from_the_states()
        _ = self._groups_by_scenario  # filling them in checks them

    def _check_what_is_apart_from_the_states(self) -> None:
        fields.store(
            self,
            budget=NO_BUDGET if self.budget is None else fields.amount("budget", self.budget),
            ranked="auto" if self.ranked == "auto" else fields.flag("ranked", self.ranked),
            constraints=as_constraints(self.constraints, BUILT_IN_NAMES),
            timing=fields.choice("timing", self.timing, TIMINGS),
        )
        if not callable(self.objective):
            fields.store(self, objective=fields.choice("objective", self.objective, OBJECTIVES))
        if self.objective == "worst-share" and not self.scenarios:
            raise InputError("the objective 'worst-share' compares scenarios. Give some.")
        if self.progress is not None:
            fields.whole("step", self.progress.step, most=self.horizon)
            if self.scenarios:
                raise Refusal("progress cannot be used with scenarios, which fix a schedule.")

    # The people

    @cached_property
    def all_groups(self) -> tuple[Group, ...]:
        """The groups with their defaults filled in, or the one group "all".

        With scenarios, the risks are those of the first.
        """
        return self._groups_by_scenario[0]

    @cached_property
    def sizes(self) -> Floats:
        """Everyone who enters each group."""
        return frozen(np.array([group.entrants(self.horizon).sum() for group in self.all_groups]))

    @cached_property
    def costs(self) -> Floats:
        """`cost`, as a table of steps by groups."""
        return frozen(np.array([np.full(self.horizon, g.cost) for g in self.all_groups]).T)

    @cached_property
    def treatment_costs(self) -> Floats:
        """The cost of treating one person, as a table of steps by groups by treatments."""
        own = [[treatment.cost for treatment in group.treatments] for group in self.all_groups]
        costs: Floats = self.costs[..., None] * np.array(own)
        return frozen(costs)

    @property
    def repeatable_treatments(self) -> list[str]:
        """The names of the treatments after which anyone stays, and may be treated again."""
        groups = (group for groups in self._groups_by_scenario for group in groups)
        return list({own.name: None for g in groups for own in g.treatments if own.keeps_people})

    def require_that_the_treated_leave(self, purpose: str) -> None:
        """Raise `Refusal`, naming the `purpose`, if people stay after any treatment."""
        if names := self.repeatable_treatments:
            raise Refusal(
                f"{purpose} cannot honour the 'transition' or 'failure' of the treatment"
                f" {names[0]!r}, after which people stay: it treats each person at most once."
            )

    def in_scenario(self, name: str) -> Self:
        """The problem of gaining the most, if the scenario with this `name` were known to hold."""
        by_name = {scenario.name: scenario for scenario in self.scenarios}
        if name not in by_name:
            raise unknown("scenario", name, by_name)
        return self.with_changes(
            scenarios=(),
            objective="total",
            **by_name[name].applied_to(self.groups, self.treatments),
        )

    # What solvers read

    @cached_property
    def lattice(self) -> Lattice:
        """The states, gains and moves."""
        if self.given_program is not None:
            return self.given_program.view.lattice
        whole = self._whole_lattice
        return self.progress.applied_to(whole) if self.progress else whole

    @cached_property
    def decision(self) -> Decision:
        """The variables. A variant with only other rules shares them."""
        if self.given_program is not None:
            return self.given_program.view.decision
        same = self._same_states_as
        if same and same.progress is self.progress and same._budgets == self._budgets:
            return same.decision
        weights = np.array([scenario.weight for scenario in self.scenarios] or [1.0])
        return Decision(
            lattice=self.lattice,
            budget=self.budget,
            stated_budget=self.budget if self.dropped_budget is None else self.dropped_budget,
            costs=self.treatment_costs,
            sizes=self.sizes,
            groups=tuple(group.name for group in self.all_groups),
            group_labels=tuple(group.labels for group in self.all_groups),
            treatments=tuple(treatment.name for treatment in self.all_groups[0].treatments),
            scenarios=tuple(scenario.name for scenario in self.scenarios),
            weights=frozen(weights / weights.sum()),
            past=self.progress.past(self.lattice) if self.progress else None,
            in_people=bool(self.groups or self.size or self.arrivals),
        )

    @cached_property
    def program(self) -> Program[OverTimeView]:
        """The objective, the budget and the constraints, as rows."""
        if self.given_program is not None:
            return self.given_program
        if self.objective == "worst-share" and self.scenario_optima is None:
            raise InputError("'worst-share' needs each scenario's optimum, which `solve` finds.")
        view = OverTimeView(self.decision)
        return write_rows(view, self.rules, self.objective, self.scenario_optima)

    def with_program(self, program: Program[Any]) -> Self:
        return super().with_program(program)._given(_same_states_as=self._same_states_as or self)

    def with_scenario_optima(self, optima: Sequence[float]) -> Self:
        """A copy that knows these `optima`. No variant of it inherits them."""
        return self.with_changes()._given(scenario_optima=frozen(np.array(optima, dtype=float)))

    # Budget and constraints

    @property
    def spent_before(self) -> float:
        """What the treatments in `progress` have taken from the budget."""
        past = self.decision.past if self.progress else None
        return 0.0 if past is None else float((past * self.lattice.costs).sum())

    @property
    def covers_everyone(self) -> bool:
        """Whether there is a budget, and it buys everyone the dearest treatment at every chance."""
        entrants = np.array([group.entrants(self.horizon) for group in self.all_groups]).T
        if self.repeatable_treatments:
            entrants = entrants.cumsum(axis=0)
        most = float((entrants * self.treatment_costs.max(axis=2)).sum())
        return self.has_budget and self.budget >= most

    @property
    def imposes_order(self) -> bool:
        """Whether anyone must wait for people of a higher rank."""
        return bool(self.ranked and self.lattice.rank.any())

    @property
    def constraint_names(self) -> tuple[str, ...]:
        """The names of the budget and the constraints."""
        return (*["budget"] * self.has_budget, *(rule.title for rule in self.rules))

    def without(self, *names: str) -> Self:
        """A copy that is free of the constraints with these `names`, or of "ranked".

        Without "budget", a constraint that reads `view.budget` still sees the amount that it saw.
        """
        self._require_constraints(names, "budget", "ranked")
        free = self.with_changes(
            constraints=[rule for rule in self.rules if rule.title not in names],
            **({"ranked": False} if "ranked" in names else {}),
        )
        if "budget" in names and self.has_budget:
            return free.with_changes(budget=NO_BUDGET)._given(dropped_budget=self.budget)
        return free

    def with_changes(self, **changes: Any) -> Self:
        """`dataclasses.replace`, but the copy shares the states if the `changes` leave them be."""
        if has_same_people := changes.keys() <= _APART_FROM_THE_STATES:
            changed = copy(self)._given(**changes, scenario_optima=None)
            changed._check_what_is_apart_from_the_states()
        else:
            changed = replace(self, **changes)
        has_same_states = has_same_people and (changed.ranked is True) == (self.ranked is True)
        return changed._given(
            _same_states_as=(self._same_states_as or self) if has_same_states else None,
            dropped_budget=None if "budget" in changes else self.dropped_budget,
        )

    @property
    def uses_a_prior(self) -> bool:
        """Whether any group has a prior, so that `prior_step` matters."""
        return "prior" in self._risk_models

    @property
    def description(self) -> str:
        """The size and the kind of the problem in a few words, for titles."""
        kinds = self._risk_models
        words = {
            "prior": f"prior at step {self.prior_step}",
            "chain": "a chain of states",
            "rates": "fitted rates",
            "population": "a population of its own",
        }
        parts = [f"size {self.sizes.sum():,.7g}", *(words[k] for k in RISK_MODELS if k in kinds)]
        return ", ".join(parts + [f"{len(self.scenarios)} scenarios"] * bool(self.scenarios))

    def _as_written(self) -> tuple[Program[Any], dict[str, str]]:
        is_ready = self.objective != "worst-share" or self.scenario_optima is not None
        ready = self if is_ready else self.with_scenario_optima([1.0] * len(self.scenarios))
        in_words = {} if self.has_budget else {"budget": "none"}
        if ready.decision.rounds in ready.program.variables:
            in_words["rounds"] = "rounds is a binary, which is 1 wherever anyone is treated"
        if self.imposes_order:
            in_words["ranked"] = "nobody is treated while someone of a higher rank is left"
        return ready.program, in_words

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_same_states_as": None}

    @property
    def _budgets(self) -> tuple[float, float | None]:
        return self.budget, self.dropped_budget

    @property
    def _risk_models(self) -> set[str]:
        return {group.risk_models[0] for groups in self._groups_by_scenario for group in groups}

    @cached_property
    def _everyone(self) -> Group:
        """The problem's own fields as a group, from which the others take their defaults."""
        return Group(
            "all", **{name: getattr(self, name) for name in (*_GROUP_FIELDS, "treatments")}
        )

    @cached_property
    def _groups_by_scenario(self) -> tuple[tuple[Group, ...], ...]:
        if self._same_states_as is not None:
            return self._same_states_as._groups_by_scenario
        if self.scenarios:
            each = (self.in_scenario(scenario.name).all_groups for scenario in self.scenarios)
            return within_the_limits(each, self.prior_step)
        groups = with_defaults(self.groups, self._everyone, self.horizon)
        return within_the_limits([groups], self.prior_step)

    @cached_property
    def _whole_lattice(self) -> Lattice:
        """The states from step 1, whatever the `progress`."""
        if self._same_states_as is not None:
            return self._same_states_as._whole_lattice
        given = self._groups_by_scenario, self.treatment_costs, self.prior_step, self.discount
        return build_lattice(*given, ranks_chains=self.ranked is True)


def _named_items(field: str, given: object, kind: type[Any]) -> tuple[Any, ...]:
    items = fields.items(field, given)
    if not all(isinstance(item, kind) for item in items):
        raise InputError(f"{field} must hold {kind.__name__} objects.")
    if len(items) > MOST_ITEMS[field]:
        raise InputError(f"{field} has over {MOST_ITEMS[field]} items. Merge those that are alike.")
    if len({item.name for item in items}) < len(items):
        raise InputError(f"{field} must each have a different name.")
    return items


def _columns(given: object) -> Mapping[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f'columns must be a table such as {{ id = "student" }}, not {given!r}.')
    return FrozenMapping(
        (fields.choice("role in columns", role, COLUMN_ROLES), fields.text(role, column))
        for role, column in given.items()
    )
